/* What verify found: as text, as JSON and as JUnit XML. */
#include <math.h>
#include <string.h>

#include "bridge/base/output.h"
#include "bridge/base/report.h"
#include "bridge/base/unicode.h"
#include "bridge/containers/json_write.h"
#include "bridge/verify/verification.h"

static const char *pairing(bool is_by_name)
{
    return is_by_name ? "name" : "position";
}

static bool was_judged(const p2b_run *run)
{
    return run->results || run->problem;
}

static double worst_excess(const p2b_verification *v, const p2b_run *run)
{
    double worst = 0;
    for (size_t i = 0; i < run->expected.count; i++)
        worst = v->randomness[i].is_random || run->results[i].is_unstable ? worst : fmax(worst, run->results[i].excess);
    return worst;
}

static const char *describe_divergence(const p2b_verification *v)
{
    const p2b_divergence *found = &v->divergence;
    p2b_buffer text = {0};
    if (!found->node)
        return NULL;
    p2b_append(v->ctx, &text, "First node that diverges: `%s` (%s) in B", found->node, found->operator_name);
    if (found->reference_node)
        p2b_append(v->ctx, &text, ", `%s` in A", found->reference_node);
    if (found->module_path)
        p2b_append(v->ctx, &text, ", in module %s", found->module_path);
    if (found->source_line)
        p2b_append(v->ctx, &text, ", at %s", found->source_line);
    return text.at;
}

static void print_text(const p2b_verification *v, p2b_buffer *text)
{
    p2b_context *ctx = v->ctx;
    if (v->b && v->input_partners && v->output_partners)
        P2B_LINE(ctx, text, "Inputs are paired by %s, and outputs by %s.", pairing(v->pairs_inputs_by_name),
                 pairing(v->pairs_outputs_by_name));
    P2B_EACH (p2b_run *, run, v->runs)
        if (run->problem || !v->b)
            P2B_LINE(ctx, text, "Run %zu, at %s: %s", run_index + 1, run->title,
                     run->problem ? "different" : "recorded");
        else if (run->results)
            P2B_LINE(ctx, text, "Run %zu, at %s: the same, with errors up to %.2g of the tolerance", run_index + 1,
                     run->title, worst_excess(v, run));
    P2B_EACH (const char *, note, v->notes)
        P2B_LINE(ctx, text, "Note: %s.", note);
    if (v->problem)
        P2B_LINE(ctx, text, "Different: %s", v->problem);
    else if (v->b)
        P2B_LINE(ctx, text, "Equivalent, in %zu run%s.", v->runs.count, v->runs.count == 1 ? "" : "s");
    if (v->failed_run && v->options->saved_inputs)
        P2B_LINE(ctx, text, "To repeat that run, give --inputs %s", v->options->saved_inputs);
    if (!describe_divergence(v))
        return;
    P2B_LINE(ctx, text, "%s", describe_divergence(v));
    if (v->divergence.detail)
        P2B_LINE(ctx, text, "  Its result `%s`: %s", v->divergence.value, v->divergence.detail);
    P2B_LINE(ctx, text, "  How it was found: %s.", v->divergence.method);
}

static void write_run(const p2b_verification *v, const p2b_run *run, p2b_json *json)
{
    p2b_context *ctx = v->ctx;
    p2b_json_add(ctx, json, "{sizes:%s equivalent:%i inputs:{", run->title, !run->problem);
    P2B_EACH (const p2b_tensor *, input, run->inputs)
        p2b_json_add(ctx, json, "%s:%p", v->a->inputs.at[input_index]->name,
                     p2b_json_integers(ctx, input->sizes, input->rank));
    p2b_json_add(ctx, json, "} outputs:[");
    for (size_t i = 0; run->results && i < run->expected.count; i++) {
        p2b_closeness found = run->results[i];
        p2b_json_add(ctx, json, "{name:%s random:%i same_type:%i wrong_elements:%lld largest_error:%f rtol:%f atol:%f}",
                     v->a->outputs.at[i]->name, v->randomness[i].is_random, found.has_same_type, (long long)found.wrong,
                     found.largest_error, found.tolerance.relative, found.tolerance.absolute);
    }
    p2b_json_add(ctx, json, "]}");
}

