/* What happens to each ATen node that a rule makes: its overload, its type, and its place. */
#include "bridge/ops/promote.h"
#include "importers/driver/translation.h"

enum {
    HEAVIEST_SIZE = 150,
    MOST_CHOICES_ON_DATA = 2
};

/* The overload that takes Python numbers after its first tensor: "" for the row's own, NULL if there is none. */
static const char *number_overload(const p2b_call *c)
{
    const char *name = c->node->op->name;
    if (p2b_has_word("add sub mul div div_rounded", name))
        return "";
    if (p2b_has_word("eq ne lt le gt ge remainder fmod bitwise_and bitwise_or bitwise_xor masked_fill", name))
        return p2b_format(c->ctx, "%s.Scalar", name);
    if (p2b_has_word("pow bitwise_left_shift bitwise_right_shift", name))
        return p2b_format(c->ctx, "%s.Tensor_Scalar", name);
    return p2b_has_word("clamp clamp_min clamp_max", name) ? name : NULL;
}

/* A number that was only wrapped to be an operand is written as the number again. */
static p2b_value *unwrapped(p2b_value *operand, const p2b_value *first)
{
    bool is_wrapped = p2b_is_kind(operand, P2B_TENSOR) && p2b_operand_of(operand, ATEN_scalar_tensor, 0) &&
                      operand->dtype == first->dtype && first->dtype != P2B_BOOL;
    p2b_value *number = is_wrapped ? operand->producer->arguments[0] : operand;
    return is_wrapped && p2b_dtypes[number->dtype].category > p2b_dtypes[first->dtype].category ? operand : number;
}

static void choose_overload(p2b_call *c)
{
    p2b_node *node = c->node;
    p2b_value **operands = node->arguments;
    const char *overload = p2b_is_kind(operands[0], P2B_TENSOR) ? number_overload(c) : NULL;
    size_t first = node->op->id == ATEN_masked_fill ? 2 : 1;
    for (size_t i = first; overload && i < node->argument_count; i++)
        if (p2b_is_promoted(c, i) && p2b_is_kind(unwrapped(operands[i], operands[0]), P2B_TENSOR))
            overload = NULL;
    node->overload = overload && *overload ? overload : NULL;
    for (size_t i = 0; i < node->argument_count; i++)
        if (overload && i >= first)
            operands[i] = unwrapped(operands[i], operands[0]);
        else if (p2b_is_promoted(c, i) && p2b_is_kind(operands[i], P2B_SCALAR))
            operands[i] = p2b_cast(c, operands[i], p2b_operand_dtype(c, P2B_COMMON));
}

/* Counts the minima, maxima and choices that depend on data, and tells whether `size` does. */
static bool depends_on_data(p2b_sym *size, int *choices)
{
    bool depends = size->role == P2B_FRESH;
    for (size_t i = 0; i < size->count; i++)
        depends |= depends_on_data(size->operands[i], choices);
    *choices += depends && (size->kind == P2B_SYM_MIN || size->kind == P2B_SYM_MAX || size->kind == P2B_SYM_WHERE);
    return depends;
}

/* PyTorch takes seconds to load an involved expression, so that becomes a size which a run reads off the tensor. */
static p2b_sym *manageable(const p2b_call *c, p2b_sym *size)
{
    int choices = 0;
    if (size->weight <= HEAVIEST_SIZE && (!depends_on_data(size, &choices) || choices <= MOST_CHOICES_ON_DATA))
        return size;
    p2b_sym **known = (p2b_sym **)p2b_graph_slot(c, size, 0);
    return *known = *known ? *known : p2b_unknown_size(c, size->max);
}

/* A node that brings a new symbol is placed at once, since whatever uses the symbol does not name the node. */
static p2b_value *settle(const p2b_call *c, p2b_node *node, p2b_value *type)
{
    p2b_translation *t = p2b_translation_of(c);
    bool has_new_symbol = false;
    P2B_EACH (p2b_value *, result, p2b_items(&type)) {
        result->sizes = p2b_sizes_part(c->ctx, result->sizes, 0, p2b_rank(result));
        for (int axis = 0; axis < p2b_rank(result); axis++) {
            p2b_sym *size = result->sizes.at[axis];
            p2b_require(c, size->max >= 0, "a size is negative");
            size = result->sizes.at[axis] = manageable(c, size);
            p2b_note_least(c, size, 0);
            p2b_guide_examples(c, p2b_sym_less(p2b_int(c->ctx, 1), size));
            if (size->name && size->role != P2B_INPUT_SIZE && !p2b_map_get_for(t->defined, size)) {
                p2b_map_put_for(t->defined, size, size);
                has_new_symbol = true;
            }
        }
        int64_t fixed[P2B_MAX_RANK];
        for (int axis = 0; axis < p2b_rank(result); axis++)
            fixed[axis] = p2b_is_static(result->sizes.at[axis]) ? result->sizes.at[axis]->min : 1;
        p2b_count_elements(c->ctx, result->dtype, p2b_rank(result), fixed);
    }
    p2b_set_result(node, type);
    if (has_new_symbol)
        p2b_place(c->ctx, type);
    return type;
}

p2b_value *p2b_build_aten(p2b_call *c)
{
    p2b_node *node = c->node;
    choose_overload(c);
    if (node->op->id == ATEN_argsort)
        return settle(c, node, p2b_typed(c->ctx, P2B_INT64, node->arguments[0]->sizes));
    node->op = node->op->id == ATEN_view ? &p2b_ops[ATEN_reshape] : node->op; /* which takes any strides */
    if (node->op->infer) {
        settle(c, node, node->op->infer(c));
        return p2b_evaluate(c);
    }
    p2b_value *first = node->arguments[0];
    p2b_set_result(node, p2b_is_kind(first, P2B_TENSOR) ? p2b_type_of(c->ctx, first)
                                                        : p2b_typed(c->ctx, P2B_FLOAT, p2b_sizes_new(c->ctx, 0)));
    return node->result;
}

p2b_value *p2b_with_type(const p2b_call *c, p2b_value *result, p2b_value *type)
{
    p2b_node *node = result->producer;
    settle(c, node, p2b_type_of(c->ctx, type));
    return p2b_evaluate(&(p2b_call){c->ctx, c->builder, node});
}

p2b_value *p2b_with_sizes(const p2b_call *c, p2b_value *result, p2b_sizes sizes)
{
    return p2b_with_type(c, result, p2b_typed(c->ctx, result->dtype, sizes));
}

p2b_value *p2b_spelled(p2b_value *result, const char *overload)
{
    p2b_items(&result).at[0]->producer->overload = overload;
    return result;
}

p2b_value *p2b_build_as(const p2b_call *c, p2b_value *type, p2b_op_id op, p2b_value *const *arguments, size_t count)
{
    return settle(c, p2b_bare_node(c, NULL, op, arguments, count), p2b_type_of(c->ctx, type));
}

p2b_value *p2b_mark_statistic(const p2b_call *c, p2b_value *x)
{
    const p2b_value *stored = x;
    while (p2b_operand_of(stored, ATEN__to_copy, 0))
        stored = stored->producer->arguments[0];
    p2b_map_put_for(p2b_translation_of(c)->statistics, stored, stored);
    return x;
}
