/* The parts of an ONNX graph that refer to no other value: attributes, constants and types. */

#include "bridge/base/limits.h"
#include "bridge/base/report.h"
#include "bridge/formats/onnx/reader.h"

enum {
    NO_ELEMENT = INT32_MIN,
    ITEM_BYTES = 32 /* a number of one byte takes far more in memory */
};

static p2b_value *refused_tensor(p2b_context *ctx, const char *name, const char *reason)
{
    p2b_note_refusal(ctx, "a stored tensor", reason, p2b_format(ctx, "named %s", name));
    return p2b_typed(ctx, P2B_NO_DTYPE, (p2b_sizes){0});
}

static void keep_spelling(p2b_context *ctx, p2b_value *value, const char *containers, int element)
{
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value(&onnx__tensor_proto__data_type__descriptor, element);
    if (!known && element != NO_ELEMENT)
        p2b_fail(ctx, P2B_UNSUPPORTED, "the dtype number %d is unknown", element);
    p2b_layout spelling = {.containers = containers,
                           .element = known && !p2b_dtype_from_onnx(element) ? known->name : NULL};
    value->layout = *containers || spelling.element ? p2b_duplicate(ctx, &spelling, 1, sizeof spelling) : NULL;
}

static p2b_value *read_saved_tensor(p2b_onnx_reader *reader, const Onnx__TensorProto *message, const char *name)
{
    if (message->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__STRING)
        p2b_fail(reader->ctx, P2B_UNSUPPORTED, "the text form has no tensors of strings");
    p2b_value *value = p2b_read_onnx_tensor(&reader->tensors, message, name);
    value->sizes = p2b_sizes_of(reader->ctx, (int)message->n_dims, message->dims); /* not those of packed bytes */
    keep_spelling(reader->ctx, value, "", message->data_type);
    return value;
}

p2b_value *p2b_read_onnx_weight(p2b_onnx_reader *reader, const Onnx__TensorProto *message, const char *name)
{
    p2b_context *ctx = reader->ctx;
    if (reader->module->is_as_saved)
        return read_saved_tensor(reader, message, name);
    p2b_value *value = p2b_map_get_for(reader->constants, message);
    const char *refusal = value ? NULL : p2b_onnx_tensor_refusal(ctx, message);
    if (!value)
        value = refusal ? refused_tensor(ctx, name, refusal) : p2b_read_onnx_tensor(&reader->tensors, message, name);
    p2b_map_put_for(reader->constants, message, value); /* all calls of a function share its tensors */
    return value;
}

p2b_value *p2b_onnx_constant(p2b_onnx_reader *reader, p2b_value *attribute, const char *name)
{
    p2b_context *ctx = reader->ctx;
    p2b_values numbers = p2b_items(&attribute);
    if (attribute->kind == P2B_TENSOR)
        return attribute;
    if (numbers.count && numbers.at[0]->kind != P2B_SCALAR)
        return refused_tensor(ctx, name, "an archive cannot hold string tensors");
    p2b_dtype dtype = attribute->dtype == P2B_DOUBLE ? P2B_FLOAT : P2B_INT64;
    p2b_tensor *tensor = p2b_tensor_new(ctx, dtype, attribute->kind == P2B_LIST, &(int64_t){(int64_t)numbers.count});
    P2B_EACH (p2b_value *, number, numbers)
        p2b_store(dtype, tensor->elements, (int64_t)number_index, number->scalar->number);
    p2b_value *constant = p2b_constant(ctx, tensor);
    constant->name = name;
    return constant;
}

static p2b_value *read_text(const p2b_onnx_reader *r, ProtobufCBinaryData bytes)
{
    const char *text = bytes.len ? p2b_substring(r->ctx, (const char *)bytes.data, bytes.len) : "";
    return r->module->is_as_saved ? p2b_bytes(r->ctx, text, bytes.len) : p2b_text(r->ctx, text);
}

/* Its dtype tells an empty list of reals from one of integers. */
static p2b_value *read_list(const p2b_onnx_reader *r, const Onnx__AttributeProto *message)
{
    p2b_context *ctx = r->ctx;
    size_t count = message->n_floats ? message->n_floats : message->n_ints ? message->n_ints : message->n_strings;
    p2b_value *list = p2b_list(ctx, NULL, count);
    for (size_t i = 0; i < count; i++)
        list->items[i] = message->n_floats ? p2b_scalar(ctx, p2b_real(ctx, message->floats[i]))
                         : message->n_ints ? p2b_scalar(ctx, p2b_int(ctx, message->ints[i]))
                                           : read_text(r, message->strings[i]);
    if (message->n_floats || message->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS)
        list->dtype = P2B_DOUBLE;
    bool lacks_strings =
        !count && r->module->is_as_saved && message->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRINGS;
    return lacks_strings ? p2b_word(ctx, "strings", list->items, 0) : list;
}

