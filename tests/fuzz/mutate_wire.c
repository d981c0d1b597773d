/* Changes one field of an ONNX model, and mends the lengths around it. */
#include <math.h>
#include <onnx.pb-c.h>
#include <string.h>

#include "tests/fuzz/mutate.h"

enum {
    MOST_FIELDS = 8192,
    DEEPEST = 24,
    LONGEST_VARINT = 10
};

typedef struct field {
    const ProtobufCFieldDescriptor *kind;
    const ProtobufCMessageDescriptor *owner;
    const struct field *parent;
    slice whole, length, value; /* `length` is empty for a number */
} field;

typedef struct {
    field at[MOST_FIELDS];
    size_t count;
} fields;

static uint64_t read_varint(const char **at, const char *end)
{
    uint64_t number = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        number |= (uint64_t)(**at & 0x7f) << shift;
        if (!(*(*at)++ & 0x80))
            break;
    }
    return number;
}

static slice write_varint(uint64_t number, char *out)
{
    size_t size = 0;
    for (; number > 0x7f; number >>= 7)
        out[size++] = (char)(number | 0x80);
    out[size] = (char)number;
    return (slice){out, size + 1};
}

static void list_fields(fields *all, slice message, const ProtobufCMessageDescriptor *owner, const field *parent,
                        int depth)
{
    for (const char *at = message.at, *end = at + message.size; at < end && all->count < MOST_FIELDS;) {
        const char *start = at;
        uint64_t tag = read_varint(&at, end), wire = tag & 7;
        const char *after_tag = at;
        uint64_t number = read_varint(&at, end);
        slice length = {after_tag, wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ? (size_t)(at - after_tag) : 0};
        slice value = {after_tag + length.size, length.size                           ? number
                                                : wire == PROTOBUF_C_WIRE_TYPE_VARINT ? (size_t)(at - after_tag)
                                                : wire == PROTOBUF_C_WIRE_TYPE_32BIT  ? 4
                                                                                      : 8};
        const ProtobufCFieldDescriptor *kind = protobuf_c_message_descriptor_get_field(owner, (unsigned)(tag >> 3));
        if (!kind || value.size > (size_t)(end - value.at))
            return;
        at = value.at + value.size;
        field *found = &all->at[all->count++];
        *found = (field){kind, owner, parent, {start, (size_t)(at - start)}, length, value};
        if (kind->type == PROTOBUF_C_TYPE_MESSAGE && length.size && depth < DEEPEST)
            list_fields(all, value, kind->descriptor, found, depth + 1);
    }
}

/* `part` lies in the value of `around`, which is NULL for the model itself. */
static bool replace_within(mutation *m, const field *around, slice part, slice replacement)
{
    size_t before = m->size;
    if (m->size + replacement.size + (size_t)DEEPEST * LONGEST_VARINT > m->capacity)
        return false;
    replace(m, part, replacement);
    for (char bytes[LONGEST_VARINT]; around; around = around->parent)
        if (around->length.size)
            replace(m, around->length, write_varint(around->value.size + m->size - before, bytes));
    return true;
}

static const field *pick_like(mutation *m, const fields *all, const field *model, bool is_same_kind)
{
    const field *chosen = NULL;
    for (size_t i = 0, seen = 0; i < all->count; i++)
        if ((is_same_kind ? all->at[i].kind == model->kind : all->at[i].owner == model->owner) && !pick(m, ++seen))
            chosen = &all->at[i];
    return chosen;
}

static bool is_named(const field *f, const char *names)
{
    return p2b_has_word(names, f->kind->name);
}

static bool change_element(mutation *m, const field *f)
{
    static const float reals[] = {0, 0.5F, -1, 2, 1e-30F, 1e10F, 1e30F, -1e30F, INFINITY, NAN};
    int64_t integer = pick_integer(m);
    bool is_real = f->kind->type == PROTOBUF_C_TYPE_FLOAT || !pick(m, 3);
    size_t width = is_real || f->value.size % 8 ? 4 : 8;
    const void *bytes = is_real ? (const void *)&reals[pick(m, P2B_COUNT(reals))] : &integer;
    return f->value.size >= width &&
           replace(m, (slice){f->value.at + pick(m, f->value.size / width) * width, width}, (slice){bytes, width});
}

/* The metadata of an exported model is JSON, with size expressions in it. */
static bool change_json(mutation *m, const field *f)
{
    static const place places[] = {
        {":", "#|null|true|[]|{}|\"\"|\"s0\"|\"s0*#+#\"|[#,#]"}, {"[", "#|\"s0//#\""}, {","}};
    static char text[1 << 16];
    mutation inner = {text, f->value.size, sizeof text, f->value, m->random};
    if (inner.size > sizeof text)
        return false;
    memcpy(text, f->value.at, inner.size);
    return mutate_text(&inner, places, P2B_COUNT(places)) && replace_within(m, f, f->value, (slice){text, inner.size});
}

