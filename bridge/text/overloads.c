#include "bridge/text/overloads.h"

#include <string.h>

#include "bridge/formats/pt2/vocabulary.h"
#include "bridge/ops/defined.h"

/* TorchScript gives an enum as its number, and a device as a string. */
static bool fits(const char *type, bool is_list, const p2b_value *value)
{
    value = p2b_current(value);
    if (!value)
        return is_list ? p2b_ends_with(type, "?") : type[strcspn(type, "?[")] == '?';
    for (size_t i = 0; is_list && value->kind == P2B_LIST && i < value->count; i++)
        if (!fits(type, false, value->items[i]))
            return false;
    if (is_list)
        return value->kind == P2B_LIST;
    const char *number = value->kind == P2B_SCALAR ? p2b_number_kind(value->dtype) : "-";
    if (p2b_after(type, "ScalarType") || p2b_after(type, "Layout") || p2b_after(type, "MemoryFormat"))
        return *number == 'i' || (value->kind == P2B_WORD && !value->items);
    if (p2b_after(type, "str") || p2b_after(type, "Device"))
        return value->kind == P2B_TEXT || (*type == 'D' && value->kind == P2B_WORD && value->items);
    if (p2b_after(type, "Scalar"))
        return value->kind == P2B_SCALAR || (p2b_is_complex_number(value) && !value->name);
    if (p2b_after(type, "Tensor"))
        return value->kind == P2B_TENSOR && (value->name || !p2b_is_complex_number(value));
    return p2b_after(type, number) || (p2b_after(type, "float") && *number == 'i');
}

static bool takes(const p2b_schema *schema, const p2b_saved_call *call)
{
    size_t taken = 0, count = call->arguments.count;
    for (size_t i = 0; i < schema->count && count <= schema->count; i++) {
        const p2b_parameter *parameter = &schema->at[i];
        size_t given = i < count && !*call->names.at[i] ? i : 0;
        while (given < count && (given != i || *call->names.at[i]) &&
               !p2b_same_text(call->names.at[given], parameter->name))
            given++;
        if (given < count ? !fits(parameter->type, parameter->is_list, call->arguments.at[given])
                          : !parameter->has_default)
            return false;
        taken += given < count;
    }
    return taken == count;
}

const p2b_schema *p2b_find_overload(const p2b_saved_call *call, const char *name)
{
    const char *dot = strchr(name, '.');
    const p2b_schema *schema;
    if (dot)
        return p2b_overload_named(call->ctx, p2b_substring(call->ctx, name, (size_t)(dot - name)),
                                  p2b_same_text(dot, ".default") ? "" : dot + 1);
    for (size_t i = 0; (schema = p2b_overload_at(call->ctx, name, i)) && !takes(schema, call);)
        i++;
    return schema;
}

/* `overload` is one of the row's. An operator that writes is named by its in-place or `out` form. */
static const char *full_name(p2b_context *ctx, const p2b_node *node, const char *overload, bool is_in_place)
{
    bool has_namespace = p2b_has_namespace(ctx, overload);
    const char *dot = strchr(has_namespace ? strchr(overload, '.') + 1 : overload, '.');
    const char *base = dot ? p2b_substring(ctx, overload, (size_t)(dot - overload)) : overload;
    const char *form = node->is_copy ? "_copy" : is_in_place && !p2b_ends_with(base, "_") ? "_" : "";
    if (node->written && !is_in_place)
        dot = dot && !p2b_same_text(dot, ".Tensor") ? p2b_format(ctx, "%s_out", dot) : ".out";
    return p2b_format(ctx, "%s%s%s%s", has_namespace ? "" : "aten.", base, form,
                      dot                                ? dot
                      : p2b_after(base, "higher_order.") ? ""
                                                         : ".default");
}

/* The wrappers give their last list as separate arguments. */
static void unbind_by_position(p2b_saved_call *call, const p2b_node *node, size_t index, p2b_value *value)
{
    bool is_last = index + 1 == node->argument_count;
    if (!is_last || (node->op->id != ATEN_autocast && node->op->id != ATEN_set_grad_enabled))
        p2b_add_argument(call, "", is_last && !value ? p2b_list(call->ctx, NULL, 0) : value);
    else
        P2B_EACH (p2b_value *, operand, p2b_items(&value))
            p2b_add_argument(call, "", operand);
}

