#include "bridge/formats/onnx_functions.h"

#include <string.h>

#include "bridge/formats/onnx_scope.h"

/* Joins the parts of a name as archives do: "torch.ops.aten" and "histc" give "aten.histc", as "aten::histc" does. */
static const char *dotted(p2b_context *ctx, const char *domain, const char *name, const char *overload)
{
    char *joined = p2b_format(ctx, "%s%s%s%s%s", domain, *domain ? "." : "", name, *overload ? "." : "", overload);
    char *end = joined;
    for (const char *at = joined; *at; at++)
        if (*at != ':' || at[1] != ':')
            *end++ = (char)(*at == ':' ? '.' : *at);
    *end = 0;
    return p2b_after(joined, "torch.ops.") ? p2b_after(joined, "torch.ops.") : joined;
}

static void add_name(p2b_context *ctx, const char *path, const char *name, const p2b_defined_op *op)
{
    const p2b_defined_op *earlier = p2b_map_get(ctx->defined_operators, name);
    if (earlier && earlier != op)
        p2b_fail(ctx, P2B_INVALID, "%s: two functions define %s", path, name);
    p2b_map_put(ctx->defined_operators, name, op);
}

/* The namespace is the domain, or the start of the name. A bare name could be a helper's, so it is not enough. */
static void add_names(p2b_context *ctx, const char *path, p2b_defined_op *op)
{
    const Onnx__FunctionProto *f = op->message;
    const char *name = p2b_or_empty(f->name), *overload = p2b_or_empty(f->overload);
    op->op.name = name;
    add_name(ctx, path, dotted(ctx, p2b_or_empty(f->domain), name, overload), op);
    if (strpbrk(name, ".:") && !p2b_same_text(strpbrk(name, ".:"), ".default"))
        add_name(ctx, path, dotted(ctx, "", name, overload), op);
    if (p2b_after(name, "aten_"))
        add_name(ctx, path, dotted(ctx, "aten", p2b_after(name, "aten_"), overload), op);
}

void p2b_read_defined_ops(p2b_context *ctx, const char *path, const char *output)
{
    if (output && p2b_same_file(path, output))
        p2b_fail(ctx, P2B_USAGE, "the output %s would replace the rules", output);
    p2b_onnx_scope *model = p2b_open_onnx(ctx, p2b_file_open(ctx, path), output);
    const Onnx__ModelProto *message = model->reader->message;
    if (!message->n_functions)
        p2b_fail(ctx, P2B_INVALID, "%s has no local functions, so it defines no operator for --rules", path);
    ctx->defined_operators = p2b_map_new(ctx);
    for (size_t i = 0; i < message->n_functions; i++) {
        p2b_defined_op *op = P2B_NEW(ctx, p2b_defined_op, 1);
        *op = (p2b_defined_op){{.schema = "defined(Tensor? self, Any[] values, str[] names, Tensor[] changed)"},
                               message->functions[i],
                               model};
        add_names(ctx, path, op);
    }
}

p2b_op_form p2b_find_defined_op(p2b_context *ctx, const char *name)
{
    const char *overload = strrchr(name, '.');
    if (!ctx->defined_operators || !overload || p2b_after(name, "higher_order."))
        return p2b_find_op(ctx, name);
    const char *base = p2b_substring(ctx, name, (size_t)(overload - name));
    bool is_in_place = p2b_after(base, "aten.") &&
                       (p2b_ends_with(base, "__") ? p2b_after(base, "aten.__i") != NULL : p2b_ends_with(base, "_"));
    const char *pure = is_in_place ? p2b_substring(ctx, base, strlen(base) - 1) : base;
    const char *candidates[] = {name, base, p2b_format(ctx, "%s%s", pure, overload), pure};
    for (size_t i = 0; i < P2B_COUNT(candidates); i++) {
        const p2b_defined_op *found = p2b_map_get(ctx->defined_operators, candidates[i]);
        if (found)
            return (p2b_op_form){&found->op, is_in_place};
    }
    return p2b_find_op(ctx, name);
}

void p2b_bind_as_given(p2b_context *ctx, p2b_node *node, p2b_strings names, p2b_values values)
{
    node->arguments[P2B_DEFINED_SELF] = values.count && p2b_is_kind(values.at[0], P2B_TENSOR) ? values.at[0] : NULL;
    node->arguments[P2B_DEFINED_VALUES] = p2b_list(ctx, values.at, values.count);
    node->arguments[P2B_DEFINED_NAMES] = p2b_list(ctx, NULL, names.count);
    P2B_EACH (const char *, name, names)
        node->arguments[P2B_DEFINED_NAMES]->items[name_index] = p2b_text(ctx, name);
}

/* An archive does not show that a custom operator writes to `x`. Its function does, by a further output `new_x`. */
p2b_values p2b_add_changed_results(p2b_context *ctx, const p2b_node *node, p2b_values results)
{
    const Onnx__FunctionProto *f = ((const p2b_defined_op *)node->op)->message;
    p2b_values values = p2b_items(&node->arguments[P2B_DEFINED_VALUES]), changed = {0};
    results.count = results.count == 1 && !results.at[0] ? 0 : results.count;
    p2b_map *by_name = results.count < f->n_output ? p2b_map_new(ctx) : NULL;
    for (size_t i = 0; by_name && i < values.count; i++)
        p2b_map_put(by_name, p2b_format(ctx, "new_%s", node->arguments[P2B_DEFINED_NAMES]->items[i]->text),
                    values.at[i]);
    for (size_t i = results.count; i < f->n_output; i++) {
        p2b_value *argument = p2b_map_get(by_name, f->output[i]);
        if (!p2b_is_kind(argument, P2B_TENSOR))
            break;
        P2B_PUSH(ctx, changed, argument);
        P2B_PUSH(ctx, results, p2b_typed(ctx, argument->dtype, argument->sizes));
    }
    node->arguments[P2B_DEFINED_CHANGED] = p2b_list(ctx, changed.at, changed.count);
    return results;
}

p2b_graph *p2b_expand_defined_op(const p2b_defined_op *op, p2b_values arguments)
{
    return p2b_call_onnx_function(op->model, op->message, arguments);
}
