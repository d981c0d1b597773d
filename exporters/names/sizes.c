/* Runtimes take sizes of one name to be equal, so a name stands for one expression, and an expression has one name. */
#include "exporters/names/names.h"

static _Noreturn void fail_flag(p2b_context *ctx, p2b_dim_name dim, const char *problem)
{
    p2b_fail(ctx, P2B_USAGE, "--dim-name %s:%lld=%s: %s", dim.input, (long long)dim.axis, dim.name, problem);
}

/* By its name in the model or, failing that, in the archive. An output has only the first. */
static const p2b_value *find_input(const p2b_module *module, p2b_dim_name dim)
{
    const p2b_value *found = NULL;
    p2b_buffer known = {0};
    p2b_append(module->ctx, &known, "there is no such input; the model has");
    P2B_EACH (p2b_value *, input, module->graph->inputs) {
        if (!p2b_is_fed(input))
            continue;
        if (p2b_same_text(input->name, dim.input))
            return input;
        found = p2b_same_text(module->input_names.at[input_index], dim.input) ? input : found;
        p2b_append(module->ctx, &known, " `%s`", input->name);
    }
    P2B_EACH (p2b_value *, output, module->graph->outputs)
        found = !found && p2b_is_kind(output, P2B_TENSOR) && p2b_same_text(output->name, dim.input) ? output : found;
    if (!found)
        fail_flag(module->ctx, dim, known.at);
    return found;
}

static p2b_sym *find_size(const p2b_module *module, p2b_dim_name dim)
{
    p2b_context *ctx = module->ctx;
    p2b_sizes sizes = find_input(module, dim)->sizes;
    if (dim.axis < -sizes.count || dim.axis >= sizes.count)
        fail_flag(ctx, dim, p2b_format(ctx, "the input has %d axes", sizes.count));
    p2b_sym *size = sizes.at[dim.axis < 0 ? dim.axis + sizes.count : dim.axis];
    if (p2b_is_static(size))
        fail_flag(ctx, dim,
                  p2b_format(ctx, "that size is fixed at %lld; export the program with dynamic_shapes to free it",
                             (long long)size->min));
    return size;
}

void p2b_name_sizes(p2b_module *module, const p2b_options *options)
{
    p2b_context *ctx = module->ctx;
    p2b_map *sizes_by_name = p2b_map_new(ctx);
    module->size_names = module->size_names ? module->size_names : p2b_map_new(ctx);
    p2b_map *chosen = p2b_map_new(ctx);
    for (size_t i = 0; i < options->dim_names.count; i++) {
        p2b_dim_name dim = options->dim_names.at[i];
        p2b_sym *size = find_size(module, dim), *namesake = p2b_map_get(sizes_by_name, dim.name);
        const char *earlier = p2b_map_get_for(chosen, size);
        if (earlier && !p2b_same_text(earlier, dim.name))
            fail_flag(ctx, dim, p2b_format(ctx, "that size always equals the one called `%s`", earlier));
        if (namesake && namesake != size)
            fail_flag(ctx, dim, "another size has that name, and the program lets the two differ");
        p2b_map_put(sizes_by_name, dim.name, size);
        p2b_map_put_for(chosen, size, dim.name);
        p2b_map_put_for(module->size_names, size, dim.name);
    }
}
