/* A text's module around its nodes: ranges, inputs, weights, and how it is called. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/base/report.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/formats/pt2/pytree.h"
#include "bridge/formats/pt2/vocabulary.h"
#include "bridge/ir/sym_text.h"
#include "bridge/passes/passes.h"
#include "bridge/text/builder.h"

static p2b_range bounds_of(const p2b_text_scope *s, const p2b_statement *statement)
{
    p2b_range range = {NULL, p2b_integer_attribute_or(statement, "min", INT64_MIN),
                       p2b_integer_attribute_or(statement, "max", INT64_MAX)};
    if (range.min > range.max)
        FAIL(s, statement, "this range is empty");
    return range;
}

/* An expression may come before the range of its symbol. */
static void declare_symbol(const p2b_text_scope *s, const p2b_statement *statement)
{
    const char *name = p2b_string_attribute(statement, "size", true),
               *type = p2b_string_attribute(statement, "type", false);
    p2b_range range = bounds_of(s, statement);
    p2b_allow_only_attributes(statement, *name == '?' ? "size min max example type" : "size min max example");
    if (*name == '?')
        p2b_symbol(s->ctx, name, !type ? P2B_INT64 : *type == 'f' ? P2B_DOUBLE : P2B_BOOL, range.min, range.max);
    p2b_declare_symbol(s->module, name, range);
}

static void add_range(const p2b_text_scope *s, const p2b_statement *statement)
{
    p2b_range range = bounds_of(s, statement);
    range.size = p2b_expression_of(s, p2b_find_term(statement->attributes, "size"));
    if (range.size->name && p2b_map_get_for(s->places, range.size))
        FAIL(s, statement, "the range of %s is given twice", range.size->name);
    if (range.size->name && p2b_find_term(statement->attributes, "example"))
        p2b_set_example(range.size, p2b_integer_attribute_or(statement, "example", 0));
    p2b_map_put_for(s->places, range.size, statement->at);
    if (range.size->role != P2B_FRESH)
        P2B_PUSH(s->ctx, s->module->ranges, range);
}

void p2b_add_input(const p2b_text_scope *s, p2b_value *input, const char *name)
{
    P2B_PUSH(s->ctx, s->graph->inputs, input);
    P2B_PUSH(s->ctx, s->module->input_names,
             s->module->is_as_saved ? p2b_unique_name(s->ctx, s->taken, p2b_identifier_like(s->ctx, name)) : name);
}

/* `targets` gets what an update of this name would change. An argument that was fixed at export has its value in its
 * type. */
static void build_input(const p2b_text_scope *s, const p2b_term *definition, p2b_map *targets)
{
    if (definition->kind != P2B_TERM_VALUE)
        FAIL(s, definition, "expected an input, such as %%x : Float(2, 3)");
    const p2b_term *type = definition->type, *only = type->items.count == 1 ? type->items.at[0] : NULL;
    bool is_text = only && p2b_same_text(type->text, "str") && only->kind == P2B_TERM_STRING;
    p2b_value *input = is_text                                 ? p2b_value_of_term(s, only)
                       : p2b_same_text(type->text, "NoneType") ? NULL
                                                               : p2b_define(s, definition);
    p2b_sym *large = only && *type->text == 'i' ? p2b_parse_large_integer(s->ctx, only->text) : NULL;
    if (p2b_is_kind(input, P2B_SCALAR) && !p2b_is_fed(input))
        *input = *p2b_scalar(s->ctx, large                ? large
                                     : *type->text == 'f' ? p2b_sym_to_real(input->scalar)
                                                          : input->scalar);
    p2b_map_put(targets, definition->text,
                p2b_duplicate(s->ctx, &(p2b_mutation){NULL, s->graph->inputs.count}, 1, sizeof(p2b_mutation)));
    p2b_add_input(s, input, definition->text);
}

p2b_weight *p2b_add_weight(const p2b_text_scope *s, p2b_weight weight, const char *at)
{
    p2b_weight *added = p2b_duplicate(s->ctx, &weight, 1, sizeof weight);
    P2B_PUSH(s->ctx, s->module->weights, added);
    p2b_map_put_for(s->places, added, at);
    return added;
}

