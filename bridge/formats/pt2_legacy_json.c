/* Copies a program's JSON, and rewrites what PyTorch spells differently by now. Operators are not looked at. */
#include <stdlib.h>
#include <string.h>

#include "bridge/formats/pt2_expressions.h"
#include "bridge/formats/pt2_legacy.h"
#include "bridge/ir/sym_text.h"

enum {
    OLDEST_SCHEMA = 1, /* PyTorch 2.1's, which differs the most */
    CURRENT_SCHEMA = 8
};

#define OPEN_END (INT64_MAX - 1)

/* One that PyTorch 2.1 kept in a graph. It becomes an input of that graph and of all around it. */
typedef struct {
    const char *graph; /* where that graph's text starts */
    const char *own_name, *name, *key, *type;
} constant;

typedef P2B_VECTOR(constant) constants;

typedef struct {
    p2b_context *ctx;
    p2b_legacy_weights *weights;
    int64_t major;
    p2b_context *symbols; /* apart, since the reader will give them ranges */
    p2b_pt2_writer *expressions;
    p2b_map *equal_symbols, *found_constants;
    size_t constant_count;
    p2b_buffer text;
    size_t higher_order_calls;
} copier;

#define PUT(c, ...) p2b_append((c)->ctx, &(c)->text, __VA_ARGS__)
#define ITEM(c, ...) P2B_JSON_ITEM((c)->ctx, &(c)->text, __VA_ARGS__)
#define SPAN(span) (int)p2b_span_size(span), (span).start

static bool is_word(p2b_span span, const char *word)
{
    return p2b_span_size(span) == strlen(word) && memcmp(span.start, word, strlen(word)) == 0;
}

static bool is_absent(p2b_span span)
{
    return !span.start || is_word(span, "null");
}

static p2b_span member(const copier *c, p2b_span object, const char *key)
{
    p2b_span value;
    P2B_JSON_FIELDS(c->ctx, object, {key, &value, true});
    return is_absent(value) ? (p2b_span){0} : value;
}

static p2b_span element(const copier *c, p2b_span list, int64_t index)
{
    for (p2b_json_cursor item = p2b_json_elements(c->ctx, list); p2b_json_next(&item);)
        if (index-- == 0)
            return item.value;
    return (p2b_span){0};
}

/* PyTorch 2.1 called the sizes that depend on data iN. */
static p2b_sym *read_expression(copier *c, p2b_span string)
{
    char *text = (char *)p2b_span_text(c->ctx, string);
    for (char *at = text; c->major == OLDEST_SCHEMA && (at = strchr(at, 'i')); at++)
        *at = at[1] >= '0' && at[1] <= '9' ? 'u' : 'i';
    p2b_sym *sym = p2b_sym_substitute(p2b_sym_parse(c->symbols, text), c->equal_symbols);
    if (!p2b_has_plain_symbols(sym))
        p2b_fail(c->ctx, P2B_UNSUPPORTED, "the size expression `%.200s` is not supported", text);
    return sym;
}

static void copy_expression(copier *c, p2b_span expression)
{
    bool is_bare = *expression.start == '"';
    p2b_span hint = is_bare ? (p2b_span){0} : member(c, expression, "hint");
    p2b_sym *sym = read_expression(c, is_bare ? expression : member(c, expression, "expr_str"));
    hint = hint.start && *hint.start == '{' ? member(c, hint, "as_int") : hint;
    if (hint.start && sym->dtype == P2B_INT64)
        p2b_note_example(sym, p2b_json_integer(c->ctx, p2b_json_parse(c->ctx, hint)));
    PUT(c, "%s", p2b_number_record(c->expressions, sym));
}

static void copy(copier *c, p2b_span key, p2b_span value);

static void copy_member(copier *c, p2b_span key, p2b_span value)
{
    ITEM(c, "%.*s:", SPAN(key));
    copy(c, key, value);
}

static void copy_object(copier *c, p2b_span object)
{
    p2b_span expression = c->major < CURRENT_SCHEMA ? member(c, object, "as_expr") : (p2b_span){0};
    if (expression.start) {
        copy_expression(c, expression);
        return;
    }
    PUT(c, "{");
    for (p2b_json_cursor field = p2b_json_members(c->ctx, object); p2b_json_next(&field);)
        if (!is_absent(field.value) || !p2b_after(field.key.start, "\"as_")) /* a union once listed every variant */
            copy_member(c, field.key, field.value);
    PUT(c, "}");
}

