#include "bridge/ops/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"

void p2b_refuse(const p2b_call *c, const char *reason, ...)
{
    char text[sizeof c->ctx->message];
    va_list arguments;
    va_start(arguments, reason);
    (void)vsnprintf(text, sizeof text, reason, arguments);
    va_end(arguments);
    p2b_fail(c->ctx, P2B_UNSUPPORTED, "%s", text);
}

static int position(const p2b_call *c, const char *names)
{
    const p2b_schema *schema = p2b_schema_of(c->ctx, c->node->op);
    if (!strchr(names, ' '))
        return p2b_find_parameter(schema, names);
    for (size_t i = 0; i < schema->count; i++)
        if (p2b_has_word(names, schema->at[i].name))
            return (int)i;
    return -1;
}

static void expect(const p2b_call *c, bool holds, const char *names, const char *kind)
{
    if (holds)
        return;
    int index = position(c, names);
    p2b_fail(c->ctx, P2B_INVALID, "the argument `%s` must be %s",
             index < 0 ? names : p2b_schema_of(c->ctx, c->node->op)->at[index].name, kind);
}

static bool is_operand(const p2b_value *value)
{
    return p2b_is_kind(value, P2B_TENSOR) || p2b_is_kind(value, P2B_SCALAR);
}

bool p2b_has_parameter(const p2b_call *c, const char *names)
{
    return position(c, names) >= 0;
}

p2b_value *p2b_any(p2b_call *c, const char *names)
{
    int index = position(c, names);
    if (index < 0)
        return NULL;
    c->read |= UINT32_C(1) << index;
    return c->node->arguments[index];
}

p2b_value *p2b_optional(p2b_call *c, const char *names)
{
    p2b_value *value = p2b_any(c, names);
    expect(c, !value || is_operand(value), names, "a tensor or a number");
    return value;
}

p2b_value *p2b_arg(p2b_call *c, const char *names)
{
    p2b_value *value = p2b_any(c, names);
    expect(c, is_operand(value), names, "a tensor or a number");
    return value;
}

p2b_value *p2b_self(p2b_call *c)
{
    c->read |= 1;
    p2b_require(c, is_operand(c->node->arguments[0]), "the first argument must be a tensor");
    return c->node->arguments[0];
}

p2b_values p2b_arg_list(p2b_call *c, const char *names)
{
    p2b_value *list = p2b_any(c, names);
    expect(c, p2b_is_kind(list, P2B_LIST) && list->count, names, "a list of tensors");
    for (size_t i = 0; i < list->count; i++)
        expect(c, is_operand(list->items[i]), names, "a list of tensors");
    return (p2b_values){list->items, list->count};
}

p2b_graph *p2b_arg_graph(p2b_call *c, const char *names)
{
    p2b_value *value = p2b_any(c, names);
    expect(c, p2b_is_kind(value, P2B_GRAPH), names, "a graph");
    return value->graph;
}

void p2b_ignore(p2b_call *c, const char *names)
{
    const p2b_schema *schema = p2b_schema_of(c->ctx, c->node->op);
    for (size_t i = 0; i < schema->count; i++)
        c->read |= (uint32_t)p2b_has_word(names, schema->at[i].name) << i;
}

int64_t p2b_static(const p2b_call *c, p2b_sym *sym, const char *what)
{
    if (!p2b_is_static(sym))
        p2b_refuse(c, "%s must not depend on a dynamic size", what);
    return sym->number.integer;
}

double p2b_real_or(p2b_call *c, const char *names, double fallback)
{
    p2b_value *value = p2b_any(c, names);
    if (!value)
        return fallback;
    expect(c, value->kind == P2B_SCALAR, names, "a number");
    p2b_static(c, value->scalar, names);
    return value->scalar->number.real;
}

double p2b_arg_real(p2b_call *c, const char *names)
{
    expect(c, p2b_any(c, names), names, "a number");
    return p2b_real_or(c, names, 0);
}

bool p2b_flag(p2b_call *c, const char *names)
{
    return p2b_real_or(c, names, 0) != 0;
}

const char *p2b_arg_text(p2b_call *c, const char *names, const char *fallback)
{
    p2b_value *value = p2b_any(c, names);
    expect(c, !value || value->kind == P2B_TEXT, names, "a string");
    return value ? value->text : fallback;
}

p2b_dtype p2b_arg_dtype(p2b_call *c, p2b_dtype fallback)
{
    if (!p2b_any(c, "dtype"))
        return fallback;
    int64_t number = p2b_arg_int(c, "dtype");
    expect(c, number > 0 && number < P2B_DTYPE_COUNT && p2b_dtypes[number].size, "dtype", "a dtype");
    return (p2b_dtype)number;
}

