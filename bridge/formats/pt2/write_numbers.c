/* An archive's expressions only describe, so each number that an operator takes is computed by nodes. */
#include <string.h>

#include "bridge/formats/pt2/writer.h"
#include "bridge/ir/sym_text.h"

/* A number is an axis of a tensor, or follows from a derived size that is. */
typedef struct {
    const char *tensor;
    int axis;
    p2b_sym *derived;
} source;

void p2b_put_literal(p2b_json *json, p2b_sym *number)
{
    if (number->dtype == P2B_DOUBLE)
        p2b_json_add(number->ctx, json, "{as_float:%f}", number->number.real);
    else if (number->dtype == P2B_BOOL)
        p2b_json_add(number->ctx, json, "{as_bool:%i}", number->number.integer != 0);
    else
        p2b_json_add(number->ctx, json, number->dtype == P2B_UINT64 ? "{as_int:%llu}" : "{as_int:%lld}",
                     (long long)number->number.integer);
}

void p2b_put_reference(p2b_context *ctx, p2b_json *json, const p2b_value *value, const char *name)
{
    p2b_json_add(ctx, json,
                 value->kind == P2B_TENSOR    ? "{as_tensor:{name:%s}}"
                 : value->dtype == P2B_DOUBLE ? "{as_sym_float:{as_name:%s}}"
                 : value->dtype == P2B_BOOL   ? "{as_sym_bool:{as_name:%s}}"
                                              : "{as_sym_int:{as_name:%s}}",
                 name);
}

static const p2b_json *number_argument(p2b_pt2_graph *g, p2b_sym *number)
{
    p2b_json *argument = P2B_NEW(g->ctx, p2b_json, 1);
    p2b_put_argument(g, argument, NULL, p2b_scalar(g->ctx, number));
    return argument;
}

static void add_source(p2b_pt2_graph *g, p2b_sym *size, source added)
{
    if (!p2b_is_static(size) && !p2b_map_get_for(g->sources, size))
        p2b_map_put_for(g->sources, size, p2b_duplicate(size->ctx, &added, 1, sizeof added));
}

void p2b_define_value(p2b_pt2_graph *g, p2b_json *json, p2b_value *value, const char *name, bool requires_grad)
{
    int64_t scale, shift;
    if (json)
        p2b_put_reference(g->ctx, json, value, name);
    if (value->kind == P2B_SCALAR) {
        p2b_json *table = value->dtype == P2B_DOUBLE ? &g->reals : value->dtype == P2B_BOOL ? &g->truths : &g->integers;
        p2b_json_add(g->ctx, table, "%s:%p", name, p2b_number_record(g->writer, value->scalar));
        p2b_map_put_for(g->names, value->scalar, name);
        if (g->writer->module->is_as_saved) /* where several values may have one expression */
            p2b_map_put_for(g->names, value, name);
        return;
    }
    p2b_json_add(g->ctx, &g->tensors, "%s:%p", name, p2b_tensor_record(g->writer, value, requires_grad));
    if (!p2b_map_get_for(g->names, value)) /* tied weights are one value */
        p2b_map_put_for(g->names, value, name);
    for (int axis = 0; axis < value->sizes.count; axis++) {
        p2b_sym *size = value->sizes.at[axis], *symbol = p2b_sym_linear(size, &scale, &shift);
        source *older = size->name ? p2b_map_get_for(g->sources, size) : NULL;
        if (older && older->derived)
            *older = (source){name, axis};
        add_source(g, size, (source){name, axis});
        if (symbol)
            add_source(g, symbol, (source){.derived = size});
    }
}

bool p2b_can_compute(const p2b_pt2_graph *g, p2b_sym *number)
{
    if (p2b_is_static(number) || p2b_map_get_for(g->names, number) || p2b_map_get_for(g->sources, number))
        return true;
    for (size_t i = 0; i < number->count; i++)
        if (!p2b_can_compute(g, number->operands[i]))
            return false;
    return number->count;
}

/* Writes a call whose result is `result`, and returns that as an argument. */
static const p2b_json *write_computation(p2b_pt2_graph *g, const char *target, const char *base, const p2b_json *inputs,
                                         p2b_sym *result)
{
    p2b_json *output = P2B_NEW(g->ctx, p2b_json, 1);
    p2b_define_value(g, output, p2b_scalar(g->ctx, result), p2b_fresh_name(g->ctx, g->taken, base), false);
    p2b_write_call(g, target, inputs, output);
    return output;
}

/* The same for a Python function. */
static const p2b_json *apply(p2b_pt2_graph *g, const char *target, p2b_sym *result, const p2b_json *const *arguments)
{
    static const char *const PARAMETERS[] = {"a", "b", "c"};
    p2b_json inputs = {0};
    for (size_t i = 0; i < P2B_COUNT(PARAMETERS) && arguments[i]; i++)
        p2b_json_add(g->ctx, &inputs, "{name:%s arg:%p}", PARAMETERS[i], arguments[i]);
    return write_computation(g, target, strrchr(target, '.') + 1, &inputs, result);
}