static void copy(copier *c, p2b_span key, p2b_span value)
{
    if (!value.start)
        p2b_fail(c->ctx, P2B_INVALID, "bad JSON: a field is missing");
    if (p2b_span_is(key, "as_none")) {
        PUT(c, "true");
    } else if (*value.start == '{') {
        copy_object(c, value);
    } else if (*value.start == '[') {
        PUT(c, "[");
        for (p2b_json_cursor item = p2b_json_elements(c->ctx, value); p2b_json_next(&item);) {
            p2b_json_separate(c->ctx, &c->text);
            copy(c, (p2b_span){0}, item.value);
        }
        PUT(c, "]");
    } else if (p2b_span_is(key, "as_tensor") || p2b_span_is(key, "storage_offset")) {
        PUT(c, *value.start == '"' ? "{\"name\":%.*s}" : "{\"as_int\":%.*s}", SPAN(value));
    } else {
        PUT(c, is_word(value, "Infinity") || is_word(value, "-Infinity") || is_word(value, "NaN") ? "\"%.*s\"" : "%.*s",
            SPAN(value));
    }
}

static p2b_span subgraph_of(const copier *c, p2b_span input)
{
    return member(c, member(c, member(c, input, "arg"), "as_graph"), "graph");
}

static constants constants_of_graph(copier *c, p2b_span graph);

static constants constants_of_node(copier *c, p2b_span node)
{
    constants all = {0};
    for (p2b_json_cursor input = p2b_json_elements(c->ctx, member(c, node, "inputs"));
         c->major == OLDEST_SCHEMA && p2b_json_next(&input);) {
        constants inner = constants_of_graph(c, subgraph_of(c, input.value));
        for (size_t i = 0; i < inner.count; i++)
            P2B_PUSH(c->ctx, all, inner.at[i]);
    }
    return all;
}

/* Its own, and then those of the graphs inside it. */
static constants constants_of_graph(copier *c, p2b_span graph)
{
    constants *all = p2b_map_get_for(c->found_constants, graph.start);
    if (all || !graph.start || c->major != OLDEST_SCHEMA)
        return all ? *all : (constants){0};
    p2b_map_put_for(c->found_constants, graph.start, all = P2B_NEW(c->ctx, constants, 1));
    for (p2b_json_cursor entry = p2b_json_members(c->ctx, member(c, graph, "constants")); p2b_json_next(&entry);) {
        const char *key = p2b_format(c->ctx, "lifted_tensor_%zu", c->constant_count++);
        constant own = {graph.start, p2b_json_quote(c->ctx, p2b_span_text(c->ctx, entry.key)),
                        p2b_format(c->ctx, "\"c_%s\"", key), key, p2b_add_graph_constant(c->weights, key, entry.value)};
        P2B_PUSH(c->ctx, *all, own);
    }
    for (p2b_json_cursor node = p2b_json_elements(c->ctx, member(c, graph, "nodes")); p2b_json_next(&node);) {
        constants inner = constants_of_node(c, node.value);
        for (size_t i = 0; i < inner.count; i++)
            P2B_PUSH(c->ctx, *all, inner.at[i]);
    }
    return *all;
}

static const char *name_in(constant lifted, p2b_span graph)
{
    return lifted.graph == graph.start ? lifted.own_name : lifted.name;
}

static void copy_graph(copier *c, p2b_span graph, constants lifted, size_t position, bool returns_tuple);

static void put_operands(copier *c, p2b_span list, constants lifted)
{
    for (p2b_json_cursor item = p2b_json_elements(c->ctx, list); p2b_json_next(&item);)
        ITEM(c, "%.*s", SPAN(item.value));
    for (size_t i = 0; i < lifted.count; i++)
        ITEM(c, "{\"name\":%s}", lifted.at[i].name);
}

