/* A module's values, nodes and weights as text. */
#include "bridge/text/printer.h"

#include <string.h>

#include "bridge/base/names.h"
#include "bridge/base/progress.h"
#include "bridge/formats/onnx/facts.h"
#include "bridge/formats/pt2/pytree.h"
#include "bridge/formats/pt2/vocabulary.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/overloads.h"
#include "bridge/text/syntax.h"

#define PUT(p, ...) p2b_put(p, p2b_format((p)->ctx, __VA_ARGS__))

typedef enum {
    DEFINITION,
    ARGUMENT,
    ATTRIBUTE, /* of an ONNX node: a tensor is never a name, and a real is float32 */
} role;

static const char *unused_name(p2b_printer *p, const char *wanted)
{
    if (wanted && *wanted)
        return p2b_unique_name(p->ctx, p->taken, wanted);
    do
        wanted = p2b_format(p->ctx, "%zu", p->unnamed++);
    while (!p2b_claim_name(p->ctx, p->taken, wanted));
    return wanted;
}

/* A file's names stand as they are, even where graphs repeat them. */
static void put_name_of(p2b_printer *p, const p2b_value *value)
{
    const char *name = p2b_map_get_for(p->names, value);
    if (!name && p->module->is_as_saved && value->name)
        name = value->name;
    else if (!name)
        p2b_map_put_for(p->names, value, name = unused_name(p, value->name));
    p2b_put(p, "%");
    p2b_put_name(p, name, false);
}

static void put_value(p2b_printer *p, const p2b_value *value, role use);

static void put_values(p2b_printer *p, const char *opener, p2b_values values, role use, const char *closer)
{
    p2b_put(p, opener);
    P2B_EACH (p2b_value *, value, values) {
        p2b_put(p, value_index ? ", " : "");
        put_value(p, value, use);
    }
    p2b_put(p, closer);
}

/* A tensor or a number that has no name. */
static void put_literal(p2b_printer *p, const p2b_value *value, role use)
{
    if (value->kind == P2B_SCALAR && !p2b_is_static(value->scalar)) {
        p2b_put_type(p, value, false);
    } else if (value->kind == P2B_SCALAR && value->scalar->dtype == P2B_DOUBLE) {
        p2b_dtype precision = use == ATTRIBUTE ? P2B_FLOAT : P2B_DOUBLE;
        p2b_put_real(p, p2b_convert(precision, value->scalar->number).real, precision);
    } else if (value->kind == P2B_SCALAR) {
        p2b_put(p, p2b_sym_print(value->scalar, NULL));
    } else if (use == ARGUMENT && p2b_is_complex_number(value)) {
        for (int part = 0; part < 2; part++) {
            p2b_put(p, part ? ", " : "complex(");
            p2b_put_real(p, ((const double *)value->tensor->elements)[part], P2B_DOUBLE);
        }
        p2b_put(p, ")");
    } else {
        p2b_put_tensor(p, value->tensor);
        p2b_put(p, " : ");
        p2b_put_type(p, value, false);
    }
}

static void put_value(p2b_printer *p, const p2b_value *value, role use)
{
    value = use == DEFINITION ? value : p2b_current(value);
    if (!value) {
        p2b_put(p, "None");
    } else if (value->kind == P2B_KEYWORD) {
        p2b_put_name(p, value->name, false);
        p2b_put(p, "=");
        put_value(p, value->items[0], use);
    } else if (value->kind == P2B_LIST) {
        bool lacks_reals = use == ATTRIBUTE && !value->count && value->dtype == P2B_DOUBLE;
        put_values(p, lacks_reals ? "floats(" : "[", (p2b_values){value->items, value->count}, use,
                   lacks_reals ? ")" : "]");
    } else if (value->kind == P2B_WORD) {
        p2b_put(p, value->name);
        if (value->items)
            put_values(p, "(", (p2b_values){value->items, value->count}, use, ")");
    } else if (value->kind == P2B_TEXT) {
        p2b_put_string(p, value->text, value->length ? value->length : strlen(value->text));
    } else if (value->kind == P2B_GRAPH) {
        PUT(p, "block%zu", p->blocks.count);
        P2B_PUSH(p->ctx, p->blocks, (p2b_value *)value);
    } else if (use == DEFINITION) {
        put_name_of(p, value);
        p2b_put(p, " : ");
        p2b_put_type(p, value, true);
    } else {
        bool has_name =
            use == ARGUMENT && (p2b_map_get_for(p->names, value) || (p->module->is_as_saved && value->name));
        if (has_name || (value->kind == P2B_TENSOR && !value->tensor))
            put_name_of(p, value);
        else
            put_literal(p, value, use);
    }
}