/* Old models leave out an attribute's type, and some writers a value of zero. */
static p2b_value *read_own_attribute(p2b_onnx_scope *scope, const Onnx__AttributeProto *message, const char *name)
{
    p2b_context *ctx = scope->reader->ctx;
    Onnx__AttributeProto__AttributeType type = message->type;
    if (message->t)
        return p2b_read_onnx_weight(scope->reader, message->t, name);
    if (message->g)
        return p2b_subgraph(ctx, p2b_read_onnx_graph(scope, message->g));
    if (message->sparse_tensor && !scope->reader->module->is_as_saved)
        return p2b_read_sparse(scope->reader, message->sparse_tensor, name);
    bool is_refused = message->sparse_tensor || message->n_sparse_tensors || message->n_tensors || message->n_graphs;
    if (scope->reader->module->is_as_saved && (is_refused || type > ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRINGS))
        p2b_fail(ctx, P2B_UNSUPPORTED, "the text form has no attributes of the kind that `%s` is",
                 p2b_or_empty(message->name));
    if (is_refused)
        return refused_tensor(ctx, name, "lists of tensors or graphs are not supported");
    if (type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT || (!type && message->has_f))
        return p2b_scalar(ctx, p2b_real(ctx, message->f));
    if (type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT || (!type && message->has_i))
        return p2b_scalar(ctx, p2b_int(ctx, message->i));
    if (type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING || (!type && message->has_s))
        return read_text(scope->reader, message->s);
    return read_list(scope->reader, message);
}

void p2b_note_expansion(p2b_onnx_reader *reader, size_t bytes)
{
    if ((reader->expanded += bytes) > P2B_MAX_GRAPH_BYTES)
        p2b_fail(reader->ctx, P2B_INVALID, "with its functions expanded, its graph is past the limit of %d bytes",
                 P2B_MAX_GRAPH_BYTES);
}

p2b_value *p2b_read_onnx_attribute(p2b_onnx_scope *scope, const Onnx__AttributeProto *message, const char *name)
{
    p2b_onnx_reader *r = scope->reader;
    if (message->ref_attr_name && *message->ref_attr_name) {
        if (r->module->is_as_saved)
            return p2b_word(r->ctx, "reference",
                            (p2b_value *[]){p2b_text(r->ctx, message->ref_attr_name),
                                            p2b_scalar(r->ctx, p2b_int(r->ctx, message->type))},
                            2);
        p2b_value *given = scope->given ? p2b_map_get(scope->given, message->ref_attr_name) : NULL;
        const size_t *cost = given ? p2b_map_get_for(r->costs, given) : NULL;
        p2b_note_expansion(r, cost ? *cost : 0);
        return given;
    }
    size_t before = r->expanded, items = ITEM_BYTES * (message->n_floats + message->n_ints + message->n_strings);
    p2b_note_expansion(r, scope->given ? items : 0);
    p2b_value *value = read_own_attribute(scope, message, name);
    if (value->kind != P2B_TENSOR && value->kind != P2B_SCALAR && r->costs) {
        size_t cost = r->expanded - before + items + protobuf_c_message_get_packed_size(&message->base);
        p2b_map_put_for(r->costs, value, p2b_duplicate(r->ctx, &cost, 1, sizeof cost));
    }
    return value;
}

static p2b_sym *read_size(p2b_context *ctx, const Onnx__TensorShapeProto__Dimension *size, bool is_as_saved)
{
    bool has_name = size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
    if (size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
        (size->dim_value >= 0 || is_as_saved))
        return p2b_int(ctx, size->dim_value);
    /* Converters write these for any size, and do not mean that all such sizes are equal. */
    if (!has_name || (!is_as_saved && (!*size->dim_param || p2b_has_word("? * -1 None unk", size->dim_param))))
        return p2b_fresh_symbol(ctx, P2B_INT64, 0, INT64_MAX);
    return p2b_symbol(ctx, p2b_format(ctx, P2B_DIM_PREFIX "%s", size->dim_param), P2B_INT64, 0, INT64_MAX);
}

/* Returns the tensor's type inside sequences and optionals, or NULL if it is not told. */
static const Onnx__TypeProto *unwrap(p2b_context *ctx, const Onnx__TypeProto *type, p2b_value *value)
{
    const char *containers = "";
    while (type && type->value_case && type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE) {
        bool is_sequence = type->value_case == ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE;
        if (!is_sequence && type->value_case != ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE)
            p2b_fail(ctx, P2B_UNSUPPORTED, "the text form has no maps or sparse tensors");
        containers = p2b_format(ctx, "%s%s", containers, is_sequence ? "Sequence." : "Optional.");
        type = is_sequence ? type->sequence_type->elem_type : type->optional_type->elem_type;
    }
    keep_spelling(ctx, value, containers, type && type->value_case ? type->tensor_type->elem_type : NO_ELEMENT);
    return type;
}

void p2b_read_onnx_type(const p2b_onnx_reader *reader, const Onnx__TypeProto *message, p2b_value *value)
{
    p2b_context *ctx = reader->ctx;
    if (message && !value->tensor && reader->module->is_as_saved)
        message = unwrap(ctx, message, value);
    if (!message || message->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE || value->tensor)
        return;
    const Onnx__TensorShapeProto *shape = message->tensor_type->shape;
    value->dtype = p2b_dtype_from_onnx(message->tensor_type->elem_type);
    value->sizes = shape ? p2b_sizes_new(ctx, (int)shape->n_dim) : (p2b_sizes){0};
    for (int axis = 0; axis < value->sizes.count; axis++)
        value->sizes.at[axis] = read_size(ctx, shape->dim[axis], reader->module->is_as_saved);
}
