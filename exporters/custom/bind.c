/* Gives a node's arguments to the user's function: each to an input or an attribute, or the node is refused. */
#include "exporters/custom/bind.h"

#include <string.h>

#include "bridge/formats/onnx/defined_operators.h"

#define ATTRIBUTE(type) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##type

typedef struct {
    bool has_default, is_given;
    const Onnx__AttributeProto *use; /* one that refers to it */
} attribute;

typedef struct {
    const char *name;
    p2b_value *value;
    bool is_given;
} input;

typedef struct {
    const p2b_call *c;
    const Onnx__FunctionProto *function;
    p2b_map *attributes, *inputs_by_name;
    input *inputs;
    size_t next_input;
    p2b_values keywords;
    p2b_dtype real_dtype; /* for Python's floats */
} binding;

static void note_uses(binding *b, Onnx__NodeProto *const *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < nodes[i]->n_attribute; j++) {
            const Onnx__AttributeProto *use = nodes[i]->attribute[j];
            if (use->g)
                note_uses(b, use->g->node, use->g->n_node);
            if (!use->ref_attr_name || !*use->ref_attr_name)
                continue;
            attribute *known = p2b_map_get(b->attributes, use->ref_attr_name);
            if (!known)
                p2b_refuse(b->c, "its function uses the attribute `%s` without declaring it", use->ref_attr_name);
            if (known->use && known->use->type != use->type)
                p2b_refuse(b->c, "its function uses the attribute `%s` with two types", use->ref_attr_name);
            known->use = use;
        }
}

static size_t attribute_count(const Onnx__FunctionProto *f)
{
    return f->n_attribute + f->n_attribute_proto;
}

static const char *attribute_name(const Onnx__FunctionProto *f, size_t index)
{
    const char *name = index < f->n_attribute ? f->attribute[index] : f->attribute_proto[index - f->n_attribute]->name;
    return name ? name : "";
}

static binding open_binding(const p2b_call *c, const Onnx__FunctionProto *f)
{
    binding b = {c, f, p2b_map_new(c->ctx), p2b_map_new(c->ctx), P2B_NEW(c->ctx, input, f->n_input)};
    attribute *attributes = P2B_NEW(c->ctx, attribute, attribute_count(f));
    for (size_t i = 0; i < attribute_count(f); i++) {
        attributes[i].has_default = i >= f->n_attribute;
        p2b_map_put(b.attributes, attribute_name(f, i), &attributes[i]);
    }
    for (size_t i = 0; i < f->n_input; i++) {
        b.inputs[i].name = f->input[i];
        p2b_map_put(b.inputs_by_name, f->input[i], &b.inputs[i]);
    }
    note_uses(&b, f->node, f->n_node);
    return b;
}

static bool has_tensor(p2b_value *value)
{
    P2B_EACH (p2b_value *, item, p2b_items(&value))
        if (p2b_is_kind(item, P2B_TENSOR))
            return true;
    return false;
}

/* NULL if the item is not of the kind. PyTorch passes on a 2 where a float or a Scalar is meant. */
static p2b_value *as_item(const p2b_call *c, const char *name, p2b_value *item, bool is_real, bool is_text)
{
    if (is_text || !p2b_is_kind(item, P2B_SCALAR))
        return is_text && p2b_is_kind(item, P2B_TEXT) ? item : NULL;
    if (!p2b_is_static(item->scalar))
        p2b_refuse(c, "`%s` is known only at run time, so its function must take it as an input", name);
    p2b_number number = item->scalar->number;
    return is_real                                                              ? P2B_VALUE(c, number.real)
           : item->dtype != P2B_DOUBLE || (double)number.integer == number.real ? P2B_VALUE(c, number.integer)
                                                                                : NULL;
}

static p2b_value *as_attribute(const p2b_call *c, const char *name, p2b_value *value,
                               Onnx__AttributeProto__AttributeType type)
{
    bool is_real = type == ATTRIBUTE(FLOAT) || type == ATTRIBUTE(FLOATS);
    bool is_text = type == ATTRIBUTE(STRING) || type == ATTRIBUTE(STRINGS);
    bool is_list = type == ATTRIBUTE(FLOATS) || type == ATTRIBUTE(INTS) || type == ATTRIBUTE(STRINGS);
    bool fits = (is_real || is_text || is_list || type == ATTRIBUTE(INT)) && is_list == (value->kind == P2B_LIST);
    p2b_value *list = p2b_list(c->ctx, NULL, p2b_items(&value).count);
    list->dtype = is_real ? P2B_DOUBLE : P2B_NO_DTYPE;
    P2B_EACH (p2b_value *, item, p2b_items(&value))
        fits = fits && (list->items[item_index] = as_item(c, name, item, is_real, is_text));
    if (!fits)
        p2b_refuse(c, "`%s` does not fit the type that the attribute has in its function", name);
    return is_list ? list : list->items[0];
}

