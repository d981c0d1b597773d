/* What the runs did not exercise. An output that is all zero, all NaN or empty agrees with almost anything. */
#include <math.h>

#include "bridge/verify/verification.h"

enum {
    MOST_BRANCHES = 32
};

static bool has_varied(const p2b_verification *v, size_t output)
{
    const p2b_tensor *first = v->runs.at[0]->expected.at[output];
    P2B_EACH (p2b_run *, run, v->runs) {
        const p2b_tensor *own = run->expected.at[output];
        bool is_alike = p2b_same_sizes(first, own);
        for (int64_t i = 0; i < own->count; i++)
            if (!first->count || p2b_real_at(own, i) != p2b_real_at(first, is_alike ? i : 0))
                return true;
    }
    return false;
}

/* Returns why no run proved anything of it, or NULL. */
static const char *assess_output(p2b_verification *v, size_t output)
{
    const char *name = v->a->outputs.at[output]->name;
    p2b_output_facts facts = v->facts[output];
    bool has_elements = false, has_number = false;
    P2B_EACH (p2b_run *, run, v->runs) {
        const p2b_tensor *x = run->expected.at[output];
        has_elements |= x->count > 0;
        has_number = has_number || p2b_count_not_finite(x) < x->count;
    }
    if (facts.excused_error > 0)
        P2B_NOTE(
            v, "the last bits of inputs and weights move the output `%s` so far that errors of up to %.3g were allowed",
            name, facts.excused_error);
    if (v->randomness[output].axes)
        P2B_NOTE(v,
                 "the output `%s` is random, and so is its shape: only its dtype and its other sizes were checked; "
                 "--inputs that turn the noise off would make a better check",
                 name);
    else if (v->randomness[output].is_random)
        P2B_NOTE(
            v, "the output `%s` is random, so its values could not be compared: only its dtype and shape were checked",
            name);
    else if (!facts.was_compared)
        return p2b_format(v->ctx, "the output `%s` of A %s", name,
                          facts.was_unstable ? "changes with the last bits of its inputs and weights"
                          : !has_elements    ? "was empty in every run"
                          : !has_number      ? "had no finite element in any run"
                                             : "was zero in every run");
    else if (!facts.is_constant && v->runs.count > 1 && !has_varied(v, output))
        P2B_NOTE(v, "the output `%s` of A never varied", name);
    return NULL;
}

/* Those of the main graph, in A or else in B. */
static void note_idle_branches(p2b_verification *v)
{
    const p2b_model *model = v->reference ? v->a : v->b;
    P2B_VECTOR(const p2b_node *) branches = {0};
    p2b_strings conditions = {0};
    P2B_EACH (p2b_node *, node, model->module->graph->nodes)
        if (p2b_has_word("If cond", node->op->name) && node->argument_count && node->arguments[0] &&
            node->arguments[0]->name && branches.count < MOST_BRANCHES) {
            P2B_PUSH(v->ctx, branches, node);
            P2B_PUSH(v->ctx, conditions, node->arguments[0]->name);
        }
    bool has_run[MOST_BRANCHES][2] = {{false}};
    for (size_t i = 0; conditions.count && i < v->runs.count; i++) {
        p2b_tensors inputs = v->runs.at[i]->inputs;
        p2b_answer answer = v->reference ? p2b_ask(v->reference, inputs, conditions)
                                         : p2b_ask(v->candidate, p2b_inputs_for_b(v, inputs), conditions);
        for (size_t j = 0; j < answer.outputs.count && j < conditions.count; j++)
            if (answer.outputs.at[j] && answer.outputs.at[j]->count == 1)
                has_run[j][p2b_real_at(answer.outputs.at[j], 0) != 0] = true;
    }
    P2B_EACH (const p2b_node *, node, branches)
        if (has_run[node_index][0] != has_run[node_index][1])
            P2B_NOTE(v, "the %s branch of `%s` in %s never ran", has_run[node_index][0] ? "true" : "false",
                     node->origin->node_name, v->reference ? "A" : "B");
}

void p2b_assess_coverage(p2b_verification *v)
{
    const char *first_gap = NULL;
    size_t gaps = 0;
    for (size_t i = 0; i < v->a->outputs.count; i++) {
        const char *gap = assess_output(v, i);
        first_gap = first_gap ? first_gap : gap;
        gaps += gap != NULL;
        if (gap)
            P2B_NOTE(v, "%s, which proves nothing; --inputs would make a better check", gap);
    }
    if (gaps && gaps == v->a->outputs.count)
        p2b_fail(v->ctx, P2B_SYSTEM, "nothing was proved: %s%s. Verify with --inputs that mean something to the model",
                 first_gap, gaps > 1 ? ", and no other told more" : "");
    note_idle_branches(v);
}
