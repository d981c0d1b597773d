/* What happens around every rule: inference, promotion, widening, and the checks that keep a rule honest. */

#include "bridge/ir/sym_text.h"
#include "bridge/ops/promote.h"
#include "exporters/builder/complex.h"
#include "exporters/checks/checks.h"
#include "exporters/lower/lower.h"

static const char *describe_type(p2b_context *ctx, const p2b_value *x)
{
    p2b_buffer text = {0};
    p2b_append(ctx, &text, "%s[", p2b_dtypes[x->dtype].name);
    for (int axis = 0; axis < p2b_rank(x); axis++)
        p2b_append(ctx, &text, "%s%s", axis ? ", " : "", p2b_sym_print(x->sizes.at[axis], NULL));
    p2b_append(ctx, &text, "]");
    return text.at;
}

static void check_type(const p2b_call *c, const p2b_value *ours, const p2b_value *expected, bool checks_dtype)
{
    bool agrees = (!checks_dtype || ours->dtype == expected->dtype) && p2b_rank(ours) == p2b_rank(expected);
    for (int axis = 0; agrees && axis < p2b_rank(ours); axis++)
        agrees = p2b_may_agree(ours->sizes.at[axis], expected->sizes.at[axis]);
    if (!agrees)
        p2b_refuse(c, "its result would be %s, but %s is recorded", describe_type(c->ctx, ours),
                   describe_type(c->ctx, expected));
}

typedef struct {
    p2b_context *ctx;
    p2b_dtype found;
} search;

static void find_real_tensor(void *data, p2b_value *operand)
{
    search *s = data;
    P2B_ENSURE(s->ctx, operand->sizes.at);
    if (!s->found && operand->kind == P2B_TENSOR && p2b_is_real(operand->dtype))
        s->found = operand->dtype;
}

static p2b_dtype first_real_dtype(const p2b_call *c)
{
    search s = {c->ctx, P2B_NO_DTYPE};
    for (size_t i = 0; i < c->node->argument_count; i++)
        p2b_visit(c->node->arguments[i], find_real_tensor, &s);
    return s.found;
}

/* Where no operand is real, a real result has PyTorch's default dtype, which only the record tells. */
static bool has_default_dtype(const p2b_call *c, p2b_dtype ours)
{
    p2b_values results = p2b_items(&c->node->result);
    return ours == P2B_FLOAT && results.count && results.at[0] && p2b_is_real(results.at[0]->dtype) &&
           !first_real_dtype(c);
}

/* Leaves in the node the type that its rule is to give. */
static void infer_result(const p2b_call *c)
{
    p2b_node *node = c->node;
    p2b_call probe = *c;
    p2b_value *inferred = node->op->infer(&probe);
    p2b_values ours = p2b_items(&inferred), recorded = p2b_items(&node->result);
    p2b_require(c, !node->result || ours.count == recorded.count, "the node has the wrong number of results");
    for (size_t i = 0; i < recorded.count; i++) {
        p2b_require(c, p2b_is_kind(recorded.at[i], P2B_TENSOR), "the result must be a tensor");
        if (has_default_dtype(c, ours.at[i]->dtype) && !p2b_any(&probe, "dtype"))
            ours.at[i]->dtype = recorded.at[i]->dtype;
        check_type(c, ours.at[i], recorded.at[i], !node->keeps_dtype);
        for (int axis = 0; axis < p2b_rank(ours.at[i]); axis++)
            if (p2b_is_from_data(c, ours.at[i]->sizes.at[axis]) && p2b_is_computable(c, recorded.at[i]->sizes.at[axis]))
                recorded.at[i]->sizes = p2b_sizes_with(c->ctx, recorded.at[i]->sizes, axis, ours.at[i]->sizes.at[axis]);
        P2B_EACH (p2b_sym *, size, recorded.at[i]->sizes) /* a new symbol for what the arguments tell */
            if (size->role == P2B_DATA_SIZE && p2b_is_computable(c, ours.at[i]->sizes.at[size_index]))
                p2b_note_result_size(c, size, ours.at[i], (int)size_index);
        ours.at[i]->sizes = recorded.at[i]->sizes = p2b_true_sizes(c, ours.at[i]->sizes, recorded.at[i]->sizes);
    }
    node->result = inferred;
}

