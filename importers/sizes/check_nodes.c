/* Export writes a run-time check as a Gather from [1] at the index of a bool or at the distance between two shapes,
 * and passes its result on as a factor. The first becomes an assertion again, and the factor is left out. */
#include <string.h>

#include "bridge/formats/onnx/metadata_write.h"
#include "importers/driver/translation.h"

static p2b_value *source_input(const p2b_node *node, const char *op, size_t index)
{
    bool has_it = node && p2b_same_text(node->op->name, op) && index < node->argument_count;
    return has_it && p2b_is_kind(node->arguments[index], P2B_TENSOR) ? node->arguments[index] : NULL;
}

static p2b_value *translated(const p2b_call *c, const p2b_value *x)
{
    return x ? p2b_map_get_for(p2b_translation_of(c)->translated, x) : NULL;
}

static bool is_one_long(const p2b_value *x, p2b_dtype dtype)
{
    return p2b_is_kind(x, P2B_TENSOR) && x->dtype == dtype && p2b_rank(x) == 1 && p2b_is(x->sizes.at[0], 1);
}

static p2b_value *passed(const p2b_call *c, p2b_dtype dtype, int rank)
{
    p2b_value *one = p2b_tensor_of(c, dtype, p2b_repeated(c, rank, 1), p2b_repeated(c, 1, 1));
    p2b_map_put_for(p2b_translation_of(c)->passed_checks, one, one);
    return one;
}

static bool insists_on_flag(p2b_call *c, const p2b_value *index, const char *message)
{
    p2b_value *is_broken = translated(c, source_input(index->producer, "Cast", 0));
    if (!is_one_long(is_broken, P2B_BOOL))
        return false;
    p2b_sizes known = p2b_elements(c, is_broken);
    if (known.at && known.at[0] && !p2b_is(known.at[0], true))
        p2b_add_assertion(c, p2b_sym_not(known.at[0]), message);
    else
        p2b_place_node(c->ctx, ATEN_NODE(c, NULL, _assert_async, ATEN(c, logical_not, is_broken), message));
    return true;
}

static p2b_sizes compared_shape(const p2b_call *c, const p2b_value *difference, size_t side)
{
    const p2b_value *shape = difference ? source_input(difference->producer, "Sub", side) : NULL;
    return translated(c, shape) ? p2b_elements(c, translated(c, shape)) : (p2b_sizes){0};
}

static bool insists_on_shapes(p2b_call *c, const p2b_value *index, const char *message)
{
    const p2b_value *difference = source_input(index->producer, "ReduceL1", 0);
    p2b_sizes first = compared_shape(c, difference, 0), second = compared_shape(c, difference, 1);
    if (!first.at || !second.at || first.count != second.count || index->producer->argument_count != 1)
        return false;
    for (int axis = 0; axis < first.count; axis++)
        if (!first.at[axis] || !second.at[axis])
            return false;
    for (int axis = 0; axis < first.count; axis++)
        p2b_add_assertion(c, p2b_sym_equal(first.at[axis], second.at[axis]), message);
    return true;
}

static p2b_value *assertion(p2b_call *c)
{
    const char *mark = strstr(c->node->origin->node_name, P2B_CHECK_MARK);
    p2b_value *index = source_input(c->node, "Gather", 1);
    if (!mark || !index || c->node->argument_count != 2)
        return NULL;
    const char *message = mark + strlen(P2B_CHECK_MARK);
    p2b_value *table = translated(c, c->node->arguments[0]);
    if (!is_one_long(table, P2B_INT64) || !is_one_long(translated(c, index), P2B_INT64) ||
        p2b_static_element(c, table) != p2b_int(c->ctx, 1) ||
        !(insists_on_flag(c, index, message) || insists_on_shapes(c, index, message)))
        return NULL;
    p2b_translation_of(c)->check_count++;
    return passed(c, P2B_INT64, 1);
}

static bool is_passed(const p2b_call *c, const p2b_value *x)
{
    return translated(c, x) && p2b_map_get_for(p2b_translation_of(c)->passed_checks, translated(c, x));
}

/* The first operand of a node whose second one is a passed check, which leaves it as it is. */
static p2b_value *tied_operand(const p2b_call *c, const p2b_node *node)
{
    const char *op = source_input(node, "And", 1) ? "And" : "Mul";
    p2b_value *operand = source_input(node, op, 0), *x = translated(c, operand);
    if (!is_passed(c, source_input(node, op, 1)) || !p2b_is_kind(x, P2B_TENSOR))
        return NULL;
    const p2b_value *factor = translated(c, node->arguments[1]);
    return x->dtype == factor->dtype && p2b_rank(x) >= p2b_rank(factor) ? operand : NULL;
}

/* For a dtype that has no kernel, the product stands between a cast to a wider one and a cast back. */
static p2b_value *translate_cast(p2b_call *c, const p2b_value *operand)
{
    const p2b_value *wide = tied_operand(c, operand->producer);
    if (!wide && !is_passed(c, operand))
        return NULL;
    p2b_dtype dtype = p2b_dtype_or(c, "to", P2B_NO_DTYPE), through = translated(c, operand)->dtype;
    if (is_passed(c, operand))
        return p2b_has_elements(dtype) ? passed(c, dtype, p2b_rank(translated(c, operand))) : NULL;
    p2b_value *x = translated(c, source_input(wide->producer, "Cast", 0));
    bool is_exact = p2b_dtypes[through].category == p2b_dtypes[dtype].category && p2b_dtypes[through].is_signed &&
                    p2b_dtypes[through].size > p2b_dtypes[dtype].size;
    return x && x->dtype == dtype && is_exact ? x : NULL;
}

p2b_value *p2b_translate_check(p2b_call *c)
{
    const p2b_value *squeezed = source_input(c->node, "Squeeze", 0);
    if (tied_operand(c, c->node))
        return translated(c, tied_operand(c, c->node));
    if (is_passed(c, squeezed) && c->node->argument_count == 1)
        return passed(c, translated(c, squeezed)->dtype, 0);
    return source_input(c->node, "Cast", 0) ? translate_cast(c, c->node->arguments[0]) : assertion(c);
}
