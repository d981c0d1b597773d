/* ONNX Runtime warns of each stored tensor that no node reads, such as a batch norm's count of batches. A Shape node
 * reads it, and a runtime folds that away while it loads the model. */
#include "exporters/builder/late_nodes.h"
#include "exporters/targets/onnxruntime/onnxruntime.h"

static void note_read(void *read, p2b_value *value)
{
    if (value->kind == P2B_TENSOR && value->tensor)
        p2b_map_put_for(read, value, value);
}

static void note_reads(p2b_map *read, const p2b_graph *graph)
{
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_visit(output, note_read, read);
    P2B_EACH (p2b_node *, node, graph->nodes)
        for (size_t i = 0; i < node->argument_count; i++) {
            p2b_visit(node->arguments[i], note_read, read);
            if (p2b_graph_argument(node, i))
                note_reads(read, p2b_graph_argument(node, i));
        }
}

void p2b_read_unused_weights(p2b_module *module)
{
    static const p2b_origin ORIGIN = {"an unused weight", "unused"};
    p2b_context *ctx = module->ctx;
    p2b_map *read = p2b_map_new(ctx);
    note_reads(read, module->graph);
    P2B_EACH (p2b_weight *, weight, module->weights) {
        if (p2b_map_get_for(read, weight->value))
            continue;
        note_read(read, weight->value);
        p2b_node *reader = p2b_node_beside(ctx, &(p2b_node){.origin = &ORIGIN, .graph = module->graph}, ONNX_Shape,
                                           (p2b_values){&weight->value, 1}, p2b_typed(ctx, P2B_INT64, (p2b_sizes){0}));
        reader->must_stay = true;
        P2B_PUSH(ctx, module->graph->nodes, reader);
    }
}
