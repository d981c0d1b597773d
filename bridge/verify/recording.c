/* Inputs that users give, and recordings of a reference's runs. docs/verify.md has the format. */
#include <math.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/containers/json.h"
#include "bridge/containers/json_write.h"
#include "bridge/verify/verification.h"

#define MANIFEST "pt2bridge_recording"

enum {
    VERSION = 1
};

static const char *listed(p2b_context *ctx, p2b_strings names)
{
    p2b_buffer text = {0};
    P2B_EACH (const char *, name, names)
        p2b_append(ctx, &text, "%s`%s`", name_index ? ", " : "", name);
    return text.count ? text.at : "none";
}

static void check_given(const p2b_verification *v, const p2b_port *input, const p2b_tensor *given, p2b_map *sizes)
{
    p2b_context *ctx = v->ctx;
    const char *cause = given->dtype != input->dtype                           ? "the dtype differs"
                        : input->sizes.at && given->rank != input->sizes.count ? "the rank differs"
                                                                               : NULL;
    for (int axis = 0; !cause && axis < input->sizes.count; axis++) {
        p2b_sym *size = input->sizes.at[axis];
        const int64_t *earlier = p2b_map_get_for(sizes, size);
        p2b_range range = p2b_recorded_range(v->a, size);
        if (earlier && *earlier != given->sizes[axis])
            cause = p2b_format(ctx, "%s is %lld elsewhere", p2b_size_label(v->a, size), (long long)*earlier);
        if (given->sizes[axis] > range.max ||
            (given->sizes[axis] < range.min && (range.min > P2B_UNENFORCED_LOWER_BOUND || p2b_is_static(size))))
            cause = p2b_format(ctx, "the size of axis %d must be %s", axis,
                               p2b_is_static(size) ? p2b_size_label(v->a, size) : p2b_describe_range(ctx, range));
        p2b_map_put_for(sizes, size, &given->sizes[axis]);
    }
    if (cause)
        p2b_fail(ctx, P2B_INVALID, "%s: the input `%s` is %s, but %s takes %s: %s", v->options->inputs, input->name,
                 p2b_describe_tensor(ctx, given), v->a->path, p2b_describe_port(v->a, input), cause);
}

void p2b_run_on_given_inputs(p2b_verification *v)
{
    p2b_context *ctx = v->ctx;
    const char *path = v->options->inputs;
    p2b_npz *npz = p2b_npz_open(ctx, path);
    p2b_map *sizes = p2b_map_new(ctx), *taken = p2b_map_new(ctx);
    p2b_tensors inputs = {0};
    P2B_EACH (p2b_port *, input, v->a->inputs) {
        const p2b_tensor *given = p2b_npz_get(npz, input->name, input->dtype);
        p2b_map_put(taken, given ? input->name : input->alias, input);
        if (!given && !(given = p2b_npz_get(npz, input->alias, input->dtype)))
            p2b_fail(ctx, P2B_INVALID, "%s: the input `%s` is missing; the file has %s", path, input->name,
                     listed(ctx, npz->names));
        check_given(v, input, given, sizes);
        P2B_PUSH(ctx, inputs, given);
    }
    P2B_EACH (const char *, name, npz->names)
        if (!p2b_map_get(taken, name))
            p2b_fail(ctx, P2B_INVALID, "%s has the array `%s`, but %s has no such input", path, name, v->a->path);
    const char *error = p2b_add_run(v, "the given inputs", inputs);
    if (error)
        p2b_fail(ctx, P2B_INVALID, "%s does not run on the inputs in %s: %s", v->a->path, path, error);
}

static const char *array_name(p2b_context *ctx, size_t run, const char *kind, size_t index)
{
    return p2b_format(ctx, "run_%zu_%s_%zu", run, kind, index);
}

static p2b_json *write_ports(p2b_context *ctx, p2b_ports ports, const p2b_randomness *randomness)
{
    p2b_json *json = P2B_NEW(ctx, p2b_json, 1);
    P2B_EACH (p2b_port *, port, ports) {
        p2b_randomness found = randomness ? randomness[port_index] : (p2b_randomness){0};
        p2b_json_add(ctx, json, "{name:%s alias:%s random:%i random_axes:[", port->name, port->alias, found.is_random);
        for (int axis = 0; axis < P2B_MAX_RANK; axis++)
            if (p2b_has_axis(found.axes, axis))
                p2b_json_add(ctx, json, "%d", axis);
        p2b_json_add(ctx, json, "]}");
    }
    return json;
}

p2b_output *p2b_draft_recording(const p2b_verification *v)
{
    p2b_context *ctx = v->ctx;
    p2b_strings names = {0}, titles = {0};
    p2b_tensors arrays = {0};
    p2b_json magnifications = {0};
    P2B_EACH (p2b_run *, run, v->runs) {
        p2b_json_add(ctx, &magnifications, "%lld", (long long)fmax(run->magnification, 1));
        P2B_PUSH(ctx, titles, run->title);
        for (size_t i = 0; i < run->inputs.count + run->expected.count; i++) {
            bool is_input = i < run->inputs.count;
            size_t index = is_input ? i : i - run->inputs.count;
            P2B_PUSH(ctx, names, array_name(ctx, run_index, is_input ? "input" : "output", index));
            P2B_PUSH(ctx, arrays, (is_input ? run->inputs : run->expected).at[index]);
        }
    }
    p2b_buffer text = p2b_json_joined(
        ctx, p2b_json_new(ctx, "{version:%d inputs:[%p] outputs:[%p] runs:%p scales:[%p]}", VERSION,
                          write_ports(ctx, v->a->inputs, NULL), write_ports(ctx, v->a->outputs, v->randomness),
                          p2b_json_strings(ctx, titles), &magnifications));
    int64_t length = (int64_t)text.count;
    P2B_PUSH(ctx, names, MANIFEST);
    P2B_PUSH(ctx, arrays,
             p2b_duplicate(ctx, &(p2b_tensor){P2B_UINT8, 1, &length, length, text.at}, 1, sizeof(p2b_tensor)));
    return p2b_npz_draft(ctx, v->options->record, names, arrays);
}

