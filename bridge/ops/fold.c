/* The kernels that compute. Those that only move elements are in fold_layout.c. */
#include "bridge/ops/fold.h"

#include <math.h>

#include "bridge/base/limits.h"
#include "bridge/ops/onnx_infer.h"

enum {
    MOST_OPERANDS = 3
};

static double (*const REAL_FUNCTIONS[P2B_OP_COUNT])(double) = {
    [ONNX_Acos] = acos,   [ONNX_Acosh] = acosh, [ONNX_Asin] = asin, [ONNX_Asinh] = asinh,     [ONNX_Atan] = atan,
    [ONNX_Atanh] = atanh, [ONNX_Ceil] = ceil,   [ONNX_Cos] = cos,   [ONNX_Cosh] = cosh,       [ONNX_Erf] = erf,
    [ONNX_Exp] = exp,     [ONNX_Floor] = floor, [ONNX_Log] = log,   [ONNX_Round] = nearbyint, [ONNX_Sin] = sin,
    [ONNX_Sinh] = sinh,   [ONNX_Sqrt] = sqrt,   [ONNX_Tan] = tan,   [ONNX_Tanh] = tanh,
};

static const bool IS_ELEMENTWISE[P2B_OP_COUNT] = {
    [ONNX_Abs] = true,
    [ONNX_Add] = true,
    [ONNX_And] = true,
    [ONNX_BitwiseAnd] = true,
    [ONNX_BitwiseNot] = true,
    [ONNX_BitwiseOr] = true,
    [ONNX_BitwiseXor] = true,
    [ONNX_Cast] = true,
    [ONNX_Clip] = true,
    [ONNX_Div] = true,
    [ONNX_Equal] = true,
    [ONNX_Greater] = true,
    [ONNX_GreaterOrEqual] = true,
    [ONNX_IsNaN] = true,
    [ONNX_Less] = true,
    [ONNX_LessOrEqual] = true,
    [ONNX_Max] = true,
    [ONNX_Min] = true,
    [ONNX_Mod] = true,
    [ONNX_Mul] = true,
    [ONNX_Neg] = true,
    [ONNX_Not] = true,
    [ONNX_Or] = true,
    [ONNX_Pow] = true,
    [ONNX_Reciprocal] = true,
    [ONNX_Relu] = true,
    [ONNX_Sigmoid] = true,
    [ONNX_Sub] = true,
    [ONNX_Where] = true,
    [ONNX_Xor] = true,
};

static p2b_kernel fold_elementwise;

static p2b_kernel *const KERNELS[P2B_OP_COUNT] = {
    [ONNX_Concat] = p2b_fold_concat,        [ONNX_CumSum] = p2b_fold_cumsum,
    [ONNX_Expand] = p2b_fold_expand,        [ONNX_Gather] = p2b_fold_gather,
    [ONNX_MatMul] = p2b_fold_matmul,        [ONNX_Pad] = p2b_fold_pad,
    [ONNX_Range] = p2b_fold_range,          [ONNX_ReduceMax] = p2b_fold_reduction,
    [ONNX_ReduceMean] = p2b_fold_reduction, [ONNX_ReduceMin] = p2b_fold_reduction,
    [ONNX_ReduceProd] = p2b_fold_reduction, [ONNX_ReduceSum] = p2b_fold_reduction,
    [ONNX_Reshape] = p2b_fold_reshape,      [ONNX_ScatterElements] = p2b_fold_scatter,
    [ONNX_Slice] = p2b_fold_slice,          [ONNX_Squeeze] = p2b_fold_squeeze,
    [ONNX_Transpose] = p2b_fold_transpose,  [ONNX_Unsqueeze] = p2b_fold_unsqueeze,
};

bool p2b_is_elementwise(const p2b_op *op)
{
    return IS_ELEMENTWISE[op->id] || REAL_FUNCTIONS[op->id];
}

