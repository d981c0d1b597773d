/* What PyTorch demands of an operator's operands, and the ONNX nodes for it would let pass. Only the program's own
 * nodes are checked, and not those that rules build on. */
#include "exporters/checks/checks.h"

/* Looks through the views that import puts between an index and its use. */
static const p2b_value *source_of(const p2b_value *x)
{
    return x->producer && p2b_has_word("view reshape unsqueeze squeeze", x->producer->op->name) &&
                   p2b_is_kind(x->producer->arguments[0], P2B_TENSOR)
               ? x->producer->arguments[0]
               : x;
}

static bool is_size(const p2b_value *x, p2b_sym *size)
{
    return p2b_is_kind(x, P2B_SCALAR) && x->scalar == size;
}

/* The `i` of where(i < 0, i + size, i), which is how import spells an index that may count from the end. */
static p2b_value *unwrapped(const p2b_call *c, const p2b_value *recorded, p2b_sym *size)
{
    const p2b_value *wrapped = source_of(recorded), *test = p2b_operand_of(wrapped, ATEN_where, 0),
                    *sum = p2b_operand_of(wrapped, ATEN_where, 1);
    p2b_value *plain = p2b_operand_of(wrapped, ATEN_where, 2);
    if (!p2b_is_kind(plain, P2B_TENSOR) || plain->dtype != recorded->dtype ||
        p2b_operand_of(test, ATEN_lt, 0) != plain || p2b_operand_of(sum, ATEN_add, 0) != plain ||
        !is_size(p2b_operand_of(test, ATEN_lt, 1), p2b_int(c->ctx, 0)) ||
        !is_size(p2b_operand_of(sum, ATEN_add, 1), size) ||
        !is_size(p2b_operand_of(sum, ATEN_add, 2), p2b_int(c->ctx, 1)))
        return NULL;
    return ATEN(c, view, p2b_resolve(plain), p2b_resolve((p2b_value *)recorded)->sizes);
}

/* ONNX counts a negative index from the end. It becomes one that is far too large, which the runtime rejects. */
static void reject_negative_index(p2b_call *c, const p2b_node *recorded)
{
    p2b_value *x = p2b_self(c), *index = p2b_arg(c, "index indices");
    if (index->dtype != P2B_INT64 && index->dtype != P2B_INT32)
        return;
    size_t place = 1;
    while (c->node->arguments[place] != index)
        place++;
    int axis = p2b_has_parameter(c, "dim") ? p2b_arg_axis(c, "dim", p2b_rank(x)) : 0;
    p2b_value *plain = p2b_rank(x) ? unwrapped(c, recorded->arguments[place], x->sizes.at[axis]) : NULL;
    if (!plain && (p2b_trusts_inputs(c) || p2b_is_never_negative(c, index)))
        return;
    c->node->arguments[place] =
        plain ? plain : ATEN(c, where, ATEN(c, lt, index, 0), p2b_highest_integer(index->dtype), index);
    p2b_exporter_of(c)->index_demand = p2b_trusts_inputs(c) ? NULL : "each index is in range";
}

static void demand_not_negative(p2b_call *c, const char *names, const char *what)
{
    p2b_value *x = p2b_arg(c, names);
    if (x->kind == P2B_TENSOR && !p2b_is_never_negative(c, x))
        p2b_demand(c, ATEN(c, ge, x, 0), what);
}

static void indices_are_not_negative(p2b_call *c)
{
    if (!p2b_any(c, "dim")) /* along which take_along_dim counts from the end */
        demand_not_negative(c, "indices", "no index is negative");
}

static void counts_are_not_negative(p2b_call *c)
{
    demand_not_negative(c, c->node->op->id == ATEN_bincount ? "self" : "repeats", "no count is negative");
}

static void classes_exist(p2b_call *c)
{
    p2b_sym *count = p2b_arg_size(c, "num_classes");
    demand_not_negative(c, "self", "no class is negative");
    if (!p2b_is(count, -1))
        p2b_demand(c, ATEN(c, lt, p2b_self(c), count), "each class is below num_classes");
}

