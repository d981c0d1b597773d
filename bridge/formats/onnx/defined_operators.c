#include "bridge/formats/onnx/defined_operators.h"

#include <string.h>

#include "bridge/formats/onnx/reader.h"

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
    p2b_onnx_scope *model = p2b_open_onnx(ctx, p2b_file_open(ctx, path), output, false);
    const Onnx__ModelProto *message = model->reader->message;
    if (!message->n_functions)
        p2b_fail(ctx, P2B_INVALID, "%s has no local functions, so it defines no operator for --rules", path);
    ctx->defined_operators = p2b_map_new(ctx);
    for (size_t i = 0; i < message->n_functions; i++) {
        const Onnx__FunctionProto *f = message->functions[i];
        p2b_defined_op *op = P2B_NEW(ctx, p2b_defined_op, 1);
        *op = (p2b_defined_op){{.overloads = "defined"}, {(const char **)f->output, f->n_output}, f, model};
        add_names(ctx, path, op);
    }
}