const p2b_tensor *p2b_fold(p2b_context *ctx, const p2b_node *node, int64_t limit)
{
    p2b_kernel *kernel = p2b_is_elementwise(node->op) ? fold_elementwise : KERNELS[node->op->id];
    if (!kernel || limit <= 0 || !p2b_has_elements(node->result->dtype))
        return NULL;
    for (size_t i = 0; i < p2b_input_count(node); i++) {
        const p2b_value *input = node->arguments[i];
        /* uint64 does not fit the kernels' integers. */
        if (input && (!input->tensor || !input->tensor->elements || input->dtype == P2B_UINT64))
            return NULL;
    }
    return kernel(&(p2b_folding){ctx, node, node->result->dtype, limit});
}

const p2b_tensor *p2b_folded_input(const p2b_folding *f, size_t index)
{
    return index < p2b_input_count(f->node) && f->node->arguments[index] ? f->node->arguments[index]->tensor : NULL;
}

p2b_tensor *p2b_folded_result(const p2b_folding *f, int rank, const int64_t *sizes)
{
    double bytes = (double)p2b_dtypes[f->dtype].size;
    for (int axis = 0; axis < rank && bytes >= 0; axis++)
        bytes *= sizes[axis] ? (double)sizes[axis] : 1; /* so that an empty result has no long loops either */
    return bytes >= 0 && bytes <= (double)f->limit ? p2b_tensor_new(f->ctx, f->dtype, rank, sizes) : NULL;
}

int64_t p2b_extent(const p2b_tensor *x, int start, int end)
{
    int64_t extent = 1;
    for (int axis = start; axis < end; axis++)
        extent *= x->sizes[axis];
    return extent;
}

static double greater(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

static double lesser(double a, double b)
{
    return a < b || isnan(a) ? a : b;
}

static double compute_real(const p2b_op *op, double a, double b, double c)
{
    switch (op->id) {
    case ONNX_Abs:
        return fabs(a);
    case ONNX_Neg:
        return -a;
    case ONNX_Reciprocal:
        return 1 / a;
    case ONNX_Relu:
        return greater(a, 0);
    case ONNX_Sigmoid:
        return 1 / (1 + exp(-a));
    case ONNX_Add:
    case ONNX_ReduceSum:
    case ONNX_ReduceMean:
        return a + b;
    case ONNX_Sub:
        return a - b;
    case ONNX_Mul:
    case ONNX_ReduceProd:
        return a * b;
    case ONNX_Div:
        return a / b;
    case ONNX_Mod:
        return fmod(a, b);
    case ONNX_Pow:
        return pow(a, b);
    case ONNX_Max:
    case ONNX_ReduceMax:
        return greater(a, b);
    case ONNX_Min:
    case ONNX_ReduceMin:
        return lesser(a, b);
    case ONNX_Clip:
        return lesser(greater(a, b), c);
    case ONNX_IsNaN:
        return isnan(a) != 0;
    case ONNX_Equal:
        return a == b;
    case ONNX_Less:
        return a < b;
    case ONNX_LessOrEqual:
        return a <= b;
    case ONNX_Greater:
        return a > b;
    case ONNX_GreaterOrEqual:
        return a >= b;
    default:
        return REAL_FUNCTIONS[op->id](a);
    }
}

static uint64_t integer_power(uint64_t base, int64_t exponent)
{
    uint64_t power = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        power *= exponent % 2 ? base : 1;
    return power;
}

/* Unsigned arithmetic, which wraps as the tensors' does. */
static uint64_t compute_integer(const p2b_op *op, int64_t a, int64_t b, int64_t c, bool follows_divisor)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (op->id) {
    case ONNX_Abs:
        return a < 0 ? -x : x;
    case ONNX_Neg:
        return -x;
    case ONNX_Relu:
        return a < 0 ? 0 : x;
    case ONNX_Add:
    case ONNX_ReduceSum:
        return x + y;
    case ONNX_Sub:
        return x - y;
    case ONNX_Mul:
    case ONNX_ReduceProd:
        return x * y;
    case ONNX_Div:
        return b == -1 ? -x : (uint64_t)(a / b);
    case ONNX_Mod:
        return b == -1 ? 0 : (uint64_t)(a % b) + (follows_divisor && a % b && (a < 0) != (b < 0) ? y : 0);
    case ONNX_Pow:
        return integer_power(x, b);
    case ONNX_Max:
    case ONNX_ReduceMax:
        return a > b ? x : y;
    case ONNX_Min:
    case ONNX_ReduceMin:
        return a < b ? x : y;
    case ONNX_Clip:
        return a > c || b > c ? (uint64_t)c : a < b ? y : x;
    case ONNX_And:
    case ONNX_BitwiseAnd:
        return x & y;
    case ONNX_Or:
    case ONNX_BitwiseOr:
        return x | y;
    case ONNX_Xor:
    case ONNX_BitwiseXor:
        return x ^ y;
    case ONNX_BitwiseNot:
        return ~x;
    case ONNX_Not:
        return !x;
    default: /* a comparison */
        return (uint64_t)compute_real(op, (a > b) - (a < b), 0, 0);
    }
}

