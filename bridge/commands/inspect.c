/* A summary of one model, as text or JSON. */
#include <stdlib.h>
#include <string.h>

#include "bridge/base/report.h"
#include "bridge/containers/json_write.h"
#include "bridge/formats/onnx/read.h"
#include "bridge/ops/op.h"
#include "bridge/verify/model.h"
#include "exporters/export.h"
#include "importers/import.h"

enum {
    MOST_LISTED = 12 /* of the weights, in the text */
};

typedef struct {
    const char *name;
    size_t uses;
} tally;

typedef struct {
    p2b_context *ctx;
    const p2b_model *model;
    p2b_buffer *text;
    P2B_VECTOR(tally *) operators;
    p2b_map *tallies;
    p2b_json json;
} summary;

static void count_use(summary *s, const char *name, size_t uses)
{
    tally *found = p2b_map_get(s->tallies, name);
    if (!found) {
        p2b_map_put(s->tallies, name, found = p2b_duplicate(s->ctx, &(tally){name}, 1, sizeof *found));
        P2B_PUSH(s->ctx, s->operators, found);
    }
    found->uses += uses;
}

/* Passes have added nodes, but those share the origin of the node that they stand for. */
static void count_operators(summary *s, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        if (!p2b_map_get_for(s->tallies, node->origin) && node->op != &p2b_function_call)
            count_use(s, node->origin->operator_name, 1);
        p2b_map_put_for(s->tallies, node->origin, node);
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                count_operators(s, p2b_graph_argument(node, i));
    }
}

static int by_uses(const void *first, const void *second)
{
    const tally *a = *(tally *const *)first, *b = *(tally *const *)second;
    return a->uses == b->uses ? strcmp(a->name, b->name) : a->uses < b->uses ? 1 : -1;
}

static void export_nowhere(void *conversion)
{
    p2b_export_archive(conversion);
}

static void import_nowhere(void *conversion)
{
    p2b_import_model(conversion);
}

/* The context of a conversion that writes nothing, with its refusals. */
static const p2b_context *try_converting(summary *s, const p2b_options *options)
{
    p2b_context *trial = p2b_context_within(s->ctx);
    p2b_conversion conversion = {trial, options, s->model->path};
    p2b_status status = p2b_guard(trial, s->model->format == P2B_ONNX ? import_nowhere : export_nowhere, &conversion);
    if (status == P2B_SYSTEM)
        p2b_fail(s->ctx, status, "%s", trial->message);
    if (status != P2B_OK && (status != P2B_UNSUPPORTED || !trial->refusals.count))
        p2b_note_refusal(trial, "the model", trial->message, "as a whole");
    return trial;
}

static double total_bytes(p2b_entries entries)
{
    double bytes = 0;
    P2B_EACH (p2b_entry *, entry, entries)
        bytes += entry->tied_to ? 0 : (double)p2b_tensor_bytes(entry->tensor);
    return bytes;
}

static void print_ports(summary *s, const char *title, p2b_ports ports)
{
    P2B_LINE(s->ctx, s->text, "%s", title);
    P2B_EACH (p2b_port *, port, ports)
        P2B_LINE(s->ctx, s->text, "  %s: %s", port->name, p2b_describe_port(s->model, port));
}

static void print_entries(summary *s, const char *title, p2b_entries entries)
{
    P2B_LINE(s->ctx, s->text, "%s: %zu, with %.0f bytes", title, entries.count, total_bytes(entries));
    for (size_t i = 0; i < entries.count && i < MOST_LISTED; i++) {
        const p2b_entry *entry = entries.at[i];
        P2B_LINE(s->ctx, s->text, "  %s: %s, %s%s%s%s", entry->key, p2b_describe_tensor(s->ctx, entry->tensor),
                 entry->kind ? entry->kind : "initializer", entry->tied_to ? ", tied to " : "",
                 entry->tied_to ? entry->tied_to : "", p2b_describe_sources(s->ctx, entry));
    }
    if (entries.count > MOST_LISTED)
        P2B_LINE(s->ctx, s->text, "  and %zu more; --json lists them all", entries.count - MOST_LISTED);
}

static void print_text(summary *s)
{
    p2b_context *ctx = s->ctx;
    const p2b_model *model = s->model;
    P2B_LINE(ctx, s->text, "%s: %s", model->path,
             model->format == P2B_ONNX ? "an ONNX model" : "a PyTorch archive (pt2)");
    print_ports(s, "Inputs", model->inputs);
    print_ports(s, "Outputs", model->outputs);
    for (size_t i = 0; i < model->ranges.count; i++) {
        if (!i)
            P2B_LINE(ctx, s->text, "Ranges");
        P2B_LINE(ctx, s->text, "  %s: %s", p2b_size_label(model, model->ranges.at[i].size),
                 p2b_describe_range(ctx, model->ranges.at[i]));
    }
    print_entries(s, "State dict", model->state);
    print_entries(s, "Constants", model->constants);
    P2B_LINE(ctx, s->text, "Operators");
    P2B_EACH (tally *, op, s->operators)
        P2B_LINE(ctx, s->text, "  %6zu %s", op->uses, op->name);
}

