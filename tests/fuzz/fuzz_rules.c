/* A --rules file, on through the export of a program that calls the operators it names. */
#include <assert.h>
#include <string.h>

#include "tests/fuzz/mutate.h"

/* The operators of tests/export/test_rules.py, whose files are the seeds. */
static const struct {
    const char *name, *call;
} OPERATORS[] = {
    {"leak", "%leak : Float(s0, 3) = rules::leak.default(x=%x, slope=3)"},
    {"minus", "%minus : Float(s0, 3) = rules::minus.default(self=%x, x=%x)"},
    {"floor", "%floor : Float(s0, 3) = rules::floor.default(x=%x, low=None)"},
    {"fold", "%fold : Float(3, s0) = rules::fold.default(x=%x, sizes=[3, %rows], gain=1.5)"},
    {"both", "[%both : Float(s0, 1), %b : Int(s0, 3)] = rules::both.default(xs=[%x, %x], dims=[1], dtype=int32)"},
    {"positive", "%positive : Float(u0) = rules::positive.default(x=%x)"},
    {"relu", "%relu : Float(s0, 3) = aten::relu(%x)"},
};

bool mutate(mutation *m)
{
    return mutate_onnx(m);
}

/* An operator without a function would be refused, and end the export before the later passes. */
static void write_caller(p2b_context *ctx, slice rules)
{
    p2b_buffer calls = {0}, results = {0};
    p2b_append(ctx, &calls, "%%rows : int(s0) = aten::sym_size(%%x, 0)\n");
    p2b_append(ctx, &results, "%%rows");
    for (size_t i = 0; i < P2B_COUNT(OPERATORS); i++)
        if (memmem(rules.at, rules.size, OPERATORS[i].name, strlen(OPERATORS[i].name))) {
            p2b_append(ctx, &calls, "  %s\n", OPERATORS[i].call);
            p2b_append(ctx, &results, ", %%%s", OPERATORS[i].name);
        }
    const char *text =
        p2b_format(ctx, "# pt2bridge text 1\ngraph(%%x : Float(s0, 3)):\n  %s  return (%s)\n", calls.at, results.at);
    p2b_job *job = job_with(NULL, NULL);
    p2b_status status = finish(job, p2b_parse(job, write_input("in.ir", (slice){text, strlen(text)}), "in.pt2"));
    assert(status == P2B_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const OPSETS[] = {NULL, "13", "18", "26"};
    if (!size)
        return 0;
    slice rules = {(const char *)data + 1, size - 1};
    const char *opset = OPSETS[*data % P2B_COUNT(OPSETS)];
    run_guarded(write_caller, rules);
    p2b_job *job = job_with(opset ? "opset" : NULL, opset);
    p2b_job_set(job, "rules", write_input("rules.onnx", rules));
    finish(job, p2b_export(job, "in.pt2", "out.onnx"));
    return 0;
}
