/* Finds the first node of B that diverges: from the wrong output back through all values that do not agree with A. */
#include <math.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/ops/op.h"
#include "bridge/verify/verification.h"

/* An inner value counts as diverged well before it is as wrong as the output, since errors grow on the way. */
#define ERROR_GROWTH 50.0
#define STRICTEST 0.05

typedef struct inner {
    const p2b_value *value;
    const p2b_tensor *tensor;
    p2b_tolerance tolerance;
    const struct inner *twin; /* on the other side */
    bool agrees;
} inner;

typedef struct {
    P2B_VECTOR(inner *) all; /* in the graph's order */
    p2b_map *by_name;
} side;

typedef struct {
    p2b_verification *v;
    const p2b_run *run;
    side a, b;
    double strictness;
    p2b_map *suspects; /* nodes of B */
} search;

static p2b_answer ask_b(const p2b_verification *v, const p2b_run *run, p2b_strings values)
{
    return p2b_ask_at_a_venture(v->candidate, p2b_inputs_for_b(v, run->inputs), values);
}

/* The values of the nodes before `end`, which may be NULL. False if the runner cannot give them. */
static bool fetch(search *s, side *own, const p2b_model *model, const p2b_node *end)
{
    p2b_verification *v = s->v;
    p2b_strings names = {0};
    own->by_name = p2b_map_new(v->ctx);
    for (size_t i = 0; i < model->module->graph->nodes.count && model->module->graph->nodes.at[i] != end; i++)
        P2B_EACH (p2b_value *, value, p2b_items(&model->module->graph->nodes.at[i]->result))
            if (p2b_is_kind(value, P2B_TENSOR) && value->name && !p2b_map_get(own->by_name, value->name)) {
                P2B_PUSH(v->ctx, own->all, p2b_duplicate(v->ctx, &(inner){value}, 1, sizeof(inner)));
                p2b_map_put(own->by_name, value->name, own->all.at[names.count]);
                P2B_PUSH(v->ctx, names, value->name);
            }
    if (!names.count)
        return false;
    p2b_answer answer =
        model == v->a ? p2b_ask_at_a_venture(v->reference, s->run->inputs, names) : ask_b(v, s->run, names);
    if (answer.error)
        P2B_NOTE(v, "the inner values of %s are not to be had: %.300s", model->path, answer.error);
    for (size_t i = 0; answer.outputs.count == names.count && i < names.count; i++)
        own->all.at[i]->tensor = answer.outputs.at[i];
    return answer.outputs.count == names.count;
}

static const double GRAINS = 32; /* how far an inner value of a rounded model may be off, in the grain of one layer */

static bool is_near(const search *s, inner *reference, const inner *other)
{
    if (!reference->tensor || reference->tensor->count != other->tensor->count)
        return false;
    if (reference->tolerance.relative == 0) {
        p2b_tolerance usual = p2b_resolve_tolerance(reference->tensor, P2B_DEFAULT_TOLERANCE);
        double factor = usual.relative > 0 ? fmax(s->strictness, GRAINS * s->v->grain / usual.relative) : 0;
        reference->tolerance = (p2b_tolerance){usual.relative * factor, usual.absolute * factor};
    }
    return p2b_is_close(reference->tensor, other->tensor, reference->tolerance);
}

/* False if the models share too few names for that to be more than chance. */
static bool match_by_name(search *s)
{
    size_t named = 0, fitting = 0;
    P2B_EACH (inner *, own, s->b.all) {
        inner *twin = own->tensor ? p2b_map_get(s->a.by_name, own->value->name) : NULL;
        own->twin = twin && twin->tensor ? twin : NULL;
        own->tensor = own->twin ? p2b_in_dtype(s->v, own->tensor, twin->tensor->dtype) : own->tensor;
        named += own->twin != NULL;
        fitting += own->twin && own->twin->tensor->rank == own->tensor->rank;
        own->agrees = own->twin && p2b_same_sizes(twin->tensor, own->tensor) && is_near(s, twin, own);
    }
    size_t fewer = s->a.all.count < s->b.all.count ? s->a.all.count : s->b.all.count;
    return named && 4 * named >= fewer && 2 * fitting >= named;
}