/* PyTorch keeps such a number in float32 when it meets a half float, and also a factor or a divisor of rank 0. */
static bool has_inexact_number(const p2b_call *c, p2b_dtype half)
{
    if (p2b_has_word("mul div div_rounded floor_divide", c->node->op->name)) {
        const p2b_value *other = c->node->arguments[1];
        if (p2b_is_kind(other, P2B_TENSOR) && !p2b_rank(other) && other->dtype != half)
            return true;
    }
    for (size_t i = 0; i < c->node->argument_count; i++) {
        const p2b_value *operand = c->node->arguments[i];
        p2b_number number;
        if (p2b_is_promoted(c, i) && p2b_is_kind(operand, P2B_SCALAR) &&
            !(p2b_known_number(operand, &number) && p2b_convert(half, number).real == number.real))
            return true;
    }
    return false;
}

static bool is_narrower(p2b_dtype dtype, p2b_dtype wide)
{
    return p2b_is_half(dtype) || (dtype == P2B_FLOAT && wide == P2B_DOUBLE);
}

/* Casts the tensors and numbers in an argument; with `only_widens`, just the narrower reals. */
static p2b_value *cast_all(const p2b_call *c, p2b_value *argument, p2b_dtype dtype, bool only_widens)
{
    if (p2b_is_kind(argument, P2B_LIST)) {
        p2b_value *list = p2b_list(c->ctx, argument->items, argument->count);
        for (size_t i = 0; i < list->count; i++)
            list->items[i] = cast_all(c, list->items[i], dtype, only_widens);
        return list;
    }
    return argument && argument->dtype && (!only_widens || is_narrower(argument->dtype, dtype))
               ? p2b_cast(c, argument, dtype)
               : argument;
}

/* Returns the dtype that was widened, if any was. */
static p2b_dtype prepare_operands(p2b_call *c, p2b_precision precision)
{
    p2b_node *node = c->node;
    p2b_promotion promotion = node->op->promotion;
    p2b_dtype first_real = first_real_dtype(c), dtype = promotion ? p2b_operand_dtype(c, promotion) : first_real;
    if (promotion && has_default_dtype(c, dtype))
        dtype = p2b_result(c)->dtype;
    p2b_dtype wide = precision == P2B_IN_DOUBLE ? P2B_DOUBLE : P2B_FLOAT;
    bool widens =
        is_narrower(dtype, wide) && (precision == P2B_WIDENED || precision == P2B_IN_DOUBLE ||
                                     (promotion && promotion != P2B_COMPARING && has_inexact_number(c, dtype)));
    for (size_t i = 0; (promotion || widens) && i < node->argument_count; i++)
        if (p2b_is_promoted(c, i))
            node->arguments[i] = cast_all(c, node->arguments[i], widens ? wide : dtype, !promotion);
    if (!widens)
        return P2B_NO_DTYPE;
    node->result = p2b_type_of(c->ctx, node->result);
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        if (result && is_narrower(result->dtype, wide))
            result->dtype = wide;
    return dtype;
}

static p2b_value *emit_twin(p2b_call *c)
{
    if (!c->node->op->twin)
        p2b_refuse(c, "it can be imported, but not exported");
    c->read = UINT32_MAX;
    for (size_t i = 0; i < c->node->argument_count; i++)
        p2b_require(c, p2b_is_kind(c->node->arguments[i], P2B_TENSOR), "an operand is missing");
    return p2b_emit(c, c->node->op->twin, c->node->arguments, c->node->argument_count, NULL);
}

