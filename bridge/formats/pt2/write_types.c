/* The types that an archive records. PyTorch evaluates their expressions as Python, so they hold no name of the
 * model's: only `sN` for an input's size and `uN` for one that depends on data. */
#include <math.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/formats/pt2/writer.h"
#include "bridge/ir/sym_text.h"

static const char *symbol_name(p2b_pt2_writer *w, p2b_sym *symbol)
{
    const char *name = p2b_map_get_for(w->symbol_names, symbol);
    if (name)
        return name;
    name = symbol->name;
    /* The others were checked when they were made. Fresh ones get numbers that no range of the module has. */
    for (size_t number = w->symbols.count; *name == '?'; number += 1 + number / 2) {
        const char *candidate = p2b_format(w->ctx, "%s%zu", symbol->dtype == P2B_DOUBLE ? "zuf" : "u", number);
        name = p2b_claim_name(w->ctx, w->names, candidate) ? candidate : name;
    }
    p2b_map_put_for(w->symbol_names, symbol, name);
    P2B_PUSH(w->ctx, w->symbols, symbol);
    return name;
}

static void print_sympy(p2b_pt2_writer *w, p2b_buffer *text, p2b_sym *sym)
{
    static const char *const FUNCTIONS[] = {
        [P2B_SYM_SUM] = "Add",
        [P2B_SYM_PRODUCT] = "Mul",
        [P2B_SYM_FLOORDIV] = "FloorDiv",
        [P2B_SYM_MOD] = "PythonMod",
        [P2B_SYM_DIVIDE] = "FloatTrueDiv",
        [P2B_SYM_POW] = "FloatPow",
        [P2B_SYM_BITWISE_AND] = "BitwiseFn_bitwise_and",
        [P2B_SYM_MIN] = "Min",
        [P2B_SYM_MAX] = "Max",
        [P2B_SYM_EQUAL] = "Equality",
        [P2B_SYM_LESS] = "StrictLessThan",
        [P2B_SYM_AND] = "And",
        [P2B_SYM_OR] = "Or",
        [P2B_SYM_NOT] = "Not",
        [P2B_SYM_WHERE] = "Where",
        [P2B_SYM_TO_REAL] = "ToFloat",
        [P2B_SYM_TRUNC] = "TruncToInt",
        [P2B_SYM_FLOOR] = "FloorToInt",
        [P2B_SYM_CEIL] = "CeilToInt",
        [P2B_SYM_ROUND] = "RoundToInt",
    };
    p2b_context *ctx = w->ctx;
    if (sym->name) {
        const char *name = symbol_name(w, sym);
        p2b_append(ctx, text, "Symbol('%s', %s)", name,
                   *name == 's'   ? "positive=True, integer=True"
                   : *name == 'u' ? "integer=True"
                                  : "real=True");
    } else if (p2b_is_static(sym)) {
        p2b_append(ctx, text,
                   sym->dtype == P2B_DOUBLE ? "Float('%s', precision=53)"
                   : sym->dtype == P2B_BOOL ? "%s"
                                            : "Integer(%s)",
                   p2b_sym_print(sym, NULL));
    } else {
        p2b_append(ctx, text, "%s(",
                   sym->kind == P2B_SYM_POW && sym->dtype == P2B_INT64 ? "PowByNatural" : FUNCTIONS[sym->kind]);
        for (size_t i = 0; i < sym->count; i++) {
            p2b_append(ctx, text, "%s", i ? ", " : "");
            print_sympy(w, text, sym->operands[i]);
        }
        if (sym->kind <= P2B_SYM_PRODUCT && sym->number.integer != (sym->kind == P2B_SYM_PRODUCT))
            p2b_append(ctx, text, ", Integer(%lld)", (long long)sym->number.integer);
        p2b_append(ctx, text, ")");
    }
}

