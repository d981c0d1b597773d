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

const char *p2b_number_kind(p2b_dtype dtype)
{
    return dtype == P2B_DOUBLE ? "float" : dtype == P2B_BOOL ? "bool" : "int";
}

const char *p2b_number_literal(p2b_sym *number)
{
    p2b_context *ctx = number->ctx;
    return p2b_format(ctx, "{\"as_%s\":%s}", p2b_number_kind(number->dtype),
                      number->dtype == P2B_DOUBLE ? p2b_json_number(ctx, number->number.real)
                      : number->dtype == P2B_BOOL ? p2b_json_boolean(number->number.integer)
                                                  : p2b_sym_print(number, NULL));
}

const char *p2b_tensor_reference(p2b_context *ctx, const char *name)
{
    return p2b_format(ctx, "{\"as_tensor\":{\"name\":\"%s\"}}", name);
}

const char *p2b_number_reference(p2b_context *ctx, p2b_dtype dtype, const char *name)
{
    return p2b_format(ctx, "{\"as_sym_%s\":{\"as_name\":\"%s\"}}", p2b_number_kind(dtype), name);
}

static const char *named_argument(p2b_sym *number, const char *name)
{
    return p2b_number_reference(number->ctx, number->dtype, name);
}

static void record_number(p2b_pt2_graph *g, p2b_sym *number, const char *name)
{
    p2b_rope *table = number->dtype == P2B_DOUBLE ? &g->reals : number->dtype == P2B_BOOL ? &g->truths : &g->integers;
    P2B_ROPE_ITEM(number->ctx, table, "\"", name, "\":", p2b_number_record(g->writer, number));
    p2b_map_put_for(g->names, number, name);
}

static void add_source(p2b_pt2_graph *g, p2b_sym *size, source added)
{
    if (!p2b_is_static(size) && !p2b_map_get_for(g->sources, size))
        p2b_map_put_for(g->sources, size, p2b_duplicate(size->ctx, &added, 1, sizeof added));
}

