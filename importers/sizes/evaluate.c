/* One element of a small result, from the elements of its operands. An element of a real tensor may be symbolic only
 * where float32 computes it exactly: an integer, or a quotient of two. */
#include "bridge/base/limits.h"
#include "bridge/ir/sym_text.h"
#include "importers/driver/translation.h"

/* What no product of different axes is taken to exceed. */
#define MOST_ELEMENTS 0x1p44
/* Arithmetic that overflows at sizes this small is a hash or the like, and is left to the run. */
#define SHORT_AXIS 0x1p11

static p2b_sym *operand_element(const p2b_call *c, p2b_value *x, int64_t position)
{
    return p2b_unwrapped_element(c, x, position, &p2b_translation_of(c)->proviso);
}

/* `index` has `rank` axes, and `x` is broadcast to them. */
static p2b_sym *element_at(const p2b_call *c, p2b_value *x, const int64_t *index, int rank)
{
    if (x->kind == P2B_SCALAR)
        return x->scalar;
    p2b_sizes elements = p2b_elements(c, x);
    int64_t position = 0;
    for (int axis = 0; elements.at && axis < p2b_rank(x); axis++) {
        int64_t size = x->sizes.at[axis]->min, at = size == 1 ? 0 : index[axis + rank - p2b_rank(x)];
        if (at < 0 || at >= size)
            return NULL;
        position = position * size + at;
    }
    return operand_element(c, x, position);
}

static int64_t counted_from_front(p2b_sym *index, const p2b_value *x, int axis)
{
    int64_t size = x->sizes.at[axis]->min;
    bool fits = index && p2b_is_static(index) && index->min >= -size && index->min < size;
    if (!fits)
        p2b_fail(x->sizes.at[axis]->ctx, P2B_INVALID, "the index is not known");
    return index->min < 0 ? index->min + size : index->min;
}

static p2b_sym *joined_element(p2b_call *c, int64_t *from, int rank)
{
    int axis = p2b_arg_axis(c, "dim", rank);
    P2B_EACH (p2b_value *, part, p2b_arg_list(c, "tensors")) {
        if (p2b_rank(part) == rank && from[axis] < part->sizes.at[axis]->min)
            return element_at(c, part, from, rank);
        from[axis] -= p2b_rank(part) == rank ? part->sizes.at[axis]->min : 0;
    }
    return NULL;
}

static p2b_sym *moved_element(p2b_call *c, const int64_t *index)
{
    p2b_op_id id = c->node->op->id;
    int rank = p2b_rank(c->node->result);
    int64_t from[P2B_MAX_RANK + 1];
    for (int axis = 0; axis < rank; axis++)
        from[axis] = index[axis];
    if (id == ATEN_cat)
        return joined_element(c, from, rank);
    p2b_value *x = p2b_self(c);
    if (id == ATEN_slice) {
        p2b_slice slice = p2b_slice_of(c, x);
        from[slice.axis] =
            counted_from_front(p2b_sym_add(slice.start, p2b_sym_times(slice.step, index[slice.axis])), x, slice.axis);
    } else if (id == ATEN_select) {
        int axis = p2b_arg_axis(c, "dim", ++rank);
        for (int later = axis + 1; later < rank; later++)
            from[later] = index[later - 1];
        from[axis] = counted_from_front(p2b_arg_size(c, "index"), x, axis);
    } else if (id == ATEN_index_select && rank) {
        int axis = p2b_arg_axis(c, "dim", rank);
        from[axis] = counted_from_front(element_at(c, p2b_arg(c, "index"), index + axis, 1), x, axis);
    }
    for (int axis = 0; axis < rank; axis++)
        if (id == ATEN_permute)
            from[p2b_axis(c, p2b_arg_sizes(c, "dims").at[axis]->min, rank)] = index[axis];
        else if (id == ATEN_flip && p2b_has_axis(p2b_arg_axes(c, "dims", rank), axis))
            from[axis] = x->sizes.at[axis]->min - 1 - index[axis];
    return element_at(c, x, from, rank);
}

