/* Compares two models without running them. Weights are streamed. */
#include <string.h>

#include "bridge/base/progress.h"
#include "bridge/base/report.h"
#include "bridge/containers/json_write.h"
#include "bridge/ir/sym_text.h"
#include "bridge/ops/op.h"
#include "bridge/verify/model.h"
#include "bridge/weights/compare.h"
#include "importers/import.h"

typedef struct {
    const p2b_conversion *task;
    p2b_context *ctx;
    const p2b_model *a, *b;
    p2b_comparer *comparer;
    p2b_json differences;
} comparison;

/* `in_a` and `in_b` are NULL where the thing is absent. */
static void differ(comparison *d, const char *part, const char *name, const char *aspect, const char *in_a,
                   const char *in_b)
{
    p2b_context *ctx = d->ctx;
    d->task->outcome->differs = true;
    if (d->task->options->format == P2B_AS_JSON)
        p2b_json_add(ctx, &d->differences, "{part:%s name:%s aspect:%s a:%s b:%s}", part, name, aspect, in_a, in_b);
    else if (!in_a || !in_b)
        P2B_LINE(ctx, &d->task->outcome->text, "%s %s: only in %s (%s)", part, name, (in_a ? d->a : d->b)->path,
                 in_a ? in_a : in_b);
    else
        P2B_LINE(ctx, &d->task->outcome->text, "%s %s: %s: %s in A, %s in B", part, name, aspect, in_a, in_b);
}

static void compare_texts(comparison *d, const char *part, const char *name, const char *aspect, const char *a,
                          const char *b)
{
    if (!p2b_same_text(a, b))
        differ(d, part, name, aspect, a, b);
}

/* Gives the dynamic sizes names by where they first occur, so that only their equalities count. */
static p2b_model with_neutral_labels(const p2b_model *model)
{
    p2b_model copy = *model;
    size_t count = 0;
    copy.labels = p2b_map_new(model->ctx);
    P2B_EACH (p2b_port *, input, model->inputs)
        P2B_EACH (p2b_sym *, size, input->sizes) {
            int64_t scale, shift;
            p2b_sym *symbol = p2b_sym_linear(size, &scale, &shift);
            if (symbol && !p2b_map_get_for(copy.labels, symbol))
                p2b_map_put_for(copy.labels, symbol, p2b_format(model->ctx, "d%zu", count++));
        }
    return copy;
}

static void compare_ranges(comparison *d, const char *name, p2b_range a, p2b_range b)
{
    /* PyTorch's default lower bound says nothing that a model without ranges contradicts. */
    bool is_default = !(d->a->records_ranges && d->b->records_ranges) && a.min <= P2B_UNENFORCED_LOWER_BOUND &&
                      b.min <= P2B_UNENFORCED_LOWER_BOUND;
    if ((a.min != b.min && !is_default) || a.max != b.max)
        differ(d, "range", name, "bounds", p2b_describe_range(d->ctx, a), p2b_describe_range(d->ctx, b));
}

static bool share_a_name(const char *name, const char *alias, const char *other, const char *other_alias)
{
    return p2b_same_text(name, other) || p2b_same_text(name, other_alias) || p2b_same_text(alias, other);
}

static void compare_inputs(comparison *d)
{
    p2b_model a = with_neutral_labels(d->a), b = with_neutral_labels(d->b);
    p2b_map *compared = p2b_map_new(d->ctx);
    for (size_t i = 0; i < a.inputs.count && i < b.inputs.count; i++) {
        const p2b_port *first = a.inputs.at[i], *second = b.inputs.at[i];
        if (a.format == b.format ? !p2b_same_text(first->name, second->name)
                                 : !share_a_name(first->name, first->alias, second->name, second->alias))
            differ(d, "input", p2b_format(d->ctx, "number %zu", i + 1), "name", first->name, second->name);
        compare_texts(d, "input", first->name, "type", p2b_describe_port(&a, first), p2b_describe_port(&b, second));
        for (int axis = 0; axis < first->sizes.count && first->sizes.count == second->sizes.count; axis++) {
            int64_t scale, shift;
            p2b_sym *own = p2b_sym_linear(first->sizes.at[axis], &scale, &shift),
                    *other = p2b_sym_linear(second->sizes.at[axis], &scale, &shift);
            if (own && other && !p2b_map_get_for(compared, own))
                compare_ranges(d, p2b_format(d->ctx, "of %s, axis %d", first->name, axis), p2b_recorded_range(&a, own),
                               p2b_recorded_range(&b, other));
            p2b_map_put_for(compared, own, own);
        }
    }
}