static void targets_are_classes(p2b_call *c)
{
    p2b_value *target = p2b_arg(c, "target");
    if (!p2b_is_real(target->dtype) && !p2b_is_never_negative(c, target))
        p2b_demand(c, ATEN(c, logical_or, ATEN(c, ge, target, 0), ATEN(c, eq, target, p2b_arg(c, "ignore_index"))),
                   "each target is a class or ignore_index");
}

static void are_probabilities(p2b_call *c)
{
    p2b_value *both[] = {p2b_self(c), p2b_arg(c, "target")};
    for (size_t i = 0; i < P2B_COUNT(both); i++)
        p2b_demand(c, ATEN(c, logical_and, ATEN(c, ge, both[i], 0), ATEN(c, le, both[i], 1)),
                   "each probability is between 0 and 1");
}

static p2b_sym *size_along(p2b_call *c, const char *names)
{
    return p2b_size(c, p2b_self(c), p2b_arg_axis(c, names, p2b_rank(p2b_self(c))));
}

static void part_fits(p2b_call *c)
{
    p2b_value *start = p2b_arg(c, "start");
    p2b_sym *size = size_along(c, "dim"), *length = p2b_arg_size(c, "length");
    if (start->kind != P2B_SCALAR)
        return;
    p2b_sym *first = p2b_from_front(start->scalar, size);
    p2b_recheck(
        c, p2b_sym_and(p2b_sym_less(p2b_int(c->ctx, -1), first), p2b_sym_at_most(p2b_sym_add(first, length), size)),
        "narrow stays within its axis");
    p2b_recheck(c, p2b_sym_less(p2b_int(c->ctx, -1), length), "narrow's length is not negative");
}

static void pieces_stay(p2b_call *c)
{
    const p2b_value *length = p2b_any(c, "split_size");
    int64_t others = (int64_t)p2b_items(&c->node->result).count - 1;
    if (!p2b_is_kind(length, P2B_SCALAR) || others < 1)
        return;
    p2b_sym *start = p2b_sym_times(length->scalar, others);
    p2b_recheck(c, p2b_sym_and(p2b_sym_less(p2b_int(c->ctx, 0), start), p2b_sym_less(start, size_along(c, "dim"))),
                "split gives as many pieces as in the trace");
}

static void source_fills_slice(p2b_call *c)
{
    const p2b_value *part =
        ATEN(c, slice, p2b_self(c), p2b_any(c, "dim"), p2b_any(c, "start"), p2b_any(c, "end"), p2b_any(c, "step"));
    P2B_EACH (p2b_sym *, size, p2b_arg(c, "src")->sizes)
        if ((int)size_index < p2b_rank(part))
            p2b_recheck(c, p2b_sym_equal(size, part->sizes.at[size_index]), "the source is as large as its place");
}

static void index_fits(p2b_call *c)
{
    p2b_sym *size = size_along(c, "dim"), *index = p2b_from_front(p2b_arg_size(c, "index"), size);
    p2b_recheck(c, p2b_sym_and(p2b_sym_less(p2b_int(c->ctx, -1), index), p2b_sym_less(index, size)),
                "the index is in range");
}

static void window_fits(p2b_call *c)
{
    if (p2b_rank(p2b_self(c)))
        p2b_recheck(c, p2b_sym_at_most(p2b_arg_size(c, "size"), size_along(c, "dimension")),
                    "the window fits its axis");
}

static void step_leads_to_end(p2b_call *c)
{
    p2b_value *start = p2b_optional(c, "start"), *end = p2b_arg(c, "end"), *step = p2b_arg(c, "step");
    if (end->kind != P2B_SCALAR || step->kind != P2B_SCALAR || (start && start->kind != P2B_SCALAR))
        return;
    p2b_sym *zero = p2b_int(c->ctx, 0), *span = start ? p2b_sym_sub(end->scalar, start->scalar) : end->scalar;
    p2b_recheck(c, p2b_sym_at_most(zero, p2b_sym_mul(span, step->scalar)), "arange's step leads to its end");
}

