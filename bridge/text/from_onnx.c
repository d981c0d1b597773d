/* An ONNX model's messages as a text's tree. Its operators need not be known. */
#include <ctype.h>
#include <string.h>

#include "bridge/formats/file_kinds.h"
#include "bridge/text/onnx_words.h"

#define EACH_OF(message, field) for (size_t i = 0; i < (message)->n_##field; i++)

typedef struct {
    p2b_context *ctx;
    p2b_tensor_reader tensors;
} describer;

static p2b_term *string_term(const describer *d, const char *text)
{
    return p2b_term_new(d->ctx, P2B_TERM_STRING, text ? text : "");
}

static void add_string(const describer *d, p2b_statement *statement, const char *keyword, const char *text)
{
    if (text && *text)
        P2B_PUSH(d->ctx, statement->attributes, p2b_keyed(string_term(d, text), keyword));
}

static void add_integer(const describer *d, p2b_statement *statement, const char *keyword, int64_t value)
{
    if (value)
        P2B_PUSH(d->ctx, statement->attributes, p2b_keyed(p2b_number_term(p2b_int(d->ctx, value)), keyword));
}

static const char *element_word(const describer *d, int number)
{
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value(&onnx__tensor_proto__data_type__descriptor, number);
    if (!known)
        p2b_fail(d->ctx, P2B_UNSUPPORTED, "the dtype number %d is unknown", number);
    return p2b_dtype_from_onnx(number) ? p2b_type_word(p2b_dtype_from_onnx(number)) : known->name;
}

static p2b_term *size_term(const describer *d, int64_t size)
{
    return p2b_term_new(d->ctx, P2B_TERM_SIZE, p2b_format(d->ctx, "%lld", (long long)size));
}

static p2b_term *dimension_term(const describer *d, const Onnx__TensorShapeProto__Dimension *size)
{
    if (size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE)
        return size_term(d, size->dim_value);
    if (size->value_case != ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM)
        return p2b_term_new(d->ctx, P2B_TERM_SIZE, "*");
    const char *name = size->dim_param;
    bool is_plain = isalpha((unsigned char)*name) && !name[strspn(name, P2B_WORD_CHARACTERS)] && !strchr(name, '.');
    return p2b_term_new(d->ctx, is_plain ? P2B_TERM_SIZE : P2B_TERM_STRING, name);
}

