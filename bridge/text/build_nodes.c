/* The nodes and blocks of a text, as saved or in the form that passes take. */
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/onnx/facts.h"
#include "bridge/formats/pt2/vocabulary.h"
#include "bridge/text/builder.h"

static p2b_value *subgraph_of(const p2b_text_scope *s, const p2b_text_block *block, bool is_function)
{
    p2b_text_scope inner = *s;
    inner.outer = is_function ? NULL : s;
    inner.values = p2b_map_new(s->ctx);
    inner.graph = P2B_NEW(s->ctx, p2b_graph, 1);
    if (++inner.depth >= P2B_MAX_GRAPH_DEPTH && !p2b_is_saved_onnx(s))
        FAIL(s, block, "blocks are nested past the limit of %d levels", P2B_MAX_GRAPH_DEPTH);
    inner.graph->returns_bare_value = block->returns_bare_value && s->module->dialect;
    p2b_build_block(&inner, block, is_function ? "function" : "subgraph");
    return p2b_subgraph(s->ctx, inner.graph);
}

/* Adds the statement's arguments or attributes, among which a word names each of its blocks in turn. */
static void add_terms(const p2b_text_scope *s, const p2b_statement *statement, p2b_terms terms, p2b_term_reader *read,
                      p2b_saved_call *call)
{
    size_t used = 0;
    P2B_EACH (p2b_term *, term, terms) {
        bool is_block = used < statement->blocks.count && term->kind == P2B_TERM_WORD &&
                        p2b_same_text(term->text, p2b_format(s->ctx, "block%zu", used));
        p2b_add_argument(call, term->keyword ? term->keyword : "",
                         is_block ? subgraph_of(s, statement->blocks.at[used++], false) : read(s, term));
    }
    if (used < statement->blocks.count)
        FAIL(s, statement->blocks.at[used], "no argument or attribute names this block");
}

static const char *remark(const p2b_statement *statement, const char *keyword)
{
    const p2b_term *term = p2b_find_term(statement->remarks, keyword);
    return term ? term->text : NULL;
}

static bool is_plain(const char *text)
{
    return *text && !text[strspn(text, P2B_WORD_CHARACTERS)];
}

/* Sets the call's whole name, and returns what names the arguments that are given by position. */
static const p2b_schema *find_target(const p2b_text_scope *s, const p2b_statement *statement, p2b_saved_call *call)
{
    const char *name = statement->name, *whole = p2b_format(s->ctx, "%s.%s", statement->space, name),
               *dot = strchr(name, '.');
    bool is_aten = p2b_same_text(statement->space, "aten");
    if (!is_plain(whole) || *whole == '.' || strchr(statement->space, '.') ||
        (dot && (strchr(dot + 1, '.') || p2b_after(dot, ".__"))) || p2b_after(whole, "__"))
        FAIL(s, statement, "this is no operator's name");
    const p2b_schema *schema = is_aten ? p2b_find_overload(call, name) : NULL;
    if (is_aten && !dot && !schema && p2b_overload_at(s->ctx, name, 0))
        FAIL(s, statement, "no overload of aten::%s takes these arguments", name);
    bool is_whole = dot || p2b_is_python_function(whole) || p2b_after(whole, "higher_order.");
    call->origin->operator_name =
        is_whole ? whole
                 : p2b_format(s->ctx, "%s.%s", whole, schema && *schema->overload ? schema->overload : "default");
    return schema;
}

static const char *argument_name(const p2b_text_scope *s, const p2b_schema *schema, p2b_terms arguments, size_t index,
                                 bool is_by_position)
{
    const p2b_term *argument = arguments.at[index];
    const char *keyword = argument->keyword;
    if (keyword && ((schema && p2b_find_parameter(schema, keyword) < 0) || !is_plain(keyword) || strchr(keyword, '.')))
        FAIL(s, argument, "the operator has no argument `%s`", keyword);
    if (keyword || is_by_position)
        return keyword ? keyword : "";
    if (!schema || index >= schema->count)
        FAIL(s, argument, "this argument needs its name, as in dim=1");
    if (p2b_find_term(arguments, schema->at[index].name))
        FAIL(s, argument, "`%s` is given twice", schema->at[index].name);
    return schema->at[index].name;
}

