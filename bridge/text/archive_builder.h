/* Private to to_archive.c and to_archive_graph.c. PyTorch runs parts of an archive as Python, so every name and
 * expression is checked or made anew on its way from the text. */
#ifndef P2B_ARCHIVE_BUILDER_H
#define P2B_ARCHIVE_BUILDER_H

#include "bridge/formats/pt2/expressions.h"
#include "bridge/text/forms.h"
#include "bridge/text/overloads.h"

typedef struct {
    p2b_context *ctx;
    p2b_source *source;
    p2b_pt2_writer *expressions;
    p2b_map *types, *devices; /* the records of those that have occurred */
    int depth;
} p2b_archive_builder;

typedef struct {
    p2b_archive_builder *builder;
    p2b_map *values; /* by name in the text: a p2b_term with the name in the archive, and what it holds */
    p2b_map *taken;
    p2b_pt2_graph *json;
} p2b_graph_builder;

p2b_graph_builder p2b_start_graph(p2b_archive_builder *builder);
p2b_sym *p2b_size_of_term(const p2b_archive_builder *builder, const p2b_term *term);
/* With its layout. */
p2b_value *p2b_tensor_of_type(const p2b_archive_builder *builder, const p2b_term *type);
const char *p2b_record_of_type(const p2b_archive_builder *builder, const p2b_term *type, bool requires_grad);
/* These return an archive's argument. */
const char *p2b_define_term(p2b_graph_builder *g, const p2b_term *definition, bool requires_grad);
const char *p2b_argument_of_term(p2b_graph_builder *g, p2b_term *term);
const p2b_term *p2b_look_up(const p2b_graph_builder *g, p2b_term *value);
void p2b_build_node(p2b_graph_builder *g, const p2b_statement *statement);

#endif