/* As saved, a weight is a view of a storage, which is its own elements unless it says otherwise. */
static void find_storage(const p2b_text_scope *s, const p2b_statement *statement, p2b_weight *weight,
                         const p2b_weight *owner)
{
    const p2b_term *type = statement->results.at[0]->type;
    const p2b_value *view = weight->value;
    int64_t sizes[P2B_MAX_RANK], strides[P2B_MAX_RANK];
    if (!p2b_sizes_static(view->sizes, sizes) || !p2b_sizes_static(view->layout->strides, strides) ||
        !p2b_is_static(view->layout->offset))
        FAIL(s, type, "a weight's sizes must be fixed");
    int64_t count = p2b_count_elements(s->ctx, view->dtype, view->sizes.count, sizes);
    weight->storage =
        owner ? owner->storage
              : p2b_literal_tensor(s->source, p2b_attribute_term(statement, "value", P2B_TERM_TENSOR, true),
                                   view->dtype, view->sizes, p2b_integer_attribute_or(statement, "stored", count));
    if (count && p2b_view_span(view->sizes.count, sizes, strides) > weight->storage->count - view->layout->offset->min)
        FAIL(s, type, "this weight reaches past the end of its storage");
}

/* For passes it is only its elements, or is tied to another. */
static void find_elements(const p2b_text_scope *s, const p2b_statement *statement, p2b_weight *weight,
                          const p2b_weight *owner)
{
    const p2b_term *result = statement->results.at[0];
    if (p2b_find_term(result->type->items, "strides") || p2b_find_term(result->type->items, "offset") ||
        (owner && !p2b_sizes_equal(owner->value->sizes, weight->value->sizes)))
        FAIL(s, result->type, "only an archive as saved has weights that are views");
    if (!owner) {
        p2b_fill(s, weight->value, p2b_attribute_term(statement, "value", P2B_TERM_TENSOR, true), weight->key);
        return;
    }
    weight->tied_to = owner->tied_to ? owner->tied_to : owner;
    p2b_map_put(s->values, result->text, weight->value = owner->value);
}

static void build_weight(const p2b_text_scope *s, const p2b_statement *statement, p2b_map *targets)
{
    const p2b_term *shared = p2b_attribute_term(statement, "shares", P2B_TERM_VALUE, false);
    char initial = *statement->name;
    p2b_allow_only_attributes(statement,
                              p2b_format(s->ctx, "key requires_grad %s%s", shared ? "shares" : "value stored",
                                         initial == 'B' ? " persistent" : ""));
    p2b_weight weight = {p2b_string_attribute(statement, "key", initial != 'C' || (shared && !s->module->is_as_saved)),
                         initial == 'P'                                         ? P2B_PARAMETER
                         : initial == 'C'                                       ? P2B_TENSOR_CONSTANT
                         : p2b_integer_attribute_or(statement, "persistent", 1) ? P2B_BUFFER
                                                                                : P2B_NON_PERSISTENT_BUFFER,
                         p2b_integer_attribute_or(statement, "requires_grad", initial == 'P'),
                         statement->results.count == 1 ? p2b_define(s, statement->results.at[0]) : NULL};
    if (!p2b_is_kind(weight.value, P2B_TENSOR))
        FAIL(s, statement, "a weight has one result, which is a tensor");
    const char *name = weight.value->name;
    const p2b_mutation *earlier = shared ? p2b_map_get(targets, shared->text) : NULL;
    const p2b_weight *owner = earlier ? earlier->weight : NULL;
    if (shared &&
        (!owner || p2b_is_state(owner) != p2b_is_state(&weight) || owner->value->dtype != weight.value->dtype))
        FAIL(s, shared, "expected an earlier weight of the same dtype and table");
    (s->module->is_as_saved ? find_storage : find_elements)(s, statement, &weight, owner);
    if (!weight.key && !s->module->is_as_saved) /* a plain constant */
        return;
    weight.key = weight.key ? weight.key : p2b_identifier_like(s->ctx, name);
    p2b_mutation target = {p2b_add_weight(s, weight, statement->at)};
    p2b_map_put(targets, name, p2b_duplicate(s->ctx, &target, 1, sizeof target));
}

