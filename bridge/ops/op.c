#include "bridge/ops/op.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/base/text.h"
#include "bridge/ops/infer.h"

#define POINTWISE(class) .promotion = P2B_##class, .infer = p2b_infer_broadcast

const p2b_op p2b_ops[P2B_OP_COUNT] = {
#define ATEN_OP(name, ...) [ATEN_##name] = {ATEN_##name, #name, __VA_ARGS__},
#include "bridge/ops/aten/operators.def"
#define ONNX_OP(name, ...)                                            \
    [ONNX_##name] = {ONNX_##name, #name, .domain = "", .type = #name, \
                     .versions = (const p2b_onnx_schema[]){__VA_ARGS__, {0}}},
#include "bridge/ops/onnx/operators.def"
};

static p2b_map *index_operators(p2b_context *ctx)
{
    p2b_map *index = p2b_map_new(ctx);
    for (const p2b_op *op = p2b_ops + 1; p2b_is_aten(op); op++)
        p2b_map_put_words(index, op->overloads, op);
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
    return p2b_has_word(
        "functorch higher_order onnx prims pt2bridge quantized_decomposed torchao torchvision transformers",
        p2b_substring(ctx, name, strcspn(name, ".")));
}

/* Outside ATen, there are no in-place or `_copy` forms. */
static const p2b_op *find_in_other_namespace(p2b_context *ctx, const char *name)
{
    const char *step = p2b_after(name, "torch._functorch.predispatch.");
    name = step ? p2b_format(ctx, "functorch.%s", step) : name;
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

const char *p2b_first_overload(p2b_context *ctx, const p2b_op *op)
{
    return p2b_substring(ctx, op->overloads, strcspn(op->overloads, " "));
}

static int compare_with_type(const void *type, const void *op)
{
    return strcmp(type, ((const p2b_op *)op)->type);
}

const p2b_op *p2b_onnx_op(p2b_context *ctx, const char *domain, const char *type, const char *overload)
{
    const p2b_op *first = &p2b_ops[ONNX_Abs];
    const p2b_op *standard =
        *domain || *overload ? NULL : bsearch(type, first, P2B_OP_COUNT - first->id, sizeof *first, compare_with_type);
    if (standard)
        return standard;
    ctx->other_operators = ctx->other_operators ? ctx->other_operators : p2b_map_new(ctx);
    const char *name = p2b_format(ctx, "%s%s%s%s%s", domain, *domain ? "." : "", type, *overload ? ":" : "", overload);
    const char *key = p2b_format(ctx, "%zu %zu %s", strlen(domain), strlen(type), name);
    void **known = p2b_map_slot(ctx->other_operators, key, strlen(key));
    if (!*known)
        *known = p2b_duplicate(ctx, &(p2b_op){.name = name, .domain = domain, .type = type}, 1, sizeof(p2b_op));
    return *known;
}

size_t p2b_input_count(const p2b_node *node)
{
    size_t count = node->argument_count;
    while (count && p2b_is_kind(node->arguments[count - 1], P2B_KEYWORD))
        count--;
    return count;
}

p2b_value *p2b_input(const p2b_node *node, size_t index)
{
    return index < node->argument_count && !p2b_is_kind(node->arguments[index], P2B_KEYWORD) ? node->arguments[index]
                                                                                             : NULL;
}

p2b_value *p2b_attribute(const p2b_node *node, const char *name)
{
    for (size_t i = p2b_input_count(node); i < node->argument_count; i++)
        if (p2b_same_text(node->arguments[i]->name, name))
            return node->arguments[i]->items[0];
    return NULL;
}

int64_t p2b_integer_attribute(const p2b_node *node, const char *name, int64_t fallback)
{
    const p2b_value *attribute = p2b_attribute(node, name);
    return attribute ? attribute->scalar->number.integer : fallback;
}

void p2b_set_attribute(p2b_context *ctx, p2b_node *node, const char *name, p2b_value *value)
{
    p2b_values arguments = {0};
    for (size_t i = 0; i < node->argument_count; i++)
        if (!p2b_is_kind(node->arguments[i], P2B_KEYWORD) || !p2b_same_text(node->arguments[i]->name, name))
            P2B_PUSH(ctx, arguments, node->arguments[i]);
    if (value)
        P2B_PUSH(ctx, arguments, p2b_keyword(ctx, name, value));
    node->arguments = arguments.at;
    node->argument_count = arguments.count;
}