#define APPLY(g, target, result, ...) apply(g, target, result, (const p2b_json *[4]){__VA_ARGS__})

static void read_source(p2b_pt2_graph *g, p2b_sym *size, const source *found)
{
    p2b_context *ctx = size->ctx;
    int64_t scale, shift;
    if (!found->derived) {
        const p2b_json *inputs = p2b_json_new(
            ctx, "{name:'self' arg:{as_tensor:{name:%s}}} {name:'dim' arg:{as_int:%d}}", found->tensor, found->axis);
        write_computation(g, "torch.ops.aten.sym_size.int", "sym_size", inputs, size);
        return;
    }
    p2b_sym_linear(found->derived, &scale, &shift);
    const p2b_json *multiple = number_argument(g, found->derived);
    if (shift)
        multiple =
            APPLY(g, "_operator.sub", p2b_sym_times(size, scale), multiple, number_argument(g, p2b_int(ctx, shift)));
    if (scale != 1)
        APPLY(g, "_operator.floordiv", size, multiple, number_argument(g, p2b_int(ctx, scale)));
}

static void compute_polynomial(p2b_pt2_graph *g, p2b_sym *sym)
{
    bool is_sum = sym->kind == P2B_SYM_SUM;
    p2b_sym *total = sym->operands[0];
    const p2b_json *so_far = number_argument(g, total);
    for (size_t i = 1; i < sym->count + (sym->number.integer != !is_sum); i++) {
        p2b_sym *next = i < sym->count ? sym->operands[i] : p2b_int(sym->ctx, sym->number.integer);
        const p2b_json *operand = number_argument(g, next);
        total = (is_sum ? p2b_sym_add : p2b_sym_mul)(total, next);
        so_far = APPLY(g, is_sum ? "_operator.add" : "_operator.mul", total, so_far, operand);
    }
    p2b_map_put_for(g->names, sym, p2b_map_get_for(g->names, total));
}

/* While it traces, sym_ite wants both choices static or both symbolic. */
static void compute_choice(p2b_pt2_graph *g, p2b_sym *sym)
{
    p2b_context *ctx = sym->ctx;
    p2b_sym *condition = sym->operands[0], *then = sym->operands[1], *otherwise = sym->operands[2];
    const p2b_json *test = number_argument(g, condition), *second = number_argument(g, otherwise);
    if (p2b_is_static(then) == p2b_is_static(otherwise) || sym->dtype != P2B_INT64) {
        APPLY(g, "torch.sym_ite", sym, test, number_argument(g, then), second);
        return;
    }
    p2b_sym *step =
        p2b_sym_mul(p2b_sym_sub(then, otherwise), p2b_sym_where(condition, p2b_int(ctx, 1), p2b_int(ctx, 0)));
    APPLY(g, "_operator.add", sym, second, number_argument(g, step));
}

static const p2b_json *compute(p2b_pt2_graph *g, p2b_sym *sym, p2b_sym *recorded)
{
    static const char *const TARGETS[P2B_SYM_ROUND + 1] = {
        [P2B_SYM_FLOORDIV] = "_operator.floordiv",
        [P2B_SYM_MOD] = "_operator.mod",
        [P2B_SYM_DIVIDE] = "_operator.truediv",
        [P2B_SYM_POW] = "_operator.pow",
        [P2B_SYM_BITWISE_AND] = "_operator.and_",
        [P2B_SYM_MIN] = "torch.sym_min",
        [P2B_SYM_MAX] = "torch.sym_max",
        [P2B_SYM_EQUAL] = "_operator.eq",
        [P2B_SYM_LESS] = "_operator.lt",
        [P2B_SYM_AND] = "_operator.and_",
        [P2B_SYM_OR] = "_operator.or_",
        [P2B_SYM_NOT] = "torch.sym_not",
        [P2B_SYM_TO_REAL] = "torch.sym_float",
        [P2B_SYM_TRUNC] = "math.trunc",
    };
    const char *target = TARGETS[sym->kind];
    const p2b_json *arguments[3] = {0};
    p2b_sym *inner = sym->kind == P2B_SYM_NOT ? sym->operands[0] : sym;
    if (sym->kind == P2B_SYM_NOT && (inner->kind == P2B_SYM_EQUAL || inner->kind == P2B_SYM_LESS) &&
        inner->operands[0]->dtype == P2B_INT64)
        target = inner->kind == P2B_SYM_EQUAL ? "_operator.ne" : "_operator.ge";
    else
        inner = sym;
    if (!target)
        p2b_fail(sym->ctx, P2B_UNSUPPORTED, "an archive cannot compute the size %s", p2b_sym_print(sym, NULL));
    for (size_t i = 0; i < inner->count; i++)
        arguments[i] = number_argument(g, inner->operands[i]);
    return apply(g, target, recorded, arguments);
}

