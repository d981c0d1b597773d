#include "bridge/job.h"
#include "tests/unit/support.h"

TEST(reads_each_option)
{
    p2b_options options = {0};
    p2b_set_option(ctx, &options, "fold-limit", "1024");
    p2b_set_option(ctx, &options, "weights", "archive");
    p2b_set_option(ctx, &options, "input-names", "replaced");
    p2b_set_option(ctx, &options, "input-names", "ids, attention mask ");
    p2b_set_option(ctx, &options, "output-names", "logits");
    assert_int_equal(options.fold_limit, 1024);
    assert_int_equal(options.weights, P2B_WEIGHTS_ARCHIVE);
    assert_int_equal(options.input_names.count, 2);
    assert_string_equal(options.input_names.at[1], "attention mask");
    assert_string_equal(options.output_names.at[0], "logits");
}

TEST(dim_names_add_up_and_inputs_may_hold_colons)
{
    p2b_options options = {0};
    p2b_set_option(ctx, &options, "dim-name", "x:0=batch");
    p2b_set_option(ctx, &options, "dim-name", "input:0:-1=width");
    assert_int_equal(options.dim_names.count, 2);
    assert_string_equal(options.dim_names.at[1].input, "input:0");
    assert_int_equal(options.dim_names.at[1].axis, -1);
    assert_string_equal(options.dim_names.at[1].name, "width");
}

TEST(a_bad_value_changes_nothing)
{
    static const char *const BAD[][2] = {
        {"fold-limit", ""},       {"fold-limit", "-1"},
        {"fold-limit", "16k"},    {"fold-limit", "99999999999999999999"},
        {"weights", "Inline"},    {"input-names", "a,,b"},
        {"output-names", "a,"},   {"dim-name", "x=batch"},
        {"dim-name", "x:0="},     {"dim-name", ":0=n"},
        {"dim-name", "x:zero=n"}, {"no-such-option", "1"},
    };
    p2b_options options = {.fold_limit = 7, .weights = P2B_WEIGHTS_FILE};
    for (size_t i = 0; i < P2B_COUNT(BAD); i++)
        assert_fails(P2B_USAGE, BAD[i][0], p2b_set_option(ctx, &options, BAD[i][0], BAD[i][1]));
    assert_int_equal(options.fold_limit, 7);
    assert_int_equal(options.weights, P2B_WEIGHTS_FILE);
    assert_int_equal(options.input_names.count + options.output_names.count + options.dim_names.count, 0);
}

TEST(a_command_has_only_its_own_flags)
{
    assert_string_equal(p2b_option_of("diff", 0)->name, "keys-only");
    assert_int_equal(p2b_option_of("diff", 1)->kind, P2B_OPTION_FORMAT);
    assert_null(p2b_option_of("diff", 2));
    assert_null(p2b_option_of("dif", 0));
    assert_null(p2b_option_of("", 0));
    assert_null(p2b_option_of(NULL, 0));
}

static void print_pass(const p2b_conversion *task)
{
    assert_true(fprintf(task->stream, "after %s", task->options->dump_after) > 0);
}

static void keep_pass(const p2b_conversion *task)
{
    p2b_print_to_outcome(task, print_pass);
}

TEST(a_printed_text_becomes_the_output)
{
    p2b_job *job = p2b_job_new();
    size_t descriptors = count_descriptors();
    assert_int_equal(p2b_job_set(job, "dump-after", "lower"), P2B_OK);
    assert_int_equal(p2b_job_run(job, keep_pass, 0, NULL, NULL), P2B_OK);
    assert_string_equal(p2b_job_output(job), "after lower");
    assert_int_equal(count_descriptors(), descriptors);
    p2b_job_free(job);
}

RUN_TESTS(CASE(reads_each_option), CASE(dim_names_add_up_and_inputs_may_hold_colons), CASE(a_bad_value_changes_nothing),
          CASE(a_command_has_only_its_own_flags), CASE(a_printed_text_becomes_the_output))