static void put_operator(const p2b_printer *p, const char *space, bool needs_quotes, const char *name)
{
    p2b_put_name(p, space, needs_quotes);
    p2b_put(p, "::");
    p2b_put_name(p, name, false);
}

static void put_aten_call(p2b_printer *p, const p2b_node *node)
{
    const char *name;
    p2b_values arguments = p2b_spell_call(p->ctx, node, &name);
    size_t length = strcspn(name, ".");
    put_operator(p, p2b_substring(p->ctx, name, length), false, name + length + !!name[length]);
    bool is_bare = p->module->is_as_saved && node->result->kind != P2B_LIST;
    put_values(p, is_bare ? "[bare=1](" : "(", arguments, ARGUMENT, ")");
}

static void put_onnx_call(p2b_printer *p, const p2b_node *node)
{
    const char *domain = node->op->domain;
    p2b_fact_id fact = p2b_fact_of(node->op);
    size_t inputs = p2b_input_count(node);
    put_operator(p,
                 !domain   ? "prim"
                 : *domain ? domain
                           : "onnx",
                 domain && p2b_has_word("onnx prim", domain), node->op->type ? node->op->type : "Call");
    if (fact == P2B_INITIALIZER_FACT) {
        p2b_put(p, "[value=");
        p2b_put_tensor(p, node->result->tensor);
        p2b_put(p, "]");
    } else if (inputs < node->argument_count) {
        put_values(p, "[", (p2b_values){node->arguments + inputs, node->argument_count - inputs}, ATTRIBUTE, "]");
    }
    if (fact == P2B_FUNCTION_FACT)
        P2B_PUSH(p->ctx, p->blocks, node->arguments[0]);
    put_values(p, "(", (p2b_values){node->arguments, fact == P2B_FUNCTION_FACT ? 0 : inputs}, ARGUMENT, ")");
}

static void put_remark(const p2b_printer *p, const char *opener, const char *text, bool needs_quotes)
{
    if (!text || !*text)
        return;
    p2b_put(p, opener);
    p2b_put_name(p, text, needs_quotes);
}

static void put_nodes(p2b_printer *p, const p2b_graph *graph, const char *indent)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        p2b_values results = p2b_items(&node->result);
        if (p2b_is_aten(node->op) && p2b_is_kind(node->result, P2B_LIST) && (node->op->view || results.count == 1))
            results = (p2b_values){&node->result, 1}; /* one list, and no tuple */
        put_values(p, indent, results, DEFINITION, results.count ? " = " : "= ");
        (p2b_is_aten(node->op) || p->module->dialect ? put_aten_call : put_onnx_call)(p, node);
        put_remark(p, ", name: ", p->module->is_as_saved && !p->module->dialect ? node->origin->node_name : NULL, true);
        put_remark(p, ", scope: ", node->origin ? node->origin->module_path : NULL, false);
        put_remark(p, ", opset: ", node->opset ? p2b_format(p->ctx, "%lld", (long long)node->opset) : NULL, false);
        put_remark(p, ", demand: ", node->demand, true);
        p2b_put(p, node->must_stay ? ", must_stay" : "");
        p2b_put(p, node->keeps_dtype ? ", keeps_dtype\n" : "\n");
        p2b_values blocks = p->blocks;
        p->blocks = (p2b_values){0};
        P2B_EACH (p2b_value *, block, blocks) {
            const char *deeper = p2b_format(p->ctx, "%s    ", indent);
            bool is_bare = block->graph->returns_bare_value;
            put_values(p, p2b_format(p->ctx, "%s  block%zu(", indent, block_index), block->graph->inputs, DEFINITION,
                       "):\n");
            put_nodes(p, block->graph, deeper);
            put_values(p, p2b_format(p->ctx, "%s-> %s", deeper, is_bare ? "" : "("), block->graph->outputs, ARGUMENT,
                       is_bare ? "\n" : ")\n");
        }
    }
}

/* An argument that was fixed at export has its value in its type. */
static void put_input(p2b_printer *p, const p2b_value *input, const char *name)
{
    if (p2b_is_fed(input)) {
        name = input->name ? input->name : name;
        p2b_map_put_for(p->names, input, p->module->is_as_saved ? name : unused_name(p, name));
        put_value(p, input, DEFINITION);
        return;
    }
    p2b_put(p, "%");
    p2b_put_name(p, unused_name(p, name), false);
    PUT(p, " : %s", !input ? "NoneType" : input->kind == P2B_TEXT ? "str" : p2b_number_kind(input->dtype));
    if (input)
        put_values(p, "(", (p2b_values){(p2b_value **)&input, 1}, ARGUMENT, ")");
}

