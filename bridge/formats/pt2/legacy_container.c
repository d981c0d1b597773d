/* The container and the weights. Old archives hold those as torch.save wrote them: a zip file with a pickle. */
#include "bridge/formats/pt2/legacy.h"

#include <string.h>

#include "bridge/formats/pt2/saved_file.h"
#include "bridge/formats/pt2/write.h"

static p2b_json *integer_records(p2b_context *ctx, const p2b_pickled *tuple)
{
    p2b_json *records = P2B_NEW(ctx, p2b_json, 1);
    for (size_t i = 0; i < tuple->items.count; i++)
        p2b_json_add(ctx, records, "{as_int:%lld}", (long long)tuple->items.at[i]->integer);
    return records;
}

/* Returns the record of its type. Whoever reads the table checks the sizes against the blob. */
static const p2b_json *add_weight(p2b_legacy_weights *weights, p2b_saved_file saved, const char *key,
                                  const p2b_pickled *value, bool is_state)
{
    p2b_context *ctx = weights->archive->ctx;
    const p2b_pickled_tensor *tensor = value->tensor;
    if (!tensor)
        p2b_fail(ctx, P2B_UNSUPPORTED, "`%s` is not a tensor", key);
    p2b_zip_entry *blob = p2b_saved_storage(ctx, saved, tensor);
    const char *name = p2b_map_get_for(weights->blobs, blob);
    if (!blob)
        p2b_fail(ctx, P2B_INVALID, "the data of the weight `%s` is missing", key);
    if (!name) {
        p2b_map_put_for(weights->blobs, blob,
                        name = p2b_format(ctx, "%s_%zu", is_state ? "weight" : "tensor", weights->blob_count++));
        p2b_archive_add(weights->archive, p2b_format(ctx, "data/%s/%s", is_state ? "weights" : "constants", name),
                        blob);
    }
    const p2b_json *type = p2b_json_new(
        ctx,
        "{dtype:%d sizes:[%p] strides:[%p] storage_offset:{as_int:%lld} requires_grad:%i device:{type:'cpu'} layout:7}",
        tensor->dtype, integer_records(ctx, tensor->sizes), integer_records(ctx, tensor->strides),
        (long long)tensor->offset, tensor->requires_grad);
    bool is_parameter = is_state && (tensor->is_parameter || p2b_map_get(weights->parameters, key));
    p2b_put_weight_record(ctx, &weights->tables[is_state], key, name, is_parameter, type);
    return type;
}

const p2b_json *p2b_add_graph_constant(p2b_legacy_weights *weights, const char *key, p2b_span encoded)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    p2b_context *ctx = weights->archive->ctx;
    p2b_file *file = weights->decoded = weights->decoded ? weights->decoded : p2b_file_scratch(ctx);
    int64_t start = file->size;
    uint8_t bytes[3 << 10];
    size_t count = 0;
    unsigned bits = 0, held = 0;
    for (const char *at = encoded.start; at < encoded.end; at++) {
        const char *digit = memchr(DIGITS, *at, sizeof DIGITS - 1);
        bits = digit ? (bits & 0xff) << 6 | (unsigned)(digit - DIGITS) : bits;
        if (digit && (held += 6) >= 8)
            bytes[count++] = (uint8_t)(bits >> (held -= 8));
        if (count == sizeof bytes || at + 1 == encoded.end) {
            p2b_file_append(ctx, file, bytes, count);
            count = 0;
        }
    }
    p2b_saved_file saved = p2b_open_saved(weights->archive, file, start, file->size - start, false);
    return add_weight(weights, saved, key, saved.content, false);
}

typedef struct {
    p2b_legacy_weights *weights;
    const char *path;
    bool is_state;
} part;

static void read_table(void *data)
{
    const part *table = data;
    p2b_context *ctx = table->weights->archive->ctx;
    p2b_zip_entry *entry = p2b_archive_find(table->weights->archive, table->path);
    if (!entry && table->is_state)
        p2b_fail(ctx, P2B_INVALID, "it is missing");
    if (!entry || !entry->size)
        return;
    p2b_zip_locate(entry, table->path);
    p2b_saved_file saved = p2b_open_saved(table->weights->archive, entry->file, entry->offset, entry->size, false);
    const p2b_pickled *dict = saved.content;
    bool is_dict = dict->kind == P2B_PICKLED_DICT;
    for (size_t i = 0; is_dict && i < dict->items.count; i += 2)
        if ((is_dict = dict->items.at[i]->kind == P2B_PICKLED_TEXT))
            add_weight(table->weights, saved, dict->items.at[i]->text, dict->items.at[i + 1], table->is_state);
    if (!is_dict)
        p2b_fail(ctx, P2B_INVALID, "it holds no dict of tensors");
}

static void read_program(void *data)
{
    const part *program = data;
    p2b_archive *archive = program->weights->archive;
    p2b_archive_add_text(archive, "models/model.json",
                         p2b_modernize_program(program->weights, p2b_archive_json(archive, program->path)));
}

static void read_part(void (*read)(void *), part which)
{
    const p2b_archive *archive = which.weights->archive;
    p2b_status status = p2b_guard(archive->ctx, read, &which);
    if (status != P2B_OK)
        p2b_fail(archive->ctx, status, "%s: in %s, %s", archive->file->path, p2b_archive_own_path(archive, which.path),
                 archive->ctx->message);
}

void p2b_modernize_archive(p2b_archive *archive, bool has_root)
{
    p2b_context *ctx = archive->ctx;
    p2b_legacy_weights weights = {archive, p2b_map_new(ctx), p2b_map_new(ctx)};
    const char *state = has_root                                                  ? "data/weights/model.pt"
                        : p2b_archive_find(archive, "serialized_state_dict.json") ? "serialized_state_dict.json"
                                                                                  : "serialized_state_dict.pt";
    p2b_strings extras = p2b_archive_list(archive, has_root ? "extra/" : "extra_files/");
    read_part(read_program, (part){&weights, has_root ? "models/model.json" : "serialized_exported_program.json"});
    read_part(read_table, (part){&weights, state, true});
    read_part(read_table, (part){&weights, has_root ? "data/constants/model.pt" : "serialized_constants.pt"});
    for (int is_state = 0; is_state < 2; is_state++)
        p2b_archive_add_text(
            archive, is_state ? "data/weights/model_weights_config.json" : "data/constants/model_constants_config.json",
            p2b_json_joined(ctx, p2b_json_new(ctx, "{config:{%p}}", &weights.tables[is_state])).at);
    for (size_t i = 0; i < extras.count; i++)
        p2b_archive_add(archive, p2b_format(ctx, "extra%s", strchr(extras.at[i], '/')),
                        p2b_archive_find(archive, extras.at[i]));
    archive->is_legacy = true;
}