/* Undoes p2b_bind_call. A row stands for several overloads. Of those that take the arguments, the program's own names
 * the call, or else the first. */
static const char *unbind(p2b_saved_call *call, const p2b_node *node)
{
    p2b_context *ctx = call->ctx;
    const p2b_schema *schema = p2b_schema_of(ctx, node->op);
    p2b_strings overloads = p2b_split(ctx, node->overload ? node->overload : node->op->overloads, ' ');
    bool is_in_place = node->written && p2b_current(node->written) == p2b_current(node->arguments[0]) &&
                       !strstr(overloads.at[0], "__");
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_parameter *parameter = &schema->at[i];
        p2b_value *value = (p2b_value *)p2b_current(node->arguments[i]);
        int64_t dtype = p2b_is_kind(value, P2B_SCALAR) && p2b_after(parameter->type, "ScalarType")
                            ? value->scalar->number.integer
                            : 0;
        p2b_value *spelled = dtype > 0 && dtype < P2B_DTYPE_COUNT && p2b_dtypes[dtype].size
                                 ? p2b_word(ctx, p2b_dtypes[dtype].name, NULL, 0)
                                 : value;
        if (p2b_after(overloads.at[0], "higher_order."))
            unbind_by_position(call, node, i, spelled);
        else if (!p2b_goes_unsaid(parameter, value))
            p2b_add_argument(call, is_in_place && !i ? "self" : parameter->name, spelled);
    }
    if (node->memory_format)
        p2b_add_argument(call, "memory_format",
                         p2b_word(ctx, p2b_enum_word(ctx, "as_memory_format", node->memory_format), NULL, 0));
    const char *chosen = overloads.at[0];
    for (size_t i = overloads.count; i--;) {
        const char *plain = p2b_after(full_name(ctx, &(p2b_node){0}, overloads.at[i], is_in_place), "aten.");
        const p2b_schema *whole = plain ? p2b_find_overload(call, plain) : NULL; /* a `_copy` form has the same */
        const char *name = full_name(ctx, node, overloads.at[i], is_in_place);
        if (!whole || !takes(whole, call) || p2b_find_op(ctx, name).op != node->op)
            continue;
        chosen = overloads.at[i];
        if (node->origin && p2b_same_text(name, node->origin->operator_name))
            break;
    }
    if (node->written && !is_in_place)
        p2b_add_argument(call, "out", node->written);
    return full_name(ctx, node, chosen, is_in_place);
}

p2b_values p2b_spell_call(p2b_context *ctx, const p2b_node *node, const char **name)
{
    p2b_saved_call call = {ctx};
    *name = node->op->id && p2b_is_aten(node->op) ? unbind(&call, node) : node->origin->operator_name;
    for (size_t i = 0; !p2b_is_aten(node->op) && i < node->argument_count; i++) {
        p2b_value *argument = node->arguments[i];
        bool has_name = p2b_is_kind(argument, P2B_KEYWORD);
        p2b_add_argument(&call, has_name ? argument->name : "", has_name ? argument->items[0] : argument);
    }
    if (p2b_is_aten(node->op) && !node->op->id)
        P2B_EACH (p2b_value *, value, p2b_items(&node->arguments[P2B_DEFINED_VALUES]))
            p2b_add_argument(&call, node->arguments[P2B_DEFINED_NAMES]->items[value_index]->text, value);
    const char *aten = p2b_after(*name, "aten."), *dot = aten ? strchr(aten, '.') : NULL;
    const p2b_schema *schema = dot ? p2b_find_overload(&call, aten) : NULL;
    for (size_t i = 0;
         schema && i < call.names.count && i < schema->count && p2b_same_text(call.names.at[i], schema->at[i].name);
         i++)
        call.names.at[i] = "";
    if (schema && schema == p2b_find_overload(&call, p2b_substring(ctx, aten, (size_t)(dot - aten))))
        *name = p2b_substring(ctx, *name, (size_t)(dot - *name));
    return p2b_with_keywords(&call);
}