p2b_number p2b_fold_element(const p2b_node *node, bool is_real, const p2b_number *x)
{
    if (node->op->id == ONNX_Cast || node->op->id == ONNX_Where)
        return node->op->id == ONNX_Cast ? x[0] : x[0].integer ? x[1] : x[2];
    if (is_real) {
        double result = compute_real(node->op, x[0].real, x[1].real, x[2].real);
        return p2b_real_number(isnan(result) ? NAN : result); /* its sign would tell x86 from ARM */
    }
    bool follows_divisor = node->op->id == ONNX_Mod && !p2b_integer_attribute(node, "fmod", 0);
    return p2b_integer_number(
        (int64_t)compute_integer(node->op, x[0].integer, x[1].integer, x[2].integer, follows_divisor));
}

static p2b_tensor *fold_elementwise(const p2b_folding *f)
{
    const p2b_tensor *inputs[MOST_OPERANDS];
    size_t count = p2b_input_count(f->node);
    int64_t sizes[P2B_MAX_RANK];
    int rank = 0;
    for (size_t i = 0; i < count; i++) {
        if (!(inputs[i] = p2b_folded_input(f, i)))
            return NULL;
        p2b_broadcast_numbers(&rank, sizes, inputs[i]->rank, inputs[i]->sizes);
    }
    p2b_tensor *result = count ? p2b_folded_result(f, rank, sizes) : NULL;
    for (size_t i = 0; result && i < count; i++)
        if (inputs[i]->count != 1 && !(inputs[i] = p2b_fold_broadcast(f, inputs[i], rank, sizes)))
            return NULL;

    p2b_op_id id = f->node->op->id;
    for (int64_t at = 0; result && at < result->count; at++) {
        p2b_number x[MOST_OPERANDS] = {0};
        bool is_real = p2b_is_real(inputs[0]->dtype);
        for (size_t i = 0; i < count; i++)
            x[i] = p2b_load(inputs[i]->dtype, inputs[i]->elements, inputs[i]->count == 1 ? 0 : at);
        if (!is_real && (((id == ONNX_Div || id == ONNX_Mod) && !x[1].integer) || (id == ONNX_Pow && x[1].integer < 0)))
            return NULL;
        p2b_store(f->dtype, result->elements, at, p2b_fold_element(f->node, is_real, x));
    }
    return result;
}

static int64_t integer_input(const p2b_folding *f, size_t index)
{
    const p2b_tensor *input = p2b_folded_input(f, index);
    return p2b_load(input->dtype, input->elements, 0).integer;
}

/* Rules only count in int64, in steps of one from zero. */
p2b_tensor *p2b_fold_range(const p2b_folding *f)
{
    int64_t count = integer_input(f, 1);
    bool is_plain = f->dtype == P2B_INT64 && integer_input(f, 0) == 0 && integer_input(f, 2) == 1;
    p2b_tensor *result = is_plain ? p2b_folded_result(f, 1, &count) : NULL;
    for (int64_t i = 0; result && i < count; i++)
        p2b_store(f->dtype, result->elements, i, p2b_integer_number(i));
    return result;
}

static p2b_number combine(p2b_op_id id, p2b_dtype dtype, p2b_number a, p2b_number b)
{
    return p2b_fold_element(&(p2b_node){&p2b_ops[id]}, p2b_is_real(dtype), (p2b_number[MOST_OPERANDS]){a, b});
}

