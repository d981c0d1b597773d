/* Products with sparse matrices. */
#include "exporters/builder/exporter.h"

typedef struct {
    p2b_value *rows, *columns, *values;
} entries;

/* As exporters/prepare/sparse.c leaves it. */
static entries entries_in(p2b_call *c, const char *name)
{
    p2b_value *matrix = p2b_any(c, name);
    if (!p2b_is_kind(matrix, P2B_LIST) || matrix->count != 3 || !p2b_is_kind(matrix->items[2], P2B_SCALAR))
        p2b_refuse(c, "its matrix must come from sparse_coo_tensor");
    int is_transposed = p2b_is(matrix->items[2]->scalar, true);
    p2b_value *places = matrix->items[0];
    p2b_demand(c, ATEN(c, ge, places, 0), "the indices are not negative");
    return (entries){ATEN(c, select, places, 0, is_transposed), ATEN(c, select, places, 0, 1 - is_transposed),
                     p2b_cast(c, matrix->items[1], p2b_result(c)->dtype)};
}

static p2b_value *sparse_product(p2b_call *c)
{
    entries matrix = entries_in(c, "sparse mat1");
    p2b_value *x = p2b_arg(c, "dense mat2");
    if (p2b_rank(x) > 2)
        p2b_refuse(c, "a sparse matrix multiplies no batch");
    p2b_value *terms =
        ATEN(c, mul, ATEN(c, index_select, x, 0, matrix.columns), p2b_along(c, matrix.values, 0, p2b_rank(x)));
    p2b_value *y = ATEN(c, index_add, ATEN(c, zeros, p2b_result(c)->sizes, x->dtype), 0, matrix.rows, terms);
    if (!p2b_has_parameter(c, "beta"))
        return y;
    p2b_value *beta = p2b_arg(c, "beta"), *addend = p2b_self(c);
    y = ATEN(c, mul, y, p2b_arg(c, "alpha"));
    return p2b_is_number(beta, 0) ? y : ATEN(c, add, y, addend, beta);
}

static p2b_value *to_dense(p2b_call *c)
{
    p2b_ignore(c, "dtype masked_grad");
    if (p2b_is_kind(p2b_any(c, "self"), P2B_TENSOR))
        return p2b_self_as_result(c);
    entries matrix = entries_in(c, "self");
    return ATEN(c, index_put, ATEN(c, zeros, p2b_result(c)->sizes, p2b_result(c)->dtype),
                LIST(c, matrix.rows, matrix.columns), matrix.values, true);
}

const p2b_rule p2b_sparse_product_rules[] = {
    {ATEN__sparse_mm, sparse_product, .limits = "a matrix that the graph does not build with sparse_coo_tensor"},
    {ATEN__sparse_addmm, sparse_product, .limits = "a matrix that the graph does not build with sparse_coo_tensor"},
    {ATEN_to_dense, to_dense},
    {0},
};
