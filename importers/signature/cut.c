/* --outputs: the model up to some of its values. */
#include "bridge/passes/passes.h"
#include "importers/driver/translation.h"

static void note_read(void *is_read, p2b_value *value)
{
    p2b_map_put_for(is_read, value, value);
}

void p2b_cut_model(p2b_module *source, p2b_strings names)
{
    p2b_map *is_read = p2b_map_new(source->ctx);
    source->graph->outputs = p2b_values_named(source, names);
    p2b_drop_unused_nodes(source);
    p2b_visit_graph(source->graph, NULL, note_read, is_read);
    size_t kept = 0;
    P2B_EACH (p2b_weight *, weight, source->weights)
        if (p2b_map_get_for(is_read, weight->value))
            source->weights.at[kept++] = weight;
    source->weights.count = kept;
}