const char *p2b_number_record(p2b_pt2_writer *w, p2b_sym *number)
{
    p2b_context *ctx = w->ctx;
    const char *known = p2b_map_get_for(w->records, number);
    p2b_buffer text = {0};
    if (known)
        return known;
    if (p2b_is_static(number)) {
        p2b_append(ctx, &text, "%s", p2b_number_literal(number));
    } else {
        bool is_guess = false;
        double example = p2b_example(number, &is_guess);
        p2b_append(ctx, &text, "{\"as_expr\":{\"expr_str\":\"");
        print_sympy(w, &text, number);
        if (is_guess || number->dtype != P2B_INT64 || !(fabs(example) < 0x1p62))
            p2b_append(ctx, &text, "\",\"hint\":null}}");
        else
            p2b_append(ctx, &text, "\",\"hint\":{\"as_int\":%lld}}}", (long long)example);
    }
    p2b_map_put_for(w->records, number, text.at);
    return text.at;
}

static void list_sizes(p2b_pt2_writer *w, const char *key, p2b_sizes sizes)
{
    p2b_append(w->ctx, &w->draft, ",\"%s\":[", key);
    for (int axis = 0; axis < sizes.count; axis++)
        P2B_JSON_ITEM(w->ctx, &w->draft, "%s", p2b_number_record(w, sizes.at[axis]));
    p2b_append(w->ctx, &w->draft, "]");
}

const char *p2b_record_with_layout(p2b_pt2_writer *w, const p2b_value *tensor, p2b_layout layout, bool requires_grad)
{
    p2b_context *ctx = w->ctx;
    w->draft.count = 0;
    p2b_append(ctx, &w->draft, "{\"dtype\":%d", p2b_dtypes[tensor->dtype].archive_number);
    list_sizes(w, "sizes", tensor->sizes);
    list_sizes(w, "strides", layout.strides);
    p2b_append(ctx, &w->draft, ",\"storage_offset\":%s,\"requires_grad\":%s,\"device\":%s,\"layout\":7}",
               p2b_number_record(w, layout.offset), p2b_json_boolean(requires_grad), layout.device);
    return p2b_substring(ctx, w->draft.at, w->draft.count);
}

/* Strides are recorded as row-major. PyTorch works out the real ones whenever it runs or traces the graph. */
const char *p2b_tensor_record(p2b_pt2_writer *w, const p2b_value *tensor, bool requires_grad)
{
    p2b_context *ctx = w->ctx;
    int rank = tensor->sizes.count;
    intptr_t key[2 + P2B_MAX_RANK] = {tensor->dtype, requires_grad};
    for (int axis = 0; axis < rank; axis++)
        key[2 + axis] = (intptr_t)tensor->sizes.at[axis];
    void **known = p2b_map_slot(w->records, key, (size_t)(2 + rank) * sizeof *key);
    if (*known)
        return *known;
    w->dtypes |= UINT32_C(1) << tensor->dtype;
    p2b_layout dense = {p2b_dense_strides(ctx, tensor->sizes), p2b_int(ctx, 0), "{\"type\":\"cpu\"}"};
    return *known = (void *)p2b_record_with_layout(w, tensor, dense, requires_grad);
}

p2b_range p2b_range_of(const p2b_pt2_writer *w, p2b_sym *size)
{
    const p2b_range *recorded = p2b_map_get_for(w->ranges, size);
    return recorded ? *recorded : (p2b_range){size, size->min, size->max};
}

void p2b_add_range_record(p2b_rope *ranges, p2b_range range, const p2b_map *names)
{
    p2b_context *ctx = range.size->ctx;
    P2B_ROPE_ITEM(ctx, ranges, "\"", p2b_sym_print(range.size, names),
                  "\":{\"min_val\":", p2b_json_bound(ctx, range.min), ",\"max_val\":", p2b_json_bound(ctx, range.max),
                  "}");
}

p2b_rope p2b_range_records(p2b_pt2_writer *w)
{
    p2b_rope text = {0};
    P2B_EACH (p2b_sym *, symbol, w->symbols)
        if (symbol->dtype == P2B_INT64)
            p2b_add_range_record(&text, p2b_range_of(w, symbol), w->symbol_names);
    for (size_t i = 0; i < w->module->ranges.count; i++) {
        p2b_range range = w->module->ranges.at[i];
        if (range.size->count && p2b_map_get_for(w->records, range.size))
            p2b_add_range_record(&text, range, w->symbol_names);
    }
    return text;
}