/* Keeps the name, and makes the data fit the new type and sizes. */
static bool change_tensor(mutation *m, const field *f, const fields *own)
{
    static const struct {
        char type, width;
    } types[] = {{1, 4}, {6, 4}, {7, 8}, {7, 8}, {7, 8}, {9, 1}, {2, 1}, {10, 2}};
    char bytes[512];
    size_t size = 0, count = 1, kind = pick(m, P2B_COUNT(types)), width = (size_t)types[kind].width;
    for (size_t rank = pick(m, 2) ? 1 : pick(m, 3); rank; rank--) {
        size_t length = pick(m, 4);
        size += (size_t)sprintf(bytes + size, "\x08%c", (int)length);
        count *= length;
    }
    size += (size_t)sprintf(bytes + size, "\x10%c\x4a%c", types[kind].type, (int)(count * width));
    for (; count; count--, size += width) {
        int64_t integer = pick_integer(m);
        memcpy(bytes + size, types[kind].type == 1 ? (void *)&(float){(float)integer} : &integer, width);
    }
    for (const field *part = f + 1; part < own->at + own->count && part->parent == f; part++)
        if (is_named(part, "name") && size + part->whole.size <= sizeof bytes)
            size = (size_t)((char *)mempcpy(bytes + size, part->whole.at, part->whole.size) - bytes);
    return replace_within(m, f, f->value, (slice){bytes, size});
}

static bool repeat(mutation *m, const field *f, size_t copies)
{
    char bytes[4096];
    if (f->whole.size * copies > sizeof bytes)
        return false;
    for (size_t i = 0; i < copies; i++)
        memcpy(bytes + i * f->whole.size, f->whole.at, f->whole.size);
    return replace_within(m, f->parent, f->whole, (slice){bytes, f->whole.size * copies});
}

static bool change_value(mutation *m, const field *f)
{
    char bytes[LONGEST_VARINT];
    if (f->kind->type == PROTOBUF_C_TYPE_FLOAT || is_named(f, "raw_data double_data"))
        return change_element(m, f);
    if (f->kind->type == PROTOBUF_C_TYPE_STRING)
        return is_named(f, "value") ? change_json(m, f)
                                    : is_named(f, "input output") && replace_within(m, f, f->value, (slice){""});
    if (f->kind->type == PROTOBUF_C_TYPE_MESSAGE || f->kind->type == PROTOBUF_C_TYPE_BYTES)
        return false;
    int64_t number = is_named(f, "elem_type data_type version type") ? (int64_t)pick(m, 29) : pick_integer(m);
    slice first = f->value; /* of a packed list */
    read_varint(&first.at, first.at + first.size);
    return replace_within(m, f, (slice){f->value.at, (size_t)(first.at - f->value.at)},
                          write_varint((uint64_t)number, bytes));
}

static bool change_field(mutation *m, const field *f, const fields *own, const fields *donor)
{
    static const char dynamic_size[] = "\x12\x01n";
    size_t choice = pick(m, 12);
    bool is_link = is_named(f, "input output");
    const field *other = pick_like(m, is_link ? own : donor, f, choice != 0);
    /* Nearly every change to these ends in the reader: names tie the graph together, and data must fit its sizes. */
    if ((is_named(f, "name graph node type tensor_type opset_import producer_name ir_version domain output") ||
         (is_link && f->kind->type == PROTOBUF_C_TYPE_MESSAGE) ||
         (f->owner == &onnx__tensor_proto__descriptor && (choice < 5 || !is_named(f, "raw_data")))) &&
        pick(m, 12))
        return false;
    if (f->kind->descriptor == &onnx__tensor_proto__descriptor && f->length.size && pick(m, 8))
        return change_tensor(m, f, own);
    if (choice == 5 && is_named(f, "dim ints floats"))
        return repeat(m, f, pick(m, 2) ? 2 : 59 + pick(m, 6));
    if (choice >= 5 && is_named(f, "dim_value") && !pick(m, 4))
        return replace_within(m, f->parent, f->whole, (slice){dynamic_size, strlen(dynamic_size)});
    if (choice >= 5)
        return change_value(m, f);
    if (choice == 4)
        return replace_within(m, f->parent, f->whole, (slice){""});
    return other && replace_within(m, f->parent, choice < 2 ? (slice){f->whole.at} : f->whole, other->whole);
}

bool mutate_onnx(mutation *m)
{
    static fields own, donor;
    own.count = donor.count = 0;
    list_fields(&own, (slice){m->at, m->size}, &onnx__model_proto__descriptor, NULL, 0);
    list_fields(&donor, m->donor, &onnx__model_proto__descriptor, NULL, 0);
    for (int attempt = 0; own.count && attempt < 64; attempt++)
        if (change_field(m, &own.at[pick(m, own.count)], &own, &donor))
            return true;
    return false;
}