static void compare_fixed_arguments(comparison *d)
{
    p2b_context *ctx = d->ctx;
    p2b_map *unpaired = p2b_map_new(ctx);
    for (size_t i = 0; i < d->b->fixed.count; i++)
        p2b_map_put(unpaired, d->b->fixed.at[i].name, &d->b->fixed.at[i]);
    for (size_t i = 0; i < d->a->fixed.count; i++) {
        const p2b_fixed_argument *a = &d->a->fixed.at[i], *b = p2b_map_get(unpaired, a->name);
        if (!b) {
            differ(d, "input", a->name, "presence", a->value, NULL);
            continue;
        }
        p2b_map_put(unpaired, a->name, NULL);
        compare_texts(d, "input", a->name, "value", a->value, b->value);
        compare_texts(d, "input", a->name, "position", p2b_format(ctx, "%zu", a->position + 1),
                      p2b_format(ctx, "%zu", b->position + 1));
    }
    for (size_t i = 0; i < d->b->fixed.count; i++)
        if (p2b_map_get(unpaired, d->b->fixed.at[i].name))
            differ(d, "input", d->b->fixed.at[i].name, "presence", NULL, d->b->fixed.at[i].value);
}

/* What a model declares of a dynamic output size is often only a placeholder, so only fixed sizes can disagree. */
static void compare_outputs(comparison *d)
{
    for (size_t i = 0; i < d->a->outputs.count && i < d->b->outputs.count; i++) {
        const p2b_port *first = d->a->outputs.at[i], *second = d->b->outputs.at[i];
        bool has_sizes = first->sizes.at && second->sizes.at;
        bool agrees = (!first->dtype || !second->dtype || first->dtype == second->dtype) &&
                      (!has_sizes || first->sizes.count == second->sizes.count);
        for (int axis = 0; agrees && has_sizes && axis < first->sizes.count; axis++) {
            p2b_sym *own = first->sizes.at[axis], *other = second->sizes.at[axis];
            agrees = !p2b_is_static(own) || !p2b_is_static(other) || own->min == other->min;
        }
        if (d->a->format == P2B_ONNX && d->b->format == P2B_ONNX)
            compare_texts(d, "output", p2b_format(d->ctx, "number %zu", i + 1), "name", first->name, second->name);
        if (!agrees)
            differ(d, "output", first->name, "type", p2b_describe_port(d->a, first), p2b_describe_port(d->b, second));
    }
}

static void report_surplus(comparison *d, const char *part, p2b_ports a, p2b_ports b)
{
    for (size_t i = b.count; i < a.count; i++)
        differ(d, part, a.at[i]->name, "presence", p2b_describe_port(d->a, a.at[i]), NULL);
    for (size_t i = a.count; i < b.count; i++)
        differ(d, part, b.at[i]->name, "presence", NULL, p2b_describe_port(d->b, b.at[i]));
}

/* Such sizes have no names that two files would share, so their distinct bounds are compared as sets. */
static void report_data_ranges(comparison *d, const p2b_model *model, const p2b_model *other)
{
    p2b_map *known = p2b_map_new(d->ctx);
    for (size_t i = 0; i < other->ranges.count + model->ranges.count; i++) {
        bool is_own = i >= other->ranges.count;
        p2b_range range = is_own ? model->ranges.at[i - other->ranges.count] : other->ranges.at[i];
        const char *bounds = p2b_describe_range(d->ctx, range);
        if (range.size->role != P2B_DATA_SIZE || (range.min <= 0 && range.max == INT64_MAX) ||
            p2b_map_get(known, bounds))
            continue;
        p2b_map_put(known, bounds, bounds);
        if (is_own)
            differ(d, "range", "of a size read from data", "presence", model == d->a ? bounds : NULL,
                   model == d->a ? NULL : bounds);
    }
}

/* Packed integers are held as a vector of bytes, which is also all that an archive has of them. */
static const char *type_beside(p2b_context *ctx, const p2b_tensor *tensor, const p2b_tensor *other)
{
    const p2b_packing *packing = tensor->packing;
    if (!packing || !other->packing)
        return p2b_describe_tensor(ctx, tensor);
    const char *bytes = p2b_describe_tensor(ctx, &(p2b_tensor){P2B_UINT8, packing->rank, packing->sizes});
    return p2b_format(ctx, "%sint%d%s", packing->is_signed ? "" : "u", packing->bits, strchr(bytes, '['));
}

