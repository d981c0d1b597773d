/* Whatever fails, a call gives its usual files or leaves the older ones, and keeps no descriptor. LeakSanitizer checks
 * the memory. */
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bridge/base/map.h"
#include "bridge/verify/npz.h"
#include "tests/unit/linux/faults.h"
#include "tests/unit/support.h"

#define MODEL(rows)                                                                      \
    "# pt2bridge text 1\n"                                                               \
    "graph(%x : Float(s0, 2)):\n"                                                        \
    "  = prim::Range[size=\"s0\", min=1, max=8, example=3]()\n"                          \
    "  %w : Float(" rows ", 2) = prim::Parameter[key=\"fc.weight\", value=<Tensor>]()\n" \
    "  %y : Float(s0, " rows ") = aten::linear(%x, %w)\n"                                \
    "  return (%y)\n"

/* Gives the same answer to every request. */
static const char RUNNER[] = "#!/bin/sh\n"
                             "while read -r line; do\n"
                             "    line=${line#*'\"outputs\":\"'}\n"
                             "    ln answer.npz \"${line%%'\"'*}\" && echo '{\"count\": 1}'\n"
                             "done\n";

enum {
    MOST_OUTPUTS = 3
};

typedef struct {
    p2b_status (*call)(p2b_job *job, const char *source, const char *target);
    const char *source, *target, *options, *outputs;
} scenario;

static p2b_status inspect(p2b_job *job, const char *path, const char *nothing __attribute__((unused)))
{
    return p2b_inspect(job, path);
}

static p2b_status print(p2b_job *job, const char *path, const char *target)
{
    FILE *stream = fopen(target, "we");
    p2b_status status = stream ? p2b_print(job, path, stream) : P2B_SYSTEM;
    return stream && fclose(stream) != 0 ? P2B_SYSTEM : status;
}

static const scenario SCENARIOS[] = {
    {p2b_export, "small.pt2", "out", "weights=file", "out out.data"},
    {p2b_import, "small.onnx", "out", "", "out"},
    {p2b_import, "small.onnx", "out.py", "", "out.py out.safetensors"},
    {p2b_export, "large.pt2", "out", "weights=inline", "out"},
    {p2b_export, "large.pt2", "out", "weights=archive", "out"},
    {p2b_import, "large.onnx", "out", "", "out"},
    {p2b_upgrade, OLD_ARCHIVE, "out", "", "out"},
    {p2b_parse, "small.ir", "out.onnx", "random-tensors=1", "out.onnx"},
    {print, "small.pt2", "/dev/null", "tensors=1", ""},
    {inspect, "small.onnx", NULL, "", ""},
    {p2b_diff, "small.pt2", "small.onnx", "", ""},
    {p2b_export, "small.pt2", "out", "weights=file verify=1 dim=s0=2 python=./runner", "out out.data"},
    {p2b_verify, "small.pt2", "small.onnx", "json=a junit=b record=c dim=s0=2 python=./runner", "a b c"},
};

static void make_inputs(void)
{
    p2b_job *job = p2b_job_new();
    write_file("small.ir", MODEL("200"));
    write_file("large.ir", MODEL("80000")); /* fills a buffer, so that a second thread writes */
    write_file("runner", RUNNER);
    assert_int_equal(chmod("runner", 0700) | setenv("TMPDIR", ".", 1), 0);
    assert_int_equal(p2b_job_set(job, "random-tensors", "1") | p2b_job_set(job, "weights", "file"), P2B_OK);
    assert_int_equal(p2b_parse(job, "small.ir", "small.pt2") | p2b_export(job, "small.pt2", "small.onnx"), P2B_OK);
    assert_int_equal(p2b_parse(job, "large.ir", "large.pt2") | p2b_export(job, "large.pt2", "large.onnx"), P2B_OK);
    p2b_job_free(job);
    const p2b_tensor *answer = p2b_tensor_new(ctx, P2B_FLOAT, 1, &(int64_t){1});
    *(float *)answer->elements = 1; /* zeros would prove nothing */
    P2B_COMMIT(p2b_npz_draft(ctx, "answer.npz", p2b_split(ctx, "output_0", ' '), (p2b_tensors){&answer, 1}));
}

static int cancel_when_due(void *data __attribute__((unused)), int64_t done, int64_t total)
{
    assert_true(done >= 0 && done <= total);
    return is_due(CANCELLATION, NULL);
}