/* To a pass a dtype is a number, a memory format is the node's, and other words mean nothing. */
static void bind(const p2b_text_scope *s, p2b_saved_call *call, bool keeps_dtype)
{
    P2B_EACH (p2b_value *, word, call->arguments) {
        int number = 0;
        if (!p2b_is_kind(word, P2B_WORD))
            continue;
        p2b_dtype dtype = p2b_dtype_named(word->name);
        if (p2b_ends_with(word->items ? "" : p2b_enum_variant(s->ctx, word->name, &number), "format"))
            call->memory_format = (p2b_memory_format)number;
        call->arguments.at[word_index] = dtype ? p2b_scalar(s->ctx, p2b_int(s->ctx, dtype)) : NULL;
    }
    size_t before = s->graph->nodes.count;
    p2b_bind_call(call, p2b_find_op(s->ctx, call->origin->operator_name), s->graph);
    if (s->graph->nodes.count > before)
        s->graph->nodes.at[before]->keeps_dtype = keeps_dtype;
}

static void build_aten_node(const p2b_text_scope *s, const p2b_statement *statement)
{
    p2b_saved_call call = {s->ctx, P2B_NEW(s->ctx, p2b_origin, 1)};
    p2b_allow_attributes(statement, "bare");
    add_terms(s, statement, statement->arguments, p2b_value_of_term, &call);
    const p2b_schema *schema = find_target(s, statement, &call);
    bool is_by_position =
        p2b_same_text(statement->space, "higher_order") || p2b_is_python_function(call.origin->operator_name);
    for (size_t i = 0; i < call.names.count; i++)
        call.names.at[i] = argument_name(s, schema, statement->arguments, i, is_by_position);
    P2B_EACH (p2b_term *, result, statement->results)
        P2B_PUSH(s->ctx, call.results, p2b_define(s, result));
    call.origin->module_path = remark(statement, "scope");
    if (s->module->is_as_saved && remark(statement, "keeps_dtype"))
        P2B_FAIL_AT(s->source, statement->at, P2B_UNSUPPORTED,
                    "an archive cannot say `keeps_dtype`: drop it, and cast the result if PyTorch gives another dtype");
    if (s->module->is_as_saved)
        p2b_keep_call(&call, p2b_integer_attribute_or(statement, "bare", 0), s->graph);
    else
        bind(s, &call, remark(statement, "keeps_dtype"));
}

/* An ONNX file's nodes may be unsorted, so there all names have been defined before. */
static p2b_value *onnx_result(const p2b_text_scope *s, const p2b_term *result)
{
    p2b_value *value = p2b_is_saved_onnx(s) ? p2b_map_get_for(s->places, result) : p2b_define(s, result);
    if (result->kind != P2B_TERM_NONE && !p2b_is_kind(value, P2B_TENSOR))
        FAIL(s, result, "expected a name with a tensor's type");
    return value;
}

