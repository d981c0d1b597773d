/* A tensor subclass, such as torchao's, is pickled. The graph reads the plain tensors inside it, so those are the
 * weights. */
#include "bridge/base/limits.h"
#include "bridge/formats/pt2/reader.h"
#include "bridge/formats/pt2/saved_file.h"

typedef struct {
    const p2b_archive *archive;
    p2b_saved_file saved;
    p2b_inner_tensors found;
    int steps;
} walk;

static p2b_sizes sizes_of(p2b_context *ctx, const p2b_pickled *tuple)
{
    p2b_sizes sizes = p2b_sizes_new(ctx, (int)tuple->items.count);
    for (int axis = 0; axis < sizes.count; axis++)
        sizes.at[axis] = p2b_int(ctx, tuple->items.at[axis]->integer);
    return sizes;
}

static void add_tensor(walk *w, const char *path, const p2b_pickled_tensor *tensor)
{
    p2b_context *ctx = w->archive->ctx;
    p2b_value *type = p2b_typed(ctx, p2b_dtype_from_archive(tensor->dtype), sizes_of(ctx, tensor->sizes));
    p2b_layout layout = {sizes_of(ctx, tensor->strides), p2b_int(ctx, tensor->offset), "cpu"};
    if (layout.strides.count != type->sizes.count)
        p2b_fail(ctx, P2B_INVALID, "%s: a pickled tensor has other strides than sizes", w->archive->file->path);
    type->layout = p2b_duplicate(ctx, &layout, 1, sizeof layout);
    P2B_PUSH(ctx, w->found, ((p2b_inner_tensor){path, type, p2b_saved_storage(ctx, w->saved, tensor)}));
}

static void add_attributes(walk *w, const char *path, const p2b_pickled *subclass)
{
    p2b_context *ctx = w->archive->ctx;
    for (size_t i = 0; i + 1 < subclass->items.count; i += 2) {
        const p2b_pickled *name = subclass->items.at[i], *value = subclass->items.at[i + 1];
        if (name->kind != P2B_PICKLED_TEXT || (!value->tensor && value->kind != P2B_PICKLED_SUBCLASS))
            continue;
        if (++w->steps > P2B_MAX_INNER_TENSORS)
            p2b_fail(ctx, P2B_INVALID, "%s: a tensor subclass is past the limit of %d inner tensors",
                     w->archive->file->path, P2B_MAX_INNER_TENSORS);
        if (value->tensor)
            add_tensor(w, p2b_format(ctx, "%s.%s", path, name->text), value->tensor);
        else
            add_attributes(w, p2b_format(ctx, "%s.%s", path, name->text), value);
    }
}

p2b_inner_tensors p2b_read_subclass(const p2b_archive *archive, p2b_zip_entry *entry, const char *owner)
{
    p2b_zip_locate(entry, owner);
    walk w = {archive, p2b_open_saved(archive, entry->file, entry->offset, entry->size, true)};
    if (w.saved.content->kind == P2B_PICKLED_SUBCLASS)
        add_attributes(&w, "", w.saved.content);
    return w.found;
}

typedef struct {
    p2b_context *ctx;
    p2b_map *subclasses; /* their keys, by value */
} reading;

static void refuse_whole(void *data, p2b_value *x)
{
    const reading *r = data;
    const char *key = p2b_map_get_for(r->subclasses, p2b_current(x));
    if (key)
        p2b_fail(r->ctx, P2B_UNSUPPORTED,
                 "an operator takes the tensor subclass `%s` whole; save the program after run_decompositions()", key);
}

void p2b_bind_inner_tensors(const p2b_type_reader *types, const p2b_module *module, const p2b_map *weights)
{
    p2b_context *ctx = types->ctx;
    p2b_map *subclasses = types->subclasses ? types->subclasses : p2b_map_new(ctx);
    for (size_t i = 0; i < types->accesses.count; i++) {
        p2b_access access = types->accesses.at[i];
        const char *outer = p2b_map_get_for(subclasses, p2b_current(access.subclass));
        if (!outer)
            p2b_fail(ctx, P2B_UNSUPPORTED,
                     "the graph looks into a tensor subclass that is no weight, or inside a branch");
        const char *key = p2b_format(ctx, "%s.%s", outer, access.attribute);
        const p2b_weight *inner = p2b_map_get(weights, key);
        if (!inner) {
            p2b_map_put_for(subclasses, access.result, key);
            continue;
        }
        if (inner->value->dtype != access.result->dtype || !p2b_sizes_equal(inner->value->sizes, access.result->sizes))
            p2b_fail(ctx, P2B_INVALID, "the weight `%s` has another type than the graph expects", key);
        access.result->replacement = inner->value;
    }
    p2b_visit_graph(module->graph, NULL, refuse_whole, &(reading){ctx, subclasses});
}
