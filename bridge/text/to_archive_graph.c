/* Types, arguments and nodes of our own text, as an archive's JSON. */
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/archive_builder.h"

#define PYTHON_FUNCTIONS                                                                                          \
    "_operator.add _operator.sub _operator.mul _operator.floordiv _operator.truediv _operator.mod _operator.pow " \
    "_operator.neg _operator.pos _operator.eq _operator.ne _operator.lt _operator.le _operator.gt _operator.ge "  \
    "_operator.and_ _operator.or_ _operator.lshift _operator.rshift math.trunc torch.sym_int torch.sym_float "    \
    "torch.sym_max torch.sym_min torch.sym_not torch.sym_ite torch.sym_sqrt torch._sym_sqrt"

#define FAIL(builder, term, ...) p2b_fail_at((builder)->source, (term)->at, P2B_INVALID, __VA_ARGS__)

static bool is_plain(const char *text)
{
    return *text && !text[strspn(text, P2B_WORD_CHARACTERS)];
}

p2b_graph_builder p2b_start_graph(p2b_archive_builder *builder)
{
    return (p2b_graph_builder){builder, p2b_map_new(builder->ctx), p2b_map_new(builder->ctx),
                               p2b_pt2_graph_new(builder->expressions)};
}

typedef struct {
    p2b_context *ctx;
    const char *text;
    p2b_sym *size;
} parsing;

static void parse_size(void *data)
{
    parsing *p = data;
    p->size = p2b_sym_parse(p->ctx, p->text);
}

p2b_sym *p2b_size_of_term(const p2b_archive_builder *builder, const p2b_term *term)
{
    parsing p = {builder->ctx, term->text ? term->text : ""};
    if (!p2b_succeeds(builder->ctx, parse_size, &p))
        FAIL(builder, term, "%s", builder->ctx->message);
    if (!p2b_has_plain_symbols(p.size))
        FAIL(builder, term, "a size may use only symbols such as s0 or u1");
    return p.size;
}

static p2b_sizes sizes_of(const p2b_archive_builder *builder, const p2b_term *list)
{
    p2b_sym *found[P2B_MAX_RANK];
    p2b_sizes sizes = {found, 0};
    P2B_EACH (p2b_term *, item, list->items) {
        if (item->keyword)
            continue;
        p2b_sym *size = p2b_size_of_term(builder, item);
        if (sizes.count == P2B_MAX_RANK || size->dtype != P2B_INT64 || size->max < 0)
            FAIL(builder, item, "expected at most %d integers that are not negative", P2B_MAX_RANK);
        sizes.at[sizes.count++] = size;
    }
    return p2b_sizes_part(builder->ctx, sizes, 0, sizes.count);
}

static const char *device_record(const p2b_archive_builder *builder, const p2b_term *name)
{
    if (!name)
        return "{\"type\":\"cpu\",\"index\":null}";
    const char *text = name->text ? name->text : "", *rest = text + strspn(text, "abcdefghijklmnopqrstuvwxyz");
    if (rest == text || (*rest && (*rest != ':' || !rest[1] || rest[1 + strspn(rest + 1, "0123456789")])))
        FAIL(builder, name, "expected a device, such as \"cpu\" or \"cuda:0\"");
    return p2b_format(builder->ctx, "{\"type\":\"%.*s\",\"index\":%s}", (int)(rest - text), text,
                      *rest ? p2b_format(builder->ctx, "%ld", strtol(rest + 1, NULL, 10)) : "null");
}