static void compare_entries(comparison *d, const p2b_entry *a, const p2b_entry *b)
{
    p2b_context *ctx = d->ctx;
    const char *type = type_beside(ctx, a->tensor, b->tensor), *other_type = type_beside(ctx, b->tensor, a->tensor);
    if (a->kind && b->kind) {
        compare_texts(d, "state", a->key, "kind", a->kind, b->kind);
        compare_texts(d, "state", a->key, "tied to", a->tied_to ? a->tied_to : "nothing",
                      b->tied_to ? b->tied_to : "nothing");
    }
    compare_texts(d, "state", a->key, "type", type, other_type);
    int64_t element = 0;
    if (p2b_same_text(type, other_type) && p2b_find_differences(d->comparer, a->tensor, b->tensor, 1, &element, 1))
        differ(d, "state", a->key, "bytes", p2b_format(ctx, "values from element %lld on", (long long)element),
               "others");
}

typedef struct {
    p2b_conversion conversion;
    const p2b_module *program;
} trial;

static void import_nowhere(void *data)
{
    trial *t = data;
    t->program = p2b_import_model(&t->conversion);
}

/* From which of its inputs on an operator takes only shapes, axes and the like. */
static size_t first_setting(const p2b_node *node)
{
    const char *name = node->op->name;
    bool takes_settings =
        p2b_has_word("Reshape Expand Tile Split Slice Squeeze Unsqueeze Pad Resize Upsample TopK CumSum Trilu", name);
    return p2b_has_word("ConstantOfShape Range", name) ? 0 : takes_settings || p2b_after(name, "Reduce") ? 1 : SIZE_MAX;
}

/* By value: `roles` itself if only settings read it, and else the node that takes it as data. */
static void note_roles(p2b_map *roles, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes)
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                note_roles(roles, p2b_graph_argument(node, i));
            else if (i < first_setting(node) || !p2b_map_get_for(roles, node->arguments[i]))
                p2b_map_put_for(roles, node->arguments[i], i < first_setting(node) ? (const void *)node : roles);
}

/* In a model from elsewhere, an initializer that is only an operator's setting does not count as state, unless the
 * other model says that it is. Beside an archive or an export, neither does any other that import folds. */
static p2b_entries state_of(const comparison *d, const p2b_model *model, const p2b_model *other)
{
    if (model->records_ranges || !model->state.count)
        return model->state;
    trial t = {{p2b_context_within(d->ctx), d->task->options, model->path}};
    bool is_imported = other->records_ranges && p2b_succeeds(t.conversion.ctx, import_nowhere, &t);
    p2b_map *is_state = p2b_map_new(d->ctx), *roles = p2b_map_new(d->ctx), *is_setting = p2b_map_new(d->ctx);
    p2b_entries state = {0};
    note_roles(roles, model->module->graph);
    P2B_EACH (p2b_weight *, weight, model->module->weights)
        if (p2b_map_get_for(roles, weight->value) == roles)
            p2b_map_put(is_setting, weight->key, weight);
    P2B_EACH (p2b_weight *, weight, (is_imported ? t.program : model->module)->weights) {
        const char *name = is_imported ? weight->value->name : weight->key;
        if (name && !p2b_map_get(is_setting, name))
            p2b_map_put(is_state, name, weight);
    }
    for (size_t i = 0; other->records_ranges && i < other->state.count; i++)
        p2b_map_put(is_state, other->state.at[i]->alias, other);
    P2B_EACH (p2b_entry *, entry, model->state)
        if (p2b_map_get(is_state, entry->key))
            P2B_PUSH(d->ctx, state, entry);
    return state;
}

/* By each key that --optimize has derived weights from: their names. */
static p2b_map *heirs_in(p2b_context *ctx, p2b_entries state)
{
    p2b_map *heirs = p2b_map_new(ctx);
    P2B_EACH (p2b_entry *, entry, state)
        P2B_EACH (const char *, source, entry->sources) {
            void **slot = p2b_map_slot(heirs, source, strlen(source));
            p2b_buffer *names = *slot = *slot ? *slot : P2B_NEW(ctx, p2b_buffer, 1);
            p2b_append(ctx, names, "%s%s", names->count ? " and " : ", now in ", entry->key);
        }
    return heirs;
}