/* Its last list takes the constants. In 2.1, map_impl had a count and then all its operands, one by one. */
static void copy_higher_order_inputs(copier *c, p2b_span node, bool is_flat_map, bool returns_tuple)
{
    p2b_span inputs = member(c, node, "inputs");
    constants lifted = constants_of_node(c, node);
    int64_t count = 0, index = 0, mapped = 0;
    for (p2b_json_cursor input = p2b_json_elements(c->ctx, inputs); p2b_json_next(&input);)
        count++;
    for (p2b_json_cursor input = p2b_json_elements(c->ctx, inputs); p2b_json_next(&input); index++) {
        p2b_span argument = member(c, input.value, "arg"), graph = subgraph_of(c, input.value);
        if (graph.start) {
            ITEM(c, "{\"name\":\"\",\"arg\":{\"as_graph\":{\"name\":%.*s,\"graph\":",
                 SPAN(member(c, member(c, argument, "as_graph"), "name")));
            copy_graph(c, graph, lifted, SIZE_MAX, returns_tuple);
            PUT(c, "}}}");
        } else if (is_flat_map && index == 1) {
            mapped = p2b_json_integer(c->ctx, p2b_json_parse(c->ctx, member(c, argument, "as_int")));
            ITEM(c, "{\"name\":\"\",\"arg\":{\"as_tensors\":[");
        } else if (is_flat_map) {
            ITEM(c, "%.*s", SPAN(member(c, argument, "as_tensor")));
            PUT(c, "%s", index - 1 == mapped ? "]}},{\"name\":\"\",\"arg\":{\"as_tensors\":[" : "");
        } else if (index == count - 1 && lifted.count) {
            ITEM(c, "{\"name\":\"\",\"arg\":{\"as_tensors\":[");
            put_operands(c, member(c, argument, "as_tensors"), lifted);
            PUT(c, "]}}");
        } else {
            p2b_json_separate(c->ctx, &c->text);
            copy_object(c, input.value);
        }
    }
    if (is_flat_map) {
        put_operands(c, (p2b_span){0}, lifted);
        PUT(c, "]}}");
    }
}

/* Results were once one list, or a bare tensor. Today each is a tensor of a tuple. */
static void copy_higher_order_node(copier *c, p2b_span node, p2b_span target, bool is_flat_map)
{
    p2b_span outputs = member(c, node, "outputs"), list = member(c, element(c, outputs, 0), "as_tensors");
    bool returns_tuple = is_flat_map || p2b_span_is(target, "torch.ops.higher_order.cond");
    ITEM(c, is_flat_map ? "\"target\":\"torch.ops.higher_order.map_impl\"" : "\"target\":%.*s", SPAN(target));
    /* The loader would name the call after its operator, which may be its result's name too. */
    ITEM(c, "\"name\":\"higher_order_call_%zu\"", c->higher_order_calls++);
    ITEM(c, "\"inputs\":[");
    copy_higher_order_inputs(c, node, is_flat_map, returns_tuple);
    PUT(c, "],\"outputs\":");
    if (!list.start || element(c, outputs, 1).start) {
        copy(c, (p2b_span){0}, outputs);
    } else {
        PUT(c, "[");
        for (p2b_json_cursor item = p2b_json_elements(c->ctx, list); p2b_json_next(&item);)
            ITEM(c, "{\"as_tensor\":%.*s}", SPAN(item.value));
        PUT(c, "]");
    }
    ITEM(c, "\"is_hop_single_tensor_return\":%s",
         p2b_json_boolean(!returns_tuple && !list.start &&
                          !is_word(member(c, node, "is_hop_single_tensor_return"), "false")));
}

static void copy_node(copier *c, p2b_span node)
{
    p2b_span target = member(c, node, "target");
    bool is_flat_map = p2b_span_is(target, "torch.ops.map_impl");
    bool is_higher_order = is_flat_map || (target.start && p2b_after(target.start, "\"torch.ops.higher_order."));
    ITEM(c, "{");
    if (is_higher_order)
        copy_higher_order_node(c, node, target, is_flat_map);
    for (p2b_json_cursor field = p2b_json_members(c->ctx, node); !is_higher_order && p2b_json_next(&field);)
        if (!p2b_span_is(field.key, "metadata"))
            copy_member(c, field.key, field.value);
    /* Today's loader misreads the rest of what old versions noted. */
    ITEM(c, "\"metadata\":{");
    for (p2b_json_cursor note = p2b_json_members(c->ctx, member(c, node, "metadata")); p2b_json_next(&note);)
        if (c->major == CURRENT_SCHEMA || p2b_span_is(note.key, "stack_trace") ||
            (c->major > OLDEST_SCHEMA && p2b_span_is(note.key, "nn_module_stack")))
            copy_member(c, note.key, note.value);
    PUT(c, "}}");
}

