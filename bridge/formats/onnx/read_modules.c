/* Which module of a PyTorch model a node lay in, as PyTorch's two exporters record it. */
#include "bridge/formats/onnx/reader.h"

/* ['', 'model', 'model.fc', 'linear'] ends with the node's own name. */
static const char *from_scopes(p2b_context *ctx, const char *scopes)
{
    p2b_strings pieces = p2b_split(ctx, scopes, '\'');
    return pieces.count >= 5 && *pieces.at[pieces.count - 4] ? pieces.at[pieces.count - 4] : NULL;
}

/* In /model/layer1/layer1.0/conv1/Conv, an item of a list repeats the list's name. */
static const char *from_name(p2b_context *ctx, const char *name)
{
    p2b_strings steps = p2b_split(ctx, name + 1, '/');
    p2b_buffer path = {0};
    for (size_t i = 0; i + 1 < steps.count; i++) {
        const char *rest = i ? p2b_after(steps.at[i], steps.at[i - 1]) : NULL;
        p2b_append(ctx, &path, "%s%s", i ? "." : "", rest && *rest == '.' ? rest + 1 : steps.at[i]);
    }
    return path.count ? path.at : NULL;
}

const char *p2b_module_of_node(p2b_context *ctx, const Onnx__NodeProto *message)
{
    for (size_t i = 0; i < message->n_metadata_props; i++)
        if (p2b_same_text(p2b_or_empty(message->metadata_props[i]->key), "pkg.torch.onnx.name_scopes"))
            return from_scopes(ctx, p2b_or_empty(message->metadata_props[i]->value));
    return *p2b_or_empty(message->name) == '/' ? from_name(ctx, message->name) : NULL;
}
