#include "bridge/verify/runner.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/progress.h"
#include "bridge/containers/json.h"
#include "bridge/containers/json_write.h"
#include "bridge/formats/pt2/upgrade.h"
#include "bridge/platform/system.h"

enum {
    BASE_SECONDS = 120,
    BYTES_PER_SECOND = 5 << 20,
    LONGEST_REPLY = 1 << 20,
    LOG_TAIL = 4096,
    SHOWN_LOG = 500,
    SHOWN_INPUTS = 200,
    MOST_RESTARTS = 16,
};

/* Each of these is several scripts, one after the other. */
static const char FOR_AN_ARCHIVE[] = {
#include "archive_runner.inc"
    0};
static const char FOR_ONNX[] = {
#include "onnx_runner.inc"
    0};
_Static_assert(sizeof FOR_AN_ARCHIVE < P2B_LONGEST_ARGUMENT && sizeof FOR_ONNX < P2B_LONGEST_ARGUMENT,
               "a script is passed as an argument");

/* ONNX Runtime reads the first as it loads, and reports to its makers before any call could turn that off. */
static const char *const VARIABLES[] = {"ORT_DISABLE_TELEMETRY=1", "PYTHONIOENCODING=utf-8", NULL};

struct p2b_runner {
    p2b_context *ctx;
    const p2b_model *model;
    const char *program, *folder;
    p2b_process process;
    p2b_file *log;
    double patience;
    size_t requests, restarts;
    p2b_launch launch;
    p2b_tensors inputs; /* of the latest request */
    bool has_crashed;
    const p2b_json *changes; /* to the weights, with their arrays */
    p2b_tensors changed;
};

void p2b_stop_runner(p2b_runner *runner)
{
    if (runner)
        p2b_end_process(&runner->process);
}

static void stop(void *runner)
{
    p2b_stop_runner(runner);
}

/* PyTorch gets a copy of what it would not open: an old archive, one that gained a folder or stray entries, and one
 * whose program is not called `model`. */
static const char *loadable_path(const p2b_runner *runner)
{
    const p2b_model *model = runner->model;
    const p2b_archive *archive = model->archive;
    const char *slash = archive ? strchr(archive->root, '/') : NULL;
    if (!archive || (!archive->is_legacy && !archive->program && slash && !slash[1] &&
                     p2b_archive_list(archive, "").count == p2b_zip_count(archive->zip)))
        return p2b_format(runner->ctx, "%s%s", *model->path == '-' ? "./" : "", model->path);
    const char *copy = p2b_format(runner->ctx, "%s/model.pt2", runner->folder);
    p2b_write_archive(model->archive, copy);
    return copy;
}

static void launch(p2b_runner *runner)
{
    p2b_context *ctx = runner->ctx;
    runner->log = p2b_file_scratch(ctx);
    runner->launch.log = runner->log->descriptor;
    runner->has_crashed = false;
    if (!p2b_start_process(&runner->process, &runner->launch))
        p2b_fail_errno(ctx, "start",
                       p2b_format(ctx, "`%s` (name a Python with --python or $PT2BRIDGE_PYTHON)", runner->program));
}

p2b_runner *p2b_start_runner(p2b_context *ctx, const p2b_model *model, const p2b_options *options, bool is_reference)
{
    const char *command = is_reference ? NULL : options->runner;
    const char *preferred = p2b_variable("PT2BRIDGE_PYTHON", P2B_NEW(ctx, char, P2B_LONGEST_PATH));
    const char *python = options->python ? options->python : preferred ? preferred : P2B_USUAL_PYTHON;
    p2b_runner *runner = P2B_NEW(ctx, p2b_runner, 1);
    *runner = (p2b_runner){ctx, model, command ? command : python, p2b_temporary_folder(ctx, NULL)};
    double bytes = 0;
    P2B_EACH (p2b_entry *, entry, model->state)
        bytes += (double)p2b_tensor_bytes(entry->tensor);
    runner->patience =
        options->timeout > 0 ? options->timeout : BASE_SECONDS + (double)(int64_t)(bytes / BYTES_PER_SECOND);
    p2b_strings words = {0};
    static const char *const RUNTIMES[] = {"onnxruntime", "onnxruntime", "openvino", "opencv", "tract", "reference"};
    const char *start[] = {runner->program, "-c", model->archive ? FOR_AN_ARCHIVE : FOR_ONNX,
                           is_reference ? "any" : RUNTIMES[options->runtime]};
    for (size_t i = 0; i < (command ? 1 : P2B_COUNT(start)); i++)
        P2B_PUSH(ctx, words, start[i]);
    for (size_t i = 0; !command && i < options->preloads.count; i++)
        P2B_PUSH(ctx, words, options->preloads.at[i]);
    P2B_PUSH(ctx, words, loadable_path(runner));
    P2B_PUSH(ctx, words, NULL);
    runner->launch = (p2b_launch){words.at, command != NULL, VARIABLES};
    p2b_on_close(ctx, stop, runner);
    launch(runner);
    return runner;
}

