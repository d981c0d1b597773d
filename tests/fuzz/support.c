#include "tests/fuzz/support.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LARGEST_OUTPUT = 16 << 20 /* a tiny model may rightly describe a large one, which would only cost time */
};

static void enter_own_folder(void)
{
    static bool has_entered;
    if (has_entered)
        return;
    char name[] = "fuzz-XXXXXX";
    const char *place = getenv("TMPDIR");
    has_entered = chdir(place ? place : "/tmp") == 0 && mkdtemp(name) && chdir(name) == 0;
    assert(has_entered);
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGEST_OUTPUT, LARGEST_OUTPUT});
}

const char *write_input(const char *name, slice content)
{
    enter_own_folder();
    FILE *file = fopen(name, "wb");
    bool is_written = file && fwrite(content.at, 1, content.size, file) == content.size && fclose(file) == 0;
    assert(is_written);
    return name;
}

static void judge(p2b_status status, const char *message)
{
    bool is_fault = status == P2B_SYSTEM && (strstr(message, "out of memory") || strstr(message, "internal error in"));
    if (!is_fault && !p2b_after(message, "the IR is broken"))
        return;
    (void)fprintf(stderr, "SUMMARY: %s\n", message);
    abort();
}

typedef struct {
    p2b_context ctx;
    void (*body)(p2b_context *, slice);
    slice input;
} guarded;

static void run_body(void *data)
{
    guarded *run = data;
    run->body(&run->ctx, run->input);
}

void run_guarded(void (*body)(p2b_context *, slice), slice input)
{
    guarded run = {.body = body, .input = input};
    p2b_context_open(&run.ctx);
    p2b_status status = p2b_guard(&run.ctx, run_body, &run);
    judge(status, status == P2B_OK ? "" : run.ctx.message);
    p2b_context_close(&run.ctx);
}

p2b_job *job_with(const char *option, const char *value)
{
    p2b_job *job = p2b_job_new();
    p2b_status status = option ? p2b_job_set(job, option, value) : P2B_OK;
    assert(status == P2B_OK);
    return job;
}

p2b_status finish(p2b_job *job, p2b_status status)
{
    judge(status, p2b_job_message(job));
    p2b_job_free(job);
    return status;
}

void print_model(const char *path, bool with_tensors)
{
    FILE *stream = fopen("printed", "w");
    p2b_job *job = job_with("tensors", with_tensors ? "1" : "0");
    finish(job, p2b_print(job, path, stream));
    (void)fclose(stream);
}

void inspect_model(const char *path, bool as_json)
{
    p2b_job *job = job_with("format", as_json ? "json" : "text");
    finish(job, p2b_inspect(job, path));
}

void diff_models(const char *path, const char *other)
{
    p2b_job *job = job_with(NULL, NULL);
    finish(job, p2b_diff(job, path, other));
}