static void copy_inputs(copier *c, p2b_span graph, constants lifted, size_t position)
{
    p2b_json_cursor input = p2b_json_elements(c->ctx, member(c, graph, "inputs"));
    ITEM(c, "\"inputs\":[");
    for (size_t index = 0;; index++) {
        bool has_more = p2b_json_next(&input);
        for (size_t i = 0; (index == position || (!has_more && index < position)) && i < lifted.count; i++)
            ITEM(c, "{\"as_tensor\":{\"name\":%s}}", name_in(lifted.at[i], graph));
        if (!has_more)
            break;
        p2b_json_separate(c->ctx, &c->text);
        copy_object(c, input.value);
    }
    PUT(c, "]");
}

/* The `lifted` constants become inputs, from `position` on. */
static void copy_graph(copier *c, p2b_span graph, constants lifted, size_t position, bool returns_tuple)
{
    PUT(c, "{\"tensor_values\":{");
    for (p2b_json_cursor type = p2b_json_members(c->ctx, member(c, graph, "tensor_values")); p2b_json_next(&type);)
        copy_member(c, type.key, c->major == OLDEST_SCHEMA ? member(c, type.value, "meta") : type.value);
    for (size_t i = 0; i < lifted.count; i++)
        ITEM(c, "%s:%s", name_in(lifted.at[i], graph), lifted.at[i].type);
    PUT(c, "},\"nodes\":[");
    for (p2b_json_cursor node = p2b_json_elements(c->ctx, member(c, graph, "nodes")); p2b_json_next(&node);)
        copy_node(c, node.value);
    PUT(c, "]");
    copy_inputs(c, graph, lifted, position);
    for (p2b_json_cursor field = p2b_json_members(c->ctx, graph); p2b_json_next(&field);)
        if (p2b_span_is(field.key, "outputs") || p2b_after(field.key.start, "\"sym_") ||
            p2b_span_is(field.key, "custom_obj_values") ||
            (p2b_span_is(field.key, "is_single_tensor_return") && !returns_tuple))
            copy_member(c, field.key, field.value);
    PUT(c, "}");
}

static p2b_map *pairs_of(const copier *c, p2b_span object)
{
    p2b_map *pairs = p2b_map_new(c->ctx);
    for (p2b_json_cursor pair = p2b_json_members(c->ctx, object); p2b_json_next(&pair);)
        p2b_map_put(pairs, p2b_span_text(c->ctx, pair.key), p2b_span_text(c->ctx, pair.value));
    return pairs;
}

/* Its key, if `names` has the tensor. `*name` is its name, or NULL if the argument is no tensor. */
static const char *key_for(const copier *c, p2b_span argument, const p2b_map *names, const char **name)
{
    p2b_span tensor = member(c, member(c, argument, "as_tensor"), "name");
    const char *text = tensor.start ? p2b_span_text(c->ctx, tensor) : NULL;
    *name = text ? p2b_json_quote(c->ctx, text) : NULL;
    return text ? p2b_map_get(names, text) : NULL;
}

static void put_constant_specs(copier *c, p2b_span graph)
{
    constants lifted = constants_of_graph(c, graph);
    for (size_t i = 0; i < lifted.count; i++)
        ITEM(c, "{\"tensor_constant\":{\"arg\":{\"name\":%s},\"tensor_constant_name\":\"%s\"}}",
             name_in(lifted.at[i], graph), lifted.at[i].key);
}

/* Returns how many inputs come before the first of the user's. */
static size_t put_oldest_input_specs(copier *c, p2b_span graph, p2b_span signature)
{
    p2b_map *parameters = pairs_of(c, member(c, signature, "inputs_to_parameters")),
            *buffers = pairs_of(c, member(c, signature, "inputs_to_buffers"));
    size_t first_user_input = SIZE_MAX, index = 0;
    for (p2b_json_cursor input = p2b_json_elements(c->ctx, member(c, graph, "inputs")); p2b_json_next(&input);
         index++) {
        const char *name, *parameter = key_for(c, input.value, parameters, &name),
                          *buffer = key_for(c, input.value, buffers, &name);
        if (parameter) {
            ITEM(c, "{\"parameter\":{\"arg\":{\"name\":%s},\"parameter_name\":%s}}", name,
                 p2b_json_quote(c->ctx, parameter));
            p2b_map_put(c->weights->parameters, parameter, parameter);
        } else if (buffer) {
            ITEM(c, "{\"buffer\":{\"arg\":{\"name\":%s},\"buffer_name\":%s,\"persistent\":true}}", name,
                 p2b_json_quote(c->ctx, buffer));
        } else {
            if (first_user_input == SIZE_MAX)
                put_constant_specs(c, graph);
            first_user_input = first_user_input == SIZE_MAX ? index : first_user_input;
            ITEM(c, name ? "{\"user_input\":{\"arg\":" : "{\"constant_input\":{\"name\":\"constant_%zu\",\"value\":",
                 index);
            copy_object(c, input.value);
            PUT(c, "}}");
        }
    }
    if (first_user_input == SIZE_MAX)
        put_constant_specs(c, graph);
    return first_user_input;
}