static const char *describe_inputs(const p2b_runner *runner)
{
    p2b_buffer text = {0};
    P2B_EACH (const p2b_tensor *, input, runner->inputs)
        p2b_append(runner->ctx, &text, "%s%s", input_index ? ", " : " on the inputs ",
                   p2b_describe_tensor(runner->ctx, input));
    return text.count ? p2b_shortened(runner->ctx, text.at, SHOWN_INPUTS) : "";
}

/* Python ends its report with the cause. */
static _Noreturn void fail_runner(p2b_runner *runner, const char *problem)
{
    char *tail = P2B_NEW(runner->ctx, char, LOG_TAIL + 1);
    p2b_stop_runner(runner);
    int64_t size = p2b_descriptor_facts(runner->log->descriptor).size, length = size < LOG_TAIL ? size : LOG_TAIL;
    p2b_file_read(runner->ctx, runner->log, size - length, tail, (size_t)length);
    for (char *end = strchr(tail, 0); end > tail && strchr("\r\n ", end[-1]);)
        *--end = 0;
    const char *last = strrchr(tail, '\n') ? strrchr(tail, '\n') + 1 : tail;
    p2b_fail(runner->ctx, P2B_SYSTEM, "the runner `%s` %s for %s%s%s%.*s", runner->program, problem,
             runner->model->path, describe_inputs(runner), *last ? ": " : "", SHOWN_LOG, last);
}

/* Its channel may close a moment before it ends. */
static _Noreturn void fail_silent_runner(p2b_runner *runner)
{
    char ending[100] = "";
    for (double deadline = p2b_seconds() + 1; p2b_seconds() < deadline;)
        if (p2b_describe_ending(&runner->process, ending, sizeof ending, &runner->has_crashed))
            break;
    fail_runner(runner, p2b_format(runner->ctx, "ended%s%s without an answer", *ending ? " with " : "", ending));
}

static void await(p2b_runner *runner, bool to_send, double deadline)
{
    int descriptor = to_send ? runner->process.input : runner->process.output;
    while (!p2b_wait_for(descriptor, to_send) || p2b_seconds() > deadline) {
        p2b_poll(runner->ctx);
        if (p2b_seconds() > deadline)
            fail_runner(runner, p2b_format(runner->ctx, "gave no answer in %g s (see --timeout)", runner->patience));
    }
}

/* A line that is no JSON object is something that the runner printed, and is passed over. */
static json_object *exchange(p2b_runner *runner, p2b_buffer request)
{
    double deadline = p2b_seconds() + runner->patience;
    for (size_t sent = 0; sent < request.count;) {
        await(runner, true, deadline);
        int64_t put = p2b_send(runner->process.input, request.at + sent, request.count - sent);
        if (put < 0)
            fail_silent_runner(runner);
        sent += (size_t)put;
    }
    for (p2b_buffer line = {0};;) {
        char character;
        await(runner, false, deadline);
        if (!p2b_receive_byte(runner->process.output, &character))
            fail_silent_runner(runner);
        if (character == '\n' && line.count && *line.at == '{')
            return p2b_json_parse(runner->ctx, (p2b_span){line.at, line.at + line.count});
        if (line.count == LONGEST_REPLY)
            fail_runner(runner, "gave an answer that is too long");
        p2b_append_bytes(runner->ctx, &line, &character, 1);
        line.count = character == '\n' ? 0 : line.count;
    }
}

static p2b_buffer write_request(const p2b_runner *runner, const char *inputs, const char *outputs, p2b_json *json)
{
    p2b_context *ctx = runner->ctx;
    p2b_json_add(ctx, json, "inputs:%s outputs:%s input_names:[", inputs, outputs);
    P2B_EACH (p2b_port *, input, runner->model->inputs)
        p2b_json_add(ctx, json, "%s", input->name);
    p2b_json_add(ctx, json, "] updates:[");
    P2B_EACH (p2b_port *, output, runner->model->outputs)
        if (output->updates_weight)
            p2b_json_add(ctx, json, "%s", output->updates_weight);
        else if (output->updates_input >= 0)
            p2b_json_add(ctx, json, "%lld", (long long)output->updates_input);
    p2b_json_add(ctx, json, "]}");
    return p2b_json_line(ctx, json);
}

typedef struct {
    p2b_runner *runner;
    p2b_buffer request;
    const char *outputs;
    bool needs_outputs;
    p2b_answer answer;
} conversation;

