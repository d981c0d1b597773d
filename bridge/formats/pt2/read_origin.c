#include "bridge/formats/pt2/reader.h"

#include <string.h>

#include "bridge/base/text.h"

/* The stack is "key,path,type" for each module, outermost first, between semicolons. */
static const char *innermost_module(p2b_context *ctx, const char *stack)
{
    const char *last = strrchr(stack, ';'), *path = strchr(last ? last : stack, ',');
    return path ? p2b_substring(ctx, path + 1, strcspn(path + 1, ",")) : "";
}

/* A frame is `File "PATH", line N, in NAME`. The user's own code says more than PyTorch's. */
static const char *innermost_line(p2b_context *ctx, const char *trace)
{
    static const char BEFORE_PATH[] = "File \"", BEFORE_NUMBER[] = "\", line ";
    const char *best = "";
    bool is_users = false;
    for (const char *at = trace; (at = strstr(at, BEFORE_PATH));) {
        const char *path = at + strlen(BEFORE_PATH);
        at = path + strcspn(path, "\"");
        const char *number = p2b_after(at, BEFORE_NUMBER);
        bool is_pytorchs = memmem(path, (size_t)(at - path), "/torch/", strlen("/torch/"));
        if (number && !(is_pytorchs && is_users)) {
            best = p2b_format(ctx, "%.*s:%.*s", (int)(at - path), path, (int)strspn(number, "0123456789"), number);
            is_users = !is_pytorchs;
        }
    }
    return best;
}

static const char *summarize(p2b_context *ctx, p2b_map *known, p2b_span text,
                             const char *(*summary_of)(p2b_context *, const char *))
{
    if (!text.start || *text.start != '"')
        return NULL;
    const char **summary = (const char **)p2b_map_slot(known, text.start, p2b_span_size(text));
    if (!*summary)
        *summary = summary_of(ctx, p2b_span_text(ctx, text));
    return **summary ? *summary : NULL;
}

void p2b_read_origin(p2b_context *ctx, p2b_map *known, p2b_span metadata, p2b_origin *origin)
{
    p2b_span modules, trace;
    P2B_JSON_FIELDS(ctx, metadata, {"nn_module_stack", &modules, true}, {"stack_trace", &trace, true});
    origin->module_path = summarize(ctx, known, modules, innermost_module);
    origin->source_line = summarize(ctx, known, trace, innermost_line);
}
