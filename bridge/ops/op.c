#include "bridge/ops/op.h"

#include <math.h>
#include <string.h>

#include "bridge/base/text.h"
#include "bridge/ir/sym_text.h"
#include "bridge/ops/fold.h"
#include "bridge/ops/infer.h"

#define POINTWISE(class) .promotion = P2B_##class, .infer = p2b_infer_broadcast
#define ELEMENTWISE .fold = p2b_fold_elementwise
#define REAL(function) ELEMENTWISE, .real = function

const p2b_op p2b_ops[P2B_OP_COUNT] = {
#define ATEN_OP(name, ...) [ATEN_##name] = {ATEN_##name, #name, __VA_ARGS__},
#include "bridge/ops/aten/operators.def"
#define ONNX_OP(name, ...) [ONNX_##name] = {ONNX_##name, #name, .inputs = __VA_ARGS__},
#include "bridge/ops/onnx/operators.def"
};

static p2b_value *parse_default(p2b_context *ctx, const char *text)
{
    size_t length = strlen(text);
    if (p2b_same_text(text, "None"))
        return NULL;
    if (p2b_same_text(text, "long"))
        return p2b_scalar(ctx, p2b_int(ctx, P2B_INT64));
    if (*text == '"')
        return p2b_text(ctx, p2b_substring(ctx, text + 1, length - 2));
    if (*text != '[')
        return p2b_scalar(ctx, p2b_sym_parse(ctx, text));
    p2b_strings items = length > 2 ? p2b_split(ctx, p2b_substring(ctx, text + 1, length - 2), ',') : (p2b_strings){0};
    p2b_value *list = p2b_list(ctx, NULL, items.count);
    for (size_t i = 0; i < items.count; i++)
        list->items[i] = p2b_scalar(ctx, p2b_sym_parse(ctx, items.at[i]));
    return list;
}

static p2b_schema *parse_schema(p2b_context *ctx, const char *text)
{
    p2b_schema *schema = P2B_NEW(ctx, p2b_schema, 1);
    for (const char *at = strchr(text, '('); *at != ')';) {
        const char *type = at + strspn(at, "(, "), *name = strchr(type, ' ') + 1;
        at = name + strcspn(name, "=,)");
        p2b_parameter parameter = {p2b_substring(ctx, name, (size_t)(at - name)), p2b_after(type, "Tensor") != NULL,
                                   memchr(type, '[', (size_t)(name - type)) != NULL};
        parameter.type = type;
        parameter.has_default = *at == '=';
        if (parameter.has_default) {
            const char *value = at + 1;
            at = *value == '[' ? strchr(value, ']') + 1 : value + strcspn(value, ",)");
            parameter.fallback = parse_default(ctx, p2b_substring(ctx, value, (size_t)(at - value)));
        }
        P2B_PUSH(ctx, *schema, parameter);
    }
    return schema;
}

const p2b_schema *p2b_schema_of(p2b_context *ctx, const p2b_op *op)
{
    if (!ctx->schemas)
        ctx->schemas = P2B_NEW(ctx, void *, P2B_OP_COUNT);
    if (!ctx->schemas[op->id])
        ctx->schemas[op->id] = parse_schema(ctx, op->schema);
    return ctx->schemas[op->id];
}

int p2b_find_parameter(const p2b_schema *schema, const char *name)
{
    for (size_t i = 0; i < schema->count; i++)
        if (*schema->at[i].name == *name && p2b_same_text(schema->at[i].name, name))
            return (int)i;
    return -1;
}

static p2b_map *index_operators(p2b_context *ctx)
{
    p2b_map *index = p2b_map_new(ctx);
    for (const p2b_op *op = p2b_ops + 1; op->schema; op++) {
        *p2b_map_slot(index, op->schema, strcspn(op->schema, "(")) = (void *)op;
        for (const char *at = op->also; at && *at; at += strcspn(at, " "), at += strspn(at, " "))
            *p2b_map_slot(index, at, strcspn(at, " ")) = (void *)op;
    }
    return index;
}

static const p2b_op *find_overload(p2b_context *ctx, const char *name, const char *overload)
{
    const p2b_op *op = p2b_map_get(ctx->operators, *overload ? p2b_format(ctx, "%s.%s", name, overload) : name);
    if (!op && p2b_ends_with(overload, "_out"))
        return find_overload(ctx, name, p2b_substring(ctx, overload, strlen(overload) - strlen("_out")));
    if (!op && p2b_same_text(overload, "out"))
        return (op = find_overload(ctx, name, "Tensor")) ? op : find_overload(ctx, name, "");
    return op;
}

bool p2b_has_namespace(p2b_context *ctx, const char *name)
{
    return p2b_has_word("higher_order prims quantized_decomposed torchvision",
                        p2b_substring(ctx, name, strcspn(name, ".")));
}

/* Outside ATen, there are no in-place or `_copy` forms. */
static const p2b_op *find_in_other_namespace(p2b_context *ctx, const char *name)
{
    if (!p2b_has_namespace(ctx, name))
        return NULL;
    return p2b_map_find(ctx->operators, name,
                        strlen(name) - (p2b_ends_with(name, ".default") ? strlen(".default") : 0));
}

p2b_op_form p2b_find_op(p2b_context *ctx, const char *name)
{
    if (!ctx->operators)
        ctx->operators = index_operators(ctx);
    const char *aten = p2b_after(name, "aten."), *dot = aten ? strchr(aten, '.') : NULL;
    if (!dot)
        return (p2b_op_form){find_in_other_namespace(ctx, name)};

    size_t length = (size_t)(dot - aten);
    const char *base = p2b_substring(ctx, aten, length), *overload = p2b_same_text(dot, ".default") ? "" : dot + 1;
    bool is_special = p2b_ends_with(base, "__");
    p2b_op_form form = {find_overload(ctx, base, overload)};
    form.is_in_place = is_special ? p2b_after(base, "__i") != NULL : p2b_ends_with(base, "_");
    if (!form.op && form.is_in_place)
        form.op = find_overload(
            ctx, is_special ? p2b_format(ctx, "__%s", base + strlen("__i")) : p2b_substring(ctx, base, length - 1),
            overload);
    if (!form.op && p2b_ends_with(base, "_copy")) {
        form.op = find_overload(ctx, p2b_substring(ctx, base, length - strlen("_copy")), overload);
        form.op = form.op && form.op->view ? form.op : NULL;
        form.is_copy = true;
    }
    return form;
}

char p2b_signature_letter(const char *signature, size_t index)
{
    size_t length = strlen(signature);
    if (length && signature[length - 1] == '*' && index >= length - 1)
        return signature[length - 2];
    return (char)(index < length ? signature[index] : 0);
}

size_t p2b_input_count(const p2b_node *node)
{
    size_t count = node->argument_count;
    while (count && p2b_is_kind(node->arguments[count - 1], P2B_KEYWORD))
        count--;
    return count;
}

p2b_value *p2b_attribute(const p2b_node *node, const char *name)
{
    for (size_t i = p2b_input_count(node); i < node->argument_count; i++)
        if (p2b_same_text(node->arguments[i]->name, name))
            return node->arguments[i]->items[0];
    return NULL;
}