static void require_legal_keys(const p2b_text_scope *s)
{
    p2b_strings legal = {0};
    P2B_EACH (p2b_weight *, weight, s->module->weights)
        P2B_PUSH(s->ctx, legal, weight->key);
    p2b_legalize_keys(s->ctx, legal);
    P2B_EACH (p2b_weight *, weight, s->module->weights)
        if (!p2b_same_text(legal.at[weight_index], weight->key))
            P2B_FAIL_AT(s->source, p2b_map_get_for(s->places, weight), P2B_INVALID,
                        "PyTorch cannot take the key `%s` here; `%s` would do", weight->key, legal.at[weight_index]);
}

/* Returns the new value. */
static p2b_value *build_update(const p2b_text_scope *s, const p2b_statement *update, const p2b_map *targets)
{
    p2b_term **pair = update->arguments.at;
    p2b_allow_attributes(update, "");
    const p2b_mutation *target =
        update->arguments.count == 2 && !update->blocks.count && pair[0]->kind == P2B_TERM_VALUE
            ? p2b_map_get(targets, pair[0]->text)
            : NULL;
    p2b_value *value = target ? p2b_value_of_term(s, pair[1]) : NULL;
    if (!p2b_is_kind(value, P2B_TENSOR) || pair[1]->kind == P2B_TERM_CALL ||
        (target->weight && target->weight->kind == P2B_TENSOR_CONSTANT && s->module->is_as_saved))
        FAIL(s, update, "expected an input, a buffer or a parameter, and then its new value");
    P2B_PUSH(s->ctx, s->module->mutations, *target);
    return value;
}

static void build_file(const p2b_text_scope *s, const p2b_statement *file)
{
    const char *name = p2b_string_attribute(file, "name", true);
    const p2b_term *content = p2b_attribute_term(file, "content", P2B_TERM_STRING, true);
    p2b_allow_only_attributes(file, "name content");
    if (strstr(p2b_format(s->ctx, "/%s/", name), "/../") || strchr(name, '\\') ||
        !p2b_claim_name(s->ctx, s->taken, p2b_format(s->ctx, "/%s", name)))
        FAIL(s, file, "this name leads out of the archive, or is taken");
    P2B_PUSH(s->ctx, s->module->files, p2b_keyword(s->ctx, name, p2b_bytes(s->ctx, content->text, content->length)));
}

static void build_call_structure(const p2b_text_scope *s, const p2b_statement *facts)
{
    p2b_context *ctx = s->ctx;
    p2b_module *module = s->module;
    size_t inputs = s->graph->inputs.count, outputs = s->graph->outputs.count;
    const char *dialect = p2b_string_attribute(facts, "dialect", false),
               *input_tree = p2b_string_attribute(facts, "inputs", false),
               *output_tree = p2b_string_attribute(facts, "outputs", false);
    p2b_allow_only_attributes(facts, "dialect arguments inputs outputs guards");
    module->input_tree = input_tree ? input_tree : p2b_flat_input_tree(ctx, inputs);
    module->output_tree = output_tree ? output_tree : p2b_flat_output_tree(ctx, outputs);
    module->argument_names = p2b_strings_attribute(facts, "arguments");
    module->guards = p2b_strings_attribute(facts, "guards");
    if (!module->is_as_saved)
        return;
    module->dialect = dialect ? dialect : module->dialect;
    p2b_tree tree;
    if (!p2b_read_tree(ctx, module->output_tree, false, &tree) || tree.leaves != outputs ||
        !p2b_read_tree(ctx, module->input_tree, true, &tree) || tree.leaves != inputs)
        FAIL(s, facts, "the structure of the inputs or outputs is not plain data, or does not fit the graph");
    P2B_EACH (const char *, name, module->argument_names)
        if (!p2b_is_identifier(name) || module->argument_names.count != tree.positional + tree.keywords.count)
            FAIL(s, facts, "the arguments need one name each that Python takes");
}

