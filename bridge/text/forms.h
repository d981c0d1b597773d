/* Between the tree of a text and the two file formats. */
#ifndef P2B_FORMS_H
#define P2B_FORMS_H

#include "bridge/formats/pt2/archive.h"
#include "bridge/options.h"
#include "bridge/text/syntax.h"

/* The words for an archive's enums, by their numbers. */
#define P2B_LAYOUT_WORDS "- sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc mkldnn strided"
#define P2B_MEMORY_FORMAT_WORDS "- contiguous_format channels_last channels_last_3d preserve_format"

const p2b_text_block *p2b_text_of_archive(const p2b_archive *archive);
const p2b_text_block *p2b_text_of_onnx(p2b_context *ctx, p2b_file *file, bool has_notes);
/* A graph as TorchScript prints it, as the text of an archive. */
const p2b_text_block *p2b_text_of_script(p2b_source *source, const p2b_text_block *graph, const p2b_options *options);

/* These write the file that the text describes. */
void p2b_build_archive(p2b_source *source, const p2b_text_block *graph, const char *path);
void p2b_build_onnx(p2b_source *source, const p2b_text_block *graph, const char *path);

#endif
