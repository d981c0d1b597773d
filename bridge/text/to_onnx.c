/* Our own text as an ONNX model. */
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/onnx/write.h"
#include "bridge/text/onnx_words.h"

#define FAIL(b, term, ...) p2b_fail_at((b)->source, (term)->at, P2B_INVALID, __VA_ARGS__)
#define MESSAGE(b, name) p2b_new_message((b)->ctx, &onnx__##name##__descriptor)
#define ADD(b, message, field, item)                                                                              \
    ((message)->field = with_room((b)->ctx, (message)->field, (message)->n_##field, sizeof((message)->field[0])), \
     (message)->field[(message)->n_##field] = (item), (void)(message)->n_##field++)
/* NOLINTBEGIN(bugprone-sizeof-expression): most repeated fields hold pointers */

typedef struct {
    p2b_context *ctx;
    p2b_source *source;
    p2b_onnx_message message;
} builder;

typedef struct scope {
    const struct scope *outer;
    p2b_map *definitions;
} scope;

/* A repeated field has no capacity, so it doubles whenever its count is a power of two. */
static void *with_room(p2b_context *ctx, void *items, size_t count, size_t size)
{
    size_t capacity = count;
    return count & (count - 1) ? items : p2b_reserve(ctx, items, 2 * count + 1, &capacity, size);
}

static char *string_of(const builder *b, const p2b_statement *statement, const char *keyword)
{
    return (char *)p2b_string_attribute(b->source, statement, keyword, false);
}

static int element_number(const builder *b, const p2b_term *type, const char *word)
{
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value_by_name(&onnx__tensor_proto__data_type__descriptor, word);
    if (!known && !p2b_dtype_of_word(word))
        FAIL(b, type, "`%s` is no type of ONNX", word);
    return known ? known->value : (int)p2b_dtype_of_word(word);
}

static Onnx__TensorShapeProto__Dimension *dimension_of(const builder *b, const p2b_term *size)
{
    Onnx__TensorShapeProto__Dimension *dimension = MESSAGE(b, tensor_shape_proto__dimension);
    char *end;
    if (size->keyword || !size->text)
        FAIL(b, size, "expected a size, its name or *");
    int64_t number = strtoll(size->text, &end, 10);
    if (size->kind == P2B_TERM_SIZE && !*end) {
        dimension->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        dimension->dim_value = number;
    } else if (size->kind == P2B_TERM_STRING || !p2b_same_text(size->text, "*")) {
        dimension->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
        dimension->dim_param = (char *)size->text;
    }
    return dimension;
}

/* `word` is what is left of the type's name. */
static Onnx__TypeProto *type_of(const builder *b, const p2b_term *term, const char *word)
{
    if (p2b_same_text(word, "Tensor"))
        return NULL;
    if (word - term->text > P2B_MAX_TEXT_DEPTH)
        FAIL(b, term, "the wrappers of this type are past the limit of %d characters", P2B_MAX_TEXT_DEPTH);
    Onnx__TypeProto *type = MESSAGE(b, type_proto);
    if (p2b_after(word, P2B_SEQUENCE_WORD)) {
        type->value_case = ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE;
        type->sequence_type = MESSAGE(b, type_proto__sequence);
        type->sequence_type->elem_type = type_of(b, term, word + strlen(P2B_SEQUENCE_WORD));
    } else if (p2b_after(word, P2B_OPTIONAL_WORD)) {
        type->value_case = ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE;
        type->optional_type = MESSAGE(b, type_proto__optional);
        type->optional_type->elem_type = type_of(b, term, word + strlen(P2B_OPTIONAL_WORD));
    } else {
        type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
        Onnx__TypeProto__Tensor *tensor = type->tensor_type = MESSAGE(b, type_proto__tensor);
        tensor->has_elem_type = true;
        tensor->elem_type = element_number(b, term, word);
        tensor->shape = term->kind == P2B_TERM_CALL ? MESSAGE(b, tensor_shape_proto) : NULL;
        for (size_t i = 0; tensor->shape && i < term->items.count; i++)
            ADD(b, tensor->shape, dim, dimension_of(b, term->items.at[i]));
    }
    return type;
}

static Onnx__ValueInfoProto *value_of(const builder *b, const p2b_term *definition)
{
    if (!definition || definition->kind != P2B_TERM_VALUE)
        p2b_fail_at(b->source, definition ? definition->at : b->source->start, P2B_INVALID,
                    "expected a name with its type");
    Onnx__ValueInfoProto *value = MESSAGE(b, value_info_proto);
    value->name = (char *)definition->text;
    value->type = type_of(b, definition->type, definition->type->text);
    return value;
}

static Onnx__TensorProto *tensor_of(builder *b, const p2b_term *literal, const p2b_term *type)
{
    if (!type || type->kind != P2B_TERM_CALL || type->items.count > P2B_MAX_RANK)
        FAIL(b, literal, "a tensor needs its type, as in {1, 2} : Long(2)");
    Onnx__TensorProto *message = MESSAGE(b, tensor_proto);
    message->has_data_type = message->has_raw_data = true;
    message->data_type = element_number(b, type, type->text);
    P2B_EACH (p2b_term *, size, type->items) {
        const Onnx__TensorShapeProto__Dimension *dimension = dimension_of(b, size);
        if (dimension->value_case != ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE)
            FAIL(b, size, "a tensor's sizes must be fixed");
        ADD(b, message, dims, dimension->dim_value);
    }
    int bits = p2b_packing_from_onnx(message->data_type).bits, rank = (int)message->n_dims;
    p2b_dtype dtype = bits ? P2B_UINT8 : p2b_dtype_from_onnx(message->data_type);
    if (!dtype)
        p2b_fail_at(b->source, type->at, P2B_UNSUPPORTED, "the text form has no tensors of %s", type->text);
    int64_t count = p2b_count_elements(b->ctx, dtype, rank, message->dims);
    const p2b_tensor *tensor = p2b_literal_tensor(b->source, literal, dtype, p2b_sizes_of(b->ctx, rank, message->dims),
                                                  bits ? (count * bits + 7) / 8 : count);
    message->raw_data = (ProtobufCBinaryData){(size_t)p2b_tensor_bytes(tensor), (uint8_t *)tensor};
    P2B_PUSH(b->ctx, b->message.tensors, ((p2b_stored_tensor){message, tensor}));
    return message;
}

static int64_t integer_of(const builder *b, const p2b_term *term)
{
    if (term->number->dtype == P2B_UINT64)
        FAIL(b, term, "this integer does not fit 64 bits with a sign");
    return term->number->number.integer;
}

static void fill_list(const builder *b, Onnx__AttributeProto *attribute, const p2b_term *list)
{
    attribute->type = list->kind == P2B_TERM_LIST ? P2B_ATTRIBUTE(INTS)
                      : *list->text == 'f'        ? P2B_ATTRIBUTE(FLOATS)
                                                  : P2B_ATTRIBUTE(STRINGS);
    P2B_EACH (p2b_term *, item, list->items)
        if (!item->number || item->number->dtype == P2B_DOUBLE)
            attribute->type = item->number ? P2B_ATTRIBUTE(FLOATS) : P2B_ATTRIBUTE(STRINGS);
    P2B_EACH (p2b_term *, item, list->items) {
        if (item->kind != (attribute->type == P2B_ATTRIBUTE(STRINGS) ? P2B_TERM_STRING : P2B_TERM_NUMBER))
            FAIL(b, item, "a list must hold numbers or strings alone");
        if (!item->number)
            ADD(b, attribute, strings, ((ProtobufCBinaryData){item->length, (uint8_t *)item->text}));
        else if (attribute->type == P2B_ATTRIBUTE(FLOATS))
            ADD(b, attribute, floats, (float)item->number->number.real);
        else
            ADD(b, attribute, ints, integer_of(b, item));
    }
}

static Onnx__GraphProto *graph_of(builder *b, const p2b_text_block *block, const scope *outer, const char *others);

static Onnx__AttributeProto *attribute_of(builder *b, const p2b_statement *statement, const p2b_term *term,
                                          const scope *names, size_t *blocks)
{
    Onnx__AttributeProto *attribute = MESSAGE(b, attribute_proto);
    p2b_term **items = term->items.at;
    bool is_call = term->kind == P2B_TERM_CALL;
    attribute->name = (char *)term->keyword;
    attribute->has_type = true;
    if (term->number) {
        attribute->has_f = term->number->dtype == P2B_DOUBLE;
        attribute->has_i = !attribute->has_f;
        attribute->type = attribute->has_f ? P2B_ATTRIBUTE(FLOAT) : P2B_ATTRIBUTE(INT);
        attribute->f = (float)term->number->number.real;
        attribute->i = integer_of(b, term);
    } else if (term->kind == P2B_TERM_STRING) {
        attribute->type = P2B_ATTRIBUTE(STRING);
        attribute->has_s = true;
        attribute->s = (ProtobufCBinaryData){term->length, (uint8_t *)term->text};
    } else if (term->kind == P2B_TERM_TENSOR) {
        attribute->type = P2B_ATTRIBUTE(TENSOR);
        attribute->t = tensor_of(b, term, term->type);
    } else if (term->kind == P2B_TERM_LIST || (is_call && p2b_has_word("floats strings", term->text))) {
        fill_list(b, attribute, term);
    } else if (is_call && p2b_same_text(term->text, "reference") && term->items.count == 2 &&
               items[0]->kind == P2B_TERM_STRING && items[1]->number) {
        attribute->ref_attr_name = (char *)items[0]->text;
        attribute->type = (Onnx__AttributeProto__AttributeType)items[1]->number->number.integer;
    } else if (term->kind == P2B_TERM_WORD && *blocks < statement->blocks.count &&
               p2b_same_text(term->text, p2b_format(b->ctx, "block%zu", *blocks))) {
        attribute->type = P2B_ATTRIBUTE(GRAPH);
        attribute->g = graph_of(b, statement->blocks.at[(*blocks)++], names, "");
    } else {
        FAIL(b, term, "expected a number, a string, a list, a tensor or the next block");
    }
    return attribute;
}

static const p2b_term *definition_of(const builder *b, const scope *names, const p2b_term *use)
{
    for (; use->kind == P2B_TERM_VALUE && names; names = names->outer)
        if (p2b_map_get(names->definitions, use->text))
            return p2b_map_get(names->definitions, use->text);
    FAIL(b, use, "expected a name that is defined");
}

static Onnx__NodeProto *node_of(builder *b, const p2b_statement *statement, const scope *names)
{
    Onnx__NodeProto *node = MESSAGE(b, node_proto);
    size_t blocks = 0;
    node->domain = !statement->is_quoted && p2b_same_text(statement->space, "onnx") ? NULL : (char *)statement->space;
    node->op_type = (char *)statement->name;
    node->name = (char *)statement->label;
    P2B_EACH (p2b_term *, argument, statement->arguments) {
        if (argument->keyword)
            FAIL(b, argument, "the inputs of an ONNX node have no names; attributes go in brackets");
        ADD(b, node, input, argument->kind == P2B_TERM_NONE ? "" : (char *)definition_of(b, names, argument)->text);
    }
    P2B_EACH (p2b_term *, result, statement->results)
        ADD(b, node, output, result->kind == P2B_TERM_NONE ? "" : (char *)result->text);
    P2B_EACH (p2b_term *, attribute, statement->attributes)
        ADD(b, node, attribute, attribute_of(b, statement, attribute, names, &blocks));
    if (blocks < statement->blocks.count)
        FAIL(b, statement->blocks.at[blocks], "no attribute names this block");
    return node;
}

static Onnx__StringStringEntryProto *entry_of(const builder *b, const p2b_statement *statement)
{
    p2b_allow_only_attributes(b->source, statement, "key value");
    return p2b_onnx_entry(b->ctx, string_of(b, statement, "key"), string_of(b, statement, "value"));
}

static Onnx__OperatorSetIdProto *opset_of(const builder *b, const p2b_statement *statement)
{
    Onnx__OperatorSetIdProto *opset = MESSAGE(b, operator_set_id_proto);
    p2b_allow_only_attributes(b->source, statement, "domain version");
    opset->domain = string_of(b, statement, "domain");
    opset->has_version = true;
    opset->version = p2b_integer_attribute_or(b->source, statement, "version", 0);
    return opset;
}

/* All names come first, since ONNX's nodes may be unsorted. An initializer may be an input too. */
static p2b_map *definitions_in(const builder *b, const p2b_text_block *block)
{
    p2b_map *definitions = p2b_map_new(b->ctx);
    P2B_EACH (p2b_statement *, statement, block->statements)
        P2B_EACH (p2b_term *, result, statement->results) {
            if (result->kind != P2B_TERM_NONE && p2b_map_get(definitions, value_of(b, result)->name))
                FAIL(b, result, "%%%s is defined twice", result->text);
            if (result->kind != P2B_TERM_NONE)
                p2b_map_put(definitions, result->text, result);
        }
    P2B_EACH (p2b_term *, input, block->inputs)
        p2b_map_put(definitions, value_of(b, input)->name, input);
    return definitions;
}

static void add_statement(builder *b, Onnx__GraphProto *graph, const p2b_statement *statement, const scope *names)
{
    if (!p2b_is_primitive(statement, NULL)) {
        ADD(b, graph, node, node_of(b, statement, names));
    } else if (p2b_is_primitive(statement, "Graph")) {
        p2b_allow_only_attributes(b->source, statement, "name");
        graph->name = string_of(b, statement, "name");
    } else if (p2b_is_primitive(statement, "Note") && graph->n_node) {
        ADD(b, graph->node[graph->n_node - 1], metadata_props, entry_of(b, statement));
    } else if (p2b_is_primitive(statement, "Initializer") && statement->results.count == 1) {
        const p2b_term *result = statement->results.at[0];
        p2b_allow_only_attributes(b->source, statement, "value");
        Onnx__TensorProto *tensor =
            tensor_of(b, p2b_attribute_term(b->source, statement, "value", P2B_TERM_TENSOR, true), result->type);
        tensor->name = (char *)result->text;
        ADD(b, graph, initializer, tensor);
    } else {
        FAIL(b, statement, "prim::%s is unknown, or does not belong here", statement->name);
    }
}

/* `others` are the primitives that the caller reads. */
static Onnx__GraphProto *graph_of(builder *b, const p2b_text_block *block, const scope *outer, const char *others)
{
    Onnx__GraphProto *graph = MESSAGE(b, graph_proto);
    scope names = {outer, definitions_in(b, block)};
    p2b_map *outputs = p2b_map_new(b->ctx);
    graph->name = "graph";
    P2B_EACH (p2b_term *, input, block->inputs)
        ADD(b, graph, input, value_of(b, input));
    P2B_EACH (p2b_term *, output, block->outputs) {
        ADD(b, graph, output, value_of(b, definition_of(b, &names, output)));
        p2b_map_put(outputs, output->text, output);
    }
    P2B_EACH (p2b_statement *, statement, block->statements) {
        if (!p2b_is_primitive(statement, others))
            add_statement(b, graph, statement, &names);
        for (size_t i = 0; !p2b_is_primitive(statement, NULL) && i < statement->results.count; i++) {
            const p2b_term *result = statement->results.at[i];
            if (result->type && !p2b_same_text(result->type->text, "Tensor") && !p2b_map_get(outputs, result->text))
                ADD(b, graph, value_info, value_of(b, result));
        }
    }
    return graph;
}

static Onnx__FunctionProto *function_of(builder *b, const p2b_statement *definition)
{
    Onnx__FunctionProto *function = MESSAGE(b, function_proto);
    p2b_allow_attributes(b->source, definition, "domain name attributes");
    if (definition->blocks.count != 1)
        FAIL(b, definition, "a function has one block");
    const Onnx__GraphProto *body = graph_of(b, definition->blocks.at[0], NULL, "Opset Defaults");
    p2b_strings attributes = p2b_strings_attribute(b->source, definition, "attributes");
    if (body->n_initializer)
        FAIL(b, definition, "a function has no initializers");
    function->domain = string_of(b, definition, "domain");
    function->name = string_of(b, definition, "name");
    function->attribute = (char **)attributes.at;
    function->n_attribute = attributes.count;
    function->node = body->node;
    function->n_node = body->n_node;
    for (size_t i = 0; i < body->n_input; i++)
        ADD(b, function, input, body->input[i]->name);
    for (size_t i = 0; i < body->n_output; i++)
        ADD(b, function, output, body->output[i]->name);
    for (size_t i = 0; i < body->n_input + body->n_output + body->n_value_info; i++) {
        size_t later = i - body->n_input;
        Onnx__ValueInfoProto *value = i < body->n_input        ? body->input[i]
                                      : later < body->n_output ? body->output[later]
                                                               : body->value_info[later - body->n_output];
        if (value->type)
            ADD(b, function, value_info, value);
    }
    P2B_EACH (p2b_statement *, statement, definition->blocks.at[0]->statements) {
        size_t blocks = 0;
        if (p2b_is_primitive(statement, "Opset"))
            ADD(b, function, opset_import, opset_of(b, statement));
        for (size_t i = 0; p2b_is_primitive(statement, "Defaults") && i < statement->attributes.count; i++)
            ADD(b, function, attribute_proto, attribute_of(b, statement, statement->attributes.at[i], NULL, &blocks));
    }
    return function;
}

static void read_facts(const builder *b, Onnx__ModelProto *model, const p2b_statement *facts)
{
    p2b_allow_only_attributes(b->source, facts, "ir_version producer producer_version domain version");
    model->ir_version = p2b_integer_attribute_or(b->source, facts, "ir_version", 0);
    model->model_version = p2b_integer_attribute_or(b->source, facts, "version", 0);
    model->has_ir_version = model->ir_version != 0;
    model->has_model_version = model->model_version != 0;
    model->producer_name = string_of(b, facts, "producer");
    model->producer_version = string_of(b, facts, "producer_version");
    model->domain = string_of(b, facts, "domain");
}

void p2b_build_onnx(p2b_source *source, const p2b_text_block *graph, const char *path)
{
    builder whole = {source->ctx, source}, *b = &whole;
    Onnx__ModelProto *model = b->message.model = MESSAGE(b, model_proto);
    model->graph = graph_of(b, graph, NULL, "Model Opset Function Metadata");
    P2B_EACH (p2b_statement *, statement, graph->statements) {
        if (p2b_is_primitive(statement, "Model"))
            read_facts(b, model, statement);
        else if (p2b_is_primitive(statement, "Opset"))
            ADD(b, model, opset_import, opset_of(b, statement));
        else if (p2b_is_primitive(statement, "Function"))
            ADD(b, model, functions, function_of(b, statement));
        else if (p2b_is_primitive(statement, "Metadata"))
            ADD(b, model, metadata_props, entry_of(b, statement));
    }
    p2b_write_onnx_message(b->ctx, b->message, source->file, path, P2B_WEIGHTS_BY_SIZE);
}
/* NOLINTEND(bugprone-sizeof-expression) */
