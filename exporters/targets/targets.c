#include "exporters/targets/targets.h"

#include "bridge/passes/passes.h"
#include "exporters/targets/onnxruntime/onnxruntime.h"

const p2b_target *p2b_target_for(p2b_context *ctx, const p2b_options *options)
{
    static const p2b_target ANY = {"ONNX Runtime", ""}, ONNXRUNTIME = {"ONNX Runtime", "", .fusing_opset = 23};
    static const p2b_target *const TARGETS[] = {
        [P2B_ANY_RUNTIME] = &ANY,   [P2B_ONNXRUNTIME] = &ONNXRUNTIME, [P2B_OPENVINO] = &p2b_openvino,
        [P2B_OPENCV] = &p2b_opencv, [P2B_TRACT] = &p2b_tract,         [P2B_TENSORRT] = &p2b_tensorrt,
    };
    p2b_target *target = p2b_duplicate(ctx, TARGETS[options->target], 1, sizeof *target);
    if (target->newest_opset && options->opset > target->newest_opset)
        p2b_fail(ctx, P2B_UNSUPPORTED, "--opset %d: %s takes opsets up to %d", options->opset, target->name,
                 target->newest_opset);
    target->formulas = p2b_onnxruntime_formulas;
    target->has_kernel = p2b_can_run;
    return target;
}

static void rewrite(p2b_exporter *exporter, const p2b_rewrite *rewrites, void (*finish)(p2b_call *c, p2b_graph *graph))
{
    if (!rewrites)
        return;
    p2b_rewrite_model(exporter, (p2b_pass){rewrites, .leave = finish, .revisits = true, .counts_uses = true});
    p2b_merge_equal_nodes(exporter->module);
    p2b_drop_unused_nodes(exporter->module);
}

void p2b_rewrite_for_target(p2b_exporter *exporter)
{
    p2b_rewrite_model(exporter, (p2b_pass){p2b_portable_forms});
    if (exporter->target->rewrites)
        p2b_drop_unused_nodes(exporter->module);
    rewrite(exporter, exporter->target->rewrites, NULL);
}

static bool has_few(const p2b_call *c, const p2b_value *x)
{
    return x->sizes.at && p2b_is_single(c, x);
}

/* One number in float64 is arithmetic on sizes, or a Python float. */
static void refuse_if_lacking(void *call, p2b_value *x)
{
    const p2b_call *c = call;
    const char *name = p2b_exporter_of(c)->target->name;
    if (x->kind != P2B_TENSOR)
        return;
    bool is_port = c->node->origin == &P2B_BOUNDARY;
    if (x->dtype == P2B_DOUBLE && (is_port || !has_few(c, x)) && p2b_target_lacks(c, "float64"))
        p2b_refuse(c, "it needs float64, which %s would compute in float32 or not at all", name);
    if (x->dtype == P2B_BFLOAT16 && p2b_target_lacks(c, "bfloat16"))
        p2b_refuse(c, "%s has no bfloat16; --precision can choose another dtype", name);
    if (x->sizes.at && p2b_is_empty(c, x) && p2b_target_lacks(c, "empty"))
        p2b_refuse(c, "it has a tensor without elements, which %s gets wrong", name);
}

static p2b_value *refuse_what_is_lacking(p2b_call *c)
{
    if (p2b_target_lacks(c, c->node->op->name))
        p2b_refuse(c, "%s has no %s that works", p2b_exporter_of(c)->target->name, c->node->op->name);
    for (size_t i = 0; i < p2b_input_count(c->node); i++)
        p2b_visit(c->node->arguments[i], refuse_if_lacking, c);
    p2b_visit(c->node->result, refuse_if_lacking, c);
    return NULL;
}

static void refuse_outputs(void *call)
{
    P2B_EACH (p2b_value *, output, p2b_exporter_of(call)->module->graph->outputs)
        p2b_visit(output, refuse_if_lacking, call);
}

void p2b_finish_for_target(p2b_exporter *exporter)
{
    static const p2b_rewrite REFUSALS[] = {{refuse_what_is_lacking}, {0}};
    p2b_call c = {exporter->module->ctx, &exporter->builder, &(p2b_node){.origin = &P2B_BOUNDARY}};
    rewrite(exporter, exporter->target->last_rewrites, exporter->target->finish);
    if (!*exporter->target->lacks)
        return;
    p2b_rewrite_model(exporter, (p2b_pass){REFUSALS});
    if (!c.ctx->refusals.count)
        p2b_note_if_refused(c.ctx, c.node, refuse_outputs, &c);
}
