/* What a text tells around its nodes: inputs, ranges, weights, and how the module is called. */
#include "bridge/base/progress.h"
#include "bridge/formats/pt2/pytree.h"
#include "bridge/formats/pt2/vocabulary.h"
#include "bridge/ir/sym_text.h"
#include "bridge/ops/build.h"
#include "bridge/text/printer.h"
#include "bridge/text/syntax.h"

/* An argument that was fixed at export has its value in its type. */
static void put_input(p2b_printer *p, const p2b_value *input, const char *name)
{
    if (p2b_is_fed(input)) {
        name = input->name ? input->name : name;
        p2b_map_put_for(p->names, input, p->module->is_as_saved ? name : p2b_unused_name(p, name));
        p2b_put_values(p, "", (p2b_values){(p2b_value **)&input, 1}, P2B_DEFINITION, "");
        return;
    }
    p2b_put_name(p, "%", p2b_unused_name(p, name), false);
    P2B_PUT(p, " : %s", !input ? "NoneType" : input->kind == P2B_TEXT ? "str" : p2b_number_kind(input->dtype));
    if (input)
        p2b_put_values(p, "(", (p2b_values){(p2b_value **)&input, 1}, P2B_ARGUMENT, ")");
}

static void put_range(const p2b_printer *p, p2b_range range)
{
    P2B_PUT(p, "  = prim::Range[size=\"%s\"", p2b_sym_print(range.size, NULL));
    if (range.size->dtype != P2B_INT64 && range.size->role == P2B_FRESH)
        P2B_PUT(p, ", type=\"%s\"", p2b_number_kind(range.size->dtype));
    if (range.min != INT64_MIN)
        P2B_PUT(p, ", min=%lld", (long long)range.min);
    if (range.max != INT64_MAX)
        P2B_PUT(p, ", max=%lld", (long long)range.max);
    if (range.size->has_example)
        P2B_PUT(p, ", example=%lld", (long long)range.size->number.integer);
    p2b_put(p, "]()\n");
}

/* One without a key is a constant that has a name. In a conversion a weight is only its elements, so it has no layout.
 */
static void put_weight(p2b_printer *p, const p2b_weight *weight)
{
    const p2b_weight *first = weight->tied_to && !weight->storage ? weight->tied_to : weight;
    const p2b_value *value = first->value;
    const void *storage = weight->storage ? (const void *)weight->storage : value;
    const char *name = p2b_unused_name(p, value->name ? value->name : weight->key),
               *owner = p2b_map_get_for(p->names, storage);
    if (!p2b_map_get_for(p->names, weight->value) && (first == weight || !weight->value->producer))
        p2b_map_put_for(p->names, weight->value, name);
    p2b_map_put_for(p->names, storage, owner ? owner : name);
    p2b_put_name(p, "  %", name, false);
    p2b_put_type(p, " : ", value, weight->storage);
    P2B_PUT(p, " = prim::%s[",
            weight->kind == P2B_PARAMETER         ? "Parameter"
            : weight->kind == P2B_TENSOR_CONSTANT ? "Constant"
                                                  : "Buffer");
    p2b_put_remark(p, "key=", weight->key, true);
    p2b_put(p, weight->kind == P2B_NON_PERSISTENT_BUFFER ? ", persistent=0" : "");
    if (weight->requires_grad != (weight->kind == P2B_PARAMETER))
        P2B_PUT(p, ", requires_grad=%d", weight->requires_grad);
    if (!owner && weight->storage && weight->storage->count != p2b_sizes_product(p->ctx, value->sizes)->min)
        P2B_PUT(p, ", stored=%lld", (long long)weight->storage->count);
    if (owner)
        p2b_put_name(p, ", shares=%", owner, false);
    else
        p2b_put_tensor(p, weight->key ? ", value=" : "value=", weight->storage ? weight->storage : value->tensor);
    p2b_put(p, "]()\n");
}