static void build_onnx_node(const p2b_text_scope *s, const p2b_statement *statement)
{
    p2b_context *ctx = s->ctx;
    bool is_standard = !statement->is_quoted && p2b_same_text(statement->space, "onnx"),
         is_as_saved = s->module->is_as_saved;
    const p2b_op *op = p2b_onnx_op(ctx, is_standard ? "" : statement->space, statement->name, "");
    p2b_saved_call call = {ctx};
    P2B_EACH (p2b_term *, argument, statement->arguments) {
        p2b_value *input = p2b_value_of_term(s, argument);
        if (argument->keyword || (input && input->kind != P2B_TENSOR))
            FAIL(s, argument, "the inputs of an ONNX node are tensors without names; attributes go in brackets");
        p2b_add_argument(&call, "", input);
    }
    add_terms(s, statement, statement->attributes, p2b_attribute_of_term, &call);
    p2b_value *results = p2b_list(ctx, NULL, statement->results.count);
    P2B_EACH (p2b_term *, result, statement->results)
        results->items[result_index] = onnx_result(s, result);
    if (!is_as_saved && (!results->count || !results->items[0]))
        FAIL(s, statement, "this node needs a first result");
    const char *opset = remark(statement, "opset");
    p2b_origin origin = {op->name, is_as_saved ? remark(statement, "name") : results->items[0]->name,
                         remark(statement, "scope")};
    p2b_node *node = P2B_NEW(ctx, p2b_node, 1);
    *node = (p2b_node){op,
                       p2b_with_keywords(&call).at,
                       call.arguments.count,
                       .origin = p2b_duplicate(ctx, &origin, 1, sizeof origin),
                       .graph = s->graph,
                       .is_from_file = opset,
                       .opset = opset ? strtoll(opset, NULL, 10) : 0,
                       .demand = is_as_saved ? NULL : remark(statement, "demand"),
                       .must_stay = remark(statement, "must_stay"),
                       .is_placed = true};
    p2b_set_result(node, results->count == 1 && !is_as_saved ? results->items[0] : results);
    P2B_PUSH(ctx, s->graph->nodes, node);
}

/* A weight as an initializer, or a constant as the result of onnx::Constant. */
static void build_stored(const p2b_text_scope *s, const p2b_statement *statement, bool is_weight)
{
    p2b_allow_only_attributes(statement, "value");
    const p2b_term *literal = p2b_attribute_term(statement, "value", P2B_TERM_TENSOR, true);
    p2b_value *value = statement->results.count == 1 ? onnx_result(s, statement->results.at[0]) : NULL;
    if (!value)
        FAIL(s, statement, "a stored tensor has one result");
    if (literal->type) {
        const char *name = value->name;
        *value = *p2b_type_of_term(s, literal->type);
        value->name = name;
    }
    p2b_fill(s, value, literal, is_weight);
    bool is_trained = p2b_dtypes[value->dtype].category >= P2B_REAL;
    if (s->module->is_as_saved)
        p2b_add_initializer(s->ctx, s->graph, value);
    else if (is_weight)
        p2b_add_weight(s, (p2b_weight){value->name, is_trained ? P2B_PARAMETER : P2B_BUFFER, is_trained, value},
                       statement->at);
}

static void add_fields(const p2b_statement *statement, const p2b_fact *fact, p2b_saved_call *call)
{
    p2b_context *ctx = call->ctx;
    p2b_strings keywords = p2b_split(ctx, fact->keywords, ' ');
    p2b_allow_attributes(statement, fact->keywords);
    P2B_EACH (const char *, keyword, keywords) {
        const ProtobufCFieldDescriptor *field = p2b_fact_field(ctx, fact, keyword_index);
        bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        if (!p2b_find_term(statement->attributes, keyword))
            continue;
        p2b_strings texts = is_list ? p2b_strings_attribute(statement, keyword) : (p2b_strings){0};
        p2b_value *value = is_list ? p2b_text_list(ctx, texts.at, texts.count)
                           : field->type == PROTOBUF_C_TYPE_STRING
                               ? p2b_text(ctx, p2b_string_attribute(statement, keyword, true))
                               : p2b_scalar(ctx, p2b_int(ctx, p2b_integer_attribute_or(statement, keyword, 0)));
        p2b_add_argument(call, keyword, value);
    }
}

/* Of the facts, passes know only the standard opset. */
static void note_opset(const p2b_text_scope *s, const p2b_statement *statement)
{
    const char *domain = p2b_string_attribute(statement, "domain", false);
    int64_t version = p2b_integer_attribute_or(statement, "version", 0);
    if (domain && *domain)
        return;
    if (version < P2B_OLDEST_OPSET || version > P2B_NEWEST_OPSET)
        FAIL(s, statement, "without prim::Model, the opset must be from %d to %d", P2B_OLDEST_OPSET, P2B_NEWEST_OPSET);
    s->module->opset = (int)version;
}

