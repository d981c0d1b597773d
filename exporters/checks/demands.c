/* ONNX has no assertion, but an index out of range is an error. So a check is a Gather from [1], at index 0 if the
 * demand is met and at 1 if not. Its result, which is 1, passes on as a factor. */
#include "bridge/base/unicode.h"
#include "bridge/ir/sym_text.h"
#include "exporters/builder/complex.h"
#include "exporters/checks/checks.h"

enum {
    LONGEST_DEMAND = 500
};

bool p2b_trusts_inputs(const p2b_call *c)
{
    return p2b_exporter_of(c)->options->assumes_valid_inputs;
}

/* Runtimes print a node's name as it is. */
static const char *printable(p2b_context *ctx, const char *what)
{
    char *text = p2b_format(ctx, "%s", p2b_shortened(ctx, what, LONGEST_DEMAND));
    bool is_utf8 = p2b_is_utf8(text);
    for (unsigned char *at = (unsigned char *)text; *at; at++)
        *at = *at < ' ' || *at == 0x7f || (*at > 0x7f && !is_utf8) ? ' ' : *at;
    return text;
}

/* `is_broken` is a bool vector of one element. */
static p2b_value *add_check(const p2b_call *c, p2b_value *is_broken, const char *what)
{
    p2b_value *check =
        ONNX(c, Gather, p2b_literal(c, P2B_INT64, 1, p2b_repeated(c, 1, 1)), p2b_plain_cast(c, is_broken, P2B_INT64));
    if (!check->producer)
        return NULL;
    check->producer->demand = printable(c->ctx, what);
    check->producer->must_stay = true;
    p2b_place(c->ctx, p2b_shaped(check, p2b_repeated(c, 1, 1)));
    return check;
}

p2b_value *p2b_demand(const p2b_call *c, p2b_value *holds, const char *what)
{
    p2b_number known;
    if (p2b_trusts_inputs(c) || p2b_is_empty(c, holds))
        return NULL;
    holds = p2b_cast(c, holds, P2B_BOOL);
    holds = p2b_is_single(c, holds) ? holds : ATEN(c, all, holds);
    if (p2b_known_number(ATEN(c, view, holds, p2b_sizes_new(c->ctx, 0)), &known) && known.integer)
        return NULL;
    return add_check(c, p2b_flatten(c, ATEN(c, logical_not, holds)), what);
}

p2b_value *p2b_demand_none(const p2b_call *c, p2b_value *fails, const char *what)
{
    return p2b_trusts_inputs(c) ? NULL : add_check(c, ATEN(c, any, p2b_flatten(c, fails), 0, (bool)true), what);
}

p2b_value *p2b_demand_sizes(const p2b_call *c, p2b_sym *condition, const char *what)
{
    p2b_exporter *exporter = p2b_exporter_of(c);
    p2b_sym *is_broken = p2b_sym_not(condition);
    if (p2b_trusts_inputs(c) || p2b_is(is_broken, false))
        return NULL;
    for (const p2b_scope *scope = exporter->scope; scope; scope = scope->outer)
        if (p2b_map_get_for(scope->checks, is_broken))
            return p2b_resolve(p2b_map_get_for(scope->checks, is_broken));
    p2b_value *verdict = p2b_size_tensor(c, (p2b_sizes){&is_broken, 1});
    p2b_value *check = add_check(c, verdict, what ? what : p2b_sym_print_condition(condition, exporter->size_words));
    p2b_map_put_for(exporter->scope->checks, is_broken, check);
    return check;
}

p2b_value *p2b_assume_filled(const p2b_call *c, p2b_sym *size)
{
    return p2b_demand_sizes(c, p2b_sym_less(p2b_int(c->ctx, 0), size), NULL);
}

/* A product, since tract loads no Reshape or Expand with such a shape. */
p2b_value *p2b_after_check(const p2b_call *c, p2b_value *x, p2b_value *check)
{
    if (!check)
        return x;
    if (p2b_is_complex(x))
        return p2b_from_pairs(c, p2b_after_check(c, p2b_as_pairs(c, x), check));
    x = p2b_cast(c, x, x->dtype);
    check = x->sizes.count ? check : p2b_shaped(ONNX(c, Squeeze, check), p2b_sizes_new(c->ctx, 0));
    return p2b_emit(c, x->dtype == P2B_BOOL ? ONNX_And : ONNX_Mul, P2B_VALUES(c, x, p2b_plain_cast(c, check, x->dtype)),
                    p2b_type_of(c->ctx, x));
}

static p2b_value *assert_scalar(p2b_call *c)
{
    const char *message = p2b_arg_text(c, "assert_msg", "");
    p2b_value *holds = p2b_self(c);
    if (holds->kind != P2B_SCALAR)
        p2b_demand(c, holds, message);
    else /* PyTorch's own message only repeats the condition, in its symbols */
        p2b_demand_sizes(c, holds->scalar, p2b_after(message, "Runtime assertion failed") ? NULL : message);
    return NULL;
}

static p2b_value *assert_async(p2b_call *c)
{
    p2b_demand_sizes(c, p2b_sym_equal(p2b_sizes_product(c->ctx, p2b_self(c)->sizes), p2b_int(c->ctx, 1)),
                     "torch._assert_async gets one element");
    p2b_demand(c, p2b_self(c), p2b_arg_text(c, "assert_msg", "torch._assert_async"));
    return NULL;
}

static p2b_value *constrain_range(p2b_call *c)
{
    p2b_sym *size = p2b_arg_size(c, "size"), *min = p2b_optional_size(c, "min"), *max = p2b_optional_size(c, "max");
    if (min)
        p2b_demand_sizes(c, p2b_sym_at_most(min, size), NULL);
    if (max)
        p2b_demand_sizes(c, p2b_sym_at_most(size, max), NULL);
    return NULL;
}

static p2b_value *check_info(p2b_call *c)
{
    p2b_ignore(c, "is_matrix");
    p2b_demand(c, ATEN(c, eq, p2b_self(c), 0), p2b_format(c->ctx, "%s succeeds", p2b_arg_text(c, "api_name", "")));
    return NULL;
}

/* It restates the recorded type, which the rule that made the tensor was held to. */
static p2b_value *assert_type(p2b_call *c)
{
    p2b_ignore(c, "a size stride dtype");
    return NULL;
}

const p2b_rule p2b_assertion_rules[] = {
    {ATEN__assert_scalar, assert_scalar},        {ATEN__assert_async, assert_async},
    {ATEN_sym_constrain_range, constrain_range}, {ATEN__linalg_check_errors, check_info},
    {ATEN__assert_tensor_metadata, assert_type}, {0},
};
