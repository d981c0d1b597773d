#include "bridge/formats/pt2/read_graph.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/report.h"
#include "bridge/base/text.h"
#include "bridge/formats/pt2/large_integers.h"
#include "bridge/formats/pt2/read_origin.h"
#include "bridge/ir/module.h"
#include "bridge/ir/sym_text.h"
#include "bridge/ops/build.h"
#include "bridge/ops/defined.h"

/* What one name stands for: a recorded type, and from its definition on, a value. */
typedef struct {
    p2b_span record;
    bool is_tensor;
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
        /* Its type is read later: parsing that now would free the tree that is being walked. */
        found->value = p2b_text(r->ctx, name);
    }
    return found->value;
}

static void give_types(reader *r, p2b_value *defined)
{
    P2B_EACH (p2b_value *, item, p2b_items(&defined)) {
        binding *found = p2b_is_kind(item, P2B_TEXT) ? p2b_map_get(r->bindings, item->text) : NULL;
        if (p2b_is_kind(item, P2B_LIST))
            give_types(r, item);
        if (!found || found->value != item)
            continue;
        const char *name = item->text;
        *item = *(found->is_tensor ? p2b_read_tensor_type : p2b_read_scalar_type)(r->types, found->record);
        item->name = name;
    }
}

static p2b_value *read_union(reader *r, json_object *argument, int depth);

