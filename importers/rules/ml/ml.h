/* What the operators of ai.onnx.ml share. Their weights are attributes, and their input is a table of rows. */
#ifndef P2B_ML_ML_H
#define P2B_ML_ML_H

#include "importers/driver/rule.h"

#define P2B_ML "ai.onnx.ml."

typedef P2B_VECTOR(double) p2b_listed;

/* From the list `name`, or the tensor that may stand in for it. Empty if both are absent. */
p2b_listed p2b_listed_numbers(p2b_call *c, const char *name);
/* A constant vector, named after the node and `name`. */
p2b_value *p2b_ml_table(const p2b_call *c, const char *name, p2b_dtype dtype, p2b_listed numbers);
/* The same for an attribute, as a matrix if there are `rows`. NULL if it is absent. */
p2b_value *p2b_attribute_tensor(p2b_call *c, const char *name, p2b_dtype dtype, int64_t rows);
/* The first input as a matrix. A vector is one row. */
p2b_value *p2b_table_in(p2b_call *c, p2b_dtype dtype);

const char *p2b_post_transform(p2b_call *c);
p2b_value *p2b_transformed(p2b_call *c, p2b_value *scores);
/* The two columns that a binary classifier makes of its one. */
p2b_value *p2b_both_classes(p2b_call *c, p2b_value *score, bool is_probability);

/* Of the classes that the attribute `integers` lists, or classlabels_strings. */
int64_t p2b_class_count(p2b_call *c, const char *integers);
/* The label of each class in `chosen`. For strings it stays the position, and the model's properties get the list. */
p2b_value *p2b_labels_of(p2b_call *c, const char *integers, p2b_value *chosen);
/* As the property OUTPUT.labels, for the node's first output. */
void p2b_note_labels(p2b_call *c, p2b_value *labels);

#endif
