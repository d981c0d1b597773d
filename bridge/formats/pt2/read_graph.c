/* The values and calls in an archive's graph. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/pt2/calls.h"
#include "bridge/formats/pt2/reader.h"
#include "bridge/ops/defined.h"

/* What one name stands for: a recorded type, and from its definition on, a value. */
typedef struct {
    p2b_span record;
    p2b_dtype number; /* what its table holds, unless that is tensors */
    p2b_value *value;
} binding;

typedef struct {
    p2b_context *ctx;
    p2b_type_reader *types;
    p2b_map *origins, *forms;
    int depth;
    p2b_graph *graph;
    p2b_map *bindings;
    bool is_defining;                /* names are new ones: results, or the graph's inputs */
    const char *refusal;             /* why the node being read cannot be represented */
    p2b_memory_format memory_format; /* that it asks for */
    P2B_VECTOR(binding *) untyped;   /* parsing their types at once would free the tree that is being walked */
} reader;

static p2b_graph *read_graph(reader outer, p2b_span text);

static p2b_value *read_name(reader *r, const char *name)
{
    binding *found = p2b_map_get(r->bindings, name);
    if (!found || !found->value != r->is_defining)
        p2b_fail(r->ctx, P2B_INVALID, "the value `%s` %s", name,
                 !found         ? "has no recorded type"
                 : found->value ? "is defined twice"
                                : "is used before it is defined");
    if (r->is_defining) {
        found->value = p2b_text(r->ctx, name);
        P2B_PUSH(r->ctx, r->untyped, found);
    }
    return found->value;
}

static p2b_value *read_union(reader *r, json_object *argument, int depth);

/* What a conversion leaves out or makes a number of. */
static p2b_value *read_word(p2b_context *ctx, const char *variant, json_object *payload)
{
    if (p2b_same_text(variant, "as_device"))
        return p2b_word(ctx, "device", &(p2b_value *){p2b_text(ctx, p2b_read_device(ctx, payload))}, 1);
    if (!p2b_has_word("as_scalar_type as_layout as_memory_format", variant))
        p2b_fail(ctx, P2B_UNSUPPORTED, "the text form lacks arguments of the kind %s", variant);
    long long number = p2b_json_integer(ctx, payload);
    if (!p2b_enum_word(ctx, variant, number))
        p2b_fail(ctx, P2B_UNSUPPORTED, "the text form lacks the number %lld of %s", number, variant);
    return p2b_word(ctx, p2b_enum_word(ctx, variant, number), NULL, 0);
}

static p2b_value *read_variant(reader *r, const char *variant, json_object *payload, int depth)
{
    p2b_context *ctx = r->ctx;
    if (p2b_same_text(variant, "as_tensor"))
        return read_name(r, p2b_json_text_at(ctx, payload, "name"));
    p2b_sym *literal = p2b_read_literal(ctx, variant, payload);
    if (literal)
        return p2b_scalar(ctx, literal);
    if (p2b_has_word("as_ints as_floats as_bools as_strings as_tensors as_optional_tensors as_sym_ints as_sym_floats "
                     "as_sym_bools",
                     variant)) {
        const char *singular = p2b_substring(ctx, variant, strlen(variant) - 1);
        p2b_value *list = p2b_list(ctx, NULL, p2b_json_length(ctx, payload));
        for (size_t i = 0; i < list->count; i++)
            list->items[i] = read_variant(r, singular, json_object_array_get_idx(payload, i), depth);
        return list;
    }
    if (p2b_has_word("as_sym_int as_sym_float as_sym_bool as_optional_tensor", variant))
        return read_union(r, payload, depth + 1);
    if (p2b_same_text(variant, "as_name"))
        return read_name(r, p2b_json_text(ctx, payload));
    if (p2b_same_text(variant, "as_complex") && !r->is_defining)
        return p2b_complex_number(ctx, p2b_json_real(ctx, p2b_json_get(ctx, payload, "real")),
                                  p2b_json_real(ctx, p2b_json_get(ctx, payload, "imag")));
    if (p2b_same_text(variant, "as_string"))
        return p2b_text(ctx, p2b_json_text(ctx, payload));
    if (r->types->is_as_saved && !p2b_same_text(variant, "as_none"))
        return read_word(ctx, variant, payload);
    if (p2b_same_text(variant, "as_scalar_type")) {
        p2b_dtype dtype = p2b_dtype_from_archive(p2b_json_integer(ctx, payload));
        r->refusal = dtype ? r->refusal : "ONNX lacks its dtype";
        return p2b_scalar(ctx, p2b_int(ctx, dtype));
    }
    if (p2b_same_text(variant, "as_memory_format")) {
        int64_t number = p2b_json_integer(ctx, payload);
        if (number < P2B_NO_FORMAT || number > P2B_PRESERVE_FORMAT)
            r->refusal = "its memory format is unknown";
        else
            r->memory_format = (p2b_memory_format)number;
    }
    if (!p2b_has_word("as_none as_device as_layout as_memory_format", variant))
        r->refusal = p2b_format(ctx, "it has an argument of the kind %s", variant);
    return NULL;
}