/* A value agrees if A has it anywhere. One that does not is set beside the first of A's that could have been it. */
static void match_by_value(search *s)
{
    P2B_EACH (inner *, own, s->b.all) {
        *own = (inner){own->value, own->tensor};
        for (size_t i = 0; own->tensor && i < s->a.all.count; i++)
            if (is_near(s, s->a.all.at[i], own)) {
                own->agrees = s->a.all.at[i]->agrees = true;
                own->twin = own->twin ? own->twin : s->a.all.at[i];
            }
    }
    P2B_EACH (inner *, own, s->b.all)
        for (size_t i = 0;
             own->tensor && !own->agrees && !own->twin && p2b_is_real(own->tensor->dtype) && i < s->a.all.count; i++) {
            const inner *theirs = s->a.all.at[i];
            if (theirs->tensor && !theirs->agrees && theirs->tensor->dtype == own->tensor->dtype &&
                p2b_same_sizes(theirs->tensor, own->tensor))
                own->twin = theirs;
        }
}

static void suspect_value(void *data, p2b_value *value)
{
    const search *s = data;
    const inner *known = value->name ? p2b_map_get(s->b.by_name, value->name) : NULL;
    if (value->producer && !(known && known->agrees))
        p2b_map_put_for(s->suspects, value->producer, value);
}

static void suspect_arguments(search *s, const p2b_node *node)
{
    if (p2b_passed_on_by(node)) {
        suspect_value(s, p2b_passed_on_by(node));
        return;
    }
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_graph *body = p2b_graph_argument(node, i);
        p2b_visit(node->arguments[i], suspect_value, s);
        for (size_t j = 0; body && j < body->nodes.count; j++)
            suspect_arguments(s, body->nodes.at[j]);
    }
}

static p2b_divergence place_of(const p2b_node *node, const p2b_node *reference)
{
    const p2b_value *passed = p2b_passed_on_by(node);
    node = passed && passed->producer ? passed->producer : node;
    const p2b_origin *source = reference && (reference->origin->module_path || reference->origin->source_line)
                                   ? reference->origin
                                   : node->origin;
    return (p2b_divergence){node->origin->node_name, node->origin->operator_name, source->module_path,
                            source->source_line, .reference_node = reference ? reference->origin->node_name : NULL};
}

static void blame(p2b_verification *v, const p2b_node *node, const p2b_node *reference)
{
    const char *method = v->divergence.method;
    v->divergence = place_of(node, reference);
    v->divergence.method = method;
}

/* Our own export names the nodes of one operator after it, as in `linear_3/MatMul`. */
static const p2b_node *namesake_in_a(const search *s, const p2b_node *node)
{
    const char *name = node->origin->node_name;
    const inner *found = s->a.by_name ? p2b_map_find(s->a.by_name, name, strcspn(name, "/")) : NULL;
    return found ? found->value->producer : NULL;
}

static void blame_value(search *s, const inner *own)
{
    p2b_context *ctx = s->v->ctx;
    const p2b_tensor *expected = own->twin->tensor;
    p2b_closeness found = p2b_measure(expected, own->tensor, P2B_DEFAULT_TOLERANCE);
    blame(s->v, own->value->producer, own->twin->value->producer);
    s->v->divergence.value = own->value->name;
    s->v->divergence.detail = found.has_same_type && expected->count
                                  ? p2b_describe_element(ctx, expected, own->tensor, found.worst)
                                  : p2b_format(ctx, "%s in A, %s in B", p2b_describe_tensor(ctx, expected),
                                               p2b_describe_tensor(ctx, own->tensor));
}

/* ONNX Runtime quotes the name of the node that failed. Asked for a value, it fuses none, so the name is the model's.
 */