p2b_value *p2b_tensor_of_type(const p2b_archive_builder *builder, const p2b_term *type)
{
    p2b_context *ctx = builder->ctx;
    if (type->kind != P2B_TERM_CALL || !p2b_dtype_of_word(type->text))
        FAIL(builder, type, "expected a type with its sizes, such as Float(s0, 8)");
    P2B_EACH (p2b_term *, item, type->items)
        if (item->keyword && !p2b_has_word("strides offset device", item->keyword))
            FAIL(builder, item, "a type has no `%s`", item->keyword);
    const p2b_term *strides = p2b_find_term(type->items, "strides"), *offset = p2b_find_term(type->items, "offset");
    p2b_value *tensor = p2b_typed(ctx, p2b_dtype_of_word(type->text), sizes_of(builder, type));
    p2b_layout layout = {strides ? sizes_of(builder, strides) : p2b_dense_strides(ctx, tensor->sizes),
                         offset ? p2b_size_of_term(builder, offset) : p2b_int(ctx, 0),
                         device_record(builder, p2b_find_term(type->items, "device"))};
    if (layout.strides.count != tensor->sizes.count || layout.offset->dtype != P2B_INT64 || layout.offset->max < 0)
        FAIL(builder, type, "the strides or the offset do not fit the sizes");
    tensor->layout = p2b_duplicate(ctx, &layout, 1, sizeof layout);
    return tensor;
}

/* Most values have a type that came before. Sizes are interned, so their addresses stand for them. */
static void **known_record(const p2b_archive_builder *builder, const p2b_value *tensor, bool requires_grad)
{
    const p2b_layout *layout = tensor->layout;
    void **device = p2b_map_slot(builder->devices, layout->device, strlen(layout->device));
    intptr_t key[4 + 2 * P2B_MAX_RANK] = {tensor->dtype, requires_grad, (intptr_t)device, (intptr_t)layout->offset};
    size_t count = 4;
    for (int axis = 0; axis < tensor->sizes.count; axis++) {
        key[count++] = (intptr_t)tensor->sizes.at[axis];
        key[count++] = (intptr_t)layout->strides.at[axis];
    }
    return p2b_map_slot(builder->types, key, count * sizeof *key);
}

const char *p2b_record_of_type(const p2b_archive_builder *builder, const p2b_term *type, bool requires_grad)
{
    const p2b_value *tensor = p2b_tensor_of_type(builder, type);
    void **known = known_record(builder, tensor, requires_grad);
    if (!*known)
        *known = (void *)p2b_record_with_layout(builder->expressions, tensor, *tensor->layout, requires_grad);
    return *known;
}

static p2b_dtype dtype_held(char holds)
{
    return holds == 'I' ? P2B_INT64 : holds == 'F' ? P2B_DOUBLE : P2B_BOOL;
}

static const char *reference(p2b_context *ctx, const p2b_term *known)
{
    return known->holds == 'T' ? p2b_tensor_reference(ctx, known->text)
                               : p2b_number_reference(ctx, dtype_held(known->holds), known->text);
}

const char *p2b_define_term(p2b_graph_builder *g, const p2b_term *definition, bool requires_grad)
{
    p2b_archive_builder *builder = g->builder;
    p2b_context *ctx = builder->ctx;
    const p2b_term *type = definition->type;
    if (definition->kind != P2B_TERM_VALUE) {
        P2B_EACH (p2b_term *, item, definition->items)
            p2b_define_term(g, item, false);
        return p2b_argument_of_term(g, (p2b_term *)definition);
    }
    if (p2b_map_get(g->values, definition->text))
        FAIL(builder, definition, "%%%s is defined twice", definition->text);
    p2b_term *known =
        p2b_term_new(ctx, P2B_TERM_VALUE, p2b_unique_name(ctx, g->taken, p2b_identifier_like(ctx, definition->text)));
    known->holds = (char)(p2b_has_word("int float bool", type->text) ? *type->text & ~' ' : 'T');
    if (known->holds != 'T' && type->items.count != 1)
        FAIL(builder, type, "expected the number's expression, as in int(s0)");
    p2b_pt2_graph *json = g->json;
    p2b_rope *types = known->holds == 'T'   ? &json->tensors
                      : known->holds == 'I' ? &json->integers
                      : known->holds == 'F' ? &json->reals
                                            : &json->truths;
    P2B_ROPE_ITEM(ctx, types, "\"", known->text, "\":",
                  known->holds == 'T'
                      ? p2b_record_of_type(builder, type, requires_grad)
                      : p2b_number_record(builder->expressions, p2b_size_of_term(builder, type->items.at[0])));
    p2b_map_put(g->values, definition->text, known);
    return reference(ctx, known);
}

