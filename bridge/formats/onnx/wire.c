#include "bridge/formats/onnx/wire.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"

enum {
    WINDOW_BYTES = 16 << 10,
    LENGTH_BYTES = 5,
    RAW_DATA_TAG = 9 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    MOST_SINGLE_MESSAGES = 16, /* protobuf-c merges a message that comes again, by copying all of it */
};

static _Noreturn void fail_wire(const p2b_wire *wire, int64_t position, const char *problem)
{
    p2b_fail(wire->ctx, P2B_INVALID, "it is damaged, or no ONNX model: %s at byte %lld", problem, (long long)position);
}

p2b_wire *p2b_wire_open(p2b_context *ctx, p2b_file *file, bool keeps_notes)
{
    p2b_wire wire = {ctx, file, P2B_NEW(ctx, uint8_t, WINDOW_BYTES), .keeps_notes = keeps_notes};
    return p2b_duplicate(ctx, &wire, 1, sizeof wire);
}

static const uint8_t *show(p2b_wire *wire, int64_t start, size_t size)
{
    if (start < wire->shown.start || start + (int64_t)size > wire->shown.end) {
        int64_t left = wire->file->size - start;
        wire->shown = (p2b_byte_range){start, start + (left < WINDOW_BYTES ? left : WINDOW_BYTES)};
        p2b_file_read(wire->ctx, wire->file, start, wire->window, (size_t)(wire->shown.end - start));
    }
    return wire->window + (start - wire->shown.start);
}

void p2b_wire_read(p2b_wire *wire, int64_t start, void *bytes, size_t size)
{
    if (size > WINDOW_BYTES)
        p2b_file_read(wire->ctx, wire->file, start, bytes, size);
    else
        memcpy(bytes, show(wire, start, size), size);
}

uint64_t p2b_wire_varint(p2b_wire *wire, p2b_byte_range *rest)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && rest->start < rest->end; shift += 7) {
        uint8_t byte = *show(wire, rest->start++, 1);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    fail_wire(wire, rest->start, "a number is cut short");
}

p2b_field p2b_wire_field(p2b_wire *wire, p2b_byte_range *rest)
{
    int64_t position = rest->start;
    uint64_t tag = p2b_wire_varint(wire, rest), size = 0;
    p2b_field field = {tag >> 3, (ProtobufCWireType)(tag & 7), *rest};
    if (field.type == PROTOBUF_C_WIRE_TYPE_VARINT) {
        p2b_wire_varint(wire, rest);
    } else if (field.type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
        size = p2b_wire_varint(wire, rest);
        field.payload.start = rest->start;
    } else if (field.type == PROTOBUF_C_WIRE_TYPE_32BIT || field.type == PROTOBUF_C_WIRE_TYPE_64BIT) {
        size = field.type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
    } else {
        field.number = 0;
    }
    if (!field.number || tag > UINT32_MAX)
        fail_wire(wire, position, "a field is of no known kind");
    if (size > (uint64_t)(rest->end - rest->start))
        fail_wire(wire, position, "a field is cut short");
    field.payload.end = rest->start += (int64_t)size;
    return field;
}

typedef struct {
    p2b_wire *wire;
    p2b_context *scratch; /* holds the bytes, which protobuf-c copies */
    P2B_VECTOR(uint8_t) bytes;
    size_t messages;
} slimming;

static uint8_t *extend(slimming *s, int64_t size)
{
    p2b_context *ctx = s->scratch;
    if (size > P2B_MAX_GRAPH_BYTES - (int64_t)s->bytes.count)
        p2b_fail(ctx, P2B_INVALID, "its graph is past the limit of %d bytes", P2B_MAX_GRAPH_BYTES);
    s->bytes.at = p2b_reserve(ctx, s->bytes.at, s->bytes.count + (size_t)size, &s->bytes.capacity, 1);
    s->bytes.count += (size_t)size;
    return s->bytes.at + s->bytes.count - size;
}

/* Always as long as the longest, so that it can be filled in afterwards. */
static void put_padded(uint8_t *at, uint64_t number)
{
    for (int i = 0; i < LENGTH_BYTES; i++)
        at[i] = (uint8_t)((number >> 7 * i & 0x7f) | (i < LENGTH_BYTES - 1 ? 0x80 : 0));
}

