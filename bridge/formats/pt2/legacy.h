/* Private to the files that make an archive of PyTorch 2.1 to 2.8 look like today's. */
#ifndef P2B_PT2_LEGACY_H
#define P2B_PT2_LEGACY_H

#include "bridge/formats/pt2/archive.h"
#include "bridge/formats/pt2/writer.h"

/* The tables of weights and constants, while they are written. */
typedef struct {
    p2b_archive *archive;
    p2b_map *blobs, *parameters;
    size_t blob_count;
    p2b_json tables[2]; /* constants, then state */
    p2b_file *decoded;
} p2b_legacy_weights;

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

/* legacy_container.c: adds a constant that PyTorch 2.1 kept in a graph, as base64. Returns the record of its type. */
const p2b_json *p2b_add_graph_constant(p2b_legacy_weights *weights, const char *key, p2b_span encoded);

/* legacy_program.c */
/* The program in today's dialect. It notes the keys of parameters, and adds constants. */
const char *p2b_modernize_program(p2b_legacy_weights *weights, p2b_span program);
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
