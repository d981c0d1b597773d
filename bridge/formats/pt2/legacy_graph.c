/* Copies an old graph. Higher-order calls get their present form, and constants become inputs. */
#include "bridge/formats/pt2/legacy.h"

static p2b_span subgraph_of(const p2b_copier *c, p2b_span input)
{
    return MEMBER(c, MEMBER(c, MEMBER(c, input, "arg"), "as_graph"), "graph");
}

static void add_constants_of_node(p2b_copier *c, p2b_graph_constants *all, p2b_span node)
{
    for (p2b_json_cursor input = p2b_json_elements(c->ctx, MEMBER(c, node, "inputs"));
         c->major == P2B_OLDEST_SCHEMA && p2b_json_next(&input);) {
        p2b_graph_constants inner = p2b_constants_of_graph(c, subgraph_of(c, input.value));
        for (size_t i = 0; i < inner.count; i++)
            P2B_PUSH(c->ctx, *all, inner.at[i]);
    }
}

p2b_graph_constants p2b_constants_of_graph(p2b_copier *c, p2b_span graph)
{
    p2b_graph_constants *all = p2b_map_get_for(c->found_constants, graph.start);
    if (all || !graph.start || c->major != P2B_OLDEST_SCHEMA)
        return all ? *all : (p2b_graph_constants){0};
    p2b_map_put_for(c->found_constants, graph.start, all = P2B_NEW(c->ctx, p2b_graph_constants, 1));
    for (p2b_json_cursor entry = p2b_json_members(c->ctx, MEMBER(c, graph, "constants")); p2b_json_next(&entry);) {
        const char *key = p2b_format(c->ctx, "lifted_tensor_%zu", c->constant_count++);
        p2b_graph_constant own = {graph.start, p2b_span_text(c->ctx, entry.key), p2b_format(c->ctx, "c_%s", key), key,
                                  p2b_add_graph_constant(c->weights, key, entry.value)};
        P2B_PUSH(c->ctx, *all, own);
    }
    for (p2b_json_cursor node = p2b_json_elements(c->ctx, MEMBER(c, graph, "nodes")); p2b_json_next(&node);)
        add_constants_of_node(c, all, node.value);
    return *all;
}

const char *p2b_constant_name_in(p2b_graph_constant lifted, p2b_span graph)
{
    return lifted.graph == graph.start ? lifted.own_name : lifted.name;
}

static void put_operands(p2b_copier *c, p2b_span list, p2b_graph_constants lifted)
{
    for (p2b_json_cursor item = p2b_json_elements(c->ctx, list); p2b_json_next(&item);)
        PUT(c, "%.*s", SPAN(item.value));
    for (size_t i = 0; i < lifted.count; i++)
        PUT(c, "{name:%s}", lifted.at[i].name);
}

/* Its last list takes the constants. In 2.1, map_impl had a count and then all its operands, one by one. */
static void copy_higher_order_inputs(p2b_copier *c, p2b_span node, bool is_flat_map, bool returns_tuple)
{
    p2b_span inputs = MEMBER(c, node, "inputs");
    p2b_graph_constants lifted = {0};
    add_constants_of_node(c, &lifted, node);
    int64_t count = 0, index = 0, mapped = 0;
    for (p2b_json_cursor input = p2b_json_elements(c->ctx, inputs); p2b_json_next(&input);)
        count++;
    for (p2b_json_cursor input = p2b_json_elements(c->ctx, inputs); p2b_json_next(&input); index++) {
        p2b_span argument = MEMBER(c, input.value, "arg"), graph = subgraph_of(c, input.value);
        if (graph.start) {
            PUT(c,
                "{name:'' arg:{as_graph:{name:%.*s graph:", SPAN(MEMBER(c, MEMBER(c, argument, "as_graph"), "name")));
            p2b_copy_graph(c, graph, lifted, SIZE_MAX, returns_tuple);
            PUT(c, "}}}");
        } else if (is_flat_map && index == 1) {
            mapped = p2b_json_integer(c->ctx, p2b_json_parse(c->ctx, MEMBER(c, argument, "as_int")));
            PUT(c, "{name:'' arg:{as_tensors:[");
        } else if (is_flat_map) {
            PUT(c, "%.*s", SPAN(MEMBER(c, argument, "as_tensor")));
            if (index - 1 == mapped)
                PUT(c, "]}} {name:'' arg:{as_tensors:[");
        } else if (index == count - 1 && lifted.count) {
            PUT(c, "{name:'' arg:{as_tensors:[");
            put_operands(c, MEMBER(c, argument, "as_tensors"), lifted);
            PUT(c, "]}}");
        } else {
            p2b_copy_object(c, input.value);
        }
    }
    if (is_flat_map) {
        put_operands(c, (p2b_span){0}, lifted);
        PUT(c, "]}}");
    }
}