static void print_refusals(summary *s, const p2b_context *trial)
{
    p2b_context *ctx = s->ctx;
    P2B_LINE(ctx, s->text, "Unsupported by %s%s", s->model->format == P2B_ONNX ? "import" : "export",
             trial->refusals.count ? "" : ": nothing");
    P2B_EACH (p2b_refusal *, refusal, trial->refusals)
        p2b_add_line(ctx, s->text, p2b_describe_refusal(ctx, refusal));
}

static void write_ports(summary *s, const char *key, p2b_ports ports)
{
    p2b_context *ctx = s->ctx;
    p2b_json_add(ctx, &s->json, "%s:[", key);
    P2B_EACH (p2b_port *, port, ports) {
        p2b_json shape = {0};
        P2B_EACH (p2b_sym *, size, port->sizes)
            if (p2b_is_static(size))
                p2b_json_add(ctx, &shape, "%lld", (long long)size->number.integer);
            else
                p2b_json_add(ctx, &shape, "%s", p2b_size_label(s->model, size));
        p2b_json_add(ctx, &s->json, "{name:%s dtype:%s", port->name, port->dtype ? p2b_dtypes[port->dtype].name : NULL);
        p2b_json_add(ctx, &s->json, port->sizes.at ? "shape:[%p]}" : "shape:null}", &shape);
    }
    p2b_json_add(ctx, &s->json, "]");
}

static void write_entries(summary *s, const char *key, p2b_entries entries)
{
    p2b_json_add(s->ctx, &s->json, "%s:[", key);
    P2B_EACH (p2b_entry *, entry, entries)
        p2b_json_add(s->ctx, &s->json, "{key:%s kind:%s dtype:%s shape:%p tied_to:%s sources:%p}", entry->key,
                     entry->kind ? entry->kind : "initializer", p2b_dtypes[entry->tensor->dtype].name,
                     p2b_json_integers(s->ctx, entry->tensor->sizes, entry->tensor->rank), entry->tied_to,
                     p2b_json_strings(s->ctx, entry->sources));
    p2b_json_add(s->ctx, &s->json, "]");
}

static void write_json(summary *s)
{
    p2b_context *ctx = s->ctx;
    const p2b_model *model = s->model;
    p2b_json_add(ctx, &s->json, "{format:%s", model->format == P2B_ONNX ? "onnx" : "pt2");
    write_ports(s, "inputs", model->inputs);
    write_ports(s, "outputs", model->outputs);
    write_entries(s, "state_dict", model->state);
    write_entries(s, "constants", model->constants);
    p2b_json_add(ctx, &s->json, "ranges:[");
    for (size_t i = 0; i < model->ranges.count; i++) {
        p2b_range range = model->ranges.at[i];
        p2b_json_add(ctx, &s->json, "{size:%s min:%lli max:%lli}", p2b_size_label(model, range.size),
                     (long long)range.min, (long long)range.max);
    }
    p2b_json_add(ctx, &s->json, "] operators:{");
    P2B_EACH (tally *, op, s->operators)
        p2b_json_add(ctx, &s->json, "%s:%zu", op->name, op->uses);
}

static void write_refusals(summary *s, const p2b_context *trial)
{
    p2b_json_add(s->ctx, &s->json, "} unsupported:[");
    P2B_EACH (p2b_refusal *, refusal, trial->refusals)
        p2b_json_add(s->ctx, &s->json, "{operator:%s uses:%zu place:%s reason:%s}", refusal->operator_name,
                     refusal->uses, refusal->place, refusal->reason);
    p2b_json_add(s->ctx, &s->json, "]}");
    *s->text = p2b_json_line(s->ctx, &s->json);
}

static void inspect_model(const p2b_conversion *task)
{
    p2b_context *ctx = task->ctx;
    summary s = {ctx, p2b_open_program(ctx, task->source, task->options), &task->outcome->text,
                 .tallies = p2b_map_new(ctx)};
    count_operators(&s, s.model->module->graph);
    P2B_EACH (p2b_refusal *, unknown, s.model->ctx->refusals) /* the archive reader made no nodes of these */
        if (s.model->format == P2B_ARCHIVE && !unknown->reason)
            count_use(&s, unknown->operator_name, unknown->uses);
    if (s.operators.count)
        qsort(s.operators.at, s.operators.count, sizeof(tally *), by_uses);
    bool is_json = task->options->format == P2B_AS_JSON;
    (is_json ? write_json : print_text)(&s);
    p2b_context_close(s.model->ctx); /* the trial reads the model again, and can use its room */
    (is_json ? write_refusals : print_refusals)(&s, try_converting(&s, task->options));
}

p2b_status p2b_inspect(p2b_job *job, const char *path)
{
    return p2b_job_run(job, inspect_model, 1, path, NULL);
}