static void build_program(const p2b_text_scope *s, const p2b_text_block *graph)
{
    const p2b_statement *facts = p2b_only_primitive(graph, "Program");
    p2b_map *targets = p2b_map_new(s->ctx);
    p2b_values updates = {0};
    for (int round = 0; round < 2; round++)
        P2B_EACH (p2b_statement *, statement, graph->statements)
            if (p2b_is_primitive(statement, "Range"))
                (round ? add_range : declare_symbol)(s, statement);
    P2B_EACH (p2b_term *, definition, graph->inputs)
        build_input(s, definition, targets);
    P2B_EACH (p2b_statement *, statement, graph->statements)
        if (p2b_is_primitive(statement, "Parameter Buffer Constant"))
            build_weight(s, statement, targets);
    P2B_EACH (p2b_statement *, statement, graph->statements) {
        if (p2b_is_primitive(statement, "Update"))
            P2B_PUSH(s->ctx, updates, build_update(s, statement, targets));
        else if (p2b_is_primitive(statement, "File"))
            build_file(s, statement);
        else if (!p2b_is_primitive(statement, "Range Parameter Buffer Constant Program"))
            p2b_build_node(s, statement, "model");
    }
    p2b_build_outputs(s, graph);
    build_call_structure(s, facts ? facts : &(p2b_statement){s->source, "prim", "Program", .at = graph->at});
    P2B_EACH (p2b_value *, update, updates)
        P2B_PUSH(s->ctx, s->graph->outputs, update);
}

/* An archive may call operators of the namespace `onnx` too, but those have an overload. */
static bool speaks_onnx(const p2b_text_block *graph)
{
    bool is_onnx = false;
    P2B_EACH (p2b_statement *, statement, graph->statements)
        is_onnx |= p2b_is_primitive(statement, "Model Opset Initializer") ||
                   (p2b_same_text(statement->space, "onnx") && !strchr(statement->name, '.'));
    return is_onnx;
}

static void complete_for_passes(const p2b_text_scope *s)
{
    p2b_values outputs = s->graph->outputs;
    p2b_fail_if_refused(s->ctx);
    if (!s->module->ranges.count)
        p2b_update_ranges(s->module);
    if (s->is_onnx) {
        s->module->arguments = s->graph->inputs;
        s->module->results = (p2b_values){p2b_list(s->ctx, outputs.at, outputs.count)->items, outputs.count};
    } else {
        p2b_find_implied_bounds(s->module);
    }
}

/* A stage of ONNX is never as saved: the writer completes it, as it does in export. */
static void build_module(void *data)
{
    p2b_text_scope *s = data;
    p2b_module *module = s->module;
    const p2b_text_block *graph = p2b_parse_text(s->source);
    bool is_file = p2b_only_primitive(graph, "Model"),
         is_script = module->is_as_saved && !is_file && !s->source->has_header && !p2b_only_primitive(graph, "Program");
    if (!is_script && s->source->options->shapes.count)
        p2b_fail(s->ctx, P2B_USAGE, "--shape is for TorchScript's graphs; this text states its own types");
    s->is_onnx = !is_script && speaks_onnx(graph);
    module->is_as_saved &= is_file || !s->is_onnx;
    module->dialect = module->is_as_saved && !s->is_onnx ? "TRAINING" : NULL;
    if (is_script)
        p2b_build_script(s, graph);
    else if (p2b_is_saved_onnx(s))
        p2b_build_block(s, graph, "model");
    else
        build_program(s, graph);
    (module->is_as_saved ? require_legal_keys : complete_for_passes)(s);
}

static p2b_module *parse(p2b_context *ctx, const char *path, const p2b_options *options, bool is_as_saved,
                         bool *is_onnx)
{
    p2b_module *module = P2B_NEW(ctx, p2b_module, 1);
    *module = (p2b_module){ctx, P2B_NEW(ctx, p2b_graph, 1), .is_as_saved = is_as_saved};
    p2b_source source = {ctx, options, p2b_file_open(ctx, path), .subject = "", .keywords = p2b_map_new(ctx)};
    p2b_text_scope s = {ctx,
                        &source,
                        module,
                        .places = p2b_map_new(ctx),
                        .taken = p2b_map_new(ctx),
                        .values = p2b_map_new(ctx),
                        .graph = module->graph};
    p2b_status status = p2b_guard(ctx, build_module, &s);
    if (status != P2B_OK)
        p2b_fail_with_place(&source, status);
    *is_onnx = s.is_onnx;
    return module;
}

p2b_module *p2b_parse_module(p2b_context *ctx, const char *path)
{
    return parse(ctx, path, &(p2b_options){.draws_random = true}, false, &(bool){false});
}

p2b_module *p2b_parse_model(p2b_context *ctx, const char *path, const p2b_options *options, bool *is_onnx)
{
    return parse(ctx, path, options, true, is_onnx);
}
