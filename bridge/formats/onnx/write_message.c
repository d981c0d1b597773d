#include "bridge/formats/onnx/write_message.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/onnx/metadata_write.h"
#include "bridge/ir/sym_text.h"
#include "bridge/ops/op.h"

enum {
    FLOAT8_IR_VERSION = 9
};

/* The version of the file format that came with each opset. */
static const int IR_VERSIONS[P2B_NEWEST_OPSET + 1] = {
    [P2B_OLDEST_OPSET] = 7, 7, 8, 8, 8, 8, 9, 9, 10, 10, 11, 12, 13, 13, 13};

typedef P2B_VECTOR(Onnx__NodeProto *) node_list;
typedef P2B_VECTOR(Onnx__ValueInfoProto *) value_list;

typedef struct {
    p2b_context *ctx;
    const p2b_module *module;
    p2b_onnx_message result;
    node_list main_nodes; /* each Constant is here, just before the node that first needs it */
    p2b_map *stored, *dimensions, *sizes_by_name, *outputs;
    p2b_named_sizes named_sizes;
    bool has_float8;
} writer;

void *p2b_new_message(p2b_context *ctx, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = p2b_allocate(ctx, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

#define NEW_MESSAGE(ctx, kind) p2b_new_message(ctx, &onnx__##kind##__descriptor)
#define ONE(ctx, pointer) p2b_duplicate(ctx, (void *[]){pointer}, 1, sizeof(void *))

Onnx__StringStringEntryProto *p2b_onnx_entry(p2b_context *ctx, const char *key, const char *value)
{
    Onnx__StringStringEntryProto *entry = NEW_MESSAGE(ctx, string_string_entry_proto);
    entry->key = (char *)key;
    entry->value = (char *)value;
    return entry;
}

static Onnx__TensorProto *write_tensor(writer *w, const p2b_value *value)
{
    const p2b_tensor *tensor = value->tensor;
    Onnx__TensorProto *message = NEW_MESSAGE(w->ctx, tensor_proto);
    message->has_data_type = message->has_raw_data = true;
    message->data_type = (int32_t)tensor->dtype;
    message->n_dims = (size_t)tensor->rank;
    message->dims = (int64_t *)tensor->sizes;
    message->raw_data = (ProtobufCBinaryData){(size_t)p2b_tensor_bytes(tensor), (uint8_t *)tensor};
    P2B_PUSH(w->ctx, w->result.tensors, ((p2b_stored_tensor){message, tensor}));
    w->has_float8 |= p2b_is_float8(tensor->dtype);
    return message;
}

static Onnx__AttributeProto *new_attribute(writer *w, const char *name, Onnx__AttributeProto__AttributeType type)
{
    Onnx__AttributeProto *attribute = NEW_MESSAGE(w->ctx, attribute_proto);
    attribute->name = (char *)name;
    attribute->has_type = true;
    attribute->type = type;
    return attribute;
}

static void write_constant(writer *w, const p2b_value *value)
{
    if (!p2b_is_kind(value, P2B_TENSOR) || !value->tensor || p2b_map_get_for(w->stored, value))
        return;
    Onnx__NodeProto *node = NEW_MESSAGE(w->ctx, node_proto);
    Onnx__AttributeProto *attribute = new_attribute(w, "value", ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR);
    attribute->t = write_tensor(w, value);
    p2b_map_put_for(w->stored, value, node);
    node->op_type = "Constant";
    node->n_output = node->n_attribute = 1;
    node->output = ONE(w->ctx, (char *)value->name);
    node->attribute = ONE(w->ctx, attribute);
    P2B_PUSH(w->ctx, w->main_nodes, node);
}

static bool has_fresh_symbol(p2b_sym *size)
{
    for (size_t i = 0; i < size->count; i++)
        if (has_fresh_symbol(size->operands[i]))
            return true;
    return size->role == P2B_FRESH;
}

static const char *size_name(writer *w, p2b_sym *size)
{
    const char *name = p2b_sym_print(size, w->module->size_names);
    /* An imported model may have called one size `2*n`, and have another that is twice `n`. */
    while (w->module->onnx_inputs && p2b_map_get(w->sizes_by_name, name))
        name = p2b_format(w->ctx, "(%s)", name);
    if (p2b_map_get(w->sizes_by_name, name))
        p2b_fail(w->ctx, P2B_USAGE, "--dim-name: `%s` would name two sizes that may differ", name);
    p2b_map_put(w->sizes_by_name, name, size);
    P2B_PUSH(w->ctx, w->named_sizes, ((p2b_named_size){name, size}));
    return name;
}

static Onnx__TensorShapeProto__Dimension *write_size(writer *w, p2b_sym *size)
{
    Onnx__TensorShapeProto__Dimension *dimension = p2b_map_get_for(w->dimensions, size);
    if (dimension)
        return dimension;
    dimension = NEW_MESSAGE(w->ctx, tensor_shape_proto__dimension);
    p2b_map_put_for(w->dimensions, size, dimension);
    if (p2b_is_static(size)) {
        dimension->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        dimension->dim_value = size->min;
    } else if (!has_fresh_symbol(size)) {
        dimension->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
        dimension->dim_param = (char *)size_name(w, size);
    }
    return dimension;
}

static Onnx__ValueInfoProto *write_value(writer *w, const p2b_value *value, bool with_sizes)
{
    Onnx__ValueInfoProto *info = NEW_MESSAGE(w->ctx, value_info_proto);
    Onnx__TypeProto__Tensor *type = NEW_MESSAGE(w->ctx, type_proto__tensor);
    info->name = (char *)value->name;
    if (!value->dtype) /* inside a subgraph of a user's function */
        return info;
    info->type = NEW_MESSAGE(w->ctx, type_proto);
    info->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    info->type->tensor_type = type;
    type->has_elem_type = true;
    type->elem_type = (int32_t)value->dtype;
    w->has_float8 |= p2b_is_float8(value->dtype);
    if (!value->sizes.at || !with_sizes)
        return info;
    type->shape = NEW_MESSAGE(w->ctx, tensor_shape_proto);
    type->shape->n_dim = (size_t)value->sizes.count;
    type->shape->dim = P2B_NEW(w->ctx, Onnx__TensorShapeProto__Dimension *, type->shape->n_dim);
    for (int axis = 0; axis < value->sizes.count; axis++)
        type->shape->dim[axis] = write_size(w, value->sizes.at[axis]);
    return info;
}

static ProtobufCBinaryData bytes_of(const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

static Onnx__AttributeProto *write_list(writer *w, const char *name, const p2b_value *list)
{
    bool has_texts = list->count && list->items[0]->kind == P2B_TEXT;
    bool has_reals = (list->count ? list->items[0] : list)->dtype == P2B_DOUBLE;
    Onnx__AttributeProto *attribute = new_attribute(w, name,
                                                    has_texts   ? ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRINGS
                                                    : has_reals ? ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS
                                                                : ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS);
    attribute->strings = P2B_NEW(w->ctx, ProtobufCBinaryData, has_texts ? list->count : 0);
    attribute->floats = P2B_NEW(w->ctx, float, has_reals ? list->count : 0);
    attribute->ints = P2B_NEW(w->ctx, int64_t, list->count);
    for (size_t i = 0; i < list->count; i++)
        if (has_texts)
            attribute->strings[attribute->n_strings++] = bytes_of(list->items[i]->text);
        else if (has_reals)
            p2b_store(P2B_FLOAT, attribute->floats, (int64_t)attribute->n_floats++, list->items[i]->scalar->number);
        else
            attribute->ints[attribute->n_ints++] = list->items[i]->scalar->number.integer;
    return attribute;
}

static Onnx__GraphProto *write_graph(writer *w, const p2b_graph *graph, const char *name, node_list *nodes);

static Onnx__AttributeProto *write_attribute(writer *w, const char *name, const p2b_value *value)
{
    if (value->kind == P2B_LIST)
        return write_list(w, name, value);
    Onnx__AttributeProto *attribute = new_attribute(w, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT);
    if (value->kind == P2B_GRAPH) {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH;
        attribute->g = write_graph(w, value->graph, name, &(node_list){0});
    } else if (value->kind == P2B_TENSOR) {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR;
        attribute->t = write_tensor(w, value);
    } else if (value->kind == P2B_TEXT) {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING;
        attribute->has_s = true;
        attribute->s = bytes_of(value->text);
    } else if (value->dtype == P2B_DOUBLE) {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT;
        attribute->has_f = true;
        p2b_store(P2B_FLOAT, &attribute->f, 0, value->scalar->number);
    } else {
        attribute->has_i = true;
        attribute->i = value->scalar->number.integer;
    }
    return attribute;
}

static char **write_names(writer *w, p2b_values values)
{
    char **names = P2B_NEW(w->ctx, char *, values.count);
    P2B_EACH (p2b_value *, value, values) {
        write_constant(w, value);
        names[value_index] = value ? (char *)value->name : "";
        w->has_float8 |= value && p2b_is_float8(value->dtype);
    }
    return names;
}

static Onnx__NodeProto *write_node(writer *w, p2b_node *node)
{
    Onnx__NodeProto *message = NEW_MESSAGE(w->ctx, node_proto);
    p2b_values results = p2b_items(&node->result);
    message->op_type = (char *)node->op->type;
    message->domain = *node->op->domain ? (char *)node->op->domain : NULL;
    message->name = node->demand ? p2b_format(w->ctx, "%s" P2B_CHECK_MARK "%s", results.at[0]->name, node->demand)
                                 : (char *)results.at[0]->name;
    message->n_input = p2b_input_count(node);
    message->input = write_names(w, (p2b_values){node->arguments, message->n_input});
    message->n_output = results.count;
    message->output = write_names(w, results);
    message->attribute = P2B_NEW(w->ctx, Onnx__AttributeProto *, node->argument_count - message->n_input);
    for (size_t i = message->n_input; i < node->argument_count; i++)
        message->attribute[message->n_attribute++] =
            write_attribute(w, node->arguments[i]->name, node->arguments[i]->items[0]);
    return message;
}

/* Sizes are left out inside subgraphs: a loop's may differ from round to round under one name. */
static Onnx__GraphProto *write_graph(writer *w, const p2b_graph *graph, const char *name, node_list *nodes)
{
    p2b_context *ctx = w->ctx;
    bool is_main = nodes == &w->main_nodes;
    value_list inputs = {0}, outputs = {0}, others = {0};
    P2B_EACH (p2b_value *, input, graph->inputs)
        if (p2b_is_fed(input))
            P2B_PUSH(ctx, inputs, write_value(w, input, is_main || !input->sizes.count));
    P2B_EACH (p2b_value *, output, graph->outputs)
        if (p2b_is_kind(output, P2B_TENSOR)) {
            P2B_PUSH(ctx, outputs, write_value(w, output, is_main));
            p2b_map_put_for(w->outputs, output, output);
            write_constant(w, output);
        }
    P2B_EACH (p2b_node *, node, graph->nodes) {
        Onnx__NodeProto *message = write_node(w, node); /* may add constants to the same list */
        P2B_PUSH(ctx, *nodes, message);
        P2B_EACH (p2b_value *, result, p2b_items(&node->result))
            if (is_main && result->sizes.at && !p2b_map_get_for(w->outputs, result))
                P2B_PUSH(ctx, others, write_value(w, result, true));
    }
    for (size_t i = 0; is_main && i < w->module->weights.count; i++)
        write_constant(w, w->module->weights.at[i]->value);

    Onnx__GraphProto *message = NEW_MESSAGE(ctx, graph_proto);
    message->name = (char *)name;
    message->input = inputs.at, message->n_input = inputs.count;
    message->output = outputs.at, message->n_output = outputs.count;
    message->value_info = others.at, message->n_value_info = others.count;
    message->node = nodes->at, message->n_node = nodes->count;
    return message;
}

p2b_onnx_message p2b_onnx_message_of(const p2b_module *module)
{
    p2b_context *ctx = module->ctx;
    Onnx__ModelProto *model = NEW_MESSAGE(ctx, model_proto);
    writer w = {ctx, module, {model}, {0}, p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    P2B_VECTOR(Onnx__TensorProto *) initializers = {0};
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (p2b_is_state(weight) && !weight->tied_to) {
            Onnx__TensorProto *initializer = write_tensor(&w, weight->value);
            p2b_map_put_for(w.stored, weight->value, initializer);
            initializer->name = (char *)weight->value->name;
            P2B_PUSH(ctx, initializers, initializer);
        }
    model->graph = write_graph(&w, module->graph, "main", &w.main_nodes);
    model->graph->initializer = initializers.at, model->graph->n_initializer = initializers.count;

    Onnx__OperatorSetIdProto *opset = NEW_MESSAGE(ctx, operator_set_id_proto);
    opset->domain = "";
    opset->has_version = model->has_ir_version = true;
    opset->version = module->opset ? module->opset : P2B_DEFAULT_OPSET;
    model->ir_version = IR_VERSIONS[opset->version];
    if (w.has_float8 && model->ir_version < FLOAT8_IR_VERSION)
        model->ir_version = FLOAT8_IR_VERSION;
    model->producer_name = "pt2bridge";
    model->producer_version = (char *)p2b_version();
    model->n_opset_import = model->n_metadata_props = 1;
    model->opset_import = ONE(ctx, opset);
    model->metadata_props = ONE(ctx, p2b_onnx_entry(ctx, P2B_METADATA_KEY, p2b_write_metadata(module, w.named_sizes)));
    return w.result;
}