static void converse(void *data)
{
    conversation *talk = data;
    p2b_context *ctx = talk->runner->ctx;
    json_object *reply = exchange(talk->runner, talk->request), *error = p2b_json_optional(reply, "error");
    if (error) {
        talk->answer.error = p2b_json_text(ctx, error);
        return;
    }
    if (!talk->needs_outputs)
        return;
    int64_t count = p2b_json_integer(ctx, p2b_json_get(ctx, reply, "count"));
    if (count <= 0 || count > P2B_MAX_NODES || !p2b_exists(talk->outputs))
        fail_runner(talk->runner, "returned no outputs");
    p2b_npz *npz = p2b_npz_open(ctx, talk->outputs);
    for (int64_t i = 0; i < count; i++)
        P2B_PUSH(ctx, talk->answer.outputs,
                 p2b_npz_get(npz, p2b_format(ctx, "output_%lld", (long long)i), P2B_NO_DTYPE));
}

/* `request` is an object that is still open. */
static p2b_answer put_request(p2b_runner *runner, p2b_tensors inputs, p2b_json *request, bool needs_outputs,
                              bool may_crash)
{
    p2b_context *ctx = runner->ctx;
    const char *input_path = p2b_format(ctx, "%s/inputs_%zu.npz", runner->folder, runner->requests);
    const char *output_path = p2b_format(ctx, "%s/outputs_%zu.npz", runner->folder, runner->requests++);
    p2b_strings names = {0};
    runner->inputs = needs_outputs ? inputs : (p2b_tensors){0};
    for (size_t i = 0; i < inputs.count; i++)
        P2B_PUSH(ctx, names, p2b_format(ctx, "input_%zu", i));
    P2B_COMMIT(p2b_npz_draft(ctx, input_path, names, inputs));
    conversation talk = {runner, write_request(runner, input_path, output_path, request), output_path, needs_outputs};
    p2b_status status = p2b_guard(ctx, converse, &talk);
    p2b_remove_file(input_path); /* on Windows it stays if the runner still has it open, and goes with the folder */
    if (status == P2B_INVALID)
        fail_runner(runner, p2b_format(ctx, "gave an answer that cannot be read (%s)", ctx->message));
    if (status != P2B_OK && may_crash && runner->has_crashed && runner->restarts++ < MOST_RESTARTS) {
        talk.answer = (p2b_answer){p2b_format(ctx, "%s", ctx->message), .has_crashed = true};
        launch(runner);
        if (runner->changes)
            p2b_change_weights(runner, runner->changes, runner->changed);
    } else if (status != P2B_OK)
        p2b_fail(ctx, status, "%s", ctx->message);
    return talk.answer;
}

static p2b_answer with_all_outputs(p2b_runner *runner, p2b_answer answer)
{
    P2B_EACH (const p2b_tensor *, output, answer.outputs)
        if (!output)
            fail_runner(runner, p2b_format(runner->ctx, "returned no tensor as output %zu", output_index));
    return answer;
}

static p2b_answer ask_for_outputs(p2b_runner *runner, p2b_tensors inputs, p2b_json *request, bool may_crash)
{
    if (runner->model->cut.count)
        p2b_json_add(runner->ctx, request, "values:%p", p2b_json_strings(runner->ctx, runner->model->cut));
    return with_all_outputs(runner, put_request(runner, inputs, request, true, may_crash));
}

static p2b_answer ask(p2b_runner *runner, p2b_tensors inputs, p2b_strings values, bool may_crash)
{
    p2b_context *ctx = runner->ctx;
    return values.count ? put_request(runner, inputs, p2b_json_new(ctx, "{values:%p", p2b_json_strings(ctx, values)),
                                      true, may_crash)
                        : ask_for_outputs(runner, inputs, p2b_json_new(ctx, "{"), may_crash);
}

p2b_answer p2b_ask(p2b_runner *runner, p2b_tensors inputs, p2b_strings values)
{
    return ask(runner, inputs, values, false);
}

p2b_answer p2b_ask_at_a_venture(p2b_runner *runner, p2b_tensors inputs, p2b_strings values)
{
    return ask(runner, inputs, values, true);
}

p2b_answer p2b_ask_shaken(p2b_runner *runner, p2b_tensors inputs, double grain, size_t seed)
{
    p2b_json *request = p2b_json_new(runner->ctx, "{grain:%f seed:%zu", grain, seed);
    return ask_for_outputs(runner, inputs, request, true);
}

const char *p2b_change_weights(p2b_runner *runner, const p2b_json *changes, p2b_tensors arrays)
{
    runner->changes = changes;
    runner->changed = arrays;
    return put_request(runner, arrays, p2b_json_new(runner->ctx, "{changes:[%p]", changes), false, false).error;
}