static void put_range(const p2b_printer *p, p2b_range range)
{
    PUT(p, "  = prim::Range[size=\"%s\"", p2b_sym_print(range.size, NULL));
    if (range.size->dtype != P2B_INT64 && range.size->role == P2B_FRESH)
        PUT(p, ", type=\"%s\"", p2b_number_kind(range.size->dtype));
    if (range.min != INT64_MIN)
        PUT(p, ", min=%lld", (long long)range.min);
    if (range.max != INT64_MAX)
        PUT(p, ", max=%lld", (long long)range.max);
    if (range.size->has_example)
        PUT(p, ", example=%lld", (long long)range.size->number.integer);
    p2b_put(p, "]()\n");
}

/* One without a key is a constant that has a name. In a conversion a weight is only its elements, so it has no layout.
 */
static void put_weight(p2b_printer *p, const p2b_weight *weight)
{
    const p2b_weight *first = weight->tied_to && !weight->storage ? weight->tied_to : weight;
    const p2b_value *value = first->value;
    const void *storage = weight->storage ? (const void *)weight->storage : value;
    const char *name = unused_name(p, value->name ? value->name : weight->key),
               *owner = p2b_map_get_for(p->names, storage);
    if (!p2b_map_get_for(p->names, weight->value) && (first == weight || !weight->value->producer))
        p2b_map_put_for(p->names, weight->value, name);
    p2b_map_put_for(p->names, storage, owner ? owner : name);
    p2b_put(p, "  %");
    p2b_put_name(p, name, false);
    p2b_put(p, " : ");
    p2b_put_type(p, value, weight->storage);
    PUT(p, " = prim::%s[",
        weight->kind == P2B_PARAMETER         ? "Parameter"
        : weight->kind == P2B_TENSOR_CONSTANT ? "Constant"
                                              : "Buffer");
    put_remark(p, "key=", weight->key, true);
    p2b_put(p, weight->kind == P2B_NON_PERSISTENT_BUFFER ? ", persistent=0" : "");
    if (weight->requires_grad != (weight->kind == P2B_PARAMETER))
        PUT(p, ", requires_grad=%d", weight->requires_grad);
    if (!owner && weight->storage && weight->storage->count != p2b_sizes_product(p->ctx, value->sizes)->min)
        PUT(p, ", stored=%lld", (long long)weight->storage->count);
    p2b_put(p, owner ? ", shares=%" : weight->key ? ", value=" : "value=");
    if (owner)
        p2b_put_name(p, owner, false);
    else
        p2b_put_tensor(p, weight->storage ? weight->storage : value->tensor);
    p2b_put(p, "]()\n");
}

/* What must be told before the nodes. */
typedef struct {
    p2b_printer *printer;
    p2b_map *seen;
    p2b_values constants;
    bool has_aten;
} survey;

static bool is_new(const survey *s, const void *thing)
{
    void **seen = p2b_map_slot(s->seen, &thing, sizeof thing);
    return thing && !*seen && (*seen = (void *)thing);
}

/* A fresh symbol's bounds are in no range of the module. */
static void survey_size(const survey *s, p2b_sym *size)
{
    if (!size || p2b_is_static(size) || !is_new(s, size))
        return;
    if (size->role == P2B_FRESH && (size->dtype != P2B_INT64 || size->min || size->max != INT64_MAX))
        put_range(s->printer, (p2b_range){size, size->min, size->max});
    for (size_t i = 0; i < size->count; i++)
        survey_size(s, size->operands[i]);
}

static void survey_tensor(const survey *s, const p2b_tensor *tensor)
{
    if (s->printer->has_tensors && is_new(s, tensor) && tensor->count > P2B_MOST_WRITTEN_OUT)
        p2b_expect_bytes(s->printer->ctx, p2b_tensor_bytes(tensor));
}

static void survey_graph(survey *s, const p2b_graph *graph);

static void survey_values(survey *s, p2b_values values, role use)
{
    P2B_EACH (const p2b_value *, given, values) {
        const p2b_value *value = use == DEFINITION ? given : p2b_current(given);
        if (p2b_is_kind(value, P2B_LIST) || p2b_is_kind(value, P2B_KEYWORD))
            survey_values(s, (p2b_values){value->items, value->count}, value->kind == P2B_LIST ? use : ATTRIBUTE);
        if (p2b_is_kind(value, P2B_GRAPH))
            survey_graph(s, value->graph);
        if (p2b_is_kind(value, P2B_SCALAR))
            survey_size(s, value->scalar);
        if (!p2b_is_kind(value, P2B_TENSOR))
            continue;
        for (int axis = 0; axis < value->sizes.count; axis++)
            survey_size(s, value->sizes.at[axis]);
        if (!value->tensor || use == DEFINITION || !is_new(s, value))
            continue;
        survey_tensor(s, value->tensor);
        if (use == ARGUMENT && value->name && !value->producer && !s->printer->module->is_as_saved)
            P2B_PUSH(s->printer->ctx, s->constants, (p2b_value *)value);
    }
}