static bool is_left_out(const p2b_wire *wire, const ProtobufCMessageDescriptor *kind,
                        const ProtobufCFieldDescriptor *field)
{
    if (kind == &onnx__tensor_proto__descriptor && p2b_ends_with(field->name, "_data"))
        return !p2b_same_text(field->name, "external_data");
    if (p2b_same_text(field->name, "metadata_props"))
        return kind != &onnx__model_proto__descriptor && !(wire->keeps_notes && kind == &onnx__node_proto__descriptor);
    return p2b_same_text(field->name, "doc_string") || p2b_same_text(field->name, "training_info");
}

static void copy_message(slimming *s, const ProtobufCMessageDescriptor *kind, p2b_byte_range whole, int depth)
{
    p2b_wire *wire = s->wire;
    int singles = 0;
    if (depth > P2B_MAX_MESSAGE_DEPTH)
        p2b_fail(wire->ctx, P2B_INVALID, "its messages are nested past the limit of %d levels", P2B_MAX_MESSAGE_DEPTH);
    if (++s->messages > P2B_MAX_MESSAGES)
        p2b_fail(wire->ctx, P2B_INVALID, "it is past the limit of %d messages", P2B_MAX_MESSAGES);
    for (p2b_byte_range rest = whole; rest.start < rest.end;) {
        int64_t start = rest.start;
        p2b_field field = p2b_wire_field(wire, &rest);
        const ProtobufCFieldDescriptor *known = protobuf_c_message_descriptor_get_field(kind, (unsigned)field.number);
        if (!known || is_left_out(wire, kind, known))
            continue;
        bool is_nested = known->type == PROTOBUF_C_TYPE_MESSAGE;
        uint8_t *copy = extend(s, (is_nested ? field.payload.start : rest.start) - start);
        size_t header = (size_t)(field.payload.start - start);
        p2b_wire_read(wire, start, copy, is_nested ? header : (size_t)(rest.start - start));
        if (known->type == PROTOBUF_C_TYPE_STRING && memchr(copy + header, 0, (size_t)(rest.start - start) - header))
            fail_wire(wire, start, "a name holds a zero byte");
        if (!is_nested)
            continue;
        singles += known->label != PROTOBUF_C_LABEL_REPEATED;
        if (field.type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || singles > MOST_SINGLE_MESSAGES)
            fail_wire(wire, start, "a message is out of place");
        s->bytes.count -= header;
        put_padded(extend(s, 2 * (int64_t)LENGTH_BYTES), field.number << 3 | field.type);
        size_t content = s->bytes.count;
        copy_message(s, known->descriptor, field.payload, depth + 1);
        put_padded(s->bytes.at + content - LENGTH_BYTES, s->bytes.count - content);
    }
    if (kind == &onnx__tensor_proto__descriptor) {
        memcpy(extend(s, 2), (uint8_t[]){RAW_DATA_TAG, sizeof whole}, 2);
        memcpy(extend(s, sizeof whole), &whole, sizeof whole);
    }
}

typedef struct {
    p2b_context *ctx;
    size_t size;
    void *memory;
} allocation;

static void allocate_guarded(void *data)
{
    allocation *a = data;
    a->memory = p2b_allocate(a->ctx, a->size, 1);
}

static void *allocate(void *ctx, size_t size)
{
    allocation a = {ctx, size};
    p2b_guard(ctx, allocate_guarded, &a);
    return a.memory;
}

static void keep(void *ctx, void *memory)
{
    (void)ctx;
    (void)memory;
}

Onnx__ModelProto *p2b_unpack_model(p2b_wire *wire)
{
    p2b_context *ctx = wire->ctx;
    slimming s = {wire, p2b_context_within(ctx)};
    copy_message(&s, &onnx__model_proto__descriptor, (p2b_byte_range){0, wire->file->size}, 0);
    Onnx__ModelProto *model =
        onnx__model_proto__unpack(&(ProtobufCAllocator){allocate, keep, ctx}, s.bytes.count, s.bytes.at);
    p2b_context_close(s.scratch);
    if (!model && ctx->status == P2B_SYSTEM)
        p2b_fail(ctx, P2B_SYSTEM, "%s", ctx->message);
    if (!model || !model->graph)
        p2b_fail(ctx, P2B_INVALID, "it is damaged, or no ONNX model: %s",
                 model ? "it has no graph" : "a field has the wrong type");
    return model;
}