static p2b_sym *reduced_element(p2b_call *c, const char *function)
{
    p2b_sizes elements = p2b_elements(c, p2b_self(c));
    if (p2b_is_real(p2b_self(c)->dtype) || !p2b_is_single(c, c->node->result) || !elements.count)
        return NULL;
    elements.at = P2B_NEW(c->ctx, p2b_sym *, (size_t)elements.count);
    for (int i = 0; i < elements.count; i++)
        if (!(elements.at[i] = operand_element(c, p2b_self(c), i)))
            return NULL;
    return elements.count == 1 ? elements.at[0] : p2b_sym_call(function, elements.at, (size_t)elements.count);
}

static p2b_sym *as_integer(p2b_sym *x)
{
    bool is_whole = p2b_is_static(x) && fabs(x->number.real) < 0x1p24 && x->number.real == trunc(x->number.real);
    return x->dtype != P2B_DOUBLE || x->kind == P2B_SYM_TO_REAL || is_whole ? p2b_sym_to_int(P2B_SYM_TRUNC, x) : NULL;
}

enum {
    LONGEST_DIVIDEND = 16
};

/* The x of a = x - x % b, which is how export makes a division round down. */
static p2b_sym *before_remainder_was_taken(p2b_sym *a, p2b_sym *b)
{
    for (size_t i = 0; a->kind == P2B_SYM_SUM && a->count <= LONGEST_DIVIDEND && i < a->count; i++) {
        p2b_sym *term = a->operands[i];
        if (term->kind != P2B_SYM_PRODUCT || term->count != 1 || term->operands[0]->kind != P2B_SYM_MOD)
            continue;
        p2b_sym *x = p2b_sym_add(a, term->operands[0]);
        if (p2b_sym_mod(x, b) == term->operands[0])
            return x;
    }
    return NULL;
}

static p2b_sym *rounded_towards_zero(const p2b_call *c, p2b_sym *a, p2b_sym *b)
{
    p2b_sym *zero = p2b_int(c->ctx, 0);
    if (b->min < 0)
        return p2b_is_static(b) ? p2b_sym_times(rounded_towards_zero(c, a, p2b_sym_times(b, -1)), -1) : NULL;
    p2b_sym *whole = p2b_is(b, 0) ? NULL : before_remainder_was_taken(a, b);
    if (whole)
        return p2b_sym_floordiv(whole, b);
    if (a->min >= 0 || a->min > -b->min)
        return p2b_sym_floordiv(p2b_sym_max(a, zero), b);
    return p2b_sym_where(p2b_sym_less(a, zero), p2b_sym_ceildiv(a, b), p2b_sym_floordiv(a, b));
}

static p2b_sym *rounded(const p2b_call *c, p2b_sym *x, p2b_sym_kind rounding)
{
    if (p2b_is_static(x) && x->dtype == P2B_DOUBLE)
        return fabs(x->number.real) < 0x1p62 ? p2b_sym_to_int(rounding, x) : NULL;
    if (x->kind != P2B_SYM_DIVIDE)
        return as_integer(x);
    p2b_sym *a = as_integer(x->operands[0]), *b = as_integer(x->operands[1]);
    return !a || !b                    ? NULL
           : rounding == P2B_SYM_FLOOR ? p2b_sym_floordiv(a, b)
           : rounding == P2B_SYM_CEIL  ? p2b_sym_ceildiv(a, b)
                                       : rounded_towards_zero(c, a, b);
}

/* The greatest magnitude of `x`, if no symbol is above `longest`. */
static double reach(p2b_sym *x, double longest)
{
    if (!x->count)
        return fmin(fmax(fabs((double)x->min), fabs((double)x->max)), x->name ? longest : INFINITY);
    if (x->kind == P2B_SYM_FLOORDIV || x->kind == P2B_SYM_MOD)
        return reach(x->operands[x->kind == P2B_SYM_MOD], longest);
    double total = fabs(x->number.real), different = 1;
    for (size_t i = x->kind == P2B_SYM_WHERE; i < x->count; i++) {
        double part = reach(x->operands[i], longest);
        if (x->kind != P2B_SYM_PRODUCT)
            total = x->kind == P2B_SYM_SUM ? total + part : fmax(total, part);
        else if (part > longest || (i && x->operands[i] == x->operands[i - 1]))
            total *= part;
        else
            different *= part;
    }
    return total * fmin(different, MOST_ELEMENTS);
}

