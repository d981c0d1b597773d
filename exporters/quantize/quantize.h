/* --quantize: the matrices of products and embeddings as codes and scales. */
#ifndef P2B_QUANTIZE_H
#define P2B_QUANTIZE_H

#include "bridge/weights/quantized.h"
#include "exporters/builder/exporter.h"

/* A stored matrix, with a row for each result of a product, or each entry of a table. */
typedef struct {
    const p2b_weight *weight;
    bool is_transposed, is_table; /* the weight has those rows as its columns; an embedding reads it */
    p2b_dtype dtype;              /* that its readers compute in */
    p2b_quantized *quantized;     /* NULL if it stays as it is */
    p2b_value *codes, *scales, *zeros;
} p2b_matrix;

typedef struct p2b_matrices {
    P2B_VECTOR(p2b_matrix *) all;
} p2b_matrices;

void p2b_quantize_weights(p2b_exporter *exporter);
/* fewer_nodes.c: for ONNX Runtime, joins the products of one input, and a norm with the sum before it. */
void p2b_save_nodes(p2b_exporter *exporter);
/* report.c: once the weights have been written. */
void p2b_report_quantization(const p2b_exporter *exporter, p2b_buffer *text);

/* forms.c */

p2b_quantization p2b_choose_quantization(const p2b_call *c, const p2b_matrix *matrix, int64_t rows, int64_t length);
/* Gives the parts the sizes that their operators take. */
void p2b_shape_parts(const p2b_call *c, const p2b_matrix *matrix);
/* `x` times the transposed matrix; and the rows that the call's Gather picks. */
p2b_value *p2b_quantized_product(p2b_call *c, const p2b_matrix *matrix, p2b_value *x);
p2b_value *p2b_quantized_rows(p2b_call *c, const p2b_matrix *matrix);

#endif
