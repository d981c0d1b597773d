#include "bridge/ir/module.h"

void p2b_set_property(p2b_module *module, const char *key, const char *value)
{
    module->properties_by_key = module->properties_by_key ? module->properties_by_key : p2b_map_new(module->ctx);
    p2b_property *property = p2b_map_get(module->properties_by_key, key);
    if (!property) {
        p2b_map_put(module->properties_by_key, key, property = P2B_NEW(module->ctx, p2b_property, 1));
        P2B_PUSH(module->ctx, module->properties, property);
    }
    *property = (p2b_property){key, value};
}

p2b_values p2b_values_named(const p2b_module *module, p2b_strings names)
{
    p2b_map *by_name = p2b_map_new(module->ctx);
    p2b_values values = {0};
    P2B_EACH (p2b_node *, node, module->graph->nodes)
        P2B_EACH (p2b_value *, result, p2b_items(&node->result))
            if (result && result->name)
                p2b_map_put(by_name, result->name, result);
    P2B_EACH (const char *, name, names) {
        if (!p2b_map_get(by_name, name))
            p2b_fail(module->ctx, P2B_USAGE,
                     "--outputs: no node of the main graph makes `%s`; `pt2bridge print` shows their names", name);
        P2B_PUSH(module->ctx, values, p2b_map_get(by_name, name));
    }
    return values;
}