/* An integer tensor wraps around, and an expression does not. So an expression that may outgrow its dtype describes an
 * element only under a proviso. Nodes still compute such a tensor, and a rule that takes it as a setting has a run
 * check the proviso. */
static bool may_fit(const p2b_call *c, p2b_sym *x, p2b_sym **proviso)
{
    p2b_dtype dtype = c->node->result->dtype;
    int64_t lowest = p2b_lowest_integer(dtype), highest = p2b_highest_integer(dtype);
    if (p2b_is_static(x) || (dtype != P2B_INT32 && dtype != P2B_INT64))
        return x->min >= lowest && x->max <= highest;
    bool may_grow = p2b_is_op(c, "add sub mul sum prod arange") ||
                    (dtype == P2B_INT32 && p2b_is_op(c, "_to_copy full scalar_tensor"));
    highest = dtype == P2B_INT64 ? highest / 2 : highest; /* the largest int64 stands for no bound */
    if (!may_grow || (x->min >= -highest && x->max <= highest) ||
        (dtype == P2B_INT64 && reach(x, P2B_LONGEST_AXIS) <= (double)highest))
        return true;
    p2b_sym *fits =
        p2b_sym_and(p2b_sym_at_most(p2b_int(c->ctx, -highest), x), p2b_sym_at_most(x, p2b_int(c->ctx, highest)));
    *proviso = p2b_sym_and(*proviso, fits);
    return reach(x, 1) * SHORT_AXIS <= (double)highest;
}

/* The number as an element of the result's dtype. */
static p2b_sym *converted(const p2b_call *c, p2b_sym *x)
{
    p2b_dtype dtype = c->node->result->dtype;
    if (dtype == P2B_BOOL)
        return p2b_is_static(x) || as_integer(x) ? p2b_sym_not(p2b_sym_not(p2b_is_static(x) ? x : as_integer(x)))
                                                 : NULL;
    if (p2b_is_real(dtype) && p2b_is_static(x))
        return p2b_real(c->ctx, p2b_convert(dtype, x->number).real);
    if (p2b_is_real(dtype))
        return p2b_is_half(dtype) ? NULL : x;
    x = rounded(c, x, P2B_SYM_TRUNC);
    return x && may_fit(c, x, &p2b_translation_of(c)->proviso) ? x : NULL;
}

/* A product with a number such as 0.5 or 1.25 is a quotient. */
static p2b_sym *scaled_exactly(p2b_sym *x, p2b_sym *factor)
{
    enum {
        DENOMINATOR = 64
    };
    p2b_sym *numerator = p2b_is_static(factor) ? as_integer(p2b_sym_times(factor, DENOMINATOR)) : NULL;
    return numerator && as_integer(x)
               ? p2b_sym_divide(p2b_sym_mul(as_integer(x), numerator), p2b_int(x->ctx, DENOMINATOR))
               : NULL;
}