static p2b_term *type_term(const describer *d, const Onnx__TypeProto *type)
{
    if (!type || !type->value_case)
        return p2b_term_new(d->ctx, P2B_TERM_WORD, "Tensor");
    bool is_sequence = type->value_case == ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE;
    if (is_sequence || type->value_case == ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE) {
        p2b_term *inner = type_term(d, is_sequence ? type->sequence_type->elem_type : type->optional_type->elem_type);
        inner->text = p2b_format(d->ctx, "%s%s", is_sequence ? P2B_SEQUENCE_WORD : P2B_OPTIONAL_WORD, inner->text);
        return inner;
    }
    if (type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
        p2b_fail(d->ctx, P2B_UNSUPPORTED, "the text form has no maps or sparse tensors");
    const Onnx__TensorShapeProto *shape = type->tensor_type->shape;
    p2b_term *term =
        p2b_term_new(d->ctx, shape ? P2B_TERM_CALL : P2B_TERM_WORD, element_word(d, type->tensor_type->elem_type));
    for (size_t i = 0; shape && i < shape->n_dim; i++)
        P2B_PUSH(d->ctx, term->items, dimension_term(d, shape->dim[i]));
    return term;
}

static p2b_term *tensor_term(describer *d, const Onnx__TensorProto *message)
{
    if (message->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__STRING)
        p2b_fail(d->ctx, P2B_UNSUPPORTED, "the text form has no tensors of strings");
    p2b_term *term = p2b_term_new(d->ctx, P2B_TERM_TENSOR, NULL),
             *type = p2b_term_new(d->ctx, P2B_TERM_CALL, element_word(d, message->data_type));
    term->tensor = p2b_read_onnx_tensor(&d->tensors, message, message->name ? message->name : "")->tensor;
    EACH_OF (message, dims)
        P2B_PUSH(d->ctx, type->items, size_term(d, message->dims[i]));
    term->type = type;
    return term;
}

static p2b_term *value_term(const describer *d, const char *name, const p2b_map *types)
{
    p2b_term *term = p2b_term_new(d->ctx, name && *name ? P2B_TERM_VALUE : P2B_TERM_NONE, name);
    term->type = types && name && *name ? type_term(d, p2b_map_get(types, name)) : NULL;
    return term;
}

static p2b_term *bytes_term(const describer *d, ProtobufCBinaryData bytes)
{
    p2b_term *term = string_term(d, NULL);
    term->text = (const char *)bytes.data;
    term->length = bytes.len;
    return term;
}

static p2b_term *float_term(const describer *d, float value)
{
    p2b_term *term = p2b_number_term(p2b_real(d->ctx, value));
    term->holds = 'f';
    return term;
}

static p2b_term *list_term(const describer *d, const Onnx__AttributeProto *attribute)
{
    p2b_term *list = p2b_term_new(d->ctx, P2B_TERM_LIST, NULL);
    EACH_OF (attribute, ints)
        P2B_PUSH(d->ctx, list->items, p2b_number_term(p2b_int(d->ctx, attribute->ints[i])));
    EACH_OF (attribute, floats)
        P2B_PUSH(d->ctx, list->items, float_term(d, attribute->floats[i]));
    EACH_OF (attribute, strings)
        P2B_PUSH(d->ctx, list->items, bytes_term(d, attribute->strings[i]));
    if (list->items.count || attribute->type == P2B_ATTRIBUTE(INTS))
        return list;
    return p2b_term_new(d->ctx, P2B_TERM_CALL, attribute->type == P2B_ATTRIBUTE(FLOATS) ? "floats" : "strings");
}

static p2b_text_block *describe_graph(describer *d, const Onnx__GraphProto *graph, p2b_text_block *block);

static p2b_term *attribute_term(describer *d, p2b_statement *statement, const Onnx__AttributeProto *attribute)
{
    p2b_context *ctx = d->ctx;
    Onnx__AttributeProto__AttributeType kind = attribute->type;
    if (attribute->ref_attr_name && *attribute->ref_attr_name) {
        p2b_term *reference = p2b_term_new(ctx, P2B_TERM_CALL, "reference");
        P2B_PUSH(ctx, reference->items, string_term(d, attribute->ref_attr_name));
        P2B_PUSH(ctx, reference->items, p2b_number_term(p2b_int(ctx, kind)));
        return reference;
    }
    if (kind == P2B_ATTRIBUTE(INT))
        return p2b_number_term(p2b_int(ctx, attribute->i));
    if (kind == P2B_ATTRIBUTE(FLOAT))
        return float_term(d, attribute->f);
    if (kind == P2B_ATTRIBUTE(STRING))
        return bytes_term(d, attribute->s);
    if (kind == P2B_ATTRIBUTE(TENSOR) && attribute->t)
        return tensor_term(d, attribute->t);
    if (kind == P2B_ATTRIBUTE(INTS) || kind == P2B_ATTRIBUTE(FLOATS) || kind == P2B_ATTRIBUTE(STRINGS))
        return list_term(d, attribute);
    if (kind != P2B_ATTRIBUTE(GRAPH) || !attribute->g)
        p2b_fail(ctx, P2B_UNSUPPORTED, "the text form has no attributes of the kind that `%s` of %s is",
                 attribute->name ? attribute->name : "", statement->name);
    p2b_text_block *block = describe_graph(d, attribute->g, P2B_NEW(ctx, p2b_text_block, 1));
    P2B_PUSH(ctx, statement->blocks, block);
    return p2b_term_new(ctx, P2B_TERM_WORD, p2b_format(ctx, "block%zu", statement->blocks.count - 1));
}

static void add_attributes(describer *d, p2b_statement *statement, Onnx__AttributeProto **attributes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!attributes[i]->name || !*attributes[i]->name)
            p2b_fail(d->ctx, P2B_INVALID, "an attribute of %s has no name", statement->name);
        P2B_PUSH(d->ctx, statement->attributes,
                 p2b_keyed(attribute_term(d, statement, attributes[i]), attributes[i]->name));
    }
}

static void add_entry(const describer *d, p2b_text_block *block, const char *kind,
                      const Onnx__StringStringEntryProto *entry)
{
    p2b_statement *statement = p2b_add_statement(d->ctx, block, "prim", kind);
    add_string(d, statement, "key", entry->key);
    add_string(d, statement, "value", entry->value);
}

static void add_opset(const describer *d, p2b_text_block *block, const Onnx__OperatorSetIdProto *opset)
{
    p2b_statement *statement = p2b_add_statement(d->ctx, block, "prim", "Opset");
    add_string(d, statement, "domain", opset->domain);
    add_integer(d, statement, "version", opset->version);
}

static void add_node(describer *d, p2b_text_block *block, const Onnx__NodeProto *node, const p2b_map *types)
{
    p2b_context *ctx = d->ctx;
    bool has_domain = node->domain && *node->domain;
    if (node->overload && *node->overload)
        p2b_fail(ctx, P2B_UNSUPPORTED, "the text form has no overloaded functions");
    p2b_statement *statement =
        p2b_add_statement(ctx, block, has_domain ? node->domain : "onnx", node->op_type ? node->op_type : "");
    statement->is_quoted = has_domain && p2b_has_word("onnx prim", node->domain);
    statement->has_name = true;
    statement->label = node->name && *node->name ? node->name : NULL;
    EACH_OF (node, input)
        P2B_PUSH(ctx, statement->arguments, value_term(d, node->input[i], NULL));
    EACH_OF (node, output)
        P2B_PUSH(ctx, statement->results, value_term(d, node->output[i], types));
    add_attributes(d, statement, node->attribute, node->n_attribute);
    for (size_t i = 0; i < node->n_metadata_props; i++)
        add_entry(d, block, "Note", node->metadata_props[i]);
}

