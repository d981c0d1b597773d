#include "bridge/formats/onnx/facts.h"

#include "bridge/base/text.h"

#define FIELD(type, message, offset) (*(type *)((char *)(message) + (offset)))

const p2b_fact p2b_facts[P2B_FACT_COUNT] = {
    {{.type = "Model"},
     "model",
     "ir_version producer producer_version domain version",
     &onnx__model_proto__descriptor,
     "ir_version producer_name producer_version domain model_version"},
    {{.type = "Opset"}, "model function", "domain version", &onnx__operator_set_id_proto__descriptor},
    {{.type = "Metadata"}, "model", "key value", &onnx__string_string_entry_proto__descriptor},
    {{.type = "Graph"}, "model subgraph function", "name", &onnx__graph_proto__descriptor},
    {{.type = "Note"}, "model subgraph function", "key value", &onnx__string_string_entry_proto__descriptor},
    {{.type = "Initializer"}, "model subgraph", "value"},
    {{.type = "Function"},
     "model",
     "domain name attributes",
     &onnx__function_proto__descriptor,
     "domain name attribute"},
    {{.type = "Defaults"}, "function"},
};

const ProtobufCFieldDescriptor *p2b_fact_field(p2b_context *ctx, const p2b_fact *fact, size_t index)
{
    p2b_strings fields = p2b_split(ctx, fact->fields ? fact->fields : fact->keywords, ' ');
    return protobuf_c_message_descriptor_get_field_by_name(fact->message, fields.at[index]);
}

/* NULL if it is empty or 0. */
static p2b_value *read_field(p2b_context *ctx, const ProtobufCFieldDescriptor *field, const void *message)
{
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        size_t count = FIELD(size_t, message, field->quantifier_offset);
        return count ? p2b_text_list(ctx, FIELD(const char **, message, field->offset), count) : NULL;
    }
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        const char *text = FIELD(const char *, message, field->offset);
        return text && *text ? p2b_text(ctx, text) : NULL;
    }
    int64_t number = FIELD(int64_t, message, field->offset);
    return number ? p2b_scalar(ctx, p2b_int(ctx, number)) : NULL;
}

p2b_node *p2b_add_fact(p2b_context *ctx, p2b_graph *graph, p2b_fact_id id, p2b_values arguments, const void *message)
{
    static const p2b_origin NOWHERE = {0};
    p2b_strings keywords = message ? p2b_split(ctx, p2b_facts[id].keywords, ' ') : (p2b_strings){0};
    P2B_EACH (const char *, keyword, keywords) {
        p2b_value *value = read_field(ctx, p2b_fact_field(ctx, &p2b_facts[id], keyword_index), message);
        if (value)
            P2B_PUSH(ctx, arguments, p2b_keyword(ctx, keyword, value));
    }
    p2b_node node = {&p2b_facts[id].op, arguments.at, arguments.count, .origin = &NOWHERE, .graph = graph};
    P2B_PUSH(ctx, graph->nodes, p2b_duplicate(ctx, &node, 1, sizeof node));
    return graph->nodes.at[graph->nodes.count - 1];
}

void p2b_add_initializer(p2b_context *ctx, p2b_graph *graph, p2b_value *value)
{
    p2b_values keyword = {0};
    P2B_PUSH(ctx, keyword, p2b_keyword(ctx, "value", value));
    p2b_add_fact(ctx, graph, P2B_INITIALIZER_FACT, keyword, NULL)->result = value;
}

void *p2b_new_message(p2b_context *ctx, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = p2b_allocate(ctx, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

void *p2b_write_fact(p2b_context *ctx, const p2b_node *node, void *message)
{
    const p2b_fact *fact = &p2b_facts[p2b_fact_of(node->op)];
    p2b_strings keywords = p2b_split(ctx, fact->keywords, ' ');
    message = message ? message : p2b_new_message(ctx, fact->message);
    P2B_EACH (const char *, keyword, keywords) {
        const ProtobufCFieldDescriptor *field = p2b_fact_field(ctx, fact, keyword_index);
        p2b_value *value = p2b_attribute(node, keyword);
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            p2b_strings texts = {0};
            P2B_EACH (p2b_value *, item, p2b_items(&value))
                P2B_PUSH(ctx, texts, item->text);
            FIELD(const char **, message, field->offset) = texts.at;
            FIELD(size_t, message, field->quantifier_offset) = texts.count;
        } else if (field->type == PROTOBUF_C_TYPE_STRING) {
            FIELD(const char *, message, field->offset) = value ? value->text : NULL;
        } else if (value) {
            FIELD(int64_t, message, field->offset) = value->scalar->number.integer;
            FIELD(protobuf_c_boolean, message, field->quantifier_offset) = true;
        }
    }
    return message;
}
