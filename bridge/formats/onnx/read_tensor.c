#include "bridge/formats/onnx/read_tensor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"

enum {
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    INT64_DATA = 7,
    RAW_DATA = 9,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11,
    LARGEST_IN_MEMORY = 256,
    DECODING_BYTES = 32 << 10,
};

p2b_dtype p2b_dtype_from_onnx(int64_t number)
{
    bool is_known = number > 0 && number < P2B_DTYPE_COUNT && p2b_dtypes[number].size && number != P2B_FLOAT8_E8M0FNU;
    return is_known ? (p2b_dtype)number : P2B_NO_DTYPE;
}

p2b_packing p2b_packing_from_onnx(int64_t number)
{
    enum {
        UINT4 = 21,
        INT4 = 22,
        UINT2 = 25,
        INT2 = 26
    };
    return (p2b_packing){number == UINT4 || number == INT4   ? 4
                         : number == UINT2 || number == INT2 ? 2
                                                             : 0,
                         number == INT4 || number == INT2};
}

const char *p2b_onnx_type_name(p2b_context *ctx, int64_t number)
{
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value(&onnx__tensor_proto__data_type__descriptor, (int)number);
    return known ? p2b_lower_case(ctx, known->name) : p2b_format(ctx, "number %lld", (long long)number);
}

static _Noreturn void fail_tensor(const p2b_tensor_reader *r, const p2b_tensor *tensor, const char *problem)
{
    p2b_fail(r->ctx, P2B_INVALID, "%s %s", tensor->owner, problem);
}

static bool is_within(const p2b_tensor_reader *r, const char *path, const char *beside)
{
    const char *folder = p2b_resolve_path(r->ctx, p2b_folder_of(r->ctx, beside)), *rest = p2b_after(path, folder);
    return rest && (*rest == '/' || p2b_ends_with(folder, "/"));
}

/* The data must be in the model's folder. In a download cache both are links, and the model's target counts. */
static p2b_file *open_external(p2b_tensor_reader *r, const p2b_tensor *tensor, const char *location)
{
    p2b_context *ctx = r->ctx;
    const char *model = r->wire->file->path;
    if (!p2b_stays_below(location))
        fail_tensor(r, tensor, p2b_format(ctx, "has its data outside the model's folder, in %s", location));
    const char *given = p2b_beside(ctx, model, location);
    const char *path = p2b_resolve_path(ctx, given);
    if (path == given && p2b_exists(given))
        p2b_fail_errno(ctx, "find the full path of", given);
    if (path == given)
        fail_tensor(r, tensor,
                    p2b_format(ctx, "has its data in %s, which is missing from the model's folder", location));
    if (!is_within(r, path, model) && !is_within(r, path, p2b_resolve_path(ctx, model)))
        fail_tensor(r, tensor, p2b_format(ctx, "has its data in %s, which leads outside the model's folder", location));
    if (r->output && p2b_same_file(path, r->output))
        p2b_fail(ctx, P2B_USAGE, "the output %s would replace the model's weights", r->output);
    p2b_file *file = p2b_map_get(r->files, path);
    if (!file) {
        file = p2b_file_open(ctx, p2b_format(ctx, "%s", path));
        file->may_rest = true;
        p2b_file_rest(file);
        r->stored_bytes += (double)file->size;
        p2b_map_put(r->files, path, file);
    }
    return file;
}

static int64_t read_count(const p2b_tensor_reader *r, const p2b_tensor *tensor, const char *text)
{
    char *end;
    errno = 0;
    int64_t count = strtoll(text, &end, 10);
    if (end == text || *end || errno || count < 0)
        fail_tensor(r, tensor, "has a bad offset or length in its external data");
    return count;
}

static void locate_external(p2b_tensor_reader *r, const Onnx__TensorProto *message, p2b_tensor *tensor)
{
    const char *location = "";
    tensor->kind = P2B_IN_FILE;
    int64_t bytes = p2b_tensor_bytes(tensor), length = 0;
    for (size_t i = 0; i < message->n_external_data; i++) {
        const char *key = message->external_data[i]->key, *value = message->external_data[i]->value;
        location = key && value && p2b_same_text(key, "location") ? value : location;
        if (key && value && p2b_has_word("offset length", key))
            *(*key == 'o' ? &tensor->start : &length) = read_count(r, tensor, value);
    }
    if (!*location)
        fail_tensor(r, tensor, "has external data with no location");
    const char *key = p2b_format(r->ctx, "./%s", location);
    if (!(tensor->file = p2b_map_get(r->files, key)))
        p2b_map_put(r->files, key, tensor->file = open_external(r, tensor, location));
    if (length && length != bytes)
        fail_tensor(r, tensor, "has external data of another length than its shape needs");
    if (bytes > tensor->file->size - tensor->start)
        fail_tensor(r, tensor, p2b_format(r->ctx, "is cut short: it reaches past the end of %s", location));
    r->referred_bytes += (double)bytes;
    if (r->referred_bytes > r->stored_bytes * P2B_MAX_VIEW_GROWTH + (double)P2B_VIEW_ALLOWANCE)
        p2b_fail(r->ctx, P2B_INVALID, "the weights are past the limit of %d times their stored size plus %lld bytes",
                 P2B_MAX_VIEW_GROWTH, (long long)P2B_VIEW_ALLOWANCE);
}

static uint64_t typed_field(p2b_dtype dtype)
{
    return dtype == P2B_FLOAT || dtype == P2B_COMPLEX64     ? FLOAT_DATA
           : dtype == P2B_DOUBLE || dtype == P2B_COMPLEX128 ? DOUBLE_DATA
           : dtype == P2B_INT64                             ? INT64_DATA
           : dtype == P2B_UINT32 || dtype == P2B_UINT64     ? UINT64_DATA
                                                            : INT32_DATA;
}