/* No expression is complex, so such a Python number is a constant of rank 0. No other one is complex and in memory. */
static p2b_value *read_complex_number(p2b_context *ctx, json_object *payload)
{
    p2b_tensor *number = p2b_tensor_new(ctx, P2B_COMPLEX128, 0, &(int64_t){0});
    double *parts = number->elements;
    parts[0] = p2b_json_real(ctx, p2b_json_get(ctx, payload, "real"));
    parts[1] = p2b_json_real(ctx, p2b_json_get(ctx, payload, "imag"));
    return p2b_constant(ctx, number);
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
        return read_complex_number(ctx, payload);
    if (p2b_same_text(variant, "as_string"))
        return p2b_text(ctx, p2b_json_text(ctx, payload));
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
    if (r->is_defining)
        give_types(r, value);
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

/* A node as the archive has it. */
typedef struct {
    const p2b_origin *origin;
    p2b_strings names;
    p2b_values arguments, results;
} statement;

/* NULL if the statement is no arithmetic on sizes that we know. */
static p2b_sym *evaluate(reader *r, const statement *s)
{
    const char *name = s->origin->operator_name;
    p2b_value *first = s->arguments.count ? s->arguments.at[0] : NULL;
    P2B_VECTOR(p2b_sym *) numbers = {0};
    for (size_t i = 0; i < s->arguments.count; i++)
        P2B_EACH (p2b_value *, item, p2b_items(&s->arguments.at[i]))
            if (p2b_is_kind(item, P2B_SCALAR))
                P2B_PUSH(r->ctx, numbers, item->scalar);
    if ((r->refusal = p2b_settle_large_operands(name, numbers.at, numbers.count)))
        return NULL;
    if (!p2b_is_kind(first, P2B_TENSOR)) {
        bool is_python = p2b_after(name, "_operator.") || p2b_after(name, "math.") || p2b_after(name, "torch.");
        return is_python ? p2b_sym_call(strrchr(name, '.') + 1, numbers.at, numbers.count) : NULL;
    }
    if (p2b_same_text(name, "aten.sym_numel.default"))
        return p2b_sizes_product(r->ctx, first->sizes);
    if (first->layout && p2b_same_text(name, "aten.sym_storage_offset.default"))
        return first->layout->offset;
    bool is_size = p2b_same_text(name, "aten.sym_size.int");
    if (numbers.count != 1 || !first->sizes.count ||
        !(is_size || (first->layout && p2b_same_text(name, "aten.sym_stride.int"))))
        return NULL;
    p2b_call call = {r->ctx};
    int axis = p2b_axis(&call, p2b_static(&call, numbers.at[0], "the axis of a size"), first->sizes.count);
    return (is_size ? first->sizes : first->layout->strides).at[axis];
}

static void bind_by_name(reader *r, p2b_node *node, const statement *s)
{
    const p2b_schema *schema = p2b_schema_of(r->ctx, node->op);
    for (size_t i = 0; i < s->arguments.count; i++) {
        const char *name = s->names.at[i];
        int index = p2b_find_parameter(schema, name);
        if (index < 0 && p2b_same_text(name, "self") && p2b_find_parameter(schema, "input") == 0)
            index = 0; /* as the in-place form calls it */
        if (index >= 0)
            node->arguments[index] = s->arguments.at[i];
        else if (p2b_same_text(name, "out") && p2b_is_kind(s->arguments.at[i], P2B_TENSOR))
            node->written = s->arguments.at[i];
        else if (!p2b_has_word(P2B_PLACEMENT_ARGUMENTS, name))
            r->refusal = p2b_format(r->ctx, "it has an unknown argument `%s`", name);
    }
}

/* The wrappers give their last list as separate arguments. */
static void bind_by_position(reader *r, p2b_node *node, const statement *s)
{
    size_t last = node->argument_count - 1, given = s->arguments.count;
    if (given < last)
        p2b_fail(r->ctx, P2B_INVALID, "%s has too few arguments", s->origin->operator_name);
    bool is_spread = given != last + 1 || !p2b_is_kind(s->arguments.at[last], P2B_LIST);
    for (size_t i = 0; i < last; i++)
        node->arguments[i] = s->arguments.at[i];
    for (size_t i = last; is_spread && i < given; i++)
        if (p2b_is_kind(s->arguments.at[i], P2B_LIST))
            r->refusal = "it has more arguments than we know";
    node->arguments[last] = is_spread ? p2b_list(r->ctx, s->arguments.at + last, given - last) : s->arguments.at[last];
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

static void add_node(reader *r, const statement *s, const p2b_op_form *form)
{
    p2b_node *node = p2b_node_new(r->ctx, form->op, r->graph, s->origin);
    if (form->op->id == P2B_NO_OP)
        p2b_bind_as_given(r->ctx, node, s->names, s->arguments);
    else
        (p2b_after(form->op->overloads, "higher_order.") ? bind_by_position : bind_by_name)(r, node, s);
    node->written = form->is_in_place ? node->arguments[0] : node->written;
    node->is_copy = form->is_copy;
    node->memory_format = (unsigned char)r->memory_format;
    node->is_placed = true;
    if (!r->refusal)
        r->refusal = p2b_settle_large_integers(r->ctx, node, s->results);
    if (r->refusal)
        return;
    p2b_values flat = {0}; /* a list among several results is spliced in */
    P2B_EACH (p2b_value *, result, s->results)
        for (size_t i = 0; i < (result ? p2b_items(&result).count : 1); i++)
            P2B_PUSH(r->ctx, flat, result ? p2b_items(&result).at[i] : NULL);
    flat = form->op->id == P2B_NO_OP ? p2b_add_changed_results(r->ctx, node, flat) : flat;
    bool has_changes = form->op->id == P2B_NO_OP && node->arguments[P2B_DEFINED_CHANGED]->count;
    p2b_set_result(node, s->results.count > 1 || has_changes ? p2b_list(r->ctx, flat.at, flat.count)
                         : s->results.count                  ? s->results.at[0]
                                                             : NULL);
    P2B_PUSH(r->ctx, r->graph->nodes, node);
}

static statement read_statement(reader *r, p2b_span text)
{
    p2b_context *ctx = r->ctx;
    p2b_span target, inputs, outputs, metadata, name, argument;
    P2B_JSON_FIELDS(ctx, text, {"target", &target}, {"inputs", &inputs}, {"outputs", &outputs},
                    {"metadata", &metadata, true});
    p2b_origin *origin = P2B_NEW(ctx, p2b_origin, 1);
    statement s = {origin};
    const char *spelled = p2b_span_text(ctx, target), *shorter = p2b_after(spelled, "torch.ops.");
    origin->operator_name = shorter ? shorter : spelled;
    p2b_read_origin(ctx, r->origins, metadata, origin);
    for (p2b_json_cursor input = p2b_json_elements(ctx, inputs); p2b_json_next(&input);) {
        P2B_JSON_FIELDS(ctx, input.value, {"name", &name}, {"arg", &argument});
        P2B_PUSH(ctx, s.names, p2b_span_text(ctx, name));
        P2B_PUSH(ctx, s.arguments, read_argument(r, argument));
    }
    s.results = read_arguments(r, outputs, true);
    p2b_values first = s.results.count ? p2b_items(s.results.at) : s.results;
    origin->node_name = first.count && first.at[0] && first.at[0]->name ? first.at[0]->name : origin->operator_name;
    return s;
}

/* For tracing, torchvision declares that nms keeps at least 2 boxes. The operator itself may keep fewer. */
static void widen_count_of_boxes(const p2b_value *kept)
{
    p2b_sym *count = p2b_is_kind(kept, P2B_TENSOR) && p2b_rank(kept) == 1 ? kept->sizes.at[0] : NULL;
    if (count && count->role == P2B_DATA_SIZE && count->min == P2B_UNENFORCED_LOWER_BOUND)
        p2b_sym_widen(count);
}

/* Whether this is PyTorch's own assertion of that bound, which reads "not count < 2". */
static bool asserts_widened_bound(const statement *s)
{
    const p2b_value *holds = s->arguments.count ? s->arguments.at[0] : NULL;
    p2b_sym *broken = p2b_is_kind(holds, P2B_SCALAR) ? p2b_sym_not(holds->scalar) : NULL;
    return broken && broken->kind == P2B_SYM_LESS && broken->operands[0]->is_widened &&
           p2b_is(broken->operands[1], P2B_UNENFORCED_LOWER_BOUND);
}

static void read_node(reader *r, p2b_span text)
{
    r->refusal = NULL;
    r->memory_format = P2B_NO_FORMAT;
    statement s = read_statement(r, text);
    const p2b_op_form *form = form_of(r, s.origin->operator_name);
    p2b_value *result = s.results.count == 1 ? s.results.at[0] : NULL;
    if (form->op && form->op->id == ATEN_nms)
        widen_count_of_boxes(result);
    if (form->op && form->op->id == ATEN__assert_scalar && asserts_widened_bound(&s))
        return;
    bool is_arithmetic = !form->op && p2b_is_kind(result, P2B_SCALAR);
    p2b_sym *computed = is_arithmetic ? evaluate(r, &s) : NULL;
    if (computed) {
        result->scalar = computed;
        result->dtype = computed->dtype;
    } else if (form->op) {
        add_node(r, &s, form);
    }
    if (!computed && (!form->op || r->refusal))
        p2b_note_refusal(r->ctx, s.origin->operator_name, form->op || is_arithmetic ? r->refusal : NULL,
                         p2b_describe_origin(r->ctx, s.origin));
}

static void index_types(reader *r, p2b_span table, bool is_tensor)
{
    for (p2b_json_cursor entry = p2b_json_members(r->ctx, table); p2b_json_next(&entry);)
        p2b_map_put(r->bindings, p2b_span_text(r->ctx, entry.key),
                    p2b_duplicate(r->ctx, &(binding){entry.value, is_tensor}, 1, sizeof(binding)));
}

static p2b_values read_boundary(reader *r, p2b_span list, bool is_inputs)
{
    r->refusal = NULL;
    p2b_values values = read_arguments(r, list, is_inputs);
    P2B_EACH (p2b_value *, value, values)
        if (p2b_is_kind(value, P2B_LIST) || p2b_is_kind(value, P2B_GRAPH))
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
    p2b_span inputs, outputs, nodes, tensors, integers, truths, reals;
    P2B_JSON_FIELDS(ctx, text, {"inputs", &inputs}, {"outputs", &outputs}, {"nodes", &nodes},
                    {"tensor_values", &tensors}, {"sym_int_values", &integers, true},
                    {"sym_bool_values", &truths, true}, {"sym_float_values", &reals, true});
    index_types(&r, tensors, true);
    index_types(&r, integers, false);
    index_types(&r, truths, false);
    index_types(&r, reals, false);
    r.graph->inputs = read_boundary(&r, inputs, true);
    for (p2b_json_cursor node = p2b_json_elements(ctx, nodes); p2b_json_next(&node);)
        read_node(&r, node.value);
    r.graph->outputs = read_boundary(&r, outputs, false);
    return r.graph;
}

p2b_graph *p2b_read_graph(p2b_type_reader *types, p2b_span graph)
{
    return read_graph((reader){types->ctx, types, p2b_map_new(types->ctx), p2b_map_new(types->ctx)}, graph);
}