/* Without keyword arguments, the tree was only that of the positional ones. */
static const char *with_keywords(const copier *c, p2b_span string)
{
    const char *text = p2b_span_text(c->ctx, string);
    p2b_span tree = element(c, (p2b_span){text, strchr(text, 0)}, 1), children = member(c, tree, "children_spec");
    if (p2b_span_is(member(c, element(c, children, 0), "type"), "builtins.tuple") &&
        p2b_span_is(member(c, element(c, children, 1), "type"), "builtins.dict") && !element(c, children, 2).start)
        return text;
    return p2b_format(c->ctx,
                      "[1,{\"type\":\"builtins.tuple\",\"context\":\"null\",\"children_spec\":[%.*s,"
                      "{\"type\":\"builtins.dict\",\"context\":\"[]\",\"children_spec\":[]}]}]",
                      SPAN(tree));
}

static size_t put_oldest_signature(copier *c, p2b_span body, p2b_span graph)
{
    p2b_span signature = member(c, body, "signature"), call = member(c, body, "call_spec");
    p2b_map *mutations = pairs_of(c, member(c, signature, "buffers_to_mutate"));
    PUT(c, "\"signature\":{\"input_specs\":[");
    size_t position = put_oldest_input_specs(c, graph, signature);
    PUT(c, "],\"output_specs\":[");
    for (p2b_json_cursor output = p2b_json_elements(c->ctx, member(c, graph, "outputs")); p2b_json_next(&output);) {
        const char *name, *buffer = key_for(c, output.value, mutations, &name);
        if (buffer) {
            ITEM(c, "{\"buffer_mutation\":{\"arg\":{\"name\":%s},\"buffer_name\":%s}}", name,
                 p2b_json_quote(c->ctx, buffer));
            continue;
        }
        ITEM(c, "{\"user_output\":{\"arg\":");
        copy_object(c, output.value);
        PUT(c, "}}");
    }
    PUT(c,
        "]},\"module_call_graph\":[{\"fqn\":\"\",\"signature\":{\"inputs\":[],\"outputs\":[],\"in_spec\":%s,\"out_"
        "spec\":%.*s}}]",
        p2b_json_quote(c->ctx, with_keywords(c, member(c, call, "in_spec"))), SPAN(member(c, call, "out_spec")));
    return position;
}

/* Each constraint is two pairs of an input's name and an axis. */
static void note_equalities(copier *c, p2b_span constraints, p2b_span graph)
{
    p2b_map *types = p2b_map_new(c->ctx);
    for (p2b_json_cursor type = p2b_json_members(c->ctx, member(c, graph, "tensor_values"));
         element(c, constraints, 0).start && p2b_json_next(&type);)
        p2b_map_put(types, p2b_span_text(c->ctx, type.key), p2b_duplicate(c->ctx, &type.value, 1, sizeof type.value));
    for (p2b_json_cursor pair = p2b_json_elements(c->ctx, constraints); p2b_json_next(&pair);) {
        p2b_sym *sizes[2] = {0};
        for (int i = 0; i < 2; i++) {
            const p2b_span place = element(c, pair.value, i),
                           *type = p2b_map_get(types, p2b_span_text(c->ctx, element(c, place, 0)));
            int64_t axis = p2b_json_integer(c->ctx, p2b_json_parse(c->ctx, element(c, place, 1)));
            p2b_span size = type ? element(c, member(c, member(c, *type, "meta"), "sizes"), axis) : (p2b_span){0};
            size = member(c, member(c, size, "as_expr"), "expr_str");
            sizes[i] = size.start ? read_expression(c, size) : NULL;
        }
        if (sizes[0] && sizes[1] && sizes[0] != sizes[1] && sizes[0]->name)
            p2b_map_put_for(c->equal_symbols, sizes[0], sizes[1]);
    }
}