/* Integers and half floats are varints, and any typed field may come in pieces. Returns how many bytes there were. */
static int64_t decode(p2b_tensor_reader *r, p2b_byte_range rest, p2b_tensor *tensor)
{
    uint64_t wanted = typed_field(tensor->dtype);
    size_t width = wanted == FLOAT_DATA ? 4 : wanted == DOUBLE_DATA ? 8 : p2b_dtypes[tensor->dtype].size, held = 0;
    uint8_t buffer[DECODING_BYTES];
    int64_t total = 0;
    if (p2b_tensor_bytes(tensor) > LARGEST_IN_MEMORY) {
        tensor->kind = P2B_IN_FILE;
        tensor->file = r->decoded = r->decoded ? r->decoded : p2b_file_scratch(r->ctx);
        tensor->start = r->decoded->size;
    }
    while (rest.start < rest.end) {
        p2b_field field = p2b_wire_field(r->wire, &rest);
        for (p2b_byte_range *left = &field.payload; field.number == wanted && left->start < left->end;) {
            if ((total += (int64_t)width) > p2b_tensor_bytes(tensor))
                return total;
            if (wanted != FLOAT_DATA && wanted != DOUBLE_DATA)
                memcpy(buffer + held, &(uint64_t){p2b_wire_varint(r->wire, left)}, width);
            else if ((left->start += (int64_t)width) <= left->end)
                p2b_wire_read(r->wire, left->start - (int64_t)width, buffer + held, width);
            else
                return -1;
            if ((held += width) == sizeof buffer) {
                p2b_file_append(r->ctx, r->decoded, buffer, held);
                held = 0;
            }
        }
    }
    if (tensor->kind == P2B_IN_FILE)
        p2b_file_append(r->ctx, r->decoded, buffer, held);
    else
        tensor->elements = p2b_duplicate(r->ctx, buffer, held, 1);
    return total;
}

static void locate_inline(p2b_tensor_reader *r, p2b_byte_range whole, p2b_tensor *tensor)
{
    uint64_t typed = typed_field(tensor->dtype);
    p2b_byte_range raw = {0}, packed = {0};
    size_t pieces = 0;
    for (p2b_byte_range rest = whole; rest.start < rest.end;) {
        p2b_field field = p2b_wire_field(r->wire, &rest);
        raw = field.number == RAW_DATA ? field.payload : raw;
        packed = field.number == typed ? field.payload : packed;
        pieces += field.number == typed;
    }
    if (raw.start == raw.end && pieces == 1 && (typed == FLOAT_DATA || typed == DOUBLE_DATA))
        raw = packed;
    int64_t bytes = raw.end - raw.start;
    if (bytes) {
        tensor->kind = P2B_IN_FILE;
        tensor->file = r->wire->file;
        tensor->start = raw.start;
    } else {
        bytes = decode(r, whole, tensor);
    }
    if (bytes != p2b_tensor_bytes(tensor))
        fail_tensor(r, tensor,
                    bytes < p2b_tensor_bytes(tensor) ? "has less data than its shape needs"
                                                     : "has more data than its shape holds");
}

static void keep_packed(p2b_context *ctx, p2b_tensor *tensor, p2b_packing packing)
{
    int64_t bytes = (p2b_count_elements(ctx, P2B_UINT8, tensor->rank, tensor->sizes) * packing.bits + 7) / 8;
    packing.rank = tensor->rank;
    packing.sizes = tensor->sizes;
    *tensor = (p2b_tensor){P2B_UINT8, 1, p2b_duplicate(ctx, &bytes, 1, sizeof bytes), .owner = tensor->owner,
                           .packing = p2b_duplicate(ctx, &packing, 1, sizeof packing)};
}

const char *p2b_onnx_tensor_refusal(p2b_context *ctx, const Onnx__TensorProto *message)
{
    int type = message->data_type;
    if (type <= 0 || (!message->segment && (p2b_dtype_from_onnx(type) || p2b_packing_from_onnx(type).bits)))
        return NULL;
    return p2b_format(ctx, "an archive cannot hold %s tensors",
                      message->segment ? "segmented" : p2b_onnx_type_name(ctx, type));
}

p2b_value *p2b_read_onnx_tensor(p2b_tensor_reader *r, const Onnx__TensorProto *message, const char *name)
{
    p2b_context *ctx = r->ctx;
    p2b_tensor *tensor = P2B_NEW(ctx, p2b_tensor, 1);
    *tensor = (p2b_tensor){p2b_dtype_from_onnx(message->data_type), (int)message->n_dims, message->dims,
                           .owner = p2b_format(ctx, "the tensor `%s`", name)};
    if (message->data_type <= 0)
        fail_tensor(r, tensor, "has no dtype");
    if (p2b_packing_from_onnx(message->data_type).bits)
        keep_packed(ctx, tensor, p2b_packing_from_onnx(message->data_type));
    if (p2b_onnx_tensor_refusal(ctx, message))
        p2b_fail(ctx, P2B_UNSUPPORTED, "%s", p2b_onnx_tensor_refusal(ctx, message));
    p2b_value *value = p2b_constant(ctx, tensor);
    tensor->count = p2b_count_elements(ctx, tensor->dtype, tensor->rank, tensor->sizes);
    p2b_byte_range whole;
    memcpy(&whole, message->raw_data.data, sizeof whole);
    if (message->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        locate_external(r, message, tensor);
    else
        locate_inline(r, whole, tensor);
    value->name = name;
    return value;
}