static const p2b_node *rejecting_node(const p2b_verification *v)
{
    p2b_strings names = {0};
    P2B_EACH (p2b_node *, node, v->b->module->graph->nodes)
        P2B_EACH (p2b_value *, result, p2b_items(&node->result))
            if (result && result->name && v->b->format == P2B_ONNX)
                P2B_PUSH(v->ctx, names, result->name);
    const char *error = names.count ? ask_b(v, v->failed_run, names).error : NULL;
    const char *quoted = error ? strstr(error, "Name:'") : NULL, *bracketed = error ? strstr(error, "Node (") : NULL;
    const char *name = quoted ? quoted + strlen("Name:'") : bracketed ? bracketed + strlen("Node (") : "";
    P2B_EACH (p2b_node *, node, v->b->module->graph->nodes) {
        const char *rest = p2b_after(name, node->origin->node_name);
        if (rest && *rest == (quoted ? '\'' : ')'))
            return node;
    }
    return NULL;
}

/* False if there are too many. */
static bool match(search *s, bool *has_names)
{
    p2b_verification *v = s->v;
    *has_names = match_by_name(s);
    if (!*has_names && (s->a.all.count > P2B_MAX_PAIRED_VALUES || s->b.all.count > P2B_MAX_PAIRED_VALUES)) {
        P2B_NOTE(v, "the inner values have other names, and are past the limit of %d for pairing by contents",
                 P2B_MAX_PAIRED_VALUES);
        return false;
    }
    if (!*has_names)
        match_by_value(s);
    P2B_EACH (inner *, own, s->b.all)
        if (v->options->html_report && own->twin && own->value->producer) {
            p2b_layer layer = {place_of(own->value->producer, own->twin->value->producer),
                               p2b_relative_error(own->twin->tensor, own->tensor), own->agrees};
            layer.place.value = own->value->name;
            P2B_PUSH(v->ctx, v->layers, layer);
        }
    return true;
}

static void find_divergence(search s)
{
    p2b_verification *v = s.v;
    const p2b_graph *graph = v->b->module->graph;
    const p2b_value *output =
        !v->failed_run->results ? NULL : v->b->outputs.at[v->output_partners[v->failed_output]]->value;
    const p2b_node *last = output ? output->producer : rejecting_node(v);
    if (!last)
        return;
    blame(v, last, NULL);
    v->divergence.method = output ? "it makes the output; inner values were not compared" : "it fails to run";
    if (!v->reference || !fetch(&s, &s.a, v->a, NULL))
        return;
    blame(v, last, namesake_in_a(&s, last));
    if (!fetch(&s, &s.b, v->b, output ? NULL : last))
        return;
    if (output)
        s.strictness = fmin(fmax(v->failed_run->results[v->failed_output].excess / ERROR_GROWTH, STRICTEST), 1);
    bool has_names = false;
    if (!match(&s, &has_names))
        return;
    p2b_map_put_for(s.suspects, last, last);
    for (size_t i = graph->nodes.count; i--;)
        if (p2b_map_get_for(s.suspects, graph->nodes.at[i]))
            suspect_arguments(&s, graph->nodes.at[i]);
    v->divergence.method =
        output ? "it makes the output, and what it reads agrees" : "it fails to run, and what it reads agrees";
    P2B_EACH (inner *, own, s.b.all)
        if (own->twin && !own->agrees && p2b_map_get_for(s.suspects, own->value->producer)) {
            blame_value(&s, own);
            v->divergence.method =
                has_names ? "inner values were paired by name" : "inner values were paired by their contents";
            return;
        }
}

void p2b_compare_layers(p2b_verification *v, const p2b_run *run)
{
    search s = {v, run, .strictness = 1, .suspects = p2b_map_new(v->ctx)};
    if (run == v->failed_run)
        find_divergence(s);
    else if (v->reference && fetch(&s, &s.a, v->a, NULL) && fetch(&s, &s.b, v->b, NULL))
        match(&s, &(bool){false});
}
