/* The signature of PyTorch 2.1, which had tables of names in place of specs, and equalities between sizes. */
#include "bridge/formats/pt2/legacy.h"
#include "bridge/formats/pt2/pytree.h"
#include "bridge/formats/pt2/write.h"

/* Its key, if `names` has the tensor. `*name` is its name, or NULL if the argument is no tensor. */
static const char *key_for(const p2b_copier *c, p2b_span argument, const p2b_map *names, const char **name)
{
    p2b_span tensor = MEMBER(c, MEMBER(c, argument, "as_tensor"), "name");
    *name = tensor.start ? p2b_span_text(c->ctx, tensor) : NULL;
    return *name ? p2b_map_get(names, *name) : NULL;
}

static void put_constant_specs(p2b_copier *c, p2b_span graph)
{
    p2b_graph_constants lifted = p2b_constants_of_graph(c, graph);
    for (size_t i = 0; i < lifted.count; i++)
        p2b_put_weight_spec(c->ctx, &c->json, &(p2b_weight){lifted.at[i].key, P2B_TENSOR_CONSTANT},
                            p2b_constant_name_in(lifted.at[i], graph));
}

/* Returns how many inputs come before the first of the user's. */
static size_t put_oldest_input_specs(p2b_copier *c, p2b_span graph, p2b_span signature)
{
    p2b_map *parameters = p2b_span_pairs(c->ctx, MEMBER(c, signature, "inputs_to_parameters")),
            *buffers = p2b_span_pairs(c->ctx, MEMBER(c, signature, "inputs_to_buffers"));
    size_t first_user_input = SIZE_MAX, index = 0;
    for (p2b_json_cursor input = p2b_json_elements(c->ctx, MEMBER(c, graph, "inputs")); p2b_json_next(&input);
         index++) {
        const char *name, *parameter = key_for(c, input.value, parameters, &name),
                          *buffer = key_for(c, input.value, buffers, &name);
        if (parameter) {
            p2b_put_weight_spec(c->ctx, &c->json, &(p2b_weight){parameter, P2B_PARAMETER}, name);
            p2b_map_put(c->weights->parameters, parameter, parameter);
        } else if (buffer) {
            p2b_put_weight_spec(c->ctx, &c->json, &(p2b_weight){buffer, P2B_BUFFER}, name);
        } else {
            if (first_user_input == SIZE_MAX)
                put_constant_specs(c, graph);
            first_user_input = first_user_input == SIZE_MAX ? index : first_user_input;
            PUT(c, name ? "{user_input:{arg:" : "{constant_input:{name:%s value:",
                p2b_format(c->ctx, "constant_%zu", index));
            p2b_copy_object(c, input.value);
            PUT(c, "}}");
        }
    }
    if (first_user_input == SIZE_MAX)
        put_constant_specs(c, graph);
    return first_user_input;
}

/* Without keyword arguments, the tree was only that of the positional ones. */
static const char *with_keywords(const p2b_copier *c, p2b_span string)
{
    const char *text = p2b_span_text(c->ctx, string);
    p2b_span tree = ELEMENT(c, p2b_span_of(text), 1), children = MEMBER(c, tree, "children_spec");
    if (p2b_span_is(MEMBER(c, ELEMENT(c, children, 0), "type"), "builtins.tuple") &&
        p2b_span_is(MEMBER(c, ELEMENT(c, children, 1), "type"), "builtins.dict") && !ELEMENT(c, children, 2).start)
        return text;
    return p2b_input_tree(c->ctx, p2b_json_new(c->ctx, "%.*s", SPAN(tree)));
}

size_t p2b_put_oldest_signature(p2b_copier *c, p2b_span body, p2b_span graph)
{
    p2b_span signature = MEMBER(c, body, "signature"), call = MEMBER(c, body, "call_spec");
    p2b_map *mutations = p2b_span_pairs(c->ctx, MEMBER(c, signature, "buffers_to_mutate"));
    PUT(c, "signature:{input_specs:[");
    size_t position = put_oldest_input_specs(c, graph, signature);
    PUT(c, "] output_specs:[");
    for (p2b_json_cursor output = p2b_json_elements(c->ctx, MEMBER(c, graph, "outputs")); p2b_json_next(&output);) {
        const char *name, *buffer = key_for(c, output.value, mutations, &name);
        if (buffer) {
            p2b_put_mutation_spec(c->ctx, &c->json, &(p2b_weight){buffer, P2B_BUFFER}, buffer, name);
            continue;
        }
        PUT(c, "{user_output:{arg:");
        p2b_copy_object(c, output.value);
        PUT(c, "}}");
    }
    PUT(c, "]} module_call_graph:[{fqn:'' signature:{inputs:[] outputs:[] in_spec:%s out_spec:%.*s}}]",
        with_keywords(c, MEMBER(c, call, "in_spec")), SPAN(MEMBER(c, call, "out_spec")));
    return position;
}

/* Each constraint is two pairs of an input's name and an axis. */
void p2b_note_equalities(p2b_copier *c, p2b_span constraints, p2b_span graph)
{
    p2b_map *types = p2b_map_new(c->ctx);
    for (p2b_json_cursor type = p2b_json_members(c->ctx, MEMBER(c, graph, "tensor_values"));
         ELEMENT(c, constraints, 0).start && p2b_json_next(&type);)
        p2b_map_put(types, p2b_span_text(c->ctx, type.key), p2b_duplicate(c->ctx, &type.value, 1, sizeof type.value));
    for (p2b_json_cursor pair = p2b_json_elements(c->ctx, constraints); p2b_json_next(&pair);) {
        p2b_sym *sizes[2] = {0};
        for (int i = 0; i < 2; i++) {
            const p2b_span place = ELEMENT(c, pair.value, i),
                           *type = p2b_map_get(types, p2b_span_text(c->ctx, ELEMENT(c, place, 0)));
            int64_t axis = p2b_json_integer(c->ctx, p2b_json_parse(c->ctx, ELEMENT(c, place, 1)));
            p2b_span size = type ? ELEMENT(c, MEMBER(c, MEMBER(c, *type, "meta"), "sizes"), axis) : (p2b_span){0};
            size = MEMBER(c, MEMBER(c, size, "as_expr"), "expr_str");
            sizes[i] = size.start ? p2b_read_old_expression(c, size) : NULL;
        }
        if (sizes[0] && sizes[1] && sizes[0] != sizes[1] && sizes[0]->name)
            p2b_map_put_for(c->equal_symbols, sizes[0], sizes[1]);
    }
}