/* Gives a rule's result the expected type, and notes where a run finds the sizes that are new in it. */
static p2b_value *conform(const p2b_call *c, p2b_value *result, const p2b_value *expected, bool may_cast)
{
    p2b_require(c, result, "the node has the wrong number of results");
    if (expected->kind == P2B_SCALAR) {
        p2b_note_source(c, expected->scalar, result, -1);
        return result;
    }
    p2b_require(c, expected->kind == P2B_TENSOR, "the result must be a tensor");
    result = p2b_shaped(result, expected->sizes);
    if (may_cast || result->kind == P2B_SCALAR)
        result = p2b_cast(c, result, expected->dtype);
    check_type(c, result, expected, true);
    for (int axis = 0; axis < p2b_rank(expected); axis++)
        p2b_note_result_size(c, expected->sizes.at[axis], result, axis);
    return result;
}

static const p2b_rule *find_complex_rule(const p2b_call *c, const p2b_rule *usual)
{
    const p2b_rule *own = p2b_exporter_of(c)->complex_rules[c->node->op->id];
    if (!own && !(usual && usual->precision == P2B_ALSO_COMPLEX))
        p2b_refuse(c, "it is not supported for complex tensors");
    return own && own->lower ? own : usual;
}

static p2b_value *apply_rule(p2b_call *c)
{
    p2b_node *node = c->node;
    const p2b_rule *rule = p2b_exporter_of(c)->rules[node->op->id];
    p2b_value *recorded = node->result;
    bool is_complex = p2b_has_complex(c);
    if (is_complex)
        rule = find_complex_rule(c, rule);
    else if (node->op->infer)
        infer_result(c);
    p2b_value *expected = recorded ? recorded : node->result;
    p2b_dtype narrow = is_complex ? P2B_NO_DTYPE : prepare_operands(c, rule ? rule->precision : P2B_AS_GIVEN);
    p2b_value *result = is_complex ? NULL : p2b_apply_rewrites(c, p2b_exporter_of(c)->target->formulas);
    if (!result)
        result = rule ? rule->lower(c) : emit_twin(c);
    if (p2b_unread_argument(c))
        p2b_refuse(c, "its argument `%s` is not supported", p2b_unread_argument(c));

    p2b_values results = p2b_items(&result), types = p2b_items(&expected);
    p2b_require(c, !expected || results.count == types.count, "the node has the wrong number of results");
    for (size_t i = 0; i < results.count; i++)
        if (expected && types.at[i])
            results.at[i] = conform(c, results.at[i], types.at[i], narrow || node->keeps_dtype);
        else if (narrow && p2b_is_real(results.at[i]->dtype))
            results.at[i] = p2b_cast(c, results.at[i], narrow);
    return result;
}

/* A rule may call itself on simpler operands, but one of the wrong kind, such as a complex stride, gets no simpler. */
p2b_value *p2b_apply_rule(p2b_call *c)
{
    int depth = p2b_exporter_of(c)->rule_depth++;
    if (depth >= P2B_MAX_RULE_DEPTH)
        p2b_fail(c->ctx, P2B_INVALID,
                 "its arguments do not fit the operator, so its rule nests past the limit of %d levels",
                 P2B_MAX_RULE_DEPTH);
    p2b_value *result = apply_rule(c);
    p2b_exporter_of(c)->rule_depth = depth;
    return result;
}

void p2b_limit_unrolling(const p2b_call *c, int64_t steps)
{
    if (steps < 0 || steps > P2B_MAX_UNROLLING)
        p2b_fail(c->ctx, P2B_INVALID, "%lld steps are outside the limits of 0 to %d", (long long)steps,
                 P2B_MAX_UNROLLING);
}

/* The marked node outlives cleaning only if it is read, and missing_kernels.c then refuses it. */
p2b_value *p2b_refused_if_read(const p2b_call *c, size_t index, const char *reason)
{
    p2b_values types = p2b_items(&c->node->result);
    p2b_require(c, index < types.count && p2b_is_kind(types.at[index], P2B_TENSOR),
                "the node has the wrong number of results");
    p2b_value *zeros = ATEN(c, zeros, types.at[index]->sizes, types.at[index]->dtype);
    return p2b_is_empty(c, zeros) ? zeros : p2b_shaped(ONNX(c, Identity, zeros, KEY(c, refusal, reason)), zeros->sizes);
}