/* Where element `at` of `x` goes in a result that has `sizes`, with 1 for each reduced axis. Tells if it is first. */
static int64_t reduced_position(const p2b_tensor *x, const int64_t *sizes, int64_t at, bool *is_first)
{
    int64_t position = 0, stride = 1;
    *is_first = true;
    for (int axis = x->rank - 1; axis >= 0; stride *= sizes[axis], at /= x->sizes[axis--]) {
        position += sizes[axis] == 1 ? 0 : at % x->sizes[axis] * stride;
        *is_first &= sizes[axis] != 1 || at % x->sizes[axis] == 0;
    }
    return position;
}

p2b_tensor *p2b_fold_reduction(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0);
    int64_t kept[P2B_MAX_RANK] = {0}, sizes[P2B_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        bool is_reduced = p2b_has_axis(p2b_listed_axes(f->node, 1, x->rank), axis);
        kept[axis] = is_reduced ? 1 : x->sizes[axis];
        if (!is_reduced || p2b_integer_attribute(f->node, "keepdims", 1))
            sizes[rank++] = kept[axis];
    }
    bool is_mean = f->node->op->id == ONNX_ReduceMean;
    p2b_tensor *result = x->count && (!is_mean || p2b_is_real(x->dtype)) ? p2b_folded_result(f, rank, sizes) : NULL;
    if (!result)
        return NULL;
    p2b_number *totals = P2B_NEW(f->ctx, p2b_number, (size_t)result->count);
    for (int64_t at = 0; at < x->count; at++) {
        bool is_first;
        p2b_number *total = totals + reduced_position(x, kept, at, &is_first),
                   next = p2b_load(x->dtype, x->elements, at);
        *total = is_first ? next : combine(f->node->op->id, x->dtype, *total, next);
    }
    for (int64_t at = 0, terms = x->count / result->count; at < result->count; at++)
        p2b_store(f->dtype, result->elements, at,
                  is_mean ? p2b_real_number(totals[at].real / (double)terms) : totals[at]);
    return result;
}

p2b_tensor *p2b_fold_cumsum(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0);
    int axis = (int)integer_input(f, 1);
    int64_t length = x->sizes[axis], inner = p2b_extent(x, axis + 1, x->rank);
    p2b_tensor *result = p2b_folded_result(f, x->rank, x->sizes);
    for (int64_t line = 0; result && line * length < x->count; line++) {
        p2b_number total = {0};
        for (int64_t i = 0, at = line / inner * inner * length + line % inner; i < length; i++, at += inner) {
            total = combine(ONNX_Add, x->dtype, total, p2b_load(x->dtype, x->elements, at));
            p2b_store(f->dtype, result->elements, at, total);
        }
    }
    return result;
}

/* A matrix or a vector on the right is enough for arithmetic on factories. */
p2b_tensor *p2b_fold_matmul(const p2b_folding *f)
{
    const p2b_tensor *a = p2b_folded_input(f, 0), *b = p2b_folded_input(f, 1);
    if (b->rank > 2 || a->sizes[a->rank - 1] != b->sizes[0])
        return NULL;
    int64_t sizes[P2B_MAX_RANK] = {0}, depth = b->sizes[0], columns = b->rank == 2 ? b->sizes[1] : 1;
    for (int axis = 0; axis < a->rank; axis++)
        sizes[axis] = axis == a->rank - 1 ? columns : a->sizes[axis];
    p2b_tensor *result = p2b_folded_result(f, a->rank + b->rank - 2, sizes);
    for (int64_t at = 0; result && at < result->count; at++) {
        p2b_number total = {0};
        for (int64_t i = 0; i < depth; i++)
            total = combine(ONNX_Add, f->dtype, total,
                            combine(ONNX_Mul, f->dtype, p2b_load(a->dtype, a->elements, at / columns * depth + i),
                                    p2b_load(b->dtype, b->elements, i * columns + at % columns)));
        p2b_store(f->dtype, result->elements, at, total);
    }
    return result;
}