p2b_output *p2b_draft_failed_inputs(const p2b_verification *v)
{
    p2b_strings names = {0};
    P2B_EACH (p2b_port *, input, v->a->inputs)
        P2B_PUSH(v->ctx, names, input->name);
    return p2b_npz_draft(v->ctx, v->options->saved_inputs, names, v->failed_run->inputs);
}

static p2b_randomness read_randomness(p2b_context *ctx, json_object *record)
{
    p2b_randomness found = {p2b_json_truth(ctx, p2b_json_get(ctx, record, "random"))};
    json_object *axes = p2b_json_optional(record, "random_axes");
    for (size_t i = 0; axes && i < p2b_json_length(ctx, axes); i++) {
        int64_t axis = p2b_json_integer(ctx, json_object_array_get_idx(axes, i));
        if (axis < 0 || axis >= P2B_MAX_RANK)
            p2b_fail(ctx, P2B_INVALID, "the recording is damaged: no output has an axis %lld", (long long)axis);
        found.axes |= p2b_axis_range((int)axis, (int)axis + 1);
    }
    return found;
}

static p2b_ports read_ports(p2b_context *ctx, p2b_span list, p2b_randomness **randomness)
{
    p2b_ports ports = {0};
    P2B_VECTOR(p2b_randomness) marks = {0};
    for (p2b_json_cursor item = p2b_json_elements(ctx, list); p2b_json_next(&item);) {
        json_object *record = p2b_json_parse(ctx, item.value);
        p2b_port port = {p2b_json_text_at(ctx, record, "name"), p2b_json_text_at(ctx, record, "alias"),
                         .updates_input = -1};
        P2B_PUSH(ctx, ports, p2b_duplicate(ctx, &port, 1, sizeof port));
        P2B_PUSH(ctx, marks, read_randomness(ctx, record));
    }
    *randomness = marks.at;
    return ports;
}

static p2b_tensors read_arrays(p2b_npz *npz, size_t run, const char *kind, p2b_ports ports)
{
    p2b_tensors arrays = {0};
    P2B_EACH (p2b_port *, port, ports) {
        const char *name = array_name(npz->ctx, run, kind, port_index);
        P2B_PUSH(npz->ctx, arrays, p2b_npz_get(npz, name, P2B_NO_DTYPE));
        if (!arrays.at[port_index])
            p2b_fail(npz->ctx, P2B_INVALID, "%s is damaged: it lacks `%s`, the %s `%s`", npz->file->path, name, kind,
                     port->name);
        port->dtype = arrays.at[port_index]->dtype;
    }
    return arrays;
}

void p2b_read_recording(p2b_verification *v)
{
    p2b_context *ctx = v->ctx;
    p2b_npz *npz = p2b_npz_open(ctx, v->a->path);
    const p2b_tensor *manifest = p2b_npz_get(npz, MANIFEST, P2B_NO_DTYPE);
    p2b_span version, inputs, outputs, runs;
    if (!manifest)
        p2b_fail(ctx, P2B_INVALID, "%s is not a recording: make one with --record, or give it with --inputs",
                 v->a->path);
    const char *start = p2b_substring(ctx, manifest->elements, (size_t)p2b_tensor_bytes(manifest));
    p2b_span text = p2b_span_of(start);
    P2B_JSON_FIELDS(ctx, text, {"version", &version});
    if (p2b_json_integer(ctx, p2b_json_parse(ctx, version)) != VERSION)
        p2b_fail(ctx, P2B_UNSUPPORTED, "%s was recorded by a later pt2bridge", v->a->path);
    P2B_JSON_FIELDS(ctx, text, {"inputs", &inputs}, {"outputs", &outputs}, {"runs", &runs});
    v->a->inputs = read_ports(ctx, inputs, &v->randomness);
    v->a->outputs = read_ports(ctx, outputs, &v->randomness);
    p2b_strings titles = p2b_span_texts(ctx, runs);
    P2B_EACH (const char *, title, titles) {
        p2b_run run = {title, read_arrays(npz, title_index, "input", v->a->inputs),
                       read_arrays(npz, title_index, "output", v->a->outputs)};
        P2B_PUSH(ctx, v->runs, p2b_duplicate(ctx, &run, 1, sizeof run));
    }
    json_object *scales = p2b_json_optional(p2b_json_parse(ctx, text), "scales");
    for (size_t i = 0; scales && i < p2b_json_length(ctx, scales) && i < v->runs.count; i++)
        v->runs.at[i]->magnification = (double)p2b_json_integer(ctx, json_object_array_get_idx(scales, i));
    if (!v->runs.count || !v->a->outputs.count)
        p2b_fail(ctx, P2B_INVALID, "%s is damaged: it has no runs or no outputs", v->a->path);
}
