/* --keep-float. */
#include "bridge/platform/system.h"
#include "exporters/weights/weights.h"

void p2b_find_kept_weights(p2b_exporter *exporter)
{
    const p2b_module *module = exporter->module;
    p2b_strings patterns = exporter->options->kept_floats;
    if (patterns.count && !p2b_is_lossy(exporter->options))
        p2b_fail(module->ctx, P2B_USAGE, "--keep-float needs --precision or --quantize");
    exporter->kept_keys = p2b_map_new(module->ctx);
    P2B_EACH (const char *, pattern, patterns) {
        bool is_used = false;
        P2B_EACH (p2b_weight *, weight, module->weights)
            if (p2b_matches_glob(pattern, weight->key)) {
                is_used = true;
                p2b_map_put(exporter->kept_keys, (weight->tied_to ? weight->tied_to : weight)->key, weight);
            }
        if (!is_used)
            p2b_fail(module->ctx, P2B_USAGE,
                     "--keep-float `%s` matches no key; a pattern such as `head.*` must match a whole one, and "
                     "`pt2bridge inspect` lists them",
                     pattern);
    }
}

bool p2b_is_kept_float(const p2b_exporter *exporter, const p2b_weight *weight)
{
    bool is_kept = p2b_map_get(exporter->kept_keys, weight->key);
    P2B_EACH (const char *, source, weight->sources)
        is_kept |= p2b_map_get(exporter->kept_keys, source) != NULL;
    return is_kept;
}