static bool follows_operator(const p2b_graph *graph)
{
    p2b_fact_id last = graph->nodes.count ? p2b_fact_of(graph->nodes.at[graph->nodes.count - 1]->op) : P2B_GRAPH_FACT;
    return last == P2B_FACT_COUNT || last == P2B_NOTE_FACT;
}

static void build_fact(const p2b_text_scope *s, const p2b_statement *statement, const char *place)
{
    p2b_fact_id id = s->is_onnx ? P2B_MODEL_FACT : P2B_FACT_COUNT;
    p2b_saved_call call = {s->ctx};
    while (id < P2B_FACT_COUNT && !p2b_same_text(p2b_facts[id].op.type, statement->name))
        id++;
    if (id == P2B_FACT_COUNT || !p2b_has_word(p2b_facts[id].places, place) ||
        (id == P2B_FUNCTION_FACT && !s->module->is_as_saved) ||
        (id == P2B_NOTE_FACT && s->module->is_as_saved && !follows_operator(s->graph)))
        FAIL(s, statement, "prim::%s is unknown, or does not belong here", statement->name);
    if (id == P2B_INITIALIZER_FACT) {
        build_stored(s, statement, true);
        return;
    }
    if (statement->results.count || statement->arguments.count || statement->blocks.count != (id == P2B_FUNCTION_FACT))
        FAIL(s, statement, "prim::%s has no results, takes no arguments, and has %s block", statement->name,
             id == P2B_FUNCTION_FACT ? "one" : "no");
    if (id == P2B_FUNCTION_FACT)
        p2b_add_argument(&call, "", subgraph_of(s, statement->blocks.at[0], true));
    if (id == P2B_DEFAULTS_FACT)
        add_terms(s, statement, statement->attributes, p2b_attribute_of_term, &call);
    else
        add_fields(statement, &p2b_facts[id], &call);
    if (s->module->is_as_saved)
        p2b_add_fact(s->ctx, s->graph, id, p2b_with_keywords(&call), NULL);
    else if (id == P2B_OPSET_FACT)
        note_opset(s, statement);
}

void p2b_build_node(const p2b_text_scope *s, const p2b_statement *statement, const char *place)
{
    bool is_constant =
        !statement->is_quoted && p2b_same_text(statement->space, "onnx") && p2b_same_text(statement->name, "Constant");
    const char *around = s->source->at;
    s->source->at = statement->at;
    if (p2b_is_primitive(statement, NULL))
        build_fact(s, statement, place);
    else if (!s->is_onnx)
        build_aten_node(s, statement);
    else if (is_constant && !s->module->is_as_saved)
        build_stored(s, statement, false);
    else
        build_onnx_node(s, statement);
    s->source->at = around;
}

void p2b_build_outputs(const p2b_text_scope *s, const p2b_text_block *block)
{
    P2B_EACH (p2b_term *, written, block->outputs) {
        p2b_value *output = p2b_value_of_term(s, written);
        if (output ? (output->kind == P2B_LIST || output->kind == P2B_WORD) && !s->module->dialect
                   : p2b_is_saved_onnx(s))
            FAIL(s, written, "expected a name, such as %%x");
        P2B_PUSH(s->ctx, s->graph->outputs, output);
    }
}

void p2b_build_block(const p2b_text_scope *s, const p2b_text_block *block, const char *place)
{
    for (size_t i = 0; p2b_is_saved_onnx(s) && i < block->statements.count; i++)
        P2B_EACH (p2b_term *, result, block->statements.at[i]->results)
            p2b_map_put_for(s->places, result, p2b_define(s, result));
    P2B_EACH (p2b_term *, input, block->inputs) {
        if (input->kind == P2B_TERM_LIST || (input->kind == P2B_TERM_NONE && s->is_onnx))
            FAIL(s, input, "expected a name with its type");
        if (p2b_is_saved_onnx(s)) /* where an initializer may be an input too */
            p2b_map_put(s->values, input->text, NULL);
        P2B_PUSH(s->ctx, s->graph->inputs, p2b_define(s, input));
    }
    P2B_EACH (p2b_statement *, statement, block->statements)
        p2b_build_node(s, statement, place);
    p2b_build_outputs(s, block);
}