static p2b_value *read_union(reader *r, json_object *argument, int depth)
{
    const char *variant;
    json_object *payload = p2b_json_variant(r->ctx, argument, &variant);
    if (depth > 1 || (depth && p2b_ends_with(variant, "s")))
        p2b_fail(r->ctx, P2B_INVALID, "an argument holds a misplaced %s", variant);
    return read_variant(r, variant, payload, depth);
}

static p2b_value *read_argument(reader *r, p2b_span argument)
{
    p2b_json_cursor variant = p2b_json_members(r->ctx, argument);
    p2b_span part;
    p2b_json_next(&variant);
    if (p2b_span_is(variant.key, "as_graph") && !r->is_defining) {
        P2B_JSON_FIELDS(r->ctx, variant.value, {"graph", &part});
        return p2b_subgraph(r->ctx, read_graph(*r, part));
    }
    /* Most arguments are one tensor, whose name needs no tree. */
    bool is_tensor = p2b_span_is(variant.key, "as_tensor") && !p2b_json_next(&variant);
    if (is_tensor)
        P2B_JSON_FIELDS(r->ctx, variant.value, {"name", &part});
    p2b_value *value =
        is_tensor ? read_name(r, p2b_span_text(r->ctx, part)) : read_union(r, p2b_json_parse(r->ctx, argument), 0);
    P2B_EACH (binding *, found, r->untyped) {
        const char *name = found->value->text;
        *found->value = *(found->number ? p2b_read_scalar_type : p2b_read_tensor_type)(r->types, found->record);
        found->value->dtype = found->number && r->types->is_as_saved ? found->number : found->value->dtype;
        found->value->name = name;
    }
    r->untyped.count = 0;
    return value;
}

static p2b_values read_arguments(reader *r, p2b_span list, bool is_defining)
{
    p2b_values values = {0};
    r->is_defining = is_defining;
    for (p2b_json_cursor item = p2b_json_elements(r->ctx, list); p2b_json_next(&item);)
        P2B_PUSH(r->ctx, values, read_argument(r, item.value));
    r->is_defining = false;
    return values;
}

static const p2b_op_form *form_of(const reader *r, const char *name)
{
    const p2b_op_form *known = p2b_map_get(r->forms, name);
    if (!known) {
        p2b_op_form form = p2b_find_defined_op(r->ctx, name);
        p2b_map_put(r->forms, name, known = p2b_duplicate(r->ctx, &form, 1, sizeof form));
    }
    return known;
}

/* The stack is "key,path,type" for each module, outermost first, between semicolons. */
static const char *innermost_module(p2b_context *ctx, const char *stack)
{
    const char *last = strrchr(stack, ';'), *path = strchr(last ? last : stack, ',');
    return path ? p2b_substring(ctx, path + 1, strcspn(path + 1, ",")) : "";
}

/* A frame is `File "PATH", line N, in NAME`. The user's own code says more than PyTorch's. */
static const char *innermost_line(p2b_context *ctx, const char *trace)
{
    static const char BEFORE_PATH[] = "File \"", BEFORE_NUMBER[] = "\", line ";
    const char *best = "";
    bool is_users = false;
    for (const char *at = trace; (at = strstr(at, BEFORE_PATH));) {
        const char *path = at + strlen(BEFORE_PATH);
        at = path + strcspn(path, "\"");
        const char *number = p2b_after(at, BEFORE_NUMBER);
        bool is_pytorchs = p2b_holds(path, at, "/torch/") || p2b_holds(path, at, "\\torch\\");
        if (number && !(is_pytorchs && is_users)) {
            best = p2b_format(ctx, "%.*s:%.*s", (int)(at - path), path, (int)strspn(number, "0123456789"), number);
            is_users = !is_pytorchs;
        }
    }
    return best;
}

/* `known` keeps what earlier nodes gave. */
static const char *summarize(p2b_context *ctx, p2b_map *known, p2b_span text,
                             const char *(*summary_of)(p2b_context *, const char *))
{
    if (!text.start || *text.start != '"')
        return NULL;
    const char **summary = (const char **)p2b_map_slot(known, text.start, p2b_span_size(text));
    if (!*summary)
        *summary = summary_of(ctx, p2b_span_text(ctx, text));
    return **summary ? *summary : NULL;
}

static bool is_access(const p2b_saved_call *call)
{
    return p2b_same_text(call->origin->operator_name, "export.access_subclass_inner_tensor.default") &&
           call->arguments.count == 2 && p2b_is_kind(call->arguments.at[1], P2B_TEXT) && call->results.count == 1 &&
           p2b_is_kind(call->results.at[0], P2B_TENSOR);
}