const char *p2b_define_value(p2b_pt2_graph *g, p2b_value *value, const char *name, bool requires_grad)
{
    p2b_context *ctx = g->writer->ctx;
    int64_t scale, shift;
    if (value->kind == P2B_SCALAR) {
        record_number(g, value->scalar, name);
        return named_argument(value->scalar, name);
    }
    P2B_ROPE_ITEM(ctx, &g->tensors, "\"", name, "\":", p2b_tensor_record(g->writer, value, requires_grad));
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
    return p2b_tensor_reference(ctx, name);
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

/* Writes a call of a Python function, whose result is `result`, and returns that as an argument. */
static const char *apply(p2b_pt2_graph *g, const char *target, p2b_sym *result, const char *const *arguments)
{
    static const char *const PARAMETERS[] = {"a", "b", "c"};
    p2b_rope inputs = {0};
    for (size_t i = 0; i < P2B_COUNT(PARAMETERS) && arguments[i]; i++)
        p2b_add_named_input(g, &inputs, PARAMETERS[i], arguments[i]);
    const char *name = p2b_fresh_value_name(g->writer, strrchr(target, '.') + 1);
    record_number(g, result, name);
    p2b_write_node(g, target, inputs, named_argument(result, name));
    return named_argument(result, name);
}

#define APPLY(g, target, result, ...) apply(g, target, result, (const char *[4]){__VA_ARGS__})

static const char *literal(p2b_context *ctx, int64_t number)
{
    return p2b_number_literal(p2b_int(ctx, number));
}

static void read_source(p2b_pt2_graph *g, p2b_sym *size, const source *found)
{
    p2b_context *ctx = size->ctx;
    int64_t scale, shift;
    if (found->derived) {
        p2b_sym_linear(found->derived, &scale, &shift);
        const char *multiple = p2b_number_argument(g, found->derived);
        if (shift)
            multiple = APPLY(g, "_operator.sub", p2b_sym_times(size, scale), multiple, literal(ctx, shift));
        if (scale != 1)
            APPLY(g, "_operator.floordiv", size, multiple, literal(ctx, scale));
        return;
    }
    const char *name = p2b_fresh_value_name(g->writer, "sym_size");
    record_number(g, size, name);
    p2b_rope inputs = {0};
    p2b_add_named_input(g, &inputs, "self", p2b_tensor_reference(ctx, found->tensor));
    p2b_add_named_input(g, &inputs, "dim", literal(ctx, found->axis));
    p2b_write_node(g, "torch.ops.aten.sym_size.int", inputs, named_argument(size, name));
}

static void compute_polynomial(p2b_pt2_graph *g, p2b_sym *sym)
{
    bool is_sum = sym->kind == P2B_SYM_SUM;
    p2b_sym *total = sym->operands[0];
    const char *so_far = p2b_number_argument(g, total);
    for (size_t i = 1; i < sym->count + (sym->number.integer != !is_sum); i++) {
        p2b_sym *next = i < sym->count ? sym->operands[i] : p2b_int(sym->ctx, sym->number.integer);
        const char *operand = p2b_number_argument(g, next);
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
    const char *test = p2b_number_argument(g, condition), *second = p2b_number_argument(g, otherwise);
    if (p2b_is_static(then) == p2b_is_static(otherwise) || sym->dtype != P2B_INT64) {
        APPLY(g, "torch.sym_ite", sym, test, p2b_number_argument(g, then), second);
        return;
    }
    p2b_sym *step =
        p2b_sym_mul(p2b_sym_sub(then, otherwise), p2b_sym_where(condition, p2b_int(ctx, 1), p2b_int(ctx, 0)));
    APPLY(g, "_operator.add", sym, second, p2b_number_argument(g, step));
}

static const char *compute(p2b_pt2_graph *g, p2b_sym *sym, p2b_sym *recorded)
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
    const char *target = TARGETS[sym->kind], *arguments[3] = {0};
    p2b_sym *inner = sym->kind == P2B_SYM_NOT ? sym->operands[0] : sym;
    if (sym->kind == P2B_SYM_NOT && (inner->kind == P2B_SYM_EQUAL || inner->kind == P2B_SYM_LESS) &&
        inner->operands[0]->dtype == P2B_INT64)
        target = inner->kind == P2B_SYM_EQUAL ? "_operator.ne" : "_operator.ge";
    else
        inner = sym;
    if (!target)
        p2b_fail(sym->ctx, P2B_UNSUPPORTED, "an archive cannot compute the size %s", p2b_sym_print(sym, NULL));
    for (size_t i = 0; i < inner->count; i++)
        arguments[i] = p2b_number_argument(g, inner->operands[i]);
    return apply(g, target, recorded, arguments);
}

static const char *name_of(p2b_pt2_graph *g, p2b_sym *number)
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

const char *p2b_number_argument(p2b_pt2_graph *g, p2b_sym *number)
{
    return p2b_is_static(number) ? p2b_number_literal(number) : named_argument(number, name_of(g, number));
}

const char *p2b_number_item(p2b_pt2_graph *g, p2b_sym *number)
{
    return p2b_is_static(number) ? p2b_number_literal(number)
                                 : p2b_format(number->ctx, "{\"as_name\":\"%s\"}", name_of(g, number));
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
const char *p2b_asserted_argument(p2b_pt2_graph *g, p2b_sym *condition)
{
    bool is_plain = condition->kind >= P2B_SYM_EQUAL && condition->kind <= P2B_SYM_NOT;
    return is_plain && upsets_loader(condition) ? compute(g, condition, p2b_bool(condition->ctx, true))
                                                : p2b_number_argument(g, condition);
}

static void write_assertion(p2b_pt2_graph *g, const char *test, const char *message)
{
    p2b_context *ctx = g->writer->ctx;
    p2b_rope inputs = {0};
    p2b_add_named_input(g, &inputs, "self", test);
    p2b_add_named_input(g, &inputs, "assert_msg", p2b_plain_argument(g, p2b_text(ctx, message)));
    p2b_write_node(g, "torch.ops.aten._assert_scalar.default", inputs, "");
}

/* The symbol's own bounds would decide the comparison, so it is built for a stand-in that has the same name. */
static void assert_bound(p2b_pt2_graph *g, p2b_sym *symbol, int64_t bound, bool is_lower)
{
    p2b_context *ctx = symbol->ctx;
    p2b_sym *unbounded = p2b_fresh_symbol(ctx, P2B_INT64, INT64_MIN, INT64_MAX), *limit = p2b_int(ctx, bound);
    const char *name = p2b_map_get_for(g->writer->symbol_names, symbol);
    p2b_map_put_for(g->writer->symbol_names, unbounded, name);
    p2b_sym *holds = is_lower ? p2b_sym_at_most(limit, unbounded) : p2b_sym_at_most(unbounded, limit);
    const char *test = APPLY(g, is_lower ? "_operator.ge" : "_operator.le", holds, p2b_number_argument(g, symbol),
                             p2b_number_literal(limit));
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
        const char *computed = p2b_number_argument(g, size);
        read_source(g, size, &(source){name, axis});
        write_assertion(g, APPLY(g, "_operator.eq", p2b_bool(ctx, true), p2b_number_argument(g, size), computed),
                        p2b_format(ctx, "size %d of %s does not fit the sizes that it follows from", axis, name));
    }
}