const p2b_term *p2b_look_up(const p2b_graph_builder *g, p2b_term *value)
{
    const p2b_term *known = value->kind == P2B_TERM_VALUE ? p2b_map_get(g->values, value->text) : NULL;
    if (!known)
        FAIL(g->builder, value,
             value->kind == P2B_TERM_VALUE ? "%%%s is not defined here" : "expected a name, such as %%x%.0s",
             value->text ? value->text : "");
    value->holds = known->holds;
    return known;
}

static const char *list_argument(p2b_graph_builder *g, const p2b_term *list)
{
    p2b_context *ctx = g->builder->ctx;
    size_t counts[P2B_TERM_TENSOR + 1] = {0};
    char holds = 'B';
    P2B_EACH (p2b_term *, item, list->items) {
        int own = item->kind == P2B_TERM_VALUE ? p2b_look_up(g, item)->holds
                  : !item->number              ? 'T'
                                               : *p2b_number_kind(item->number->dtype) & ~' ';
        holds = (char)(strchr("BIFT", own) > strchr("BIFT", holds) ? own : holds);
        counts[item->kind]++;
    }
    size_t count = list->items.count, names = counts[P2B_TERM_VALUE];
    if (counts[P2B_TERM_STRING] != count && names + counts[holds == 'T' ? P2B_TERM_NONE : P2B_TERM_NUMBER] != count)
        FAIL(g->builder, list, "a list must hold tensors, numbers or strings alone");
    p2b_buffer text = {0};
    p2b_append(ctx, &text, "{\"as_%s%ss\":[",
               counts[P2B_TERM_NONE]   ? "optional_"
               : names && holds != 'T' ? "sym_"
                                       : "",
               !count                    ? "int"
               : counts[P2B_TERM_STRING] ? "string"
               : holds == 'T'            ? "tensor"
                                         : p2b_number_kind(dtype_held(holds)));
    P2B_EACH (p2b_term *, item, list->items) {
        p2b_sym *number = !item->number  ? NULL
                          : holds == 'F' ? p2b_sym_to_real(item->number)
                          : holds == 'I' ? p2b_sym_to_int(P2B_SYM_TRUNC, item->number)
                                         : item->number;
        const char *whole = number ? p2b_number_literal(number) : p2b_argument_of_term(g, item),
                   *payload = strchr(whole, ':') + 1;
        if (item->kind == P2B_TERM_VALUE && !counts[P2B_TERM_NONE])
            P2B_JSON_ITEM(ctx, &text, holds == 'T' ? "{\"name\":\"%s\"}" : "{\"as_name\":\"%s\"}",
                          p2b_look_up(g, item)->text);
        else if (names || counts[P2B_TERM_NONE])
            P2B_JSON_ITEM(ctx, &text, "%s", whole);
        else
            P2B_JSON_ITEM(ctx, &text, "%.*s", (int)strlen(payload) - 1, payload);
    }
    p2b_append(ctx, &text, "]}");
    return text.at;
}

static const char *enum_argument(const p2b_archive_builder *builder, const p2b_term *word)
{
    if (p2b_dtype_named(word->text))
        return p2b_format(builder->ctx, "{\"as_scalar_type\":%d}",
                          p2b_dtypes[p2b_dtype_named(word->text)].archive_number);
    for (int i = 0; i < 2; i++) {
        p2b_strings words = p2b_split(builder->ctx, i ? P2B_LAYOUT_WORDS : P2B_MEMORY_FORMAT_WORDS, ' ');
        P2B_EACH (const char *, known, words)
            if (p2b_same_text(word->text, known))
                return p2b_format(builder->ctx, "{\"as_%s\":%zu}", i ? "layout" : "memory_format", known_index);
    }
    FAIL(builder, word, "`%s` is no dtype, layout, memory format or block", word->text);
}