static void note_types(p2b_map *types, Onnx__ValueInfoProto **values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i]->name && values[i]->type)
            p2b_map_put(types, values[i]->name, values[i]->type);
}

static p2b_text_block *describe_graph(describer *d, const Onnx__GraphProto *graph, p2b_text_block *block)
{
    p2b_context *ctx = d->ctx;
    p2b_map *types = p2b_map_new(ctx);
    if (graph->n_sparse_initializer)
        p2b_fail(ctx, P2B_UNSUPPORTED, "the text form has no sparse tensors");
    note_types(types, graph->value_info, graph->n_value_info);
    note_types(types, graph->output, graph->n_output);
    note_types(types, graph->input, graph->n_input);
    add_string(d, p2b_add_statement(ctx, block, "prim", "Graph"), "name", graph->name);
    EACH_OF (graph, input)
        P2B_PUSH(ctx, block->inputs, value_term(d, graph->input[i]->name, types));
    EACH_OF (graph, initializer) {
        p2b_statement *statement = p2b_add_statement(ctx, block, "prim", "Initializer");
        p2b_term *result = value_term(d, graph->initializer[i]->name, NULL),
                 *value = tensor_term(d, graph->initializer[i]);
        result->type = value->type;
        value->type = NULL;
        P2B_PUSH(ctx, statement->results, result);
        P2B_PUSH(ctx, statement->attributes, p2b_keyed(value, "value"));
    }
    EACH_OF (graph, node)
        add_node(d, block, graph->node[i], types);
    EACH_OF (graph, output)
        P2B_PUSH(ctx, block->outputs, value_term(d, graph->output[i]->name, NULL));
    return block;
}

static void add_function(describer *d, p2b_text_block *outer, const Onnx__FunctionProto *function)
{
    p2b_context *ctx = d->ctx;
    p2b_statement *statement = p2b_add_statement(ctx, outer, "prim", "Function");
    p2b_text_block *block = P2B_NEW(ctx, p2b_text_block, 1);
    p2b_map *types = p2b_map_new(ctx);
    add_string(d, statement, "domain", function->domain);
    add_string(d, statement, "name", function->name);
    if (function->n_attribute)
        P2B_PUSH(
            ctx, statement->attributes,
            p2b_keyed(p2b_strings_term(ctx, (p2b_strings){(const char **)function->attribute, function->n_attribute}),
                      "attributes"));
    P2B_PUSH(ctx, statement->blocks, block);
    note_types(types, function->value_info, function->n_value_info);
    EACH_OF (function, opset_import)
        add_opset(d, block, function->opset_import[i]);
    if (function->n_attribute_proto)
        add_attributes(d, p2b_add_statement(ctx, block, "prim", "Defaults"), function->attribute_proto,
                       function->n_attribute_proto);
    EACH_OF (function, input)
        P2B_PUSH(ctx, block->inputs, value_term(d, function->input[i], types));
    EACH_OF (function, node)
        add_node(d, block, function->node[i], types);
    EACH_OF (function, output)
        P2B_PUSH(ctx, block->outputs, value_term(d, function->output[i], NULL));
}

const p2b_text_block *p2b_text_of_onnx(p2b_context *ctx, p2b_file *file, bool has_notes)
{
    p2b_require_kind(ctx, file, P2B_ONNX_FILE);
    describer whole = {ctx, {ctx, p2b_wire_open(ctx, file), NULL, p2b_map_new(ctx)}}, *d = &whole;
    d->tensors.wire->keeps_notes = has_notes;
    const Onnx__ModelProto *model = p2b_unpack_model(d->tensors.wire);
    p2b_text_block *block = P2B_NEW(ctx, p2b_text_block, 1);
    p2b_statement *facts = p2b_add_statement(ctx, block, "prim", "Model");
    add_integer(d, facts, "ir_version", model->ir_version);
    add_string(d, facts, "producer", model->producer_name);
    add_string(d, facts, "producer_version", model->producer_version);
    add_string(d, facts, "domain", model->domain);
    add_integer(d, facts, "version", model->model_version);
    EACH_OF (model, opset_import)
        add_opset(d, block, model->opset_import[i]);
    describe_graph(d, model->graph, block);
    EACH_OF (model, functions)
        add_function(d, block, model->functions[i]);
    EACH_OF (model, metadata_props)
        add_entry(d, block, "Metadata", model->metadata_props[i]);
    return block;
}
