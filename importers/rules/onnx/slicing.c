/* Cutting, joining and padding. */
#include "importers/driver/rule.h"

/* A part such as a class token serves each row of a batch that --shape has freed. */
static p2b_value *beside(p2b_call *c, p2b_value *part, const p2b_value *other, int joined)
{
    for (int axis = 0; p2b_rank(part) == p2b_rank(other) && axis < p2b_rank(part); axis++) {
        p2b_sym *own = part->sizes.at[axis],
                *wanted = axis == joined ? own : p2b_following(c, own, other->sizes.at[axis]);
        if (wanted != own && !p2b_is(own, 1))
            p2b_refuse(c, "one of its inputs fixes a size that --shape has freed");
        part = wanted == own ? part : p2b_expanded(c, part, p2b_sizes_with(c->ctx, part->sizes, axis, wanted));
    }
    return part;
}

static p2b_value *concat(p2b_call *c)
{
    p2b_values parts = p2b_inputs_from(c, 0);
    int axis =
        p2b_axis(c, p2b_opset(c) < 4 ? p2b_int_or(c, "axis", 1) : p2b_needed_int(c, "axis"), p2b_rank(p2b_in(c, 0)));
    p2b_sizes lengths = {P2B_NEW(c->ctx, p2b_sym *, parts.count), (int)parts.count};
    for (size_t i = 1; i < parts.count; i++)
        parts.at[0] = beside(c, parts.at[0], parts.at[i], axis);
    for (size_t i = 1; i < parts.count; i++)
        parts.at[i] = beside(c, parts.at[i], parts.at[0], axis);
    P2B_EACH (p2b_value *, part, parts) {
        p2b_require(c, part->dtype == parts.at[0]->dtype && p2b_rank(part) == p2b_rank(parts.at[0]) && p2b_rank(part),
                    "its inputs must have one dtype and one rank");
        for (int other = 0; other < p2b_rank(part); other++)
            if (other != axis)
                p2b_guide_examples(c, p2b_sym_equal(part->sizes.at[other], parts.at[0]->sizes.at[other]));
        lengths.at[part_index] = part->sizes.at[axis];
    }
    if (parts.count == 1)
        return parts.at[0];
    /* The inference of `cat` would add the lengths one by one. */
    p2b_sizes sizes = p2b_sizes_with(c->ctx, parts.at[0]->sizes, axis, p2b_total_size(c, lengths));
    p2b_value *y =
        ATEN_AS(c, p2b_typed(c->ctx, parts.at[0]->dtype, sizes), cat, p2b_list(c->ctx, parts.at, parts.count), axis);
    return p2b_with_type(c, y, y); /* which works out its elements */
}

/* Such a bound stands for the end of the axis. Exporters write the largest number of 32 bits as well as that of 64. */
static bool is_open(p2b_sym *bound)
{
    return bound->min >= INT32_MAX || bound->max <= -INT32_MAX;
}

/* An index of the reversed axis. ONNX clamps a start to the first element, and an end to just before it. */
static p2b_sym *mirrored(p2b_sym *index, p2b_sym *size, int64_t least)
{
    p2b_sym *last = p2b_sym_plus(size, -1), *lowest = p2b_int(size->ctx, least);
    index = is_open(index) ? (index->min > 0 ? last : lowest)
                           : p2b_sym_max(p2b_sym_min(p2b_from_front(index, size), last), lowest);
    return p2b_sym_max(p2b_sym_sub(last, index), p2b_int(size->ctx, 0));
}

static p2b_value *clamped_bound(p2b_call *c, p2b_sym *bound, p2b_sym *size, p2b_value *least, p2b_value *most)
{
    p2b_value *index = p2b_wrapped(c, p2b_cast(c, P2B_VALUE(c, bound), P2B_INT64), size);
    return ATEN(c, minimum, ATEN(c, maximum, index, least), most);
}