/* What must be told before the nodes. */
typedef struct {
    p2b_printer *printer;
    p2b_map *seen;
    p2b_values constants;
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

static void survey_definition(void *data, p2b_value *value)
{
    if (value->kind == P2B_SCALAR)
        survey_size(data, value->scalar);
    P2B_EACH (p2b_sym *, size, value->sizes)
        survey_size(data, size);
}

static void survey_use(void *data, p2b_value *given)
{
    survey *s = data;
    p2b_value *value = (p2b_value *)p2b_current(given);
    survey_definition(s, value);
    if (value->kind != P2B_TENSOR || !value->tensor || !is_new(s, value))
        return;
    survey_tensor(s, value->tensor);
    if (value->name && !value->producer && !s->printer->module->is_as_saved)
        P2B_PUSH(s->printer->ctx, s->constants, value);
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
    p2b_visit_graph(module->graph, survey_definition, survey_use, &s);
    bool has_aten = false;
    P2B_EACH (p2b_node *, node, module->graph->nodes)
        has_aten |= p2b_is_aten(node->op);
    if (module->opset && !has_aten)
        P2B_PUT(p, "  = prim::Opset[version=%d]()\n", module->opset);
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
        p2b_put_values(p, "  = prim::Update(", (p2b_values){pair, 2}, P2B_ARGUMENT, ")\n");
    }
    if (module->dialect)
        P2B_PUSH(ctx, facts, KEY(p, dialect, module->dialect));
    if (module->argument_names.count)
        P2B_PUSH(ctx, facts,
                 KEY(p, arguments, p2b_text_list(ctx, module->argument_names.at, module->argument_names.count)));
    if (module->input_tree && !p2b_same_tree(module->input_tree, p2b_flat_input_tree(ctx, module->graph->inputs.count)))
        P2B_PUSH(ctx, facts, KEY(p, inputs, module->input_tree));
    if (module->output_tree && !p2b_same_tree(module->output_tree, p2b_flat_output_tree(ctx, returned)))
        P2B_PUSH(ctx, facts, KEY(p, outputs, module->output_tree));
    if (module->guards.count)
        P2B_PUSH(ctx, facts, KEY(p, guards, p2b_text_list(ctx, module->guards.at, module->guards.count)));
    if (facts.count)
        p2b_put_values(p, "  = prim::Program[", facts, P2B_ATTRIBUTE, "]()\n");
    P2B_EACH (p2b_value *, file, module->files) {
        p2b_value *pair[] = {KEY(p, name, file->name), KEY(p, content, file->items[0])};
        p2b_put_values(p, "  = prim::File[", (p2b_values){pair, 2}, P2B_ATTRIBUTE, "]()\n");
    }
}

void p2b_print_module(const p2b_module *module, FILE *stream, bool has_tensors)
{
    p2b_context *ctx = module->ctx;
    p2b_printer p = {ctx,         module,           stream,           p2b_streamer_new(ctx),
                     has_tensors, p2b_map_new(ctx), p2b_map_new(ctx), p2b_map_new(ctx)};
    const p2b_graph *graph = module->graph;
    size_t returned = graph->outputs.count - module->mutations.count;
    P2B_PUT(&p, P2B_TEXT_HEADER "%d\ngraph(", P2B_TEXT_VERSION);
    P2B_EACH (p2b_value *, input, graph->inputs) {
        p2b_put(&p, input_index ? ",\n      " : "");
        put_input(&p, input, input_index < module->input_names.count ? module->input_names.at[input_index] : NULL);
    }
    p2b_put(&p, "):\n");
    put_declarations(&p);
    p2b_put_nodes(&p, graph, "  ");
    put_signature(&p, returned);
    p2b_put_values(&p, "  return (", (p2b_values){graph->outputs.at, returned}, P2B_ARGUMENT, ")\n");
    if (fflush(stream) != 0)
        p2b_fail_errno(ctx, "write", "the text");
}