static const char *bound(const copier *c, p2b_span range, const char *key)
{
    p2b_span value = member(c, range, key);
    if (!value.start || memchr(value.start, 'I', p2b_span_size(value)))
        return "null";
    long long number = strtoll(value.start, NULL, 10);
    return number >= OPEN_END || number <= -OPEN_END ? "null" : p2b_format(c->ctx, "%lld", number);
}

/* Old versions also list symbols that occur nowhere, which today's loader warns of. */
static void copy_ranges(copier *c, p2b_span ranges)
{
    p2b_map *written = p2b_map_new(c->ctx);
    ITEM(c, "\"range_constraints\":{");
    for (p2b_json_cursor range = p2b_json_members(c->ctx, ranges); p2b_json_next(&range);) {
        p2b_sym *size = c->major < CURRENT_SCHEMA ? read_expression(c, range.key) : NULL;
        if (size && (p2b_is_static(size) || p2b_map_get_for(written, size) ||
                     (size->name && !p2b_map_get_for(c->expressions->symbol_names, size))))
            continue;
        p2b_map_put_for(written, size, size);
        ITEM(c, "%s:{\"min_val\":%s,\"max_val\":%s}",
             p2b_json_quote(c->ctx, size ? p2b_sym_print(size, NULL) : p2b_span_text(c->ctx, range.key)),
             bound(c, range.value, "min_val"), bound(c, range.value, "max_val"));
    }
    PUT(c, "}");
}

static void note_parameters(copier *c, p2b_span body)
{
    for (p2b_json_cursor spec = p2b_json_elements(c->ctx, member(c, member(c, body, "signature"), "input_specs"));
         p2b_json_next(&spec);) {
        p2b_span key = member(c, member(c, spec.value, "parameter"), "parameter_name");
        if (key.start)
            p2b_map_put(c->weights->parameters, p2b_span_text(c->ctx, key), "");
    }
}

const char *p2b_modernize_program(p2b_legacy_weights *weights, p2b_span program)
{
    p2b_context *ctx = weights->archive->ctx, *symbols = p2b_context_within(ctx);
    copier copying = {ctx, weights, 0, symbols, p2b_expression_writer(symbols), p2b_map_new(ctx), p2b_map_new(ctx)},
           *c = &copying;
    p2b_span body, graph, ranges, version, verifiers, opsets;
    P2B_JSON_FIELDS(ctx, program, {"graph_module", &body}, {"range_constraints", &ranges}, {"schema_version", &version},
                    {"verifiers", &verifiers, true}, {"opset_version", &opsets});
    P2B_JSON_FIELDS(ctx, body, {"graph", &graph});
    c->major =
        p2b_json_integer(ctx, p2b_json_parse(ctx, *version.start == '{' ? member(c, version, "major") : version));
    if (c->major < OLDEST_SCHEMA || c->major > CURRENT_SCHEMA)
        p2b_fail(ctx, P2B_UNSUPPORTED, "the schema has version %lld, and only %d to %d are known", (long long)c->major,
                 OLDEST_SCHEMA, CURRENT_SCHEMA);
    note_equalities(c, member(c, program, "equality_constraints"), graph);
    note_parameters(c, body);
    PUT(c, "{\"schema_version\":{\"major\":%d,\"minor\":14},\"opset_version\":%.*s,", CURRENT_SCHEMA, SPAN(opsets));
    PUT(c, verifiers.start ? "\"verifiers\":%.*s,\"graph_module\":{" : "\"verifiers\":[\"ATEN\"],\"graph_module\":{",
        SPAN(verifiers));
    size_t position = c->major == OLDEST_SCHEMA ? put_oldest_signature(c, body, graph) : 0;
    for (p2b_json_cursor field = p2b_json_members(ctx, body); c->major > OLDEST_SCHEMA && p2b_json_next(&field);)
        if (!p2b_span_is(field.key, "graph"))
            copy_member(c, field.key, field.value);
    ITEM(c, "\"graph\":");
    copy_graph(c, graph, constants_of_graph(c, graph), position, true);
    PUT(c, "}");
    copy_ranges(c, ranges);
    PUT(c, "}");
    return c->text.at;
}
