#include "bridge/formats/pt2/reader.h"

#include "bridge/base/limits.h"

static const char PICKLED[] = "is a pickled tensor subclass or object, not a plain tensor";

typedef struct {
    p2b_context *ctx;
    p2b_module *module;
    const p2b_archive *archive;
    p2b_type_reader *types;
    p2b_map *by_key, *by_view, *blobs, *storages, *inner_tensors;
    double stored_bytes, viewed_bytes;
} reader;

static _Noreturn void fail_weight(const reader *r, p2b_status status, const char *key, const char *problem)
{
    p2b_fail(r->ctx, status, "%s: the weight `%s` %s", r->archive->file->path, key, problem);
}

static bool read_truth(p2b_context *ctx, p2b_span truth)
{
    return truth.start && p2b_json_truth(ctx, p2b_json_parse(ctx, truth));
}

static p2b_tensor *locate(reader *r, const char *key, const p2b_value *type, p2b_zip_entry *blob, const char *path)
{
    p2b_context *ctx = r->ctx;
    int rank = type->sizes.count;
    if (!type->dtype)
        fail_weight(r, P2B_UNSUPPORTED, key, "is sparse, or has a dtype that ONNX lacks");
    int64_t *sizes = P2B_NEW(ctx, int64_t, (size_t)rank), *strides = P2B_NEW(ctx, int64_t, (size_t)rank);
    bool is_sound = p2b_sizes_static(type->sizes, sizes) && p2b_sizes_static(type->layout->strides, strides) &&
                    p2b_is_static(type->layout->offset) && type->layout->offset->min >= 0;
    for (int axis = 0; axis < rank; axis++)
        is_sound &= strides[axis] >= 0;
    if (!is_sound)
        fail_weight(r, P2B_INVALID, key, "has a symbolic or negative size, stride or offset");

    p2b_tensor *tensor = P2B_NEW(ctx, p2b_tensor, 1);
    *tensor = (p2b_tensor){type->dtype,
                           rank,
                           sizes,
                           p2b_count_elements(ctx, type->dtype, rank, sizes),
                           .kind = P2B_IN_BLOB,
                           .blob = blob,
                           .strides = strides,
                           .offset = type->layout->offset->min,
                           .owner = p2b_format(ctx, "the weight `%s`", key)};
    if (!tensor->count)
        return tensor;
    if (!tensor->blob)
        fail_weight(r, P2B_INVALID, key, p2b_format(ctx, "is missing: there is no %s", path));
    tensor->blob->owner = tensor->blob->owner ? tensor->blob->owner : tensor->owner;
    if (p2b_lacks_data(tensor) && r->archive->takes_state)
        return tensor;
    if (p2b_lacks_data(tensor))
        fail_weight(r, P2B_INVALID, key,
                    "has no data: it was a meta or fake tensor when the archive was saved. Give export a checkpoint "
                    "with --state");
    if (p2b_view_span(rank, sizes, strides) >
        tensor->blob->size / (int64_t)p2b_dtypes[type->dtype].size - tensor->offset)
        fail_weight(r, P2B_INVALID, key, "is cut short: it reaches past the end of its data");
    return tensor;
}

/* Where the first weight with the same view of the same storage is kept. */
static void **same_view(reader *r, const p2b_tensor *tensor)
{
    int64_t view[3 + 2 * P2B_MAX_RANK] = {(intptr_t)tensor->blob, tensor->offset, tensor->dtype};
    size_t length = 3;
    for (int axis = 0; axis < tensor->rank; axis++) {
        view[length++] = tensor->sizes[axis];
        view[length++] = tensor->strides[axis];
    }
    return p2b_map_slot(r->by_view, view, length * sizeof *view);
}

static void tie_or_count(reader *r, p2b_weight *weight)
{
    const p2b_tensor *tensor = weight->value->tensor;
    void **first = same_view(r, tensor);
    const p2b_weight *earlier = *first;
    if (earlier && p2b_is_state(earlier) == p2b_is_state(weight)) {
        weight->tied_to = earlier;
        weight->value = r->module->is_as_saved ? weight->value : earlier->value;
        return;
    }
    *first = weight;
    r->viewed_bytes += (double)p2b_tensor_bytes(tensor);
    r->stored_bytes += p2b_map_get_for(r->blobs, tensor->blob) ? 0 : (double)tensor->blob->size;
    p2b_map_put_for(r->blobs, tensor->blob, tensor);
}

static const p2b_tensor *storage_of(const reader *r, const p2b_tensor *view)
{
    static const int64_t STRIDE = 1;
    int64_t count = view->blob ? view->blob->size / (int64_t)p2b_dtypes[view->dtype].size : 0;
    p2b_tensor *storage = count ? p2b_map_get_for(r->storages, view->blob) : NULL;
    if (storage)
        return storage;
    p2b_map_put_for(r->storages, view->blob, storage = P2B_NEW(r->ctx, p2b_tensor, 1));
    *storage = (p2b_tensor){
        view->dtype,         1, &storage->count, count, .kind = P2B_IN_BLOB, .blob = view->blob, .strides = &STRIDE,
        .owner = view->owner};
    return storage;
}

static void add_weight(reader *r, p2b_weight *weight, p2b_zip_entry *blob, const char *path)
{
    if (p2b_map_get(r->by_key, weight->key))
        fail_weight(r, P2B_INVALID, weight->key, "is listed twice");
    weight->value->name = r->module->is_as_saved ? "unused_weight" : weight->key; /* until an input stands for it */
    weight->value->tensor = locate(r, weight->key, weight->value, blob, path);
    weight->storage = r->module->is_as_saved ? storage_of(r, weight->value->tensor) : NULL;
    if (weight->value->tensor->count && !p2b_lacks_data(weight->value->tensor))
        tie_or_count(r, weight);
    p2b_map_put(r->by_key, weight->key, weight);
    P2B_PUSH(r->ctx, r->module->weights, weight);
}