/* Results were once one list, or a bare tensor. Today each is a tensor of a tuple. */
static void copy_higher_order_node(p2b_copier *c, p2b_span node, p2b_span target, bool is_flat_map)
{
    p2b_span outputs = MEMBER(c, node, "outputs"), list = MEMBER(c, ELEMENT(c, outputs, 0), "as_tensors");
    bool returns_tuple = is_flat_map || p2b_span_is(target, "torch.ops.higher_order.cond");
    PUT(c, is_flat_map ? "target:'torch.ops.higher_order.map_impl'" : "target:%.*s", SPAN(target));
    /* The loader would name the call after its operator, which may be its result's name too. */
    PUT(c, "name:%s", p2b_format(c->ctx, "higher_order_call_%zu", c->higher_order_calls++));
    PUT(c, "inputs:[");
    copy_higher_order_inputs(c, node, is_flat_map, returns_tuple);
    PUT(c, "] outputs:");
    if (!list.start || ELEMENT(c, outputs, 1).start) {
        p2b_copy_value(c, (p2b_span){0}, outputs);
    } else {
        PUT(c, "[");
        for (p2b_json_cursor item = p2b_json_elements(c->ctx, list); p2b_json_next(&item);)
            PUT(c, "{as_tensor:%.*s}", SPAN(item.value));
        PUT(c, "]");
    }
    PUT(c, "is_hop_single_tensor_return:%i",
        !returns_tuple && !list.start && !p2b_span_is_bare(MEMBER(c, node, "is_hop_single_tensor_return"), "false"));
}

static void copy_node(p2b_copier *c, p2b_span node)
{
    p2b_span target = MEMBER(c, node, "target");
    bool is_flat_map = p2b_span_is(target, "torch.ops.map_impl");
    bool is_higher_order = is_flat_map || (target.start && p2b_after(target.start, "\"torch.ops.higher_order."));
    PUT(c, "{");
    if (is_higher_order)
        copy_higher_order_node(c, node, target, is_flat_map);
    for (p2b_json_cursor field = p2b_json_members(c->ctx, node); !is_higher_order && p2b_json_next(&field);)
        if (!p2b_span_is(field.key, "metadata"))
            p2b_copy_member(c, field.key, field.value);
    /* Today's loader misreads the rest of what old versions noted. */
    PUT(c, "metadata:{");
    for (p2b_json_cursor note = p2b_json_members(c->ctx, MEMBER(c, node, "metadata")); p2b_json_next(&note);)
        if (c->major == P2B_CURRENT_SCHEMA || p2b_span_is(note.key, "stack_trace") ||
            (c->major > P2B_OLDEST_SCHEMA && p2b_span_is(note.key, "nn_module_stack")))
            p2b_copy_member(c, note.key, note.value);
    PUT(c, "}}");
}

static void copy_inputs(p2b_copier *c, p2b_span graph, p2b_graph_constants lifted, size_t position)
{
    p2b_json_cursor input = p2b_json_elements(c->ctx, MEMBER(c, graph, "inputs"));
    PUT(c, "inputs:[");
    for (size_t index = 0;; index++) {
        bool has_more = p2b_json_next(&input);
        for (size_t i = 0; (index == position || (!has_more && index < position)) && i < lifted.count; i++)
            PUT(c, "{as_tensor:{name:%s}}", p2b_constant_name_in(lifted.at[i], graph));
        if (!has_more)
            break;
        p2b_copy_object(c, input.value);
    }
    PUT(c, "]");
}

void p2b_copy_graph(p2b_copier *c, p2b_span graph, p2b_graph_constants lifted, size_t position, bool returns_tuple)
{
    PUT(c, "{tensor_values:{");
    for (p2b_json_cursor type = p2b_json_members(c->ctx, MEMBER(c, graph, "tensor_values")); p2b_json_next(&type);)
        p2b_copy_member(c, type.key, c->major == P2B_OLDEST_SCHEMA ? MEMBER(c, type.value, "meta") : type.value);
    for (size_t i = 0; i < lifted.count; i++)
        PUT(c, "%s:%p", p2b_constant_name_in(lifted.at[i], graph), lifted.at[i].type);
    PUT(c, "} nodes:[");
    for (p2b_json_cursor node = p2b_json_elements(c->ctx, MEMBER(c, graph, "nodes")); p2b_json_next(&node);)
        copy_node(c, node.value);
    PUT(c, "]");
    copy_inputs(c, graph, lifted, position);
    for (p2b_json_cursor field = p2b_json_members(c->ctx, graph); p2b_json_next(&field);)
        if (p2b_span_is(field.key, "outputs") || p2b_after(field.key.start, "\"sym_") ||
            p2b_span_is(field.key, "custom_obj_values") ||
            (p2b_span_is(field.key, "is_single_tensor_return") && !returns_tuple))
            p2b_copy_member(c, field.key, field.value);
    PUT(c, "}");
}