static p2b_value *as_input(const binding *b, const char *name, p2b_value *value)
{
    const p2b_call *c = b->c;
    if (!value || value->kind == P2B_TENSOR)
        return value;
    if (value->kind == P2B_SCALAR)
        return p2b_cast(c, value, value->dtype == P2B_DOUBLE ? b->real_dtype : value->dtype);
    p2b_values items = p2b_items(&value);
    p2b_sizes numbers = {P2B_NEW(c->ctx, p2b_sym *, items.count), (int)items.count};
    p2b_dtype dtype = items.count ? P2B_BOOL : P2B_INT64;
    P2B_EACH (p2b_value *, item, items) {
        if (!p2b_is_kind(item, P2B_SCALAR))
            p2b_refuse(c, "`%s` is no tensor or number, so its function must take it as an attribute", name);
        numbers.at[item_index] = item->scalar;
        dtype = dtype == P2B_BOOL || item->dtype == P2B_DOUBLE ? item->dtype : dtype;
    }
    if (dtype == P2B_INT64)
        return p2b_size_tensor(c, numbers);
    if (!p2b_sizes_static(numbers, NULL))
        p2b_refuse(c, "`%s` must not depend on a dynamic size", name);
    return p2b_literal(c, dtype == P2B_DOUBLE ? b->real_dtype : dtype, 1, numbers);
}

static void give_input(binding *b, input *to, const char *name, p2b_value *value)
{
    to->value = as_input(b, name, value);
    to->is_given = true;
}

static _Noreturn void refuse_argument(const binding *b, const char *name)
{
    p2b_refuse(b->c, "its function has no input or attribute for the argument `%s`", name);
}

/* Tells whether the function has the name. None leaves an attribute at its default. */
static bool give_by_name(binding *b, const char *name, p2b_value *value)
{
    attribute *setting = has_tensor(value) ? NULL : p2b_map_get(b->attributes, name);
    input *operand = p2b_map_get(b->inputs_by_name, name);
    if (operand)
        give_input(b, operand, name, value);
    if (setting && setting->use && value) {
        setting->is_given = true;
        P2B_PUSH(b->c->ctx, b->keywords,
                 p2b_keyword(b->c->ctx, name, as_attribute(b->c, name, value, setting->use->type)));
    }
    return setting || operand;
}

static void give_next_input(binding *b, const char *name, p2b_value *value)
{
    while (b->next_input < b->function->n_input && b->inputs[b->next_input].is_given)
        b->next_input++;
    if (b->next_input == b->function->n_input)
        refuse_argument(b, name);
    give_input(b, &b->inputs[b->next_input], name, value);
}

/* Tensors go by name if all can, and otherwise in order: one name that matches by chance must not swap two. */
static void give_arguments(binding *b, p2b_values names, p2b_values values)
{
    bool all_are_named = true, *is_done = P2B_NEW(b->c->ctx, bool, values.count);
    P2B_EACH (p2b_value *, value, values) {
        if (has_tensor(value))
            all_are_named &= value->kind == P2B_TENSOR && p2b_map_get(b->inputs_by_name, names.at[value_index]->text);
        if (!b->real_dtype && p2b_is_kind(value, P2B_TENSOR) && p2b_is_real(value->dtype))
            b->real_dtype = value->dtype;
    }
    b->real_dtype = b->real_dtype ? b->real_dtype : P2B_FLOAT;
    P2B_EACH (p2b_value *, value, values) {
        const char *name = names.at[value_index]->text;
        if (p2b_has_word("device layout memory_format pin_memory", name) && !value)
            is_done[value_index] = true;
        else if (all_are_named || !has_tensor(value))
            is_done[value_index] = give_by_name(b, name, value);
        if (!is_done[value_index] && value && !has_tensor(value))
            refuse_argument(b, name);
    }
    P2B_EACH (p2b_value *, value, values) {
        const char *name = names.at[value_index]->text;
        const input *namesake = p2b_map_get(b->inputs_by_name, name);
        if (is_done[value_index])
            continue;
        for (size_t i = 0; i < (value ? p2b_items(&value).count : 1); i++)
            give_next_input(b, name, value ? p2b_items(&value).at[i] : NULL);
        if (namesake && !p2b_is_kind(value, P2B_LIST) && namesake != &b->inputs[b->next_input])
            p2b_refuse(b->c,
                       "its function has the input `%s` in another place: name all inputs after the arguments, or none",
                       name);
    }
}