/* Tied keys share the entry, which is read once. */
static void add_subclass(reader *r, const p2b_weight *whole, p2b_zip_entry *entry)
{
    p2b_context *ctx = r->ctx;
    p2b_inner_tensors *parts = p2b_map_get_for(r->inner_tensors, entry);
    if (!parts) {
        p2b_map_put_for(r->inner_tensors, entry, parts = P2B_NEW(ctx, p2b_inner_tensors, 1));
        *parts = p2b_read_subclass(r->archive, entry, p2b_format(ctx, "the weight `%s`", whole->key));
    }
    if (!parts->count)
        fail_weight(r, P2B_UNSUPPORTED, whole->key, PICKLED);
    for (const p2b_inner_tensor *part = parts->at; part < parts->at + parts->count; part++) {
        p2b_weight inner = {p2b_format(ctx, "%s%s", whole->key, part->path), whole->kind, false,
                            p2b_duplicate(ctx, part->type, 1, sizeof *part->type)};
        add_weight(r, p2b_duplicate(ctx, &inner, 1, sizeof inner), part->blob, "storage for it");
    }
    r->types->subclasses = r->types->subclasses ? r->types->subclasses : p2b_map_new(ctx);
    p2b_map_put_for(r->types->subclasses, whole->value, whole->key);
    p2b_map_put(r->by_key, whole->key, whole);
}

static void read_weight(reader *r, const char *key, p2b_span record, const char *folder, bool is_state)
{
    p2b_context *ctx = r->ctx;
    p2b_span path, is_parameter, is_pickled, meta, requires_grad;
    P2B_JSON_FIELDS(ctx, record, {"path_name", &path}, {"is_param", &is_parameter}, {"use_pickle", &is_pickled},
                    {"tensor_meta", &meta});
    if (!*key || p2b_map_get(r->by_key, key))
        fail_weight(r, P2B_INVALID, key, *key ? "is listed twice" : "has no name");
    const char *place = p2b_format(ctx, "%s/%s", folder, p2b_span_text(ctx, path));
    p2b_zip_entry *entry = p2b_archive_find(r->archive, place);
    if (read_truth(ctx, is_pickled) &&
        (r->module->is_as_saved || !entry || !meta.start || p2b_span_is_bare(meta, "null")))
        fail_weight(r, P2B_UNSUPPORTED, key, PICKLED);
    P2B_JSON_FIELDS(ctx, meta, {"requires_grad", &requires_grad, true});

    p2b_weight *weight = P2B_NEW(ctx, p2b_weight, 1);
    *weight = (p2b_weight){key,
                           !is_state                       ? P2B_TENSOR_CONSTANT
                           : read_truth(ctx, is_parameter) ? P2B_PARAMETER
                                                           : P2B_BUFFER,
                           read_truth(ctx, requires_grad), p2b_read_tensor_type(r->types, meta)};
    if (read_truth(ctx, is_pickled))
        add_subclass(r, weight, entry);
    else
        add_weight(r, weight, entry, place);
}

typedef struct {
    reader *reader;
    const char *folder;
    p2b_span document;
    bool is_state;
} table;

static void read_records(void *data)
{
    const table *t = data;
    p2b_context *ctx = t->reader->ctx;
    p2b_span records;
    P2B_JSON_FIELDS(ctx, t->document, {"config", &records});
    for (p2b_json_cursor entry = p2b_json_members(ctx, records); p2b_json_next(&entry);)
        read_weight(t->reader, p2b_span_text(ctx, entry.key), entry.value, t->folder, t->is_state);
}

static void read_table(reader *r, const char *name, bool is_state)
{
    p2b_context *ctx = r->ctx;
    const char *folder = p2b_format(ctx, "data/%s", name), *archive = r->archive->file->path;
    const char *path = p2b_format(ctx, "%s/model_%s_config.json", folder, name);
    p2b_status status = p2b_guard(ctx, read_records, &(table){r, folder, p2b_archive_json(r->archive, path), is_state});
    if (status == P2B_OK)
        return;
    /* The JSON reader does not know which file it reads. */
    bool has_place = p2b_after(ctx->message, p2b_format(ctx, "%s: ", archive)) != NULL;
    p2b_fail(ctx, status, "%s%s", has_place ? "" : p2b_format(ctx, "%s: in %s, ", archive, path), ctx->message);
}

p2b_map *p2b_read_weights(p2b_module *module, const p2b_archive *archive, p2b_type_reader *types)
{
    p2b_context *ctx = module->ctx;
    reader r = {ctx,
                module,
                archive,
                types,
                p2b_map_new(ctx),
                p2b_map_new(ctx),
                p2b_map_new(ctx),
                p2b_map_new(ctx),
                p2b_map_new(ctx)};
    read_table(&r, "weights", true);
    read_table(&r, "constants", false);
    if (r.viewed_bytes > r.stored_bytes * P2B_MAX_VIEW_GROWTH + (double)P2B_VIEW_ALLOWANCE)
        p2b_fail(ctx, P2B_INVALID, "%s: the weights are past the limit of %d times their stored size plus %lld bytes",
                 archive->file->path, P2B_MAX_VIEW_GROWTH, (long long)P2B_VIEW_ALLOWANCE);
    return r.by_key;
}