static p2b_sym *computed_element(p2b_call *c, p2b_sym **x, size_t count)
{
    static const char SAME_NAME[] = "add sub mul neg abs eq ne lt le gt ge where";
    static const char *const RENAMED[P2B_OP_COUNT] = {
        [ATEN_div] = "truediv",    [ATEN_remainder] = "mod",  [ATEN_floor_divide] = "floordiv",
        [ATEN_minimum] = "min",    [ATEN_maximum] = "max",    [ATEN_logical_and] = "and_",
        [ATEN_logical_or] = "or_", [ATEN_logical_xor] = "ne", [ATEN_logical_not] = "Not",
        [ATEN_clamp_min] = "max",  [ATEN_clamp_max] = "min",
    };
    p2b_op_id id = c->node->op->id;
    bool is_static = true, is_whole = true;
    if (id == ATEN_floor || id == ATEN_ceil)
        return rounded(c, x[0], id == ATEN_floor ? P2B_SYM_FLOOR : P2B_SYM_CEIL);
    for (size_t i = 0; i < count; i++) {
        is_static &= p2b_is_static(x[i]);
        is_whole &= as_integer(x[i]) != NULL;
        if (p2b_is_static(x[i]) && isnan(x[i]->number.real))
            return NULL;
    }
    if (id == ATEN_mul && !is_static && !is_whole)
        return p2b_is_static(x[0]) ? scaled_exactly(x[1], x[0]) : scaled_exactly(x[0], x[1]);
    for (size_t i = 0; !is_static && is_whole && i < count; i++)
        x[i] = x[i]->dtype == P2B_DOUBLE ? as_integer(x[i]) : x[i];
    if (id == ATEN_div_rounded)
        return p2b_is_real(c->node->result->dtype) ? NULL : rounded_towards_zero(c, x[0], x[1]);
    if (id == ATEN_remainder && p2b_is_real(c->node->result->dtype))
        return NULL;
    const char *function = p2b_is_op(c, SAME_NAME) ? c->node->op->name : RENAMED[id];
    return function && (is_static || is_whole) ? p2b_sym_call(function, x, count) : NULL;
}

static p2b_sym *pointwise_element(p2b_call *c, const int64_t *index)
{
    const p2b_node *node = c->node;
    p2b_sym *operands[3] = {0};
    size_t count = 0;
    if (node->op->id == ATEN_div_rounded ? !p2b_same_text(p2b_arg_text(c, "rounding_mode", ""), "trunc")
                                         : p2b_real_or(c, "alpha", 1) != 1)
        return NULL;
    for (; count < node->argument_count && count < P2B_COUNT(operands) &&
           p2b_schema_of(c->ctx, node->op)->at[count].is_tensor;
         count++)
        if (!node->arguments[count] ||
            !(operands[count] = element_at(c, node->arguments[count], index, p2b_rank(node->result))))
            return NULL;
    return count ? computed_element(c, operands, count) : NULL;
}

static p2b_sym *unconverted_element(p2b_call *c, const int64_t *index, int64_t position)
{
    switch (c->node->op->id) {
    case ATEN_reshape:
    case ATEN_flatten:
    case ATEN_unflatten:
    case ATEN_squeeze:
    case ATEN_unsqueeze:
    case ATEN_clone:
    case ATEN__to_copy:
        return operand_element(c, p2b_self(c), position);
    case ATEN_cat:
    case ATEN_expand:
    case ATEN_slice:
    case ATEN_select:
    case ATEN_index_select:
    case ATEN_permute:
    case ATEN_flip:
        return moved_element(c, index);
    case ATEN_full:
    case ATEN_scalar_tensor:
        return p2b_arg(c, "fill_value s")->scalar;
    case ATEN_zeros:
    case ATEN_ones:
        return p2b_int(c->ctx, c->node->op->id == ATEN_ones);
    case ATEN_arange:
        return p2b_is_real(c->node->result->dtype)
                   ? NULL
                   : p2b_sym_add(p2b_arg(c, "start")->scalar, p2b_sym_times(p2b_arg(c, "step")->scalar, position));
    case ATEN_sum:
    case ATEN_prod:
        return reduced_element(c, c->node->op->id == ATEN_sum ? "add" : "mul");
    case ATEN_amin:
    case ATEN_amax:
        return reduced_element(c, c->node->op->id == ATEN_amin ? "min" : "max");
    default:
        return c->node->op->infer == p2b_infer_broadcast || c->node->op->id == ATEN_div_rounded
                   ? pointwise_element(c, index)
                   : NULL;
    }
}

p2b_sym *p2b_compute_element(p2b_call *c, const int64_t *index, int64_t position, p2b_sym **proviso)
{
    p2b_translation *t = p2b_translation_of(c);
    t->proviso = p2b_bool(c->ctx, true);
    p2b_sym *element = unconverted_element(c, index, position);
    element = element && element->weight <= P2B_MAX_EXPRESSION_DEPTH / 2 ? converted(c, element) : NULL;
    *proviso = t->proviso;
    return t->proviso->weight <= P2B_MAX_EXPRESSION_DEPTH ? element : NULL;
}
