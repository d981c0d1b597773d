/* Reading the sizes, scales and region of a Resize. */
#include "importers/rules/onnx/resizing.h"

static p2b_value *as_real(p2b_call *c, p2b_sym *size)
{
    return p2b_cast(c, p2b_tensor_of(c, P2B_INT64, p2b_sizes_new(c->ctx, 0), (p2b_sizes){&size, 1}), P2B_FLOAT);
}

static p2b_sym *scaled_size(p2b_call *c, p2b_axis_change change, bool rounds)
{
    p2b_value *exact = ATEN(c, mul, as_real(c, change.from), change.scale);
    return p2b_read_sizes(c, p2b_cast(c, ATEN(c, floor, rounds ? ATEN(c, add, exact, 0.5) : exact), P2B_INT64)).at[0];
}

/* An empty input stands for an absent one. */
static p2b_value *given(p2b_call *c, size_t index)
{
    p2b_value *input = p2b_maybe_in(c, index);
    return input && p2b_is_empty(c, input) && p2b_elements(c, input).count == 0 ? NULL : input;
}

/* Exporters join fixed scales for the batch and the channels to computed ones, so this looks into a Concat. */
static p2b_value *number_at(p2b_call *c, p2b_value *vector, int64_t position)
{
    p2b_value *parts = p2b_operand_of(vector, ATEN_cat, 0);
    P2B_EACH (p2b_value *, part, p2b_items(&parts)) {
        int64_t length = p2b_static(c, part->sizes.at[0], "the number of its scales");
        if (position < length)
            return p2b_as_number(c, ATEN(c, select, part, 0, position));
        position -= length;
    }
    return p2b_as_number(c, ATEN(c, select, vector, 0, position));
}

static p2b_value *numbers(p2b_call *c, p2b_value *vector, int count)
{
    p2b_require(c,
                vector && p2b_rank(vector) == 1 &&
                    !p2b_is(p2b_sym_equal(vector->sizes.at[0], p2b_int(c->ctx, count)), false),
                "it needs a scale or a size for each axis, and a region if it crops");
    p2b_value *list = p2b_list(c->ctx, NULL, (size_t)count);
    for (int i = 0; i < count; i++)
        list->items[i] = number_at(c, vector, i);
    return list;
}

static p2b_value *read_scales(p2b_call *c, int count)
{
    p2b_sizes listed = p2b_opset(c) < 9 ? p2b_numbers(c, "scales") : (p2b_sizes){0};
    return listed.count == count ? p2b_size_list(c->ctx, listed)
                                 : numbers(c, given(c, p2b_opset(c) < 11 ? 1 : 2), count);
}

/* With a policy, one scale serves all the axes. */
static void keep_aspect_ratio(p2b_call *c, p2b_axis_change *changes, p2b_sizes axes)
{
    const char *policy = p2b_choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    p2b_op_id choose = p2b_same_text(policy, "not_larger") ? ATEN_minimum : ATEN_maximum;
    p2b_value *common = NULL;
    for (int i = 0; !p2b_same_text(policy, "stretch") && i < axes.count; i++) {
        p2b_axis_change change = changes[axes.at[i]->min];
        p2b_value *own = ATEN(c, div, as_real(c, change.to), as_real(c, change.from));
        common = common ? p2b_build(c, choose, P2B_VALUES(c, common, own)) : own;
    }
    for (int i = 0; common && i < axes.count; i++) {
        p2b_axis_change *change = &changes[axes.at[i]->min];
        change->scale = p2b_as_number(c, common);
        change->to = scaled_size(c, *change, true);
    }
}

static bool gives_whole_length(p2b_axis_change change)
{
    if (change.scale->kind != P2B_SCALAR)
        return false;
    double scale = change.scale->scalar->number.real;
    if (p2b_is_static(change.from) && p2b_is_static(change.to))
        return (float)(scale * change.from->number.real) == change.to->number.real;
    return scale == trunc(scale);
}

static bool spans_whole_axis(p2b_axis_change change)
{
    return change.start->kind == P2B_SCALAR && change.end->kind == P2B_SCALAR &&
           p2b_is(p2b_sym_sub(change.end->scalar, change.start->scalar), 1);
}

/* Since opset 19 the standard has a length with a fraction, which its reference aligns and ONNX Runtime does not.
 * The standard also scales the region where they both scale the whole axis. */
static void check_scale(p2b_call *c, p2b_axis_change change, const char *coordinates)
{
    p2b_require(c, change.scale->kind != P2B_SCALAR || change.scale->scalar->number.real > 0,
                "a scale must be positive");
    if (p2b_opset(c) >= 19 && p2b_same_text(coordinates, "align_corners") && !gives_whole_length(change))
        p2b_refuse(c, "runtimes disagree on align_corners where a scale may give a fraction of an element; give sizes");
    if (change.start && !spans_whole_axis(change))
        p2b_refuse(c, "runtimes disagree with the standard on the size of a scaled region; give sizes");
}

const p2b_axis_change *p2b_read_axis_changes(p2b_call *c, const p2b_value *x, const char *coordinates)
{
    int rank = p2b_rank(x);
    p2b_axis_change *changes = P2B_NEW(c->ctx, p2b_axis_change, (size_t)rank + 2);
    p2b_sizes axes = p2b_setting(c, SIZE_MAX, "axes"), sizes = given(c, 3) ? p2b_size_setting(c, 3) : (p2b_sizes){0};
    axes = p2b_axes_of(c, axes, rank) ? axes : p2b_axis_list(c->ctx, p2b_axis_range(0, rank));
    p2b_require(c, !sizes.at || sizes.count == axes.count, "it needs a size for each axis");
    for (size_t i = 1; i <= 2; i++) /* where it does not count, it is no state either */
        if (given(c, i))
            p2b_elements(c, given(c, i));
    p2b_value *scales = sizes.at ? NULL : read_scales(c, axes.count);
    p2b_value *region =
        p2b_same_text(coordinates, "tf_crop_and_resize") ? numbers(c, given(c, 1), 2 * axes.count) : NULL;
    for (int axis = 0; axis < rank; axis++)
        changes[axis] = (p2b_axis_change){x->sizes.at[axis], x->sizes.at[axis]};
    for (int i = 0; i < axes.count; i++) {
        axes.at[i] = p2b_int(c->ctx, p2b_axis(c, axes.at[i]->min, rank));
        p2b_axis_change *change = &changes[axes.at[i]->min];
        change->scale = scales ? scales->items[i] : NULL;
        change->to = sizes.at ? p2b_following(c, sizes.at[i], change->from) : scaled_size(c, *change, false);
        change->start = region ? region->items[i] : NULL;
        change->end = region ? region->items[i + axes.count] : NULL;
        if (scales)
            check_scale(c, *change, coordinates);
    }
    if (sizes.at)
        keep_aspect_ratio(c, changes, axes);
    return changes;
}
