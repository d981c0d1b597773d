/* Values as an archive's arguments, each of which names its variant. */
#include <string.h>

#include "bridge/formats/pt2/writer.h"

/* NULL for a number that is written out. */
static const char *name_of(p2b_pt2_graph *g, const p2b_value *value)
{
    const char *name = p2b_map_get_for(g->names, value);
    if (!name && value->kind != P2B_SCALAR)
        p2b_fail(g->ctx, P2B_INVALID, "a value is used where it is not defined");
    return name || p2b_is_static(value->scalar) ? name : p2b_number_name(g, value->scalar);
}

/* The operands of a higher-order operator are a list of tensors even where some are numbers. */
static const char *type_of_items(p2b_values items)
{
    const char *type = items.count ? "bool" : "int";
    P2B_EACH (p2b_value *, item, items) {
        if (!item || item->kind == P2B_TEXT)
            return item ? "str" : "Tensor?";
        if (item->kind == P2B_TENSOR)
            type = "Tensor";
        else if (*type == 'b' || (*type == 'i' && item->dtype == P2B_DOUBLE))
            type = p2b_number_kind(item->dtype);
    }
    return type;
}

/* Rules pass numbers loosely, so the parameter's type decides the variant. */
static p2b_sym *as_type(const char *type, p2b_sym *number)
{
    return p2b_after(type, "bool")    ? p2b_sym_not(p2b_sym_not(number))
           : p2b_after(type, "float") ? p2b_sym_to_real(number)
                                      : number;
}

static void put_numbers(p2b_pt2_graph *g, p2b_json *json, const char *type, p2b_values items)
{
    p2b_context *ctx = g->ctx;
    const char *kind = p2b_after(type, "float") ? "float" : p2b_same_text(type, "bool") ? "bool" : "int";
    bool has_names = false;
    P2B_EACH (p2b_value *, item, items)
        has_names |= !p2b_is_static(item->scalar) || p2b_map_get_for(g->names, item);
    p2b_json_add(ctx, json, "{%s:[", p2b_format(ctx, "as_%s%ss", has_names ? "sym_" : "", kind));
    P2B_EACH (p2b_value *, item, items) {
        const char *name = name_of(g, item);
        p2b_number number = item->scalar->number;
        if (name)
            p2b_json_add(ctx, json, "{as_name:%s}", name);
        else if (has_names)
            p2b_put_literal(json, *kind == 'i' && item->dtype == P2B_BOOL ? p2b_int(ctx, number.integer)
                                                                          : as_type(kind, item->scalar));
        else if (*kind == 'f')
            p2b_json_add(ctx, json, "%f", number.real);
        else if (*kind == 'b')
            p2b_json_add(ctx, json, "%i", number.integer != 0);
        else
            p2b_json_add(ctx, json, item->dtype == P2B_UINT64 ? "%llu" : "%lld", (long long)number.integer);
    }
    p2b_json_add(ctx, json, "]}");
}

static void put_list(p2b_pt2_graph *g, p2b_json *json, const char *type, p2b_values items)
{
    bool is_optional = p2b_after(type, "Tensor?"), has_texts = p2b_after(type, "str");
    if (!has_texts && !p2b_after(type, "Tensor")) {
        put_numbers(g, json, type, items);
        return;
    }
    p2b_json_add(g->ctx, json, "{%s:[", has_texts ? "as_strings" : is_optional ? "as_optional_tensors" : "as_tensors");
    P2B_EACH (p2b_value *, item, items)
        if (is_optional)
            p2b_put_argument(g, json, NULL, item);
        else
            p2b_json_add(g->ctx, json, has_texts ? "%s" : "{name:%s}", has_texts ? item->text : name_of(g, item));
    p2b_json_add(g->ctx, json, "]}");
}

static void put_word(p2b_context *ctx, p2b_json *json, const p2b_value *word)
{
    int number = 0;
    const char *variant = word->count ? "as_device" : p2b_enum_variant(ctx, word->name, &number);
    p2b_json_add(ctx, json, "{%s:", variant);
    if (word->count)
        p2b_put_device(ctx, json, word->items[0]->text);
    else
        p2b_json_add(ctx, json, "%d", number);
    p2b_json_add(ctx, json, "}");
}

void p2b_put_argument(p2b_pt2_graph *g, p2b_json *json, const char *type, p2b_value *value)
{
    p2b_context *ctx = g->ctx;
    if (!value) {
        p2b_json_add(ctx, json, "{as_none:true}");
    } else if (value->kind == P2B_LIST || (type && strchr(type, '['))) {
        put_list(g, json, type ? type : type_of_items(p2b_items(&value)), p2b_items(&value));
    } else if (value->kind == P2B_TEXT) {
        p2b_json_add(ctx, json, "{as_string:%s}", value->text);
    } else if (value->kind == P2B_WORD) {
        put_word(ctx, json, value);
    } else if (p2b_is_complex_number(value) && !p2b_map_get_for(g->names, value)) {
        const double *parts = value->tensor->elements;
        p2b_json_add(ctx, json, "{as_complex:{real:%f imag:%f}}", parts[0], parts[1]);
    } else if (type && value->kind == P2B_SCALAR && p2b_after(type, "ScalarType")) {
        p2b_json_add(ctx, json, "{as_scalar_type:%d}", p2b_dtypes[value->scalar->number.integer].archive_number);
    } else {
        p2b_sym *number = type && value->kind == P2B_SCALAR ? as_type(type, value->scalar) : NULL;
        const p2b_value *typed = number && number != value->scalar ? p2b_scalar(ctx, number) : value;
        const char *name = name_of(g, typed);
        if (name)
            p2b_put_reference(ctx, json, typed, name);
        else
            p2b_put_literal(json, typed->scalar);
    }
}