const char *p2b_argument_of_term(p2b_graph_builder *g, p2b_term *term)
{
    p2b_context *ctx = g->builder->ctx;
    p2b_term **items = term->items.at;
    if (term->kind == P2B_TERM_CALL && p2b_same_text(term->text, "device") && term->items.count == 1)
        return p2b_format(ctx, "{\"as_device\":%s}", device_record(g->builder, items[0]));
    if (term->kind == P2B_TERM_CALL && p2b_same_text(term->text, "complex") && term->items.count == 2 &&
        items[0]->number && items[1]->number)
        return p2b_format(ctx, "{\"as_complex\":{\"real\":%s,\"imag\":%s}}",
                          p2b_json_number(ctx, items[0]->number->number.real),
                          p2b_json_number(ctx, items[1]->number->number.real));
    switch (term->kind) {
    case P2B_TERM_NONE:
        return "{\"as_none\":true}";
    case P2B_TERM_NUMBER:
        return p2b_number_literal(term->number);
    case P2B_TERM_STRING:
        if (term->length != strlen(term->text))
            FAIL(g->builder, term, "the string holds a zero byte");
        return p2b_format(ctx, "{\"as_string\":%s}", p2b_json_quote(ctx, term->text));
    case P2B_TERM_WORD:
        return enum_argument(g->builder, term);
    case P2B_TERM_LIST:
        return list_argument(g, term);
    default:
        return reference(ctx, p2b_look_up(g, term));
    }
}

static p2b_rope block_argument(p2b_archive_builder *builder, const p2b_text_block *block)
{
    p2b_context *ctx = builder->ctx;
    p2b_graph_builder g = p2b_start_graph(builder);
    p2b_rope outputs = {0}, text = {0};
    if (++builder->depth >= P2B_MAX_GRAPH_DEPTH)
        FAIL(builder, block, "blocks are nested past the limit of %d levels", P2B_MAX_GRAPH_DEPTH);
    P2B_EACH (p2b_term *, input, block->inputs)
        P2B_ROPE_ITEM(ctx, &g.json->inputs, p2b_define_term(&g, input, false));
    P2B_EACH (p2b_statement *, statement, block->statements)
        p2b_build_node(&g, statement);
    P2B_EACH (p2b_term *, output, block->outputs)
        P2B_ROPE_ITEM(ctx, &outputs, p2b_argument_of_term(&g, output));
    P2B_ROPE_ADD(ctx, &text, "{\"as_graph\":{\"name\":\"", p2b_fresh_value_name(builder->expressions, "subgraph"),
                 "\",\"graph\":");
    p2b_finish_graph(g.json, &text, outputs, block->returns_bare_value);
    P2B_ROPE_ADD(ctx, &text, "}}");
    builder->depth--;
    return text;
}

/* `*schema` is what names the arguments that are given by position. */
static const char *find_target(const p2b_archive_builder *builder, const p2b_statement *statement,
                               const p2b_schema **schema)
{
    p2b_context *ctx = builder->ctx;
    const char *whole = p2b_format(ctx, "%s.%s", statement->space, statement->name),
               *dot = strchr(statement->name, '.');
    const char *name = p2b_substring(ctx, statement->name, strcspn(statement->name, "."));
    *schema = NULL;
    if (!is_plain(whole) || strchr(statement->space, '.') || (dot && (strchr(dot + 1, '.') || p2b_after(dot, ".__"))) ||
        p2b_after(whole, "__"))
        FAIL(builder, statement, "this is no operator's name");
    if (p2b_has_word(PYTHON_FUNCTIONS, whole))
        return whole;
    if (p2b_same_text(statement->space, "aten"))
        *schema = p2b_find_overload(builder->ctx, name,
                                    !dot                             ? NULL
                                    : p2b_same_text(dot, ".default") ? ""
                                                                     : dot + 1,
                                    statement->arguments);
    if (!dot && !*schema && p2b_same_text(statement->space, "aten") && p2b_overload_at(builder->ctx, name, 0))
        FAIL(builder, statement, "no overload of aten::%s takes these arguments", name);
    if (dot || p2b_same_text(statement->space, "higher_order"))
        return p2b_format(ctx, "torch.ops.%s", whole);
    return p2b_format(ctx, "torch.ops.%s.%s", whole, *schema && *(*schema)->overload ? (*schema)->overload : "default");
}

