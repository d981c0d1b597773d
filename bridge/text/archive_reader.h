/* Private to from_archive.c and from_archive_graph.c. */
#ifndef P2B_ARCHIVE_READER_H
#define P2B_ARCHIVE_READER_H

#include "bridge/formats/pt2/read_types.h"
#include "bridge/text/forms.h"
#include "bridge/text/overloads.h"

typedef struct {
    p2b_context *ctx;
    const p2b_archive *archive;
    p2b_type_reader *types;
    p2b_map *origins, *type_terms;
    p2b_map *values; /* of the graph being read: their types, by name */
} p2b_archive_reader;

p2b_term *p2b_term_of_size(const p2b_archive_reader *r, p2b_sym *size);
p2b_term *p2b_term_of_tensor_type(const p2b_archive_reader *r, p2b_span record);
/* Such as int(s0), where `word` is "int". */
p2b_term *p2b_term_of_number_type(const p2b_archive_reader *r, const char *word, p2b_term *value);
p2b_text_block *p2b_block_of_graph(p2b_archive_reader r, p2b_span graph, int depth);

#endif