static void read_node(reader *r, p2b_span text)
{
    p2b_context *ctx = r->ctx;
    p2b_span target, inputs, outputs, metadata, modules, trace, is_single, name, argument;
    P2B_JSON_FIELDS(ctx, text, {"target", &target}, {"inputs", &inputs}, {"outputs", &outputs},
                    {"metadata", &metadata, true}, {"is_hop_single_tensor_return", &is_single, true});
    p2b_saved_call call = {ctx, P2B_NEW(ctx, p2b_origin, 1)};
    const char *spelled = p2b_span_text(ctx, target), *shorter = p2b_after(spelled, "torch.ops.");
    bool has_subgraph = false;
    r->refusal = NULL;
    r->memory_format = P2B_NO_FORMAT;
    call.origin->operator_name = shorter ? shorter : spelled;
    P2B_JSON_FIELDS(ctx, metadata, {"nn_module_stack", &modules, true}, {"stack_trace", &trace, true});
    call.origin->module_path = summarize(ctx, r->origins, modules, innermost_module);
    call.origin->source_line = summarize(ctx, r->origins, trace, innermost_line);
    for (p2b_json_cursor input = p2b_json_elements(ctx, inputs); p2b_json_next(&input);) {
        P2B_JSON_FIELDS(ctx, input.value, {"name", &name}, {"arg", &argument});
        const char *keyword = p2b_span_text(ctx, name);
        p2b_value *value = read_argument(r, argument);
        p2b_add_argument(&call, shorter || !r->types->is_as_saved ? keyword : "", value);
        has_subgraph |= p2b_is_kind(value, P2B_GRAPH);
    }
    call.results = read_arguments(r, outputs, true);
    call.refusal = r->refusal;
    call.memory_format = r->memory_format;
    if (r->types->is_as_saved)
        p2b_keep_call(&call, has_subgraph && !p2b_span_is_bare(is_single, "false"), r->graph);
    else if (is_access(&call))
        P2B_PUSH(ctx, r->types->accesses,
                 ((p2b_access){call.arguments.at[0], call.results.at[0], call.arguments.at[1]->text}));
    else
        p2b_bind_call(&call, *form_of(r, call.origin->operator_name), r->graph);
}

static void index_types(reader *r, p2b_span table, p2b_dtype number)
{
    for (p2b_json_cursor entry = p2b_json_members(r->ctx, table); p2b_json_next(&entry);)
        p2b_map_put(r->bindings, p2b_span_text(r->ctx, entry.key),
                    p2b_duplicate(r->ctx, &(binding){entry.value, number}, 1, sizeof(binding)));
}

static p2b_values read_boundary(reader *r, p2b_span list, bool is_inputs)
{
    r->refusal = NULL;
    p2b_values values = read_arguments(r, list, is_inputs);
    P2B_EACH (p2b_value *, value, values)
        if (p2b_is_kind(value, P2B_LIST) || p2b_is_kind(value, P2B_GRAPH) ||
            (is_inputs && p2b_is_kind(value, P2B_WORD)))
            r->refusal = "it is not one tensor or number";
    if (r->refusal)
        p2b_fail(r->ctx, P2B_UNSUPPORTED, "a graph's %s cannot be converted: %s", is_inputs ? "input" : "output",
                 r->refusal);
    return values;
}

static p2b_graph *read_graph(reader outer, p2b_span text)
{
    p2b_context *ctx = outer.ctx;
    reader r = {
        ctx, outer.types, outer.origins, outer.forms, outer.depth + 1, P2B_NEW(ctx, p2b_graph, 1), p2b_map_new(ctx)};
    if (r.depth > P2B_MAX_GRAPH_DEPTH)
        p2b_fail(ctx, P2B_INVALID, "graphs are nested past the limit of %d levels", P2B_MAX_GRAPH_DEPTH);
    p2b_span inputs, outputs, nodes, tensors, integers, truths, reals, is_single;
    P2B_JSON_FIELDS(ctx, text, {"inputs", &inputs}, {"outputs", &outputs}, {"nodes", &nodes},
                    {"tensor_values", &tensors}, {"sym_int_values", &integers, true},
                    {"sym_bool_values", &truths, true}, {"sym_float_values", &reals, true},
                    {"is_single_tensor_return", &is_single, true});
    index_types(&r, tensors, P2B_NO_DTYPE);
    index_types(&r, integers, P2B_INT64);
    index_types(&r, truths, P2B_BOOL);
    index_types(&r, reals, P2B_DOUBLE);
    r.graph->inputs = read_boundary(&r, inputs, true);
    for (p2b_json_cursor node = p2b_json_elements(ctx, nodes); p2b_json_next(&node);)
        read_node(&r, node.value);
    r.graph->outputs = read_boundary(&r, outputs, false);
    r.graph->returns_bare_value =
        r.types->is_as_saved && r.depth > 1 && r.graph->outputs.count == 1 && p2b_span_is_bare(is_single, "true");
    return r.graph;
}

p2b_graph *p2b_read_graph(p2b_type_reader *types, p2b_span graph)
{
    return read_graph((reader){types->ctx, types, p2b_map_new(types->ctx), p2b_map_new(types->ctx)}, graph);
}
