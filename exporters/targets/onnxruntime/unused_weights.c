/* ONNX Runtime warns of each stored tensor that no node reads, such as a batch norm's count of batches. A Shape node
 * reads it, and a runtime folds that away while it loads the model. */
#include "exporters/targets/onnxruntime/onnxruntime.h"

void p2b_read_unused_weights(p2b_exporter *exporter)
{
    static const p2b_origin ORIGIN = {"an unused weight", "unused"};
    p2b_module *module = exporter->module;
    p2b_call c = {module->ctx, &exporter->builder, &(p2b_node){.origin = &ORIGIN}};
    exporter->builder.graph = module->graph;
    P2B_EACH (p2b_weight *, weight, module->weights)
        weight->value->uses = 0;
    p2b_count_uses(module->graph);
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (!weight->value->uses) {
            p2b_value *shape = p2b_shaped(ONNX(&c, Shape, weight->value), p2b_repeated(&c, 1, p2b_rank(weight->value)));
            shape->producer->must_stay = true;
            p2b_place(c.ctx, shape);
        }
}
