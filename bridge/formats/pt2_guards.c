#include "bridge/formats/pt2_guards.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"
#include "bridge/ir/sym_text.h"

/* Reads a path such as L['pair'][0].mask, and gives the name that PyTorch makes of it: pair_0_mask. */
static const char *read_path(p2b_context *ctx, const char **at)
{
    p2b_buffer name = {0};
    for (++*at; **at == '[' || (**at == '.' && !p2b_after(*at, ".size()"));) {
        const char *opener = p2b_after(*at, "['") ? "['" : **at == '[' ? "[" : ".", *start = *at + strlen(opener);
        const char *end = start + strcspn(start, opener[1] ? "'" : *opener == '[' ? "]" : ".[ (),");
        p2b_append(ctx, &name, "%s", name.at ? "_" : "");
        for (const char *letter = start; letter < end; letter++)
            if ((*letter & 0xc0) != 0x80)
                p2b_append(ctx, &name, "%c", *letter > 0 && isalnum(*letter) ? tolower(*letter) : '_');
        *at = end + (p2b_after(end, "']") ? 2 : *end == ']');
    }
    return name.at;
}

static p2b_value *read_input(p2b_context *ctx, const char **at, p2b_values inputs, const p2b_map *named)
{
    const char *name = read_path(ctx, at), *position = p2b_after(name, "flat_args_");
    p2b_value **place = p2b_map_get(named, name);
    if (!place && position) { /* strict tracing counts the flattened inputs */
        size_t index = strtoul(position, NULL, 10);
        return index < inputs.count ? inputs.at[index] : NULL;
    }
    /* The graph gives a suffix to a name that Python has taken, such as `max`. */
    place = place ? place : p2b_map_get(named, p2b_format(ctx, "%s_1", name));
    return place ? *place : NULL;
}

static p2b_sym *read_size(const p2b_value *input, const char **at)
{
    const char *digits = p2b_after(*at, ".size()[");
    char *end;
    if (!input || !digits)
        return p2b_is_kind(input, P2B_SCALAR) ? input->scalar : NULL;
    long axis = strtol(digits, &end, 10);
    *at = end + (*end == ']');
    return axis >= 0 && axis < input->sizes.count ? input->sizes.at[axis] : NULL;
}

const char *p2b_guard_as_expression(p2b_context *ctx, const char *guard, p2b_values inputs, const p2b_map *named)
{
    p2b_buffer text = {0};
    for (const char *path; (path = strstr(guard, "L['"));) {
        p2b_append_bytes(ctx, &text, guard, (size_t)(path - guard));
        guard = path;
        const p2b_value *input = read_input(ctx, &guard, inputs, named);
        p2b_sym *size = read_size(input, &guard);
        if (!size || text.count > P2B_MAX_EXPRESSION_TERMS)
            return NULL;
        p2b_append(ctx, &text, "(%s)", p2b_sym_print(size, NULL));
    }
    p2b_append(ctx, &text, "%s", guard);
    return text.at;
}
