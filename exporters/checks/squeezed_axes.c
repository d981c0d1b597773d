/* At run time PyTorch's squeeze removes a dynamic axis that happens to be 1, but an ONNX value has one rank. The axis
 * stays and is followed through the program. Only where an operator could tell the difference must it not be 1. */
#include "exporters/checks/checks.h"

/* The axes of a recorded value that PyTorch would lack at size 1. */
static p2b_axes doubtful_axes(const p2b_call *c, const p2b_value *x)
{
    const p2b_axes *axes = p2b_map_get_for(p2b_exporter_of(c)->squeezed_axes, x);
    return axes ? *axes : 0;
}

void p2b_demand_unsqueezed(void *call, p2b_value *recorded)
{
    const p2b_call *c = call;
    for (int axis = 0; axis < p2b_rank(recorded); axis++)
        if (p2b_has_axis(doubtful_axes(c, recorded), axis))
            p2b_demand_sizes(c, p2b_sym_not(p2b_sym_equal(p2b_resolve(recorded)->sizes.at[axis], p2b_int(c->ctx, 1))),
                             "squeeze meets no dynamic size of 1, which would renumber the axes");
}

static int last_of(p2b_axes axes)
{
    return 63 - __builtin_clzll(axes);
}

typedef struct {
    const p2b_call *c;
    p2b_values tensors;
    const p2b_value *doubtful; /* the first one with such axes */
} operands;

static void collect(void *data, p2b_value *x)
{
    operands *all = data;
    if (x->kind == P2B_TENSOR)
        P2B_PUSH(all->c->ctx, all->tensors, x);
    all->doubtful = all->doubtful || !doubtful_axes(all->c, x) ? all->doubtful : x;
}

/* Whether each other tensor has the same doubtful axes, or none and a rank of at most `rank`. */
static bool others_fit(const operands *all, int rank)
{
    P2B_EACH (p2b_value *, x, all->tensors) {
        p2b_axes axes = doubtful_axes(all->c, x);
        if (axes ? axes != doubtful_axes(all->c, all->doubtful) || p2b_rank(x) != p2b_rank(all->doubtful)
                 : p2b_rank(x) > rank)
            return false;
    }
    return true;
}

/* An axis counts the same without the doubtful ones if none lies between it and the end that it is counted from.
 * Returns 1 if all the node's axes are counted so from the front, -1 if from the back, and otherwise 0. */
static int side_of_axes(const p2b_call *c, p2b_axes doubtful, int rank)
{
    const p2b_schema *schema = p2b_schema_of(c->ctx, c->node->op);
    int added = p2b_has_word("unsqueeze stack", c->node->op->name), front = 0, back = 0, count = 0;
    for (size_t i = 0; i < schema->count; i++)
        for (size_t j = 0; p2b_has_word("dim dims dim0 dim1 dim2 start_dim end_dim", schema->at[i].name) &&
                           j < p2b_items(&c->node->arguments[i]).count;
             j++, count++) {
            const p2b_value *axis = p2b_items(&c->node->arguments[i]).at[j];
            if (!p2b_is_kind(axis, P2B_SCALAR) || !p2b_is_static(axis->scalar))
                return 0;
            int64_t number = axis->scalar->number.integer;
            front += number >= 0 && number < __builtin_ctzll(doubtful) + added;
            back += number < 0 && number + rank + added > last_of(doubtful);
        }
    return !count ? 0 : front == count ? 1 : back == count ? -1 : 0;
}

static bool is_elementwise(const p2b_node *node)
{
    return node->op->infer == p2b_infer_broadcast ||
           p2b_has_word(
               "alias clone contiguous to _to_copy type_as dropout full_like zeros_like ones_like fill zero copy "
               "masked_fill broadcast_tensors",
               node->op->name);
}

/* Element by element, and then perhaps over all elements. */
static bool is_loss(const p2b_node *node)
{
    return p2b_has_word("mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy_with_logits", node->op->name);
}