static void write_difference(const p2b_verification *v, p2b_json *json)
{
    p2b_context *ctx = v->ctx;
    const p2b_divergence *found = &v->divergence;
    const p2b_run *run = v->failed_run && v->failed_run->results ? v->failed_run : NULL;
    p2b_json_add(ctx, json, "problem:%s first_divergence:{node:%s operator:%s value:%s reference_node:%s", v->problem,
                 found->node, found->operator_name, found->value, found->reference_node);
    p2b_json_add(ctx, json, "module:%s source:%s detail:%s method:%s output:%s}", found->module_path,
                 found->source_line, found->detail, found->method,
                 run ? v->a->outputs.at[v->failed_output]->name : NULL);
    if (!run || !run->results[v->failed_output].wrong)
        return;
    const p2b_tensor *expected = run->expected.at[v->failed_output];
    int64_t worst = run->results[v->failed_output].worst;
    const char *index = p2b_element_index(ctx, expected, worst); /* a list of integers */
    p2b_json_add(ctx, json, "worst_element:{index:%.*s a:%f b:%f}", (int)strlen(index), index,
                 p2b_real_at(expected, worst), p2b_real_at(run->actual.at[v->failed_output], worst));
}

static p2b_buffer json_report(const p2b_verification *v)
{
    p2b_context *ctx = v->ctx;
    p2b_json *json = p2b_json_new(ctx, "{equivalent:%i inputs_paired_by:%s outputs_paired_by:%s notes:%p runs:[",
                                  !v->problem, pairing(v->pairs_inputs_by_name), pairing(v->pairs_outputs_by_name),
                                  p2b_json_strings(ctx, v->notes));
    P2B_EACH (p2b_run *, run, v->runs)
        if (was_judged(run))
            write_run(v, run, json);
    p2b_json_add(ctx, json, "]");
    if (v->problem)
        write_difference(v, json);
    p2b_json_add(ctx, json, "}");
    return p2b_json_line(ctx, json);
}

const char *p2b_escape_markup(p2b_context *ctx, const char *text)
{
    p2b_buffer xml = {0};
    char *printable = p2b_format(ctx, "%s", text ? text : "");
    p2b_make_printable(printable);
    p2b_append(ctx, &xml, "%s", "");
    for (const char *at = printable; *at; at++)
        p2b_append(ctx, &xml, strchr("<>&\"", *at) ? "&#%d;" : "%c", *at);
    return xml.at;
}

static void write_case(const p2b_verification *v, p2b_buffer *text, const char *name, const char *problem)
{
    p2b_context *ctx = v->ctx;
    const char *where = describe_divergence(v);
    p2b_append(ctx, text, "    <testcase classname=\"%s\" name=\"%s\">",
               p2b_escape_markup(ctx, p2b_name_of((v->b ? v->b : v->a)->path)), p2b_escape_markup(ctx, name));
    if (problem)
        p2b_append(ctx, text, "<failure message=\"%s\">%s</failure>", p2b_escape_markup(ctx, problem),
                   p2b_escape_markup(ctx, where ? where : problem));
    p2b_append(ctx, text, "</testcase>\n");
}

static p2b_buffer junit_report(const p2b_verification *v)
{
    p2b_context *ctx = v->ctx;
    p2b_buffer cases = {0}, text = {0};
    size_t count = 1;
    write_case(v, &cases, "inputs and outputs", v->failed_run ? NULL : v->problem);
    P2B_EACH (p2b_run *, run, v->runs)
        if (was_judged(run))
            write_case(v, &cases, p2b_format(ctx, "run %zu, at %s", count++, run->title), run->problem);
    p2b_append(ctx, &text,
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"pt2bridge verify\" "
               "tests=\"%zu\" "
               "failures=\"%d\" errors=\"0\">\n%s  </testsuite>\n</testsuites>\n",
               count, v->problem != NULL, cases.at);
    return text;
}

void p2b_report_verification(const p2b_verification *v, p2b_buffer *text)
{
    const p2b_options *options = v->options;
    p2b_output *files[5];
    size_t count = 0;
    p2b_buffer summary = {0};
    print_text(v, &summary);
    p2b_append(v->ctx, text, "%s", summary.at);
    if (options->html_report)
        files[count++] = p2b_output_of_text(v->ctx, options->html_report, p2b_html_report(v, summary.at));
    if (options->saved_inputs && v->failed_run)
        files[count++] = p2b_draft_failed_inputs(v);
    if (options->json_report)
        files[count++] = p2b_output_of_text(v->ctx, options->json_report, json_report(v));
    if (options->junit_report)
        files[count++] = p2b_output_of_text(v->ctx, options->junit_report, junit_report(v));
    if (options->record)
        files[count++] = p2b_draft_recording(v);
    if (count)
        p2b_output_commit(files, count);
}
