/* The types that an archive records. PyTorch evaluates their expressions as Python, so they hold no name of the
 * model's: only `sN` for an input's size and `uN` for one that depends on data. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/formats/pt2/writer.h"
#include "bridge/ir/sym_text.h"

p2b_pt2_writer *p2b_pt2_writer_new(const p2b_module *module)
{
    p2b_context *ctx = module->ctx;
    p2b_pt2_writer w = {
        ctx, module, p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    return p2b_duplicate(ctx, &w, 1, sizeof w);
}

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

const p2b_json *p2b_number_record(p2b_pt2_writer *w, p2b_sym *number)
{
    p2b_context *ctx = w->ctx;
    p2b_json *record = p2b_map_get_for(w->records, number);
    if (record)
        return record;
    p2b_map_put_for(w->records, number, record = P2B_NEW(ctx, p2b_json, 1));
    if (p2b_is_static(number)) {
        p2b_put_literal(record, number);
        return record;
    }
    p2b_buffer text = {0};
    bool is_guess = false;
    double example = p2b_example(number, &is_guess);
    print_sympy(w, &text, number);
    if (is_guess || number->dtype != P2B_INT64 || !(fabs(example) < 0x1p62))
        p2b_json_add(ctx, record, "{as_expr:{expr_str:%s hint:null}}", text.at);
    else
        p2b_json_add(ctx, record, "{as_expr:{expr_str:%s hint:{as_int:%lld}}}", text.at, (long long)example);
    return record;
}

void p2b_put_device(p2b_context *ctx, p2b_json *json, const char *device)
{
    const char *colon = strchr(device, ':');
    if (colon)
        p2b_json_add(ctx, json, "{type:%s index:%lld}", p2b_substring(ctx, device, (size_t)(colon - device)),
                     strtoll(colon + 1, NULL, 10));
    else
        p2b_json_add(ctx, json, "{type:%s}", device);
}

static void list_sizes(p2b_pt2_writer *w, const char *key, p2b_sizes sizes)
{
    p2b_json_add(w->ctx, &w->draft, "%s:[", key);
    for (int axis = 0; axis < sizes.count; axis++)
        p2b_json_add(w->ctx, &w->draft, "%p", p2b_number_record(w, sizes.at[axis]));
    p2b_json_add(w->ctx, &w->draft, "]");
}

/* Most values have a type that came before. Sizes are interned, so their addresses stand for them. */
static void **known_record(p2b_pt2_writer *w, const p2b_value *tensor, const p2b_layout *layout, bool requires_grad)
{
    intptr_t key[4 + 2 * P2B_MAX_RANK];
    size_t count = 0;
    key[count++] = 2 * tensor->dtype + requires_grad;
    key[count++] = layout ? (intptr_t)layout->offset : 0;
    key[count++] = layout ? (intptr_t)p2b_map_slot(w->records, layout->device, strlen(layout->device)) : 0;
    for (int axis = 0; axis < tensor->sizes.count; axis++) {
        key[count++] = (intptr_t)tensor->sizes.at[axis];
        key[count++] = layout ? (intptr_t)layout->strides.at[axis] : 0;
    }
    return p2b_map_slot(w->records, key, count * sizeof *key);
}

/* Strides that were not saved are row-major. PyTorch works out the real ones whenever it runs or traces the graph. */
const p2b_json *p2b_tensor_record(p2b_pt2_writer *w, const p2b_value *tensor, bool requires_grad)
{
    p2b_context *ctx = w->ctx;
    const p2b_layout *saved = w->module->is_as_saved ? tensor->layout : NULL;
    void **known = known_record(w, tensor, saved, requires_grad);
    if (*known)
        return *known;
    p2b_layout layout = saved ? *saved : (p2b_layout){p2b_dense_strides(ctx, tensor->sizes), p2b_int(ctx, 0), "cpu"};
    w->dtypes |= UINT32_C(1) << tensor->dtype;
    p2b_json_clear(&w->draft);
    p2b_json_add(ctx, &w->draft, "{dtype:%d", p2b_dtypes[tensor->dtype].archive_number);
    list_sizes(w, "sizes", tensor->sizes);
    list_sizes(w, "strides", layout.strides);
    p2b_json_add(ctx, &w->draft, "storage_offset:%p requires_grad:%i device:", p2b_number_record(w, layout.offset),
                 requires_grad);
    p2b_put_device(ctx, &w->draft, layout.device);
    p2b_json_add(ctx, &w->draft, "layout:7}");
    return *known = p2b_json_new(ctx, "%p", p2b_json_share(ctx, &w->draft));
}

p2b_range p2b_range_of(const p2b_pt2_writer *w, p2b_sym *size)
{
    const p2b_range *recorded = p2b_map_get_for(w->ranges, size);
    return recorded ? *recorded : (p2b_range){size, size->min, size->max};
}

static void put_range(const p2b_pt2_writer *w, p2b_json *json, p2b_range range)
{
    p2b_json_add(w->ctx, json, "%s:{min_val:%lli max_val:%lli}", p2b_sym_print(range.size, w->symbol_names),
                 (long long)range.min, (long long)range.max);
}

p2b_json p2b_range_records(p2b_pt2_writer *w)
{
    const p2b_module *module = w->module;
    p2b_json records = {0};
    P2B_EACH (p2b_sym *, symbol, w->symbols)
        if (symbol->dtype == P2B_INT64 && !(module->is_as_saved && p2b_map_get_for(w->ranges, symbol)))
            put_range(w, &records, p2b_range_of(w, symbol));
    for (size_t i = 0; i < module->ranges.count; i++) {
        p2b_range range = module->ranges.at[i];
        if (module->is_as_saved || (range.size->count && p2b_map_get_for(w->records, range.size)))
            put_range(w, &records, range);
    }
    return records;
}