/* For a step whose sign only a run tells. */
static p2b_value *slice_either_way(p2b_call *c, p2b_value *x, int axis, p2b_sym *start, p2b_sym *end, p2b_sym *step)
{
    p2b_sym *size = p2b_size(c, x, axis), *zero = p2b_int(c->ctx, 0);
    p2b_add_assertion(c, p2b_sym_not(p2b_sym_equal(step, zero)), "a step is zero");
    p2b_value *stride = p2b_cast(c, P2B_VALUE(c, step), P2B_INT64), *least = ATEN(c, clamp, stride, -1, 0);
    p2b_value *most = ATEN(c, add, least, size), *first = clamped_bound(c, start, size, P2B_VALUE(c, 0), most);
    p2b_value *shortfall = ATEN(c, sub, first, clamped_bound(c, end, size, least, most));
    p2b_value *count = ATEN(c, clamp_min, ATEN(c, neg, ATEN(c, floor_divide, shortfall, stride)), 0);
    p2b_value *positions = ATEN(c, add, ATEN(c, mul, p2b_iota(c, p2b_read_sizes(c, count).at[0]), stride), first);
    return ATEN(c, index_select, x, axis, positions);
}

static p2b_value *slice_axis(p2b_call *c, p2b_value *x, int axis, p2b_sym *start, p2b_sym *end, p2b_sym *step)
{
    p2b_sym *size = p2b_size(c, x, axis), *zero = p2b_int(c->ctx, 0);
    if (step->max < 0) {
        step = is_open(step) ? p2b_int(c->ctx, INT32_MAX) : p2b_sym_times(step, -1);
        return slice_axis(c, ATEN(c, flip, x, LIST(c, axis)), axis, mirrored(start, size, 0), mirrored(end, size, -1),
                          step);
    }
    if (step->min < 0)
        return slice_either_way(c, x, axis, start, end, step);
    p2b_add_assertion(c, p2b_sym_less(zero, step), "a step is zero");
    end = is_open(end) && end->min > 0 && size->min <= end->min ? p2b_int(c->ctx, INT64_MAX) : end;
    if (start == zero && p2b_is(step, 1) && (end == size || end->min == INT64_MAX))
        return x;
    if (is_open(step)) /* PyTorch's arithmetic on such a step overflows */
        return ATEN(c, slice, ATEN(c, slice, x, axis, start, end), axis, 0, 1);
    p2b_value *y = ATEN(c, slice, x, axis, start, end, step);
    return p2b_sizes_equal(x->sizes, y->sizes) ? x : y;
}

static p2b_value *slice_late(p2b_call *c, p2b_value *x, p2b_value *axes)
{
    int rank = p2b_rank(x);
    p2b_sizes starts = p2b_for_each_axis(c, axes, p2b_in(c, 1), rank, 0);
    p2b_sizes ends = p2b_for_each_axis(c, axes, p2b_in(c, 2), rank, INT64_MAX);
    p2b_sizes steps = p2b_maybe_in(c, 4) ? p2b_for_each_axis(c, axes, p2b_in(c, 4), rank, 1) : p2b_repeated(c, rank, 1);
    for (int axis = 0; axis < rank; axis++)
        x = slice_axis(c, x, axis, starts.at[axis], ends.at[axis], steps.at[axis]);
    return x;
}

static p2b_value *slice(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *late = p2b_late_axes(c, 3, p2b_rank(x));
    if (late)
        return slice_late(c, x, late);
    p2b_sizes starts = p2b_setting(c, 1, "starts"), ends = p2b_setting(c, 2, "ends"), axes = p2b_setting(c, 3, "axes"),
              steps = p2b_setting(c, 4, NULL);
    p2b_require(c,
                starts.at && ends.count == starts.count && (!axes.at || axes.count == starts.count) &&
                    (!steps.at || steps.count == starts.count),
                "its starts, ends, axes and steps must be as many");
    p2b_axes_of(c, axes, p2b_rank(x));
    for (int i = 0; i < starts.count; i++)
        x = slice_axis(c, x, p2b_axis(c, axes.at ? axes.at[i]->min : i, p2b_rank(x)), starts.at[i], ends.at[i],
                       steps.at ? steps.at[i] : p2b_int(c->ctx, 1));
    return x;
}