/* Reshape would fill an open size with whatever is left. */
static void elements_stay(p2b_call *c)
{
    p2b_sizes sizes = p2b_arg_sizes(c, "size shape");
    p2b_sym *count = p2b_sizes_product(c->ctx, p2b_self(c)->sizes), *zero = p2b_int(c->ctx, 0);
    for (int axis = 0; axis < sizes.count; axis++)
        if (!p2b_is(p2b_sym_less(sizes.at[axis], zero), false))
            return;
    p2b_recheck(c, p2b_sym_equal(count, p2b_sizes_product(c->ctx, sizes)), "the new shape holds the same elements");
}

/* Expand would also stretch a size of 1 in its target. */
static void source_stretches(p2b_call *c)
{
    bool is_copy = c->node->op->id == ATEN_copy;
    p2b_sizes own = (is_copy ? p2b_arg(c, "src") : p2b_self(c))->sizes;
    p2b_sizes target = is_copy                         ? p2b_self(c)->sizes
                       : p2b_has_parameter(c, "other") ? p2b_arg(c, "other")->sizes
                                                       : p2b_arg_sizes(c, "size");
    for (int back = 1; back <= own.count && back <= target.count; back++) {
        p2b_sym *from = own.at[own.count - back], *to = target.at[target.count - back];
        if (!p2b_is(to, -1))
            p2b_recheck(c, p2b_sym_or(p2b_sym_equal(from, to), p2b_sym_equal(from, p2b_int(c->ctx, 1))),
                        "the source broadcasts to the target");
    }
}

static void (*const DEMANDS[P2B_OP_COUNT])(p2b_call *c) = {
    [ATEN_embedding_bag] = indices_are_not_negative,
    [ATEN_embedding_bag_unpadded] = indices_are_not_negative,
    [ATEN__embedding_bag] = indices_are_not_negative,
    [ATEN_max_unpool2d] = indices_are_not_negative,
    [ATEN_max_unpool3d] = indices_are_not_negative,
    [ATEN_take_along_dim] = indices_are_not_negative,
    [ATEN_bincount] = counts_are_not_negative,
    [ATEN_repeat_indices] = counts_are_not_negative,
    [ATEN_repeat_interleave] = counts_are_not_negative,
    [ATEN_one_hot] = classes_exist,
    [ATEN_nll_loss] = targets_are_classes,
    [ATEN_nll_loss_forward] = targets_are_classes,
    [ATEN_cross_entropy_loss] = targets_are_classes,
    [ATEN_binary_cross_entropy] = are_probabilities,
    [ATEN_narrow] = part_fits,
    [ATEN_split] = pieces_stay,
    [ATEN_select_scatter] = index_fits,
    [ATEN_slice_scatter] = source_fills_slice,
    [ATEN_unfold] = window_fits,
    [ATEN_arange] = step_leads_to_end,
    [ATEN_view] = elements_stay,
    [ATEN_reshape] = elements_stay,
    [ATEN_expand] = source_stretches,
    [ATEN_expand_as] = source_stretches,
    [ATEN_copy] = source_stretches,
};

void p2b_check_operands(const p2b_call *c, const p2b_node *recorded)
{
    static const char NEVER_FROM_THE_END[] = "embedding gather index_add index_copy index_reduce index_select scatter "
                                             "scatter_add scatter_reduce scatter_value";
    p2b_call probe = *c; /* what is read here is not handled yet */
    p2b_exporter_of(c)->index_demand = NULL;
    if (c->node->op->id && p2b_has_word(NEVER_FROM_THE_END, c->node->op->name))
        reject_negative_index(&probe, recorded);
    else if (DEMANDS[c->node->op->id] && !p2b_trusts_inputs(c))
        DEMANDS[c->node->op->id](&probe);
}