static const char *argument_name(const p2b_archive_builder *builder, const p2b_schema *schema, p2b_terms arguments,
                                 size_t index, bool is_by_position)
{
    const p2b_term *argument = arguments.at[index];
    bool is_known = !schema || !argument->keyword;
    for (size_t i = 0; !is_known && i < schema->count; i++)
        is_known = p2b_same_text(argument->keyword, schema->at[i].name);
    if (argument->keyword && (!is_known || !is_plain(argument->keyword) || strchr(argument->keyword, '.')))
        FAIL(builder, argument, "the operator has no argument `%s`", argument->keyword);
    if (!argument->keyword && !is_by_position && (!schema || index >= schema->count))
        FAIL(builder, argument, "this argument needs its name, as in dim=1");
    if (!argument->keyword && !is_by_position && p2b_find_term(arguments, schema->at[index].name))
        FAIL(builder, argument, "`%s` is given twice", schema->at[index].name);
    return argument->keyword ? argument->keyword : is_by_position ? "" : schema->at[index].name;
}

static const char *node_metadata(p2b_context *ctx, const char *label)
{
    if (!label || strpbrk(label, ",;"))
        return "{}";
    const char *stack = p2b_format(ctx, "L__self__,,torch.nn.Module;L__self__%s,%s,torch.nn.Module", label, label);
    return p2b_format(ctx, "{\"nn_module_stack\":%s}", p2b_json_quote(ctx, stack));
}

void p2b_build_node(p2b_graph_builder *g, const p2b_statement *statement)
{
    p2b_archive_builder *builder = g->builder;
    p2b_context *ctx = builder->ctx;
    p2b_rope *nodes = &g->json->nodes, *arguments = P2B_NEW(ctx, p2b_rope, statement->arguments.count), outputs = {0};
    const p2b_schema *schema;
    size_t blocks = 0;
    if (p2b_is_primitive(statement, NULL))
        FAIL(builder, statement, "prim::%s is unknown, or does not belong in a block", statement->name);
    p2b_allow_attributes(builder->source, statement, "bare");
    P2B_EACH (p2b_term *, argument, statement->arguments) {
        bool is_block = blocks < statement->blocks.count && argument->kind == P2B_TERM_WORD &&
                        p2b_same_text(argument->text, p2b_format(ctx, "block%zu", blocks));
        if (is_block)
            arguments[argument_index] = block_argument(builder, statement->blocks.at[blocks++]);
        else
            P2B_ROPE_ADD(ctx, &arguments[argument_index], p2b_argument_of_term(g, argument));
    }
    if (blocks < statement->blocks.count)
        FAIL(builder, statement->blocks.at[blocks], "no argument names this block");
    const char *target = find_target(builder, statement, &schema);
    bool is_higher_order = p2b_same_text(statement->space, "higher_order");
    bool is_by_position = is_higher_order || !p2b_after(target, "torch.ops.");
    P2B_ROPE_ITEM(ctx, nodes, "{\"target\":\"", target, "\",\"inputs\":[");
    for (size_t i = 0; i < statement->arguments.count; i++) {
        P2B_ROPE_ADD(ctx, nodes, i ? "},{\"name\":\"" : "{\"name\":\"",
                     argument_name(builder, schema, statement->arguments, i, is_by_position), "\",\"arg\":");
        p2b_rope_splice(nodes, arguments[i]);
    }
    P2B_EACH (p2b_term *, result, statement->results)
        P2B_ROPE_ITEM(ctx, &outputs, p2b_define_term(g, result, false));
    P2B_ROPE_ADD(ctx, nodes, statement->arguments.count ? "}" : "", "],\"outputs\":[");
    p2b_rope_splice(nodes, outputs);
    P2B_ROPE_ADD(ctx, nodes, "],\"metadata\":", node_metadata(ctx, statement->label));
    if (is_higher_order)
        P2B_ROPE_ADD(ctx, nodes, ",\"is_hop_single_tensor_return\":",
                     p2b_json_boolean(p2b_integer_attribute_or(builder->source, statement, "bare", 0)));
    P2B_ROPE_ADD(ctx, nodes, "}");
}
