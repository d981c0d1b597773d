#include "bridge/job.h"

#include <stdlib.h>

#include "bridge/base/file.h"
#include "bridge/base/limits.h"
#include "bridge/base/report.h"
#include "bridge/base/unicode.h"
#include "bridge/ir/tensor.h"
#include "bridge/platform/system.h"

struct p2b_job {
    p2b_context lasting, latest; /* the first holds the options */
    p2b_options options;
    p2b_progress progress;
    p2b_status status;
    const char *message;
    p2b_outcome outcome;
};

const char *p2b_version(void)
{
    return P2B_VERSION;
}

p2b_job *p2b_job_new(void)
{
    p2b_job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    *job = (p2b_job){.options = {.fold_limit = P2B_DEFAULT_FOLD_LIMIT, .format = P2B_AS_TEXT}, .message = ""};
    p2b_context_open(&job->lasting);
    p2b_context_open(&job->latest);
    return job;
}

void p2b_job_free(p2b_job *job)
{
    if (!job)
        return;
    p2b_context_close(&job->latest);
    p2b_context_close(&job->lasting);
    free(job);
}

typedef struct {
    p2b_job *job;
    const char *option, *value;
} setting;

static void apply_setting(void *data)
{
    const setting *s = data;
    if (!s->option || !s->value)
        p2b_fail(&s->job->lasting, P2B_USAGE, "an option needs a name and a value");
    p2b_set_option(&s->job->lasting, &s->job->options, s->option, s->value);
}

typedef struct {
    p2b_context *ctx;
    void (*body)(void *), *data;
    p2b_locale earlier;
} plain_call;

static void call_in_plain_locale(void *data)
{
    plain_call *call = data;
    if (!p2b_enter_plain_locale(&call->earlier))
        p2b_fail(call->ctx, P2B_SYSTEM, "out of memory");
    call->body(call->data);
}

/* The program's locale would change how reals are spelled, and which bytes are letters. */
static p2b_status guard(p2b_context *ctx, void (*body)(void *), void *data)
{
    plain_call call = {ctx, body, data};
    p2b_status status = p2b_guard(ctx, call_in_plain_locale, &call);
    p2b_leave_plain_locale(call.earlier);
    return status;
}

static p2b_status change(p2b_job *job, void (*apply)(void *), void *data)
{
    job->status = guard(&job->lasting, apply, data);
    p2b_make_printable(job->lasting.message);
    job->message = job->status == P2B_OK ? "" : job->lasting.message;
    return job->status;
}

p2b_status p2b_job_set(p2b_job *job, const char *option, const char *value)
{
    return change(job, apply_setting, &(setting){job, option, value});
}

typedef struct {
    p2b_job *job;
    p2b_lent_weight weight;
} loan;

static void take_loan(void *data)
{
    p2b_job *job = ((loan *)data)->job;
    p2b_context *ctx = &job->lasting;
    p2b_lent_weight weight = ((loan *)data)->weight;
    bool is_sound =
        weight.key && weight.dtype && weight.rank >= 0 && weight.rank <= P2B_MAX_RANK && (weight.sizes || !weight.rank);
    if (!is_sound || (!weight.elements && p2b_count_elements(ctx, weight.dtype, weight.rank, weight.sizes)))
        p2b_fail(ctx, P2B_USAGE, "a weight needs a key, a known dtype, its sizes and its elements");
    weight.key = p2b_format(ctx, "%s", weight.key);
    weight.sizes = p2b_duplicate(ctx, weight.sizes, (size_t)weight.rank, sizeof *weight.sizes);
    P2B_PUSH(ctx, job->options.lent, weight);
}

p2b_status p2b_job_lend(p2b_job *job, const char *key, const char *dtype, int rank, const int64_t *sizes,
                        const void *elements)
{
    return change(job, take_loan,
                  &(loan){job, {key, dtype ? p2b_dtype_named(dtype) : P2B_NO_DTYPE, rank, sizes, elements}});
}

void p2b_job_on_progress(p2b_job *job, p2b_progress_function *function, void *data)
{
    job->progress = (p2b_progress){function, data};
}

typedef struct {
    p2b_conversion conversion;
    void (*convert)(const p2b_conversion *);
    int needed;
} task;

static void run_task(void *data)
{
    const task *t = data;
    const p2b_conversion *conversion = &t->conversion;
    if ((t->needed > 0 && !(conversion->source && *conversion->source)) ||
        (t->needed > 1 && !(conversion->target && *conversion->target)))
        p2b_fail(conversion->ctx, P2B_USAGE, "a path is missing or empty");
    t->convert(conversion);
}

static void write_report(void *data)
{
    p2b_job *job = data;
    job->message = p2b_report(&job->latest, job->status);
}

static p2b_status run(p2b_job *job, task *t)
{
    p2b_context *ctx = &job->latest;
    p2b_context_close(ctx);
    p2b_context_open(ctx);
    job->outcome = (p2b_outcome){0};
    ctx->progress = job->progress;
    job->status = guard(ctx, run_task, t);
    ctx->progress.function = NULL;
    p2b_release_resources(ctx);
    if (guard(ctx, write_report, job) != P2B_OK)
        job->message = ctx->message;
    return job->status == P2B_OK && job->outcome.differs ? P2B_DIFFERENT : job->status;
}

p2b_status p2b_job_run(p2b_job *job, void (*convert)(const p2b_conversion *), int needed, const char *source,
                       const char *target)
{
    return run(job, &(task){{&job->latest, &job->options, source, target, &job->outcome}, convert, needed});
}

p2b_status p2b_job_print(p2b_job *job, void (*print)(const p2b_conversion *), const char *source, FILE *stream)
{
    return run(job, &(task){{&job->latest, &job->options, source, NULL, &job->outcome, stream}, print, 1});
}

void p2b_print_to_outcome(const p2b_conversion *conversion, void (*print)(const p2b_conversion *))
{
    p2b_context *ctx = conversion->ctx;
    p2b_conversion printing = *conversion;
    p2b_file *file = p2b_file_scratch(ctx);
    if (!(printing.stream = file->stream = p2b_stream_on(file->descriptor)))
        p2b_fail_errno(ctx, "write", file->path);
    print(&printing);
    if (fflush(file->stream) != 0)
        p2b_fail_errno(ctx, "write", file->path);
    size_t size = (size_t)p2b_descriptor_facts(file->descriptor).size;
    conversion->outcome->text = (p2b_buffer){P2B_NEW(ctx, char, size + 1), size, size + 1};
    p2b_file_read(ctx, file, 0, conversion->outcome->text.at, size);
}

const char *p2b_job_message(const p2b_job *job)
{
    return job->message;
}

const char *p2b_job_output(const p2b_job *job)
{
    return job->status == P2B_OK && job->outcome.text.count ? job->outcome.text.at : "";
}

const char *p2b_job_unsupported(const p2b_job *job, size_t index)
{
    const p2b_context *ctx = &job->latest;
    return job->status == P2B_UNSUPPORTED && index < ctx->refusals.count ? ctx->refusals.at[index]->operator_name
                                                                         : NULL;
}