static void survey_graph(survey *s, const p2b_graph *graph)
{
    survey_values(s, graph->inputs, DEFINITION);
    P2B_EACH (p2b_node *, node, graph->nodes) {
        s->has_aten |= p2b_is_aten(node->op);
        survey_values(s, (p2b_values){node->arguments, node->argument_count}, ARGUMENT);
        survey_values(s, p2b_items(&node->result), DEFINITION);
    }
    survey_values(s, graph->outputs, ARGUMENT);
}

static void put_declarations(p2b_printer *p)
{
    const p2b_module *module = p->module;
    survey s = {p, p2b_map_new(p->ctx)};
    for (size_t i = 0; i < module->ranges.count; i++) {
        put_range(p, module->ranges.at[i]);
        if (module->ranges.at[i].size->name)
            is_new(&s, module->ranges.at[i].size);
    }
    P2B_EACH (p2b_weight *, weight, module->weights) {
        is_new(&s, weight->value);
        survey_tensor(&s, weight->storage ? weight->storage : weight->value->tensor);
    }
    survey_graph(&s, module->graph);
    if (module->opset && !s.has_aten)
        PUT(p, "  = prim::Opset[version=%d]()\n", module->opset);
    P2B_EACH (p2b_weight *, weight, module->weights)
        put_weight(p, weight);
    P2B_EACH (p2b_value *, constant, s.constants)
        put_weight(p, &(p2b_weight){NULL, P2B_TENSOR_CONSTANT, false, constant});
}

/* What a call does beside its results, and how it is made. */
static void put_signature(p2b_printer *p, size_t returned)
{
    p2b_context *ctx = p->ctx;
    const p2b_module *module = p->module;
    p2b_values facts = {0};
    for (size_t i = 0; i < module->mutations.count; i++) {
        p2b_mutation mutation = module->mutations.at[i];
        p2b_value *pair[] = {mutation.weight ? mutation.weight->value : module->graph->inputs.at[mutation.input],
                             module->graph->outputs.at[returned + i]};
        put_values(p, "  = prim::Update(", (p2b_values){pair, 2}, ARGUMENT, ")\n");
    }
    if (module->dialect)
        P2B_PUSH(ctx, facts, p2b_keyword(ctx, "dialect", p2b_text(ctx, module->dialect)));
    if (module->argument_names.count)
        P2B_PUSH(
            ctx, facts,
            p2b_keyword(ctx, "arguments", p2b_text_list(ctx, module->argument_names.at, module->argument_names.count)));
    if (module->input_tree && !p2b_same_tree(module->input_tree, p2b_flat_input_tree(ctx, module->graph->inputs.count)))
        P2B_PUSH(ctx, facts, p2b_keyword(ctx, "inputs", p2b_text(ctx, module->input_tree)));
    if (module->output_tree && !p2b_same_tree(module->output_tree, p2b_flat_output_tree(ctx, returned)))
        P2B_PUSH(ctx, facts, p2b_keyword(ctx, "outputs", p2b_text(ctx, module->output_tree)));
    if (module->guards.count)
        P2B_PUSH(ctx, facts, p2b_keyword(ctx, "guards", p2b_text_list(ctx, module->guards.at, module->guards.count)));
    if (facts.count)
        put_values(p, "  = prim::Program[", facts, ATTRIBUTE, "]()\n");
    P2B_EACH (p2b_value *, file, module->files) {
        p2b_value *pair[] = {p2b_keyword(ctx, "name", p2b_text(ctx, file->name)),
                             p2b_keyword(ctx, "content", file->items[0])};
        put_values(p, "  = prim::File[", (p2b_values){pair, 2}, ATTRIBUTE, "]()\n");
    }
}

void p2b_print_module(const p2b_module *module, FILE *stream, bool has_tensors)
{
    p2b_context *ctx = module->ctx;
    p2b_printer p = {ctx,         module,           stream,           p2b_streamer_new(ctx),
                     has_tensors, p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    const p2b_graph *graph = module->graph;
    size_t returned = graph->outputs.count - module->mutations.count;
    PUT(&p, P2B_TEXT_HEADER "%d\ngraph(", P2B_TEXT_VERSION);
    P2B_EACH (p2b_value *, input, graph->inputs) {
        p2b_put(&p, input_index ? ",\n      " : "");
        put_input(&p, input, input_index < module->input_names.count ? module->input_names.at[input_index] : NULL);
    }
    p2b_put(&p, "):\n");
    put_declarations(&p);
    put_nodes(&p, graph, "  ");
    put_signature(&p, returned);
    put_values(&p, "  return (", (p2b_values){graph->outputs.at, returned}, ARGUMENT, ")\n");
    if (fflush(stream) != 0)
        p2b_fail_errno(ctx, "write", "the text");
}
