#include "bridge/formats/onnx/write.h"

#include "bridge/base/output.h"
#include "bridge/base/progress.h"
#include "bridge/formats/onnx/external_data.h"
#include "bridge/formats/onnx/write_message.h"
#include "bridge/weights/fill.h"
#include "proto/stream.h"

enum {
    SMALLEST_EXTERNAL = 1024,     /* shape inference cannot read external data, so small tensors stay in the model */
    ALIGNMENT = 4096,             /* lets a runtime map the weights */
    LARGEST_DEPLOYED = 256 << 20, /* a runtime holds inline weights twice while it loads them */
};

typedef struct {
    p2b_context *ctx;
    p2b_onnx_message message;
    P2B_VECTOR(p2b_stored_tensor *) large; /* those that may lie outside the model */
    p2b_filler *filler;
    p2b_map *markers;
    p2b_output *model;
    const uint8_t *piece;
    size_t piece_size;
} writer;

static void write_piece(void *data)
{
    writer *w = data;
    const p2b_tensor *tensor = p2b_map_get_for(w->markers, w->piece);
    if (tensor)
        p2b_write_tensor(w->filler, tensor, w->model);
    else
        p2b_output_write(w->model, w->piece, w->piece_size);
}

/* A failure must not jump out of protobuf-c. */
static bool take_piece(void *data, const uint8_t *bytes, size_t size)
{
    writer *w = data;
    w->piece = bytes;
    w->piece_size = size;
    return p2b_guard(w->ctx, write_piece, w) == P2B_OK;
}

static void refer(p2b_context *ctx, p2b_stored_tensor stored, const char *location, int64_t offset)
{
    Onnx__StringStringEntryProto *entries[] = {
        p2b_onnx_entry(ctx, "location", location),
        p2b_onnx_entry(ctx, "offset", p2b_format(ctx, "%lld", (long long)offset)),
        p2b_onnx_entry(ctx, "length", p2b_format(ctx, "%lld", (long long)p2b_tensor_bytes(stored.tensor))),
    };
    Onnx__TensorProto *message = stored.message;
    message->has_raw_data = false;
    message->has_data_location = true;
    message->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    message->n_external_data = P2B_COUNT(entries);
    message->external_data = p2b_duplicate(ctx, entries, P2B_COUNT(entries), sizeof(void *));
}

static int64_t aligned(int64_t offset)
{
    return (offset + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* Returns the data file's size. */
static int64_t refer_to_file(writer *w, const char *name)
{
    int64_t end = 0;
    P2B_EACH (p2b_stored_tensor *, stored, w->large) {
        refer(w->ctx, *stored, name, aligned(end));
        end = aligned(end) + p2b_tensor_bytes(stored->tensor);
    }
    return end;
}

static p2b_output *write_data_file(writer *w, const char *path, int64_t size, const char *model)
{
    p2b_output *data = p2b_output_create_part(w->ctx, path, size, model);
    P2B_EACH (p2b_stored_tensor *, stored, w->large) {
        p2b_output_pad(data, aligned(p2b_output_size(data)));
        p2b_write_tensor(w->filler, stored->tensor, data);
    }
    return data;
}

/* External data is a plain range of bytes, so a weight that is compressed or strided goes into the model. */
static void refer_to_archive(writer *w, const p2b_file *archive, const char *name)
{
    P2B_EACH (p2b_stored_tensor *, stored, w->large)
        p2b_expect_bytes(w->ctx, p2b_tensor_bytes(stored->tensor));
    P2B_EACH (p2b_stored_tensor *, stored, w->large) {
        const p2b_tensor *tensor = stored->tensor;
        p2b_advance(w->ctx, p2b_tensor_bytes(tensor));
        if (tensor->kind != P2B_IN_BLOB)
            continue;
        if (tensor->blob->is_stored)
            p2b_zip_locate(tensor->blob, tensor->owner);
        if (tensor->blob->file != archive || !p2b_is_row_major(tensor->rank, tensor->sizes, tensor->strides))
            continue;
        p2b_zip_check(tensor->blob, tensor->owner);
        refer(w->ctx, *stored, name, tensor->blob->offset + tensor->offset * (int64_t)p2b_dtypes[tensor->dtype].size);
    }
}

/* protobuf-c cuts lengths to 32 bits, but only in their prefixes, so a size that is too large stays too large. */
static int64_t model_size(const writer *w)
{
    return (int64_t)onnx__model_proto__get_packed_size(w->message.model);
}

void p2b_write_onnx(const p2b_module *module, const p2b_file *archive, const char *path, const p2b_options *options)
{
    p2b_weights_place place = options->weights;
    p2b_context *ctx = module->ctx;
    writer w = {ctx, p2b_onnx_message_of(module), .filler = p2b_filler_new(ctx), p2b_map_new(ctx)};
    for (size_t i = 0; i < w.message.tensors.count; i++) {
        const p2b_tensor *tensor = w.message.tensors.at[i].tensor;
        p2b_map_put_for(w.markers, tensor, tensor);
        if (!tensor->elements && p2b_tensor_bytes(tensor) >= SMALLEST_EXTERNAL)
            P2B_PUSH(ctx, w.large, &w.message.tensors.at[i]);
    }
    int64_t size = model_size(&w), data_size = 0;
    if (place == P2B_WEIGHTS_BY_SIZE || place == P2B_WEIGHTS_FOR_LOADING)
        place = size < (place == P2B_WEIGHTS_BY_SIZE ? INT32_MAX : LARGEST_DEPLOYED) ? P2B_WEIGHTS_INLINE
                                                                                     : P2B_WEIGHTS_FILE;
    p2b_data_files files = place == P2B_WEIGHTS_FILE ? p2b_data_files_of(ctx, path) : (p2b_data_files){0};
    if (files.path)
        data_size = refer_to_file(&w, p2b_name_of(files.path));
    if (place == P2B_WEIGHTS_ARCHIVE)
        refer_to_archive(&w, archive, p2b_archive_location(ctx, archive->path, path));
    size = place == P2B_WEIGHTS_INLINE ? size : model_size(&w);
    if (size >= INT32_MAX)
        p2b_fail(ctx, P2B_INVALID, "the model would have %lld bytes, past ONNX's limit of 2 GiB%s", (long long)size,
                 place == P2B_WEIGHTS_FILE ? "" : ": use --weights file");

    w.model = p2b_output_create(ctx, path, size);
    p2b_output *data = files.path ? write_data_file(&w, files.path, data_size, path) : NULL;
    p2b_output *copy = files.copy ? write_data_file(&w, files.copy, data_size, path) : NULL;
    if (!p2b_pack_pieces(&w.message.model->base, take_piece, &w))
        p2b_fail(ctx, ctx->status, "%s", ctx->message);
    p2b_fill_in(w.filler, options->threads);
    P2B_COMMIT(w.model, data, copy);
}