static bool is_known_to_default_to_none(const p2b_call *c, const char *name)
{
    const p2b_op *known = p2b_find_op(c->ctx, c->node->origin->operator_name).op;
    int index = known ? p2b_find_parameter(p2b_schema_of(c->ctx, known), name) : -1;
    return index >= 0 && !p2b_schema_of(c->ctx, known)->at[index].fallback;
}

/* An archive holds no schema, and leaves out an argument that the call left out. Only the function can know it. */
static void check_omissions(const binding *b)
{
    const p2b_call *c = b->c;
    for (size_t i = 0; i < attribute_count(b->function); i++) {
        const attribute *known = p2b_map_get(b->attributes, attribute_name(b->function, i));
        if (known->use && !known->is_given && !known->has_default)
            p2b_refuse(c, "the call has no value for `%s`, so that attribute of its function needs a default",
                       attribute_name(b->function, i));
    }
    for (size_t i = 0; i < b->function->n_input; i++) {
        const attribute *known = p2b_map_get(b->attributes, b->inputs[i].name);
        if (!b->inputs[i].is_given && (known ? known->has_default : !is_known_to_default_to_none(c, b->inputs[i].name)))
            p2b_refuse(c,
                       "the call has no value for the input `%s` of its function; if that argument's default is None, "
                       "also declare an attribute of its name, without a default",
                       b->inputs[i].name);
    }
}

/* A function computes new tensors, so it cannot say that a result shares memory with an argument. */
static void check_effects(const p2b_call *c, p2b_values names)
{
    const char *name = c->node->origin->operator_name;
    const p2b_op *known = p2b_find_op(c->ctx, name).op;
    size_t changed = c->node->arguments[P2B_DEFINED_CHANGED]->count, returned = p2b_items(&c->node->result).count;
    bool is_aten = p2b_after(name, "aten."), is_in_place = strstr(name, "_.") && (!is_aten || changed);
    P2B_EACH (p2b_value *, argument, names)
        is_in_place |= is_aten && p2b_same_text(argument->text, "out");
    if (!returned)
        p2b_refuse(c, "it writes to its arguments, so its function needs an output `new_NAME` for each that changes");
    if ((is_in_place && returned > changed) || (known && known->view))
        p2b_refuse(c, "--rules cannot define an operator that %s",
                   is_in_place ? "writes to its arguments and may return one" : "makes a view");
}

static p2b_value *typed_results(const p2b_call *c, p2b_values outputs)
{
    p2b_values recorded = p2b_items(&c->node->result);
    p2b_value *results = p2b_list(c->ctx, NULL, recorded.count);
    if (outputs.count != recorded.count)
        p2b_refuse(c, "it has %zu results, but its function has %zu outputs", recorded.count, outputs.count);
    P2B_EACH (p2b_value *, type, recorded) {
        p2b_value *output = outputs.at[type_index];
        if (!output || !type || !type->dtype)
            p2b_refuse(c, "its result %zu, or that output of its function, is no tensor", type_index);
        if (type->kind == P2B_SCALAR)
            output = p2b_shaped(ONNX(c, Cast, output, KEY(c, to, type->dtype)), type->sizes);
        output->dtype = output->dtype ? output->dtype : type->dtype;
        results->items[type_index] = output;
    }
    return results;
}

static p2b_value *call_function(p2b_call *c)
{
    const p2b_defined_op *op = (const p2b_defined_op *)c->node->op;
    p2b_values names = p2b_items(&c->node->arguments[P2B_DEFINED_NAMES]), arguments = {0};
    p2b_ignore(c, "self values names changed");
    check_effects(c, names);
    binding b = open_binding(c, op->message);
    give_arguments(&b, names, p2b_items(&c->node->arguments[P2B_DEFINED_VALUES]));
    check_omissions(&b);
    for (size_t i = 0; i < op->message->n_input; i++) {
        p2b_place(c->ctx, b.inputs[i].value);
        P2B_PUSH(c->ctx, arguments, b.inputs[i].value);
    }
    P2B_EACH (p2b_value *, keyword, b.keywords)
        P2B_PUSH(c->ctx, arguments, keyword);
    p2b_graph *body = p2b_expand_defined_op(op, arguments);
    p2b_inline_body(c, body);
    return typed_results(c, body->outputs);
}

const p2b_rule p2b_user_rule = {P2B_NO_OP, call_function};
