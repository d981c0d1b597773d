/* Values, nodes and blocks as text. */
#include <string.h>

#include "bridge/base/names.h"
#include "bridge/formats/onnx/facts.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/overloads.h"
#include "bridge/text/printer.h"

const char *p2b_unused_name(p2b_printer *p, const char *wanted)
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
        p2b_map_put_for(p->names, value, name = p2b_unused_name(p, value->name));
    p2b_put_name(p, "%", name, false);
}

static void put_value(p2b_printer *p, const p2b_value *value, p2b_use use);

void p2b_put_values(p2b_printer *p, const char *opener, p2b_values values, p2b_use use, const char *closer)
{
    p2b_put(p, opener);
    P2B_EACH (p2b_value *, value, values) {
        p2b_put(p, value_index ? ", " : "");
        put_value(p, value, use);
    }
    p2b_put(p, closer);
}

/* A tensor or a number that has no name. */
static void put_literal(p2b_printer *p, const p2b_value *value, p2b_use use)
{
    if (value->kind == P2B_SCALAR && !p2b_is_static(value->scalar)) {
        p2b_put_type(p, "", value, false);
    } else if (value->kind == P2B_SCALAR && value->scalar->dtype == P2B_DOUBLE) {
        p2b_dtype precision = use == P2B_ATTRIBUTE ? P2B_FLOAT : P2B_DOUBLE;
        p2b_put_real(p, p2b_convert(precision, value->scalar->number).real, precision);
    } else if (value->kind == P2B_SCALAR) {
        p2b_put(p, p2b_sym_print(value->scalar, NULL));
    } else if (use == P2B_ARGUMENT && p2b_is_complex_number(value)) {
        for (int part = 0; part < 2; part++) {
            p2b_put(p, part ? ", " : "complex(");
            p2b_put_real(p, ((const double *)value->tensor->elements)[part], P2B_DOUBLE);
        }
        p2b_put(p, ")");
    } else {
        p2b_put_tensor(p, "", value->tensor);
        p2b_put_type(p, " : ", value, false);
    }
}

static void put_value(p2b_printer *p, const p2b_value *value, p2b_use use)
{
    value = use == P2B_DEFINITION ? value : p2b_current(value);
    if (!value) {
        p2b_put(p, "None");
    } else if (value->kind == P2B_KEYWORD) {
        p2b_put_name(p, "", value->name, false);
        p2b_put(p, "=");
        put_value(p, value->items[0], use);
    } else if (value->kind == P2B_LIST) {
        bool lacks_reals = use == P2B_ATTRIBUTE && !value->count && value->dtype == P2B_DOUBLE;
        p2b_put_values(p, lacks_reals ? "floats(" : "[", (p2b_values){value->items, value->count}, use,
                       lacks_reals ? ")" : "]");
    } else if (value->kind == P2B_WORD) {
        p2b_put(p, value->name);
        if (value->items)
            p2b_put_values(p, "(", (p2b_values){value->items, value->count}, use, ")");
    } else if (value->kind == P2B_TEXT) {
        p2b_put_string(p, value->text, value->length ? value->length : strlen(value->text));
    } else if (value->kind == P2B_GRAPH) {
        P2B_PUT(p, "block%zu", p->blocks.count);
        P2B_PUSH(p->ctx, p->blocks, (p2b_value *)value);
    } else if (use == P2B_DEFINITION) {
        put_name_of(p, value);
        p2b_put_type(p, " : ", value, true);
    } else {
        bool has_name =
            use == P2B_ARGUMENT && (p2b_map_get_for(p->names, value) || (p->module->is_as_saved && value->name));
        if (has_name || (value->kind == P2B_TENSOR && !value->tensor))
            put_name_of(p, value);
        else
            put_literal(p, value, use);
    }
}

static void put_aten_call(p2b_printer *p, const p2b_node *node)
{
    const char *name;
    p2b_values arguments = p2b_spell_call(p->ctx, node, &name);
    size_t length = strcspn(name, ".");
    p2b_put_name(p, "", p2b_substring(p->ctx, name, length), false);
    p2b_put_name(p, "::", name + length + !!name[length], false);
    bool is_bare = p->module->is_as_saved && node->result->kind != P2B_LIST;
    p2b_put_values(p, is_bare ? "[bare=1](" : "(", arguments, P2B_ARGUMENT, ")");
}

static void put_onnx_call(p2b_printer *p, const p2b_node *node)
{
    const char *domain = node->op->domain;
    p2b_fact_id fact = p2b_fact_of(node->op);
    size_t inputs = p2b_input_count(node);
    const char *space = !domain ? "prim" : *domain ? domain : "onnx";
    p2b_put_name(p, "", space, domain && p2b_has_word("onnx prim", domain));
    p2b_put_name(p, "::", node->op->type ? node->op->type : "Call", false);
    if (fact == P2B_INITIALIZER_FACT) {
        p2b_put_tensor(p, "[value=", node->result->tensor);
        p2b_put(p, "]");
    } else if (inputs < node->argument_count) {
        p2b_put_values(p, "[", (p2b_values){node->arguments + inputs, node->argument_count - inputs}, P2B_ATTRIBUTE,
                       "]");
    }
    if (fact == P2B_FUNCTION_FACT)
        P2B_PUSH(p->ctx, p->blocks, node->arguments[0]);
    p2b_put_values(p, "(", (p2b_values){node->arguments, fact == P2B_FUNCTION_FACT ? 0 : inputs}, P2B_ARGUMENT, ")");
}

void p2b_put_remark(const p2b_printer *p, const char *opener, const char *text, bool needs_quotes)
{
    if (text && *text)
        p2b_put_name(p, opener, text, needs_quotes);
}

void p2b_put_nodes(p2b_printer *p, const p2b_graph *graph, const char *indent)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        p2b_values results = p2b_items(&node->result);
        if (p2b_is_aten(node->op) && p2b_is_kind(node->result, P2B_LIST) && (node->op->view || results.count == 1))
            results = (p2b_values){&node->result, 1}; /* one list, and no tuple */
        p2b_put_values(p, indent, results, P2B_DEFINITION, results.count ? " = " : "= ");
        (p2b_is_aten(node->op) || p->module->dialect ? put_aten_call : put_onnx_call)(p, node);
        p2b_put_remark(p, ", name: ", p->module->is_as_saved && !p->module->dialect ? node->origin->node_name : NULL,
                       true);
        p2b_put_remark(p, ", scope: ", node->origin ? node->origin->module_path : NULL, false);
        p2b_put_remark(p, ", opset: ", node->opset ? p2b_format(p->ctx, "%lld", (long long)node->opset) : NULL, false);
        p2b_put_remark(p, ", demand: ", node->demand, true);
        p2b_put(p, node->must_stay ? ", must_stay" : "");
        p2b_put(p, node->keeps_dtype ? ", keeps_dtype\n" : "\n");
        p2b_values blocks = p->blocks;
        p->blocks = (p2b_values){0};
        P2B_EACH (p2b_value *, block, blocks) {
            const char *deeper = p2b_format(p->ctx, "%s    ", indent);
            bool is_bare = block->graph->returns_bare_value;
            p2b_put_values(p, p2b_format(p->ctx, "%s  block%zu(", indent, block_index), block->graph->inputs,
                           P2B_DEFINITION, "):\n");
            p2b_put_nodes(p, block->graph, deeper);
            p2b_put_values(p, p2b_format(p->ctx, "%s-> %s", deeper, is_bare ? "" : "("), block->graph->outputs,
                           P2B_ARGUMENT, is_bare ? "\n" : ")\n");
        }
    }
}