static p2b_value *split(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    int axis = p2b_axis_or(c, "axis", 0, p2b_rank(x));
    int64_t count = (int64_t)p2b_output_count(c);
    p2b_sizes lengths = p2b_setting(c, 1, "split");
    p2b_require(c, count && p2b_int_or(c, "num_outputs", count) == count && (!lengths.count || lengths.count == count),
                "it has the wrong number of outputs");
    if (!lengths.count) {
        p2b_sym *size = p2b_size(c, x, axis), *each = p2b_sym_ceildiv(size, p2b_int(c->ctx, count));
        lengths = p2b_piece_lengths(c, size, each, (size_t)count);
    }
    return p2b_split_into(c, x, axis, lengths);
}

/* The positions that an axis of `size` is read at, when it is padded in a mode that repeats its elements. Negative
 * amounts cut first. */
static p2b_value *repeated_positions(p2b_call *c, const char *mode, p2b_sym *size, p2b_sym *before, p2b_sym *after)
{
    p2b_sym *zero = p2b_int(c->ctx, 0), *first = p2b_sym_max(p2b_sym_times(before, -1), zero);
    p2b_value *positions = ATEN(c, arange, p2b_sym_times(before, -1), p2b_sym_add(size, after));
    p2b_sym *end = p2b_sym_add(size, p2b_sym_min(after, zero));
    if (p2b_same_text(mode, "edge"))
        return ATEN(c, clamp, positions, first, p2b_sym_plus(end, -1));
    p2b_value *kept = ATEN(c, sub, p2b_cast(c, P2B_VALUE(c, end), P2B_INT64), first), *last = ATEN(c, sub, kept, 1);
    positions = ATEN(c, sub, positions, first);
    if (p2b_same_text(mode, "wrap"))
        return ATEN(c, add, ATEN(c, remainder, positions, kept), first);
    p2b_value *phase = ATEN(c, remainder, positions, ATEN(c, clamp_min, ATEN(c, mul, last, 2), 1));
    return ATEN(c, add, ATEN(c, sub, last, ATEN(c, abs, ATEN(c, sub, phase, last))), first);
}

/* PyTorch pads only the axes after the batch and the channels in these modes, and by less than their sizes. */
static bool suits_pytorch(const p2b_value *x, const char *mode, p2b_sizes pairs)
{
    int count = pairs.count / 2;
    bool suits = p2b_is_real(x->dtype) && count <= 3 && (p2b_rank(x) == count + 1 || p2b_rank(x) == count + 2);
    for (int i = 0; suits && i < pairs.count; i++)
        suits = pairs.at[i]->min >= 0 &&
                (p2b_same_text(mode, "edge") || pairs.at[i]->max < x->sizes.at[p2b_rank(x) - 1 - i / 2]->min);
    return suits;
}

static p2b_value *pad_by_repeating(p2b_call *c, p2b_value *x, const char *mode, p2b_sizes pairs)
{
    if (suits_pytorch(x, mode, pairs))
        return ATEN(c, pad, x, pairs, *mode == 'e' ? "replicate" : *mode == 'w' ? "circular" : "reflect");
    for (int i = 0, axis = p2b_rank(x) - 1; i < pairs.count; i += 2, axis--)
        if (!p2b_is(pairs.at[i], 0) || !p2b_is(pairs.at[i + 1], 0))
            x = ATEN(c, index_select, x, axis,
                     repeated_positions(c, mode, x->sizes.at[axis], pairs.at[i], pairs.at[i + 1]));
    return x;
}

/* All the amounts in front, and then all those behind. */
static p2b_sizes late_amounts(p2b_call *c, p2b_value *axes, int rank)
{
    p2b_value *sides = ATEN(c, reshape, p2b_in(c, 1), LIST(c, 2, axes->sizes.at[0]));
    p2b_sizes before = p2b_for_each_axis(c, axes, ATEN(c, select, sides, 0, 0), rank, 0);
    return p2b_sizes_join(c->ctx, before, p2b_for_each_axis(c, axes, ATEN(c, select, sides, 0, 1), rank, 0));
}