typedef struct {
    const scenario *plot;
    p2b_job *job;
    p2b_strings outputs;
    uint32_t usual[MOST_OUTPUTS];
    const char *usual_text;
} trial;

static trial prepare(const scenario *plot)
{
    trial t = {plot, p2b_job_new(), p2b_split(ctx, plot->outputs, ' ')};
    p2b_strings options = p2b_split(ctx, plot->options, ' ');
    P2B_EACH (const char *, option, options)
        assert_int_equal(p2b_job_set(t.job, p2b_substring(ctx, option, strcspn(option, "=")), strchr(option, '=') + 1),
                         P2B_OK);
    p2b_job_on_progress(t.job, cancel_when_due, NULL);
    assert_int_equal(plot->call(t.job, plot->source, plot->target), P2B_OK);
    t.usual_text = p2b_format(ctx, "%s", p2b_job_output(t.job));
    P2B_EACH (const char *, output, t.outputs)
        t.usual[output_index] = checksum_of(output);
    return t;
}

/* Returns the number of chances for a fault. */
static long run(const trial *t, fault_kind kind, long turn, bool has_older)
{
    uint32_t older = 0;
    P2B_EACH (const char *, output, t->outputs) {
        write_file(output, "older");
        older = checksum_of(output);
        assert_true(has_older || unlink(output) == 0);
    }
    size_t files = count_files(), descriptors = count_descriptors();
    plan_fault(kind, turn);
    p2b_status status = t->plot->call(t->job, t->plot->source, t->plot->target);
    long turns = end_faults();
    bool is_done = status == P2B_OK;
    bool is_sound = is_done ? p2b_same_text(p2b_job_output(t->job), t->usual_text) : status == P2B_SYSTEM && turn >= 0;
    /* Each new block of the arena is a chance to cancel, and their number moves with the addresses that malloc gives.
     */
    is_sound &= !is_done || kind != CANCELLATION || turn < 0 || turn >= turns;
    is_sound &= count_files() == files + (is_done && !has_older ? t->outputs.count : 0);
    P2B_EACH (const char *, output, t->outputs)
        is_sound &= checksum_of(output) == (is_done ? t->usual[output_index] : has_older ? older : 0);
    if (!is_sound || count_descriptors() != descriptors)
        fail_msg("scenario %td, turn %ld: status %d, %s", t->plot - SCENARIOS, turn, status, p2b_job_message(t->job));
    return turns;
}

/* Without $PT2BRIDGE_FULL, only so many scenarios run, and one place in the code fails only so often in each. */
static void fail_in_turn(fault_kind kind, bool has_older, size_t scenarios, int most_per_place)
{
    bool is_full = getenv("PT2BRIDGE_FULL") != NULL;
    p2b_map *uses = p2b_map_new(ctx);
    make_inputs();
    for (size_t i = 0; i < (is_full ? P2B_COUNT(SCENARIOS) : scenarios); i++) {
        trial t = prepare(&SCENARIOS[i]);
        uses = kind == ALLOCATION ? uses : p2b_map_new(ctx); /* allocations are many, so they share one count */
        for (long turn = 0, turns = run(&t, kind, -1, has_older); turn < turns; turn++) {
            int *count = p2b_map_get_for(uses, place_of_turn(turn));
            if (!count)
                p2b_map_put_for(uses, place_of_turn(turn), count = P2B_NEW(ctx, int, 1));
            if (is_full || ++*count <= most_per_place)
                run(&t, kind, turn, has_older);
        }
        p2b_job_free(t.job);
    }
}

TEST(an_allocation_fails)
{
    fail_in_turn(ALLOCATION, true, P2B_COUNT(SCENARIOS), 1);
}

TEST(a_system_call_fails)
{
    fail_in_turn(SYSTEM_CALL, true, P2B_COUNT(SCENARIOS), 8);
}

TEST(a_system_call_fails_for_a_new_file_on_a_network)
{
    lacks_unnamed_files = true;
    fail_in_turn(SYSTEM_CALL, false, 2, INT_MAX);
    lacks_unnamed_files = false;
}

TEST(the_caller_cancels)
{
    fail_in_turn(CANCELLATION, true, P2B_COUNT(SCENARIOS), INT_MAX);
}

RUN_TESTS(CASE(an_allocation_fails), CASE(a_system_call_fails), CASE(the_caller_cancels),
          CASE(a_system_call_fails_for_a_new_file_on_a_network))
