#include "bridge/formats/onnx/write_message.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/onnx/facts.h"
#include "bridge/formats/onnx/metadata_write.h"
#include "bridge/ir/sym_text.h"

enum {
    FLOAT8_IR_VERSION = 9
};

/* The version of the file format that came with each opset. */
static const int IR_VERSIONS[P2B_NEWEST_OPSET + 1] = {
    [P2B_OLDEST_OPSET] = 7, 7, 8, 8, 8, 8, 9, 9, 10, 10, 11, 12, 13, 13, 13};

typedef struct {
    p2b_context *ctx;
    const p2b_module *module;
    p2b_onnx_message result;
    p2b_map *stored; /* by weight or constant: its name */
    p2b_map *dimensions, *sizes_by_name, *outputs;
    p2b_named_sizes named_sizes;
    size_t unnamed;
    bool has_float8, has_microsoft_nodes;
} writer;

/* A repeated field has no capacity, so it doubles whenever its count is a power of two. */
static void *with_room(p2b_context *ctx, void *items, size_t count)
{
    size_t capacity = count;
    return count & (count - 1) ? items : p2b_reserve(ctx, items, count ? 2 * count : 1, &capacity, sizeof(void *));
}

#define NEW_MESSAGE(ctx, kind) p2b_new_message(ctx, &onnx__##kind##__descriptor)
/* Making `item` may add to the same field. */
#define ADD(w, message, field, item)                                                            \
    do {                                                                                        \
        void *added = (void *)(item);                                                           \
        (message)->field = with_room((w)->ctx, (void *)(message)->field, (message)->n_##field); \
        (message)->field[(message)->n_##field++] = added;                                       \
    } while (0)
#define KIND(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

Onnx__StringStringEntryProto *p2b_onnx_entry(p2b_context *ctx, const char *key, const char *value)
{
    Onnx__StringStringEntryProto *entry = NEW_MESSAGE(ctx, string_string_entry_proto);
    entry->key = (char *)key;
    entry->value = (char *)value;
    return entry;
}

static int32_t element_of(writer *w, const p2b_value *value)
{
    const char *name = w->module->is_as_saved && value->layout ? value->layout->element : NULL;
    w->has_float8 |= p2b_is_float8(value->dtype);
    return name ? protobuf_c_enum_descriptor_get_value_by_name(&onnx__tensor_proto__data_type__descriptor, name)->value
                : (int32_t)value->dtype;
}

static Onnx__TensorProto *write_tensor(writer *w, const p2b_value *value, const char *name)
{
    const p2b_tensor *tensor = value->tensor;
    bool is_packed = tensor->packing && (w->module->is_as_saved || tensor->kind == P2B_DERIVED);
    Onnx__TensorProto *message = NEW_MESSAGE(w->ctx, tensor_proto);
    message->has_data_type = message->has_raw_data = true;
    message->name = (char *)name;
    message->data_type = !is_packed                   ? (int32_t)tensor->dtype
                         : w->module->is_as_saved     ? element_of(w, value)
                         : tensor->packing->is_signed ? ONNX__TENSOR_PROTO__DATA_TYPE__INT4
                                                      : ONNX__TENSOR_PROTO__DATA_TYPE__UINT4;
    message->n_dims = (size_t)(is_packed ? tensor->packing->rank : tensor->rank);
    message->dims = (int64_t *)(is_packed ? tensor->packing->sizes : tensor->sizes);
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

/* A constant gets a node in the main graph, just before the one that first needs it. */
static char *name_of(writer *w, const p2b_value *value)
{
    if (!p2b_is_kind(value, P2B_TENSOR) || !value->tensor || w->module->is_as_saved)
        return value ? (char *)value->name : "";
    char *name = p2b_map_get_for(w->stored, value);
    if (name)
        return name;
    name = value->name ? (char *)value->name : p2b_format(w->ctx, "constant #%zu", w->unnamed++);
    p2b_map_put_for(w->stored, value, name);
    Onnx__NodeProto *node = NEW_MESSAGE(w->ctx, node_proto);
    Onnx__AttributeProto *attribute = new_attribute(w, "value", KIND(TENSOR));
    attribute->t = write_tensor(w, value, NULL);
    node->op_type = "Constant";
    ADD(w, node, output, name);
    ADD(w, node, attribute, attribute);
    ADD(w, w->result.model->graph, node, node);
    return name;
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
    if (size->role == P2B_DIM_PARAM)
        return size->name + strlen(P2B_DIM_PREFIX);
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
        dimension->dim_value = size->number.integer;
    } else if (!has_fresh_symbol(size)) {
        dimension->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
        dimension->dim_param = (char *)size_name(w, size);
    }
    return dimension;
}

/* NULL if it is not known, as inside a subgraph of a user's function. `containers` are those that are left. */
static Onnx__TypeProto *write_type(writer *w, const p2b_value *value, const char *containers, bool with_sizes)
{
    if (!*containers && !value->dtype && !(value->layout && value->layout->element))
        return NULL;
    Onnx__TypeProto *type = NEW_MESSAGE(w->ctx, type_proto);
    if (*containers == 'S') {
        type->value_case = ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE;
        type->sequence_type = NEW_MESSAGE(w->ctx, type_proto__sequence);
        type->sequence_type->elem_type = write_type(w, value, strchr(containers, '.') + 1, with_sizes);
    } else if (*containers) {
        type->value_case = ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE;
        type->optional_type = NEW_MESSAGE(w->ctx, type_proto__optional);
        type->optional_type->elem_type = write_type(w, value, strchr(containers, '.') + 1, with_sizes);
    } else {
        type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
        Onnx__TypeProto__Tensor *tensor = type->tensor_type = NEW_MESSAGE(w->ctx, type_proto__tensor);
        tensor->has_elem_type = true;
        tensor->elem_type = element_of(w, value);
        tensor->shape = value->sizes.at && with_sizes ? NEW_MESSAGE(w->ctx, tensor_shape_proto) : NULL;
        for (int axis = 0; tensor->shape && axis < value->sizes.count; axis++)
            ADD(w, tensor->shape, dim, write_size(w, value->sizes.at[axis]));
    }
    return type;
}

static Onnx__ValueInfoProto *write_value(writer *w, const p2b_value *value, bool with_sizes)
{
    Onnx__ValueInfoProto *info = NEW_MESSAGE(w->ctx, value_info_proto);
    const char *containers = w->module->is_as_saved && value->layout ? value->layout->containers : "";
    info->name = name_of(w, value);
    info->type = write_type(w, value, containers, with_sizes || w->module->is_as_saved);
    return info;
}

static ProtobufCBinaryData bytes_of(const p2b_value *text)
{
    return (ProtobufCBinaryData){text->length ? text->length : strlen(text->text), (uint8_t *)text->text};
}

static Onnx__AttributeProto *write_list(writer *w, const char *name, const p2b_value *list)
{
    bool has_texts = list->count && list->items[0]->kind == P2B_TEXT;
    bool has_reals = (list->count ? list->items[0] : list)->dtype == P2B_DOUBLE;
    Onnx__AttributeProto *attribute = new_attribute(w, name,
                                                    has_texts   ? KIND(STRINGS)
                                                    : has_reals ? KIND(FLOATS)
                                                                : KIND(INTS));
    attribute->strings = P2B_NEW(w->ctx, ProtobufCBinaryData, has_texts ? list->count : 0);
    attribute->floats = P2B_NEW(w->ctx, float, has_reals ? list->count : 0);
    attribute->ints = P2B_NEW(w->ctx, int64_t, list->count);
    for (size_t i = 0; i < list->count; i++)
        if (has_texts)
            attribute->strings[attribute->n_strings++] = bytes_of(list->items[i]);
        else if (has_reals)
            p2b_store(P2B_FLOAT, attribute->floats, (int64_t)attribute->n_floats++, list->items[i]->scalar->number);
        else
            attribute->ints[attribute->n_ints++] = list->items[i]->scalar->number.integer;
    return attribute;
}

static void write_graph(writer *w, const p2b_graph *graph, Onnx__GraphProto *message, Onnx__FunctionProto *function);

static Onnx__AttributeProto *write_attribute(writer *w, const char *name, const p2b_value *value)
{
    if (value->kind == P2B_LIST)
        return write_list(w, name, value);
    Onnx__AttributeProto *attribute = new_attribute(w, name, KIND(INT));
    if (value->kind == P2B_GRAPH) {
        attribute->type = KIND(GRAPH);
        attribute->g = NEW_MESSAGE(w->ctx, graph_proto);
        attribute->g->name = (char *)name;
        write_graph(w, value->graph, attribute->g, NULL);
    } else if (value->kind == P2B_WORD) { /* reference(name, kind) or strings() */
        attribute->type =
            value->count ? (Onnx__AttributeProto__AttributeType)value->items[1]->scalar->number.integer : KIND(STRINGS);
        attribute->ref_attr_name = value->count ? (char *)value->items[0]->text : NULL;
    } else if (value->kind == P2B_TENSOR) {
        attribute->type = KIND(TENSOR);
        attribute->t = write_tensor(w, value, NULL);
    } else if (value->kind == P2B_TEXT) {
        attribute->type = KIND(STRING);
        attribute->has_s = true;
        attribute->s = bytes_of(value);
    } else if (value->dtype == P2B_DOUBLE) {
        attribute->type = KIND(FLOAT);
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
        names[value_index] = name_of(w, value);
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
    w->has_microsoft_nodes |= p2b_same_text(node->op->domain, P2B_MICROSOFT_DOMAIN);
    const char *name = w->module->is_as_saved ? node->origin->node_name : results.at[0]->name;
    message->name = node->demand ? p2b_format(w->ctx, "%s" P2B_CHECK_MARK "%s", name, node->demand) : (char *)name;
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

static Onnx__FunctionProto *write_function(writer *w, const p2b_node *fact)
{
    Onnx__FunctionProto *function = p2b_write_fact(w->ctx, fact, NULL);
    Onnx__GraphProto *body = NEW_MESSAGE(w->ctx, graph_proto);
    write_graph(w, p2b_graph_argument(fact, 0), body, function);
    function->node = body->node, function->n_node = body->n_node;
    for (size_t i = 0; i < body->n_input + body->n_output; i++) {
        const Onnx__ValueInfoProto *port = i < body->n_input ? body->input[i] : body->output[i - body->n_input];
        if (i < body->n_input)
            ADD(w, function, input, port->name);
        else
            ADD(w, function, output, port->name);
        if (port->type)
            ADD(w, function, value_info, port);
    }
    for (size_t i = 0; i < body->n_value_info; i++)
        ADD(w, function, value_info, body->value_info[i]);
    return function;
}

static void write_fact(writer *w, const p2b_node *node, Onnx__GraphProto *graph, Onnx__FunctionProto *function)
{
    Onnx__ModelProto *model = w->result.model;
    p2b_fact_id fact = p2b_fact_of(node->op);
    if (fact == P2B_MODEL_FACT || fact == P2B_GRAPH_FACT)
        p2b_write_fact(w->ctx, node, fact == P2B_MODEL_FACT ? (void *)model : graph);
    else if (fact == P2B_OPSET_FACT && function)
        ADD(w, function, opset_import, p2b_write_fact(w->ctx, node, NULL));
    else if (fact == P2B_OPSET_FACT)
        ADD(w, model, opset_import, p2b_write_fact(w->ctx, node, NULL));
    else if (fact == P2B_METADATA_FACT)
        ADD(w, model, metadata_props, p2b_write_fact(w->ctx, node, NULL));
    else if (fact == P2B_NOTE_FACT)
        ADD(w, graph->node[graph->n_node - 1], metadata_props, p2b_write_fact(w->ctx, node, NULL));
    else if (fact == P2B_INITIALIZER_FACT)
        ADD(w, graph, initializer, write_tensor(w, node->result, node->result->name));
    else if (fact == P2B_FUNCTION_FACT)
        ADD(w, model, functions, write_function(w, node));
    for (size_t i = 0; fact == P2B_DEFAULTS_FACT && i < node->argument_count; i++)
        ADD(w, function, attribute_proto, write_attribute(w, node->arguments[i]->name, node->arguments[i]->items[0]));
}

/* Sizes are left out inside our subgraphs: a loop's may differ from round to round under one name. */
static void write_graph(writer *w, const p2b_graph *graph, Onnx__GraphProto *message, Onnx__FunctionProto *function)
{
    bool is_main = graph == w->module->graph;
    P2B_EACH (p2b_value *, input, graph->inputs)
        if (p2b_is_fed(input))
            ADD(w, message, input, write_value(w, input, is_main || !input->sizes.count));
    P2B_EACH (p2b_value *, output, graph->outputs)
        if (p2b_is_kind(output, P2B_TENSOR)) {
            ADD(w, message, output, write_value(w, output, is_main));
            for (int axis = 0; is_main && w->module->hides_sizes && axis < output->sizes.count; axis++)
                if (!p2b_is_static(output->sizes.at[axis]))
                    message->output[message->n_output - 1]->type->tensor_type->shape->dim[axis] =
                        NEW_MESSAGE(w->ctx, tensor_shape_proto__dimension);
            p2b_map_put_for(w->outputs, output, output);
        }
    P2B_EACH (p2b_node *, node, graph->nodes) {
        if (p2b_fact_of(node->op) != P2B_FACT_COUNT) {
            write_fact(w, node, message, function);
            continue;
        }
        ADD(w, message, node, write_node(w, node));
        P2B_EACH (p2b_value *, result, p2b_items(&node->result)) {
            bool is_told = result && (w->module->is_as_saved ? result->dtype || result->layout
                                                             : is_main && result->sizes.at && !w->module->hides_sizes);
            if (is_told && !p2b_map_get_for(w->outputs, result))
                ADD(w, message, value_info, write_value(w, result, true));
        }
    }
}

/* What a module that is as saved has among its facts. */
static void describe_model(writer *w, Onnx__ModelProto *model)
{
    Onnx__OperatorSetIdProto *opset = NEW_MESSAGE(w->ctx, operator_set_id_proto);
    opset->domain = "";
    opset->has_version = model->has_ir_version = true;
    opset->version = w->module->opset ? w->module->opset : P2B_DEFAULT_OPSET;
    model->ir_version = IR_VERSIONS[opset->version];
    if (w->has_float8 && model->ir_version < FLOAT8_IR_VERSION)
        model->ir_version = FLOAT8_IR_VERSION;
    model->producer_name = "pt2bridge";
    model->producer_version = (char *)p2b_version();
    ADD(w, model, opset_import, opset);
    if (w->has_microsoft_nodes) {
        opset = p2b_duplicate(w->ctx, opset, 1, sizeof *opset);
        opset->domain = P2B_MICROSOFT_DOMAIN;
        opset->version = 1;
        ADD(w, model, opset_import, opset);
    }
    P2B_EACH (p2b_property *, property, w->module->properties)
        if (!p2b_same_text(property->key, P2B_METADATA_KEY))
            ADD(w, model, metadata_props, p2b_onnx_entry(w->ctx, property->key, property->value));
    ADD(w, model, metadata_props,
        p2b_onnx_entry(w->ctx, P2B_METADATA_KEY, p2b_write_metadata(w->module, w->named_sizes)));
}

p2b_onnx_message p2b_onnx_message_of(const p2b_module *module)
{
    p2b_context *ctx = module->ctx;
    Onnx__ModelProto *model = NEW_MESSAGE(ctx, model_proto);
    writer w = {ctx, module, {model}, p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    model->graph = NEW_MESSAGE(ctx, graph_proto);
    model->graph->name = "main";
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (p2b_is_state(weight) && !weight->tied_to) {
            p2b_map_put_for(w.stored, weight->value, weight->value->name);
            ADD(&w, model->graph, initializer, write_tensor(&w, weight->value, weight->value->name));
        }
    write_graph(&w, module->graph, model->graph, NULL);
    P2B_EACH (p2b_weight *, weight, module->weights)
        name_of(&w, weight->value);
    if (!module->is_as_saved)
        describe_model(&w, model);
    return w.result;
}