/* As PyTorch lists them: from the last axis to the first that is padded. */
static p2b_sizes read_pairs(p2b_call *c, int rank)
{
    p2b_value *late = p2b_late_axes(c, 3, rank);
    p2b_sizes amounts = late ? late_amounts(c, late, rank) : p2b_setting(c, 1, "pads");
    p2b_sizes axes = late ? (p2b_sizes){0} : p2b_setting(c, 3, NULL);
    p2b_sizes pairs = {P2B_NEW(c->ctx, p2b_sym *, 2 * (size_t)rank), 2 * rank};
    int count = axes.at ? axes.count : rank;
    p2b_axes_of(c, axes, rank);
    p2b_require(c, amounts.count == 2 * count && count <= rank, "it needs two amounts for each axis");
    for (int i = 0; i < pairs.count; i++)
        pairs.at[i] = p2b_int(c->ctx, 0);
    for (int i = 0; i < amounts.count; i++)
        pairs.at[2 * (rank - 1 - p2b_axis(c, axes.at ? axes.at[i % count]->min : i % count, rank)) + i / count] =
            amounts.at[i];
    while (pairs.count && p2b_is(pairs.at[pairs.count - 1], 0) && p2b_is(pairs.at[pairs.count - 2], 0))
        pairs.count -= 2;
    return pairs;
}

static p2b_value *pad(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *fill = p2b_maybe_in(c, 2);
    p2b_sizes pairs = read_pairs(c, p2b_rank(x));
    const char *mode = p2b_choice(c, "mode", "constant reflect edge wrap");
    p2b_value *attribute = P2B_VALUE(c, p2b_float_or(c, "value", 0));
    fill = fill && !p2b_is_empty(c, fill) ? p2b_as_number(c, p2b_without_axes(c, fill)) : attribute;
    if (!pairs.count)
        return x;
    if (!p2b_same_text(mode, "constant"))
        return pad_by_repeating(c, x, mode, pairs);
    if (fill->kind == P2B_SCALAR)
        return ATEN(c, constant_pad_nd, x, pairs,
                    p2b_is(fill->scalar, 0) && !signbit(fill->scalar->number.real) ? P2B_VALUE(c, 0) : fill);
    p2b_value *is_inside = ATEN(c, constant_pad_nd, ATEN(c, ones_like, x, P2B_BOOL), pairs);
    return ATEN(c, where, is_inside, ATEN(c, constant_pad_nd, x, pairs), fill);
}

static p2b_value *crop_or_pad(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    p2b_sizes wanted = p2b_size_setting(c, 1), axes = p2b_setting(c, SIZE_MAX, "axes");
    p2b_require(c, wanted.count == (axes.at ? axes.count : p2b_rank(x)), "it needs a size for each axis");
    for (int i = 0; i < wanted.count; i++) {
        int axis = p2b_axis(c, axes.at ? axes.at[i]->min : i, p2b_rank(x));
        p2b_sym *growth = p2b_sym_sub(wanted.at[i], p2b_size(c, x, axis)), *zero = p2b_int(c->ctx, 0);
        p2b_sym *before = p2b_sym_over(p2b_sym_where(p2b_sym_less(growth, zero), p2b_sym_plus(growth, 1), growth), 2);
        x = p2b_padded(c, x, axis, before, p2b_sym_sub(growth, before));
    }
    return x;
}

static p2b_value *triangle(p2b_call *c)
{
    p2b_sym *diagonal = p2b_single_setting(c, 1, NULL, p2b_int(c->ctx, 0));
    return p2b_build(c, p2b_int_or(c, "upper", 1) ? ATEN_triu : ATEN_tril, P2B_VALUES(c, p2b_in(c, 0), diagonal));
}

const p2b_import_rule p2b_slicing_imports[] = {
    {"CenterCropPad", crop_or_pad},
    {"Concat", concat},
    {"Pad", pad},
    {"Slice", slice},
    {"Split", split},
    {"Trilu", triangle},
    {0},
};