/* Whether the node gives the same numbers either way. `*passed` gets the doubtful axes of a result of this rank. */
static bool cannot_tell(p2b_call *c, const operands *all, int result_rank, p2b_axes *passed)
{
    const char *name = c->node->op->name;
    p2b_axes axes = doubtful_axes(c, all->doubtful);
    int rank = p2b_rank(all->doubtful), behind = rank - 1 - last_of(axes), growth = result_rank - rank;
    p2b_axes from_back = growth >= 0 ? axes << growth % 64 : axes >> -growth % 64;
    /* These have a body, or move the axes that they name, or have `dims` that are no axes. */
    if (p2b_has_word("cond while_loop scan map diagonal diag_embed tile", name))
        return false;
    if (p2b_has_word("view reshape ravel item _assert_async _assert_tensor_metadata", name) ||
        (c->node->op->id == ATEN_index_select && !doubtful_axes(c, p2b_self(c))) ||
        (all->tensors.count == 1 && !result_rank && !p2b_any(c, "dim dims")) ||
        (c->node->op->id == ATEN_flatten && result_rank == 1)) {
        *passed = 0;
        return true;
    }
    if (p2b_has_word("view_as reshape_as", name)) {
        *passed = doubtful_axes(c, p2b_arg(c, "other"));
        return true;
    }
    if (is_elementwise(c->node)) {
        bool are_outranked = !others_fit(all, rank - 1);
        *passed = are_outranked ? 0 : from_back;
        /* Only the first axis can go without moving others in front of it. */
        return others_fit(all, axes == 1 ? P2B_MAX_RANK : behind);
    }
    *passed = result_rank ? axes : 0;
    if (is_loss(c->node))
        return others_fit(all, axes == 1 ? rank : 0);
    if (c->node->op->id == ATEN_expand_as)
        return doubtful_axes(c, p2b_arg(c, "other")) && others_fit(all, behind);
    if (c->node->op->id == ATEN_embedding)
        return all->doubtful != p2b_self(c);
    if (p2b_has_word("linear matmul", name))
        return all->doubtful == p2b_self(c) && behind > 0 && others_fit(all, 2) &&
               (all->tensors.count < 2 || !doubtful_axes(c, all->tensors.at[1]));
    if (p2b_has_word("layer_norm rms_norm", name))
        return p2b_arg_sizes(c, "normalized_shape").count <= behind && others_fit(all, behind);
    int side = side_of_axes(c, axes, rank);
    *passed = side > 0 ? from_back : axes;
    return side && others_fit(all, c->node->op->id == ATEN_index_select);
}

/* The axes that this squeeze may remove. With `passed`, it is also the others of its operand, as they lie after it. */
static p2b_axes after_squeeze(p2b_call *c, p2b_axes passed)
{
    p2b_value *recorded = p2b_self(c), *x = p2b_resolve(recorded);
    p2b_axes listed = p2b_any(c, "dim") && !p2b_arg_sizes(c, "dim").count ? 0 : p2b_arg_axes(c, "dim", p2b_rank(x));
    p2b_axes doubtful = 0;
    for (int axis = 0, kept = 0; axis < p2b_rank(x); axis++) {
        if (p2b_has_axis(listed, axis) && p2b_is(recorded->sizes.at[axis], 1))
            continue;
        p2b_sym *size = x->sizes.at[axis];
        if (p2b_has_axis(passed, axis) || (p2b_has_axis(listed, axis) && size->min <= 1 && size->max >= 1))
            doubtful |= p2b_axis_range(kept, kept + 1);
        kept++;
    }
    return doubtful;
}

void p2b_follow_squeezed_axes(const p2b_call *call)
{
    p2b_call c = *call;
    p2b_node *node = c.node;
    bool is_squeeze = node->op->id == ATEN_squeeze;
    if (p2b_trusts_inputs(&c) || !(is_squeeze || p2b_exporter_of(&c)->has_squeezed_axes))
        return;
    operands all = {&c};
    for (size_t i = 0; i < node->argument_count; i++)
        p2b_visit(node->arguments[i], collect, &all);
    p2b_values results = p2b_items(&node->result);
    int rank = results.count && results.at[0] ? p2b_rank(results.at[0]) : 0;
    p2b_axes passed = 0;
    bool is_safe =
        !all.doubtful || (is_squeeze && !p2b_any(&c, "dim")) || (node->op->id && cannot_tell(&c, &all, rank, &passed));
    for (size_t i = 0; !is_safe && i < all.tensors.count; i++)
        p2b_demand_unsqueezed(&c, all.tensors.at[i]);
    passed = is_squeeze ? after_squeeze(&c, is_safe ? doubtful_axes(&c, p2b_self(&c)) : 0) : is_safe ? passed : 0;
    P2B_EACH (p2b_value *, result, results)
        if (passed && p2b_is_kind(result, P2B_TENSOR) && p2b_rank(result) == rank) {
            p2b_map_put_for(p2b_exporter_of(&c)->squeezed_axes, result,
                            p2b_duplicate(c.ctx, &passed, 1, sizeof passed));
            p2b_exporter_of(&c)->has_squeezed_axes = true;
        }
}
