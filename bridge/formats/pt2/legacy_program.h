/* Private to the three files that copy an old program's JSON. */
#ifndef P2B_PT2_LEGACY_PROGRAM_H
#define P2B_PT2_LEGACY_PROGRAM_H

#include "bridge/formats/pt2/legacy_container.h"
#include "bridge/formats/pt2/writer.h"

enum {
    P2B_OLDEST_SCHEMA = 1, /* PyTorch 2.1's, which differs the most */
    P2B_CURRENT_SCHEMA = 8
};

/* One that PyTorch 2.1 kept in a graph. It becomes an input of that graph and of all around it. */
typedef struct {
    const char *graph; /* where that graph's text starts */
    const char *own_name, *name, *key;
    const p2b_json *type;
} p2b_graph_constant;

typedef P2B_VECTOR(p2b_graph_constant) p2b_graph_constants;

typedef struct {
    p2b_context *ctx;
    p2b_legacy_weights *weights;
    int64_t major;
    p2b_context *symbols; /* apart, since the reader will give them ranges */
    p2b_pt2_writer *expressions;
    p2b_map *equal_symbols, *found_constants;
    size_t constant_count;
    p2b_json json;
    size_t higher_order_calls;
} p2b_copier;

#define PUT(c, ...) p2b_json_add((c)->ctx, &(c)->json, __VA_ARGS__)
#define SPAN(span) (int)p2b_span_size(span), (span).start
#define MEMBER(c, object, key) p2b_json_member((c)->ctx, object, key)
#define ELEMENT(c, array, index) p2b_json_element((c)->ctx, array, index)

/* legacy_program.c */
p2b_sym *p2b_read_old_expression(p2b_copier *c, p2b_span string);
void p2b_copy_value(p2b_copier *c, p2b_span key, p2b_span value);
void p2b_copy_member(p2b_copier *c, p2b_span key, p2b_span value);
void p2b_copy_object(p2b_copier *c, p2b_span object);

/* legacy_graph.c */
/* Its own, and then those of the graphs inside it. */
p2b_graph_constants p2b_constants_of_graph(p2b_copier *c, p2b_span graph);
const char *p2b_constant_name_in(p2b_graph_constant lifted, p2b_span graph);
/* The `lifted` constants become inputs, from `position` on. */
void p2b_copy_graph(p2b_copier *c, p2b_span graph, p2b_graph_constants lifted, size_t position, bool returns_tuple);

/* legacy_signature.c */
/* Returns how many inputs come before the first of the user's. */
size_t p2b_put_oldest_signature(p2b_copier *c, p2b_span body, p2b_span graph);
void p2b_note_equalities(p2b_copier *c, p2b_span constraints, p2b_span graph);

#endif
