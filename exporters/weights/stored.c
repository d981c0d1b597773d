/* The module's list of weights, as derived ones join it and others leave. */
#include "bridge/base/names.h"
#include "exporters/weights/derivations.h"
#include "exporters/weights/weights.h"

typedef P2B_VECTOR(p2b_weight *) weights;

/* It is no key of the archive, under either name, even if that weight will be dropped. */
static const char *new_key(p2b_exporter *exporter, const char *base)
{
    const p2b_module *module = exporter->module;
    if (!exporter->keys) {
        exporter->keys = p2b_map_new(module->ctx);
        P2B_EACH (p2b_weight *, weight, module->weights) {
            const char *restored = module->onnx_keys ? p2b_map_get(module->onnx_keys, weight->key) : NULL;
            p2b_claim_name(module->ctx, exporter->keys, weight->key);
            p2b_claim_name(module->ctx, exporter->keys, restored ? restored : weight->key);
        }
    }
    return p2b_unique_name(module->ctx, exporter->keys, base);
}

p2b_weight *p2b_add_derived_weight(p2b_exporter *exporter, p2b_weight weight, const char *suffix)
{
    p2b_context *ctx = exporter->module->ctx;
    weight.key = new_key(exporter, p2b_format(ctx, "%s_%s", weight.sources.at[0], suffix));
    p2b_weight *added = p2b_duplicate(ctx, &weight, 1, sizeof weight);
    P2B_PUSH(ctx, exporter->module->weights, added);
    return added;
}

static const char *how_made(const p2b_value *x, const p2b_weight *source)
{
    const p2b_value *before = p2b_operand_of(x, ONNX_Transpose, 0);
    return before == source->value ? "transposed" : "folded";
}

static void add_sources(p2b_context *ctx, p2b_strings *keys, const p2b_weight *source)
{
    if (!source->sources.count)
        P2B_PUSH(ctx, *keys, source->key);
    P2B_EACH (const char *, key, source->sources)
        P2B_PUSH(ctx, *keys, key);
}

static p2b_value *add_weight(const p2b_call *c, const p2b_value *x, const p2b_derivation *derivation)
{
    const p2b_weight *main = p2b_main_source(derivation, true);
    main = main ? main : p2b_main_source(derivation, false);
    bool is_real = p2b_is_real(x->dtype);
    p2b_weight weight = {NULL, main->kind == P2B_PARAMETER && !is_real ? P2B_BUFFER : main->kind,
                         main->requires_grad && is_real, p2b_constant(c->ctx, derivation->tensor)};
    add_sources(c->ctx, &weight.sources, main);
    P2B_EACH (p2b_weight *, source, derivation->sources)
        if (source != main)
            add_sources(c->ctx, &weight.sources, source);
    const p2b_weight *added = p2b_add_derived_weight(p2b_exporter_of(c), weight, how_made(x, main));
    p2b_note_derived(c, added->value, derivation);
    return added->value;
}

p2b_value *p2b_stored(const p2b_call *c, p2b_value *x)
{
    const p2b_derivation *derivation = x->tensor ? NULL : p2b_derivation_of(c, x);
    if (!derivation)
        return x;
    bool is_small = p2b_tensor_bytes(derivation->tensor) <= p2b_exporter_of(c)->options->fold_limit;
    const p2b_tensor *held =
        is_small && !p2b_main_source(derivation, true) ? p2b_evaluated(c, derivation->tensor, 1) : NULL;
    return held ? p2b_constant(c->ctx, held) : derivation->sources.count ? add_weight(c, x, derivation) : x;
}

void p2b_drop_unused_weights(p2b_exporter *exporter)
{
    p2b_module *module = exporter->module;
    p2b_context *ctx = module->ctx;
    p2b_map *heirs = p2b_map_new(ctx);
    weights kept = {0};
    P2B_EACH (p2b_weight *, weight, module->weights)
        weight->value->uses = 0;
    p2b_count_uses(module->graph);
    for (size_t i = 0; i < module->mutations.count; i++)
        if (module->mutations.at[i].weight)
            module->mutations.at[i].weight->value->uses++;
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (weight->sources.count && weight->value->uses) {
            if (!p2b_map_get(heirs, weight->sources.at[0]))
                p2b_map_put(heirs, weight->sources.at[0], P2B_NEW(ctx, weights, 1));
            weights *own = p2b_map_get(heirs, weight->sources.at[0]);
            P2B_PUSH(ctx, *own, weight);
        }
    P2B_EACH (p2b_weight *, weight, module->weights) {
        const weights *own = p2b_map_get(heirs, weight->key);
        if (!weight->sources.count && weight->value->uses)
            P2B_PUSH(ctx, kept, weight);
        for (size_t i = 0; own && i < own->count; i++) {
            own->at[i]->position = weight->position;
            P2B_PUSH(ctx, kept, own->at[i]);
        }
    }
    module->weights.count = 0;
    P2B_EACH (p2b_weight *, weight, kept)
        P2B_PUSH(ctx, module->weights, weight);
}