static p2b_sym *as_size(const p2b_call *c, const p2b_value *value, const char *names)
{
    if (p2b_is_kind(value, P2B_TENSOR))
        p2b_refuse(c, "`%s` must be a number here, not a tensor", names);
    expect(c, p2b_is_kind(value, P2B_SCALAR) && value->dtype != P2B_DOUBLE, names, "made of integers");
    return p2b_sym_to_int(P2B_SYM_TRUNC, value->scalar);
}

p2b_sym *p2b_arg_size(p2b_call *c, const char *names)
{
    return as_size(c, p2b_any(c, names), names);
}

p2b_sym *p2b_optional_size(p2b_call *c, const char *names)
{
    return p2b_any(c, names) ? p2b_arg_size(c, names) : NULL;
}

int64_t p2b_arg_int(p2b_call *c, const char *names)
{
    return p2b_static(c, p2b_arg_size(c, names), names);
}

p2b_sizes p2b_arg_sizes(p2b_call *c, const char *names)
{
    p2b_value *list = p2b_any(c, names);
    p2b_values items = p2b_items(&list);
    p2b_sizes sizes = {P2B_NEW(c->ctx, p2b_sym *, items.count), (int)items.count};
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = as_size(c, items.at[i], names);
    return sizes;
}

p2b_sizes p2b_arg_window(p2b_call *c, const char *names, int count, int64_t least)
{
    p2b_sizes given = p2b_arg_sizes(c, names), window = p2b_sizes_new(c->ctx, count);
    expect(c, given.count == 1 || given.count == count, names, "one integer, or one for each spatial axis");
    for (int i = 0; i < count; i++) {
        window.at[i] = given.at[given.count == 1 ? 0 : i];
        int64_t number = p2b_static(c, window.at[i], names);
        expect(c, number >= least && number <= INT32_MAX, names, least ? "positive, and below 2^31" : "from 0 to 2^31");
    }
    return window;
}

int p2b_axis(const p2b_call *c, int64_t axis, int rank)
{
    int count = rank > 0 ? rank : 1;
    if (axis < -count || axis >= count || count > P2B_MAX_RANK)
        p2b_fail(c->ctx, P2B_INVALID, "a tensor of rank %d has no axis %lld", rank, (long long)axis);
    return (int)(axis < 0 ? axis + count : axis);
}

int p2b_arg_axis(p2b_call *c, const char *names, int rank)
{
    return p2b_axis(c, p2b_arg_int(c, names), rank);
}

p2b_axes p2b_axis_range(int start, int end)
{
    p2b_axes axes = 0;
    for (int axis = start < 0 ? 0 : start; axis < end; axis++)
        axes |= UINT64_C(1) << axis;
    return axes;
}

p2b_axes p2b_arg_axes(p2b_call *c, const char *names, int rank)
{
    p2b_sizes listed = p2b_arg_sizes(c, names);
    p2b_axes axes = 0, all = p2b_axis_range(0, rank);
    for (int i = 0; i < listed.count; i++)
        axes |= UINT64_C(1) << p2b_axis(c, p2b_static(c, listed.at[i], names), rank);
    return listed.count ? axes & all : all;
}

p2b_sizes p2b_axis_list(p2b_context *ctx, p2b_axes axes)
{
    p2b_sizes list = p2b_sizes_new(ctx, __builtin_popcountll(axes));
    for (int i = 0; axes; i++, axes &= axes - 1)
        list.at[i] = p2b_int(ctx, __builtin_ctzll(axes));
    return list;
}

p2b_sym *p2b_size(const p2b_call *c, const p2b_value *x, int axis)
{
    axis = p2b_axis(c, axis, p2b_rank(x));
    return p2b_rank(x) ? x->sizes.at[axis] : p2b_int(c->ctx, 1);
}

p2b_value *p2b_result(const p2b_call *c)
{
    p2b_values results = p2b_items(&c->node->result);
    p2b_require(c, results.count && is_operand(results.at[0]), "the node has no tensor result");
    return results.at[0];
}

static bool is_default(const p2b_value *value, const p2b_value *fallback)
{
    if (!value || !fallback || value->kind != fallback->kind)
        return value == fallback;
    if (value->kind == P2B_SCALAR)
        return p2b_is(value->scalar, fallback->scalar->number.real);
    return value == fallback || (value->kind == P2B_TEXT && p2b_same_text(value->text, fallback->text));
}

const char *p2b_unread_argument(const p2b_call *c)
{
    const p2b_schema *schema = p2b_schema_of(c->ctx, c->node->op);
    for (size_t i = 0; i < schema->count; i++)
        if (!(c->read >> i & 1) && !is_default(c->node->arguments[i], schema->at[i].fallback))
            return schema->at[i].name;
    return NULL;
}
