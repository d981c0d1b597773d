/* How the program is called: as the metadata says if that fits the graph, and else with flat lists. */
#include "bridge/formats/pt2/pytree.h"
#include "bridge/base/names.h"
#include "bridge/base/report.h"
#include "bridge/formats/pt2/identifiers.h"
#include "importers/driver/translation.h"

static p2b_strings argument_names(const p2b_translation *t, const p2b_tree *tree)
{
    p2b_strings noted = t->notes->argument_names, names = {0};
    p2b_map *taken = p2b_map_new(t->ctx);
    P2B_EACH (const char *, keyword, tree->keywords)
        p2b_claim_name(t->ctx, taken, keyword);
    for (size_t i = 0; i < tree->positional; i++)
        P2B_PUSH(
            t->ctx, names,
            p2b_unique_name(t->ctx, taken, p2b_identifier_like(t->ctx, i < noted.count ? noted.at[i] : "argument")));
    P2B_EACH (const char *, keyword, tree->keywords)
        P2B_PUSH(t->ctx, names, keyword);
    return names;
}

static void warn_of_flattening(const p2b_translation *t, const char *what)
{
    if (t->notes->are_present)
        p2b_warn(t->ctx,
                 p2b_format(t->ctx,
                            "the metadata's structure of the %s does not fit the graph, so they are a flat list",
                            what));
}

void p2b_choose_trees(p2b_translation *t)
{
    p2b_context *ctx = t->ctx;
    p2b_module *module = t->module;
    size_t inputs = module->graph->inputs.count, outputs = module->graph->outputs.count - module->mutations.count;
    p2b_tree arguments, results;
    if (t->options->takes_keywords) {
        module->input_tree = p2b_keyword_tree(ctx, module->input_names);
        module->argument_names = module->input_names;
    } else if (p2b_ports_match(t, t->notes->inputs, t->source->graph->inputs) &&
               p2b_read_tree(ctx, t->notes->input_tree, true, &arguments) && arguments.leaves == inputs) {
        module->input_tree = t->notes->input_tree;
        module->argument_names = argument_names(t, &arguments);
    } else {
        module->input_tree = p2b_flat_input_tree(ctx, inputs);
        module->argument_names = module->input_names;
        warn_of_flattening(t, "inputs");
    }
    if (p2b_ports_match(t, t->notes->outputs, t->source->graph->outputs) &&
        p2b_read_tree(ctx, t->notes->output_tree, false, &results) && results.leaves == outputs) {
        module->output_tree = t->notes->output_tree;
    } else {
        module->output_tree = p2b_flat_output_tree(ctx, outputs);
        warn_of_flattening(t, "outputs");
    }
}