const char *p2b_number_name(p2b_pt2_graph *g, p2b_sym *number)
{
    const source *found = p2b_map_get_for(g->sources, number);
    if (p2b_map_get_for(g->names, number))
        return p2b_map_get_for(g->names, number);
    if (found)
        read_source(g, number, found);
    else if (number->kind == P2B_SYM_SUM || number->kind == P2B_SYM_PRODUCT)
        compute_polynomial(g, number);
    else if (number->kind == P2B_SYM_WHERE)
        compute_choice(g, number);
    else
        compute(g, number, number);
    return p2b_map_get_for(g->names, number);
}

static bool upsets_loader(p2b_sym *sym)
{
    for (size_t i = 0; i < sym->count; i++)
        if (upsets_loader(sym->operands[i]))
            return true;
    return sym->name ? sym->role != P2B_INPUT_SIZE : sym->kind == P2B_SYM_BITWISE_AND;
}

/* PyTorch's loader learns from assertions. If one pins a symbol from data, as u0 == 4 does, it replaces the symbol and
 * then fails for not finding it. It cannot bound a bitwise operator either. So such a condition is recorded as true,
 * which it is in every run that goes on. */
const p2b_json *p2b_asserted_argument(p2b_pt2_graph *g, p2b_sym *condition)
{
    bool is_plain = condition->kind >= P2B_SYM_EQUAL && condition->kind <= P2B_SYM_NOT;
    return is_plain && upsets_loader(condition) ? compute(g, condition, p2b_bool(condition->ctx, true))
                                                : number_argument(g, condition);
}

static void write_assertion(p2b_pt2_graph *g, const p2b_json *test, const char *message)
{
    const p2b_json *inputs =
        p2b_json_new(g->ctx, "{name:'self' arg:%p} {name:'assert_msg' arg:{as_string:%s}}", test, message);
    p2b_write_call(g, "torch.ops.aten._assert_scalar.default", inputs, &(p2b_json){0});
}

/* The symbol's own bounds would decide the comparison, so it is built for a stand-in that has the same name. */
static void assert_bound(p2b_pt2_graph *g, p2b_sym *symbol, int64_t bound, bool is_lower)
{
    p2b_context *ctx = symbol->ctx;
    p2b_sym *unbounded = p2b_fresh_symbol(ctx, P2B_INT64, INT64_MIN, INT64_MAX), *limit = p2b_int(ctx, bound);
    const char *name = p2b_map_get_for(g->writer->symbol_names, symbol);
    p2b_map_put_for(g->writer->symbol_names, unbounded, name);
    p2b_sym *holds = is_lower ? p2b_sym_at_most(limit, unbounded) : p2b_sym_at_most(unbounded, limit);
    const p2b_json *test = APPLY(g, is_lower ? "_operator.ge" : "_operator.le", holds, number_argument(g, symbol),
                                 number_argument(g, limit));
    write_assertion(g, test,
                    p2b_format(ctx, "Runtime assertion failed for expression %s %s %lld", name,
                               is_lower ? ">=" : "<=", (long long)bound));
}

void p2b_assert_new_sizes(p2b_pt2_graph *g, p2b_value *value)
{
    p2b_sizes sizes = value->kind == P2B_SCALAR ? (p2b_sizes){&value->scalar, 1} : value->sizes;
    for (int i = 0; i < sizes.count; i++) {
        p2b_sym *size = sizes.at[i];
        if (!size->name || size->role == P2B_INPUT_SIZE || size->dtype != P2B_INT64 ||
            p2b_map_get_for(g->writer->asserted, size))
            continue;
        p2b_map_put_for(g->writer->asserted, size, size);
        p2b_range range = p2b_range_of(g->writer, size);
        if (range.min != INT64_MIN)
            assert_bound(g, size, range.min, true);
        if (range.max != INT64_MAX)
            assert_bound(g, size, range.max, false);
    }
}

void p2b_assert_composite_sizes(p2b_pt2_graph *g, const p2b_value *input, const char *name)
{
    p2b_context *ctx = g->writer->ctx;
    int64_t scale, shift;
    for (int axis = 0; axis < input->sizes.count; axis++) {
        p2b_sym *size = input->sizes.at[axis];
        if (!size->count || p2b_sym_linear(size, &scale, &shift))
            continue;
        p2b_map_put_for(g->sources, size, NULL);
        const p2b_json *computed = number_argument(g, size);
        read_source(g, size, &(source){name, axis});
        write_assertion(g, APPLY(g, "_operator.eq", p2b_bool(ctx, true), number_argument(g, size), computed),
                        p2b_format(ctx, "size %d of %s does not fit the sizes that it follows from", axis, name));
    }
}