static const char *describe_unpaired(p2b_context *ctx, const p2b_entry *entry, const p2b_map *heirs)
{
    const char *key = entry->tied_to ? entry->tied_to : entry->key;
    const p2b_buffer *names = p2b_map_find(heirs, key, strlen(key));
    return p2b_format(ctx, "%s%s%s", p2b_describe_tensor(ctx, entry->tensor), p2b_describe_sources(ctx, entry),
                      names ? names->at : "");
}

static void compare_state(comparison *d)
{
    p2b_entries a = state_of(d, d->a, d->b), b = state_of(d, d->b, d->a);
    p2b_map *by_key = p2b_map_new(d->ctx), *paired = p2b_map_new(d->ctx);
    const p2b_map *heirs_in_a = heirs_in(d->ctx, a), *heirs_in_b = heirs_in(d->ctx, b);
    /* Between two archives, a name that import changed is simply another key. */
    bool follows_aliases = d->a->format == P2B_ONNX || d->b->format == P2B_ONNX;
    for (size_t i = 0; follows_aliases && i < b.count; i++)
        p2b_map_put(by_key, b.at[i]->alias, b.at[i]);
    for (size_t i = 0; i < b.count; i++) /* a key counts for more than an alias */
        p2b_map_put(by_key, b.at[i]->key, b.at[i]);
    for (size_t i = 0; !d->task->options->keys_only && i < a.count; i++)
        p2b_expect_bytes(d->ctx, p2b_tensor_bytes(a.at[i]->tensor));
    P2B_EACH (p2b_entry *, entry, a) {
        const p2b_entry *partner = follows_aliases ? p2b_map_get(by_key, entry->alias) : NULL;
        partner = partner ? partner : p2b_map_get(by_key, entry->key);
        if (!partner || p2b_map_get_for(paired, partner))
            differ(d, "state", entry->key, "presence", describe_unpaired(d->ctx, entry, heirs_in_b), NULL);
        else if (!d->task->options->keys_only)
            compare_entries(d, entry, partner);
        p2b_map_put_for(paired, partner, entry);
    }
    P2B_EACH (p2b_entry *, entry, b)
        if (!p2b_map_get_for(paired, entry))
            differ(d, "state", entry->key, "presence", NULL, describe_unpaired(d->ctx, entry, heirs_in_a));
}

static void diff_models(const p2b_conversion *task)
{
    p2b_context *ctx = task->ctx;
    comparison d = {task, ctx, p2b_open_program(ctx, task->source, task->options), .comparer = p2b_comparer_new(ctx)};
    d.b = p2b_open_program(ctx, task->target, task->options);
    for (const p2b_model *model = d.a; model; model = model == d.a ? d.b : NULL)
        P2B_EACH (p2b_refusal *, refusal, model->ctx->refusals)
            if (p2b_same_text(refusal->operator_name, "a stored tensor"))
                p2b_fail(ctx, P2B_UNSUPPORTED, "%s: the tensor %s cannot be compared: %s", model->path, refusal->place,
                         refusal->reason);
    if (!task->options->keys_only) {
        compare_inputs(&d);
        report_surplus(&d, "input", d.a->inputs, d.b->inputs);
        compare_outputs(&d);
        report_surplus(&d, "output", d.a->outputs, d.b->outputs);
    }
    if (!task->options->keys_only && d.a->records_ranges && d.b->records_ranges) {
        compare_fixed_arguments(&d);
        report_data_ranges(&d, d.a, d.b);
        report_data_ranges(&d, d.b, d.a);
    }
    compare_state(&d);
    if (task->options->format == P2B_AS_JSON)
        task->outcome->text = p2b_json_line(
            ctx, p2b_json_new(ctx, "{equal:%i differences:[%p]}", !task->outcome->differs, &d.differences));
    else if (!task->outcome->differs)
        p2b_append(ctx, &task->outcome->text,
                   task->options->keys_only ? "The state dicts have the same keys.\n"
                                            : "No difference in inputs, outputs, ranges or state dict.\n");
}

p2b_status p2b_diff(p2b_job *job, const char *first_path, const char *second_path)
{
    return p2b_job_run(job, diff_models, 2, first_path, second_path);
}
