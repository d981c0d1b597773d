/* A guard names an input by its path in the arguments. The name that PyTorch makes of a path is a last resort, since
 * the paths d['a.b'] and d['a_b'] give the same one. */
#include "bridge/formats/pt2/guards.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/pt2/pytree.h"
#include "bridge/ir/sym_text.h"

p2b_guarded_inputs p2b_inputs_for_guards(p2b_context *ctx, p2b_values inputs, const p2b_map *named, const char *tree,
                                         p2b_strings argument_names)
{
    return (p2b_guarded_inputs){inputs, named, p2b_read_nesting(ctx, tree, argument_names, inputs.count)};
}

/* Reads ['key'], ["key"], [0] or .field. Returns NULL at the end of the path. */
static const char *read_step(p2b_context *ctx, const char **at)
{
    const char *start = *at + 1;
    if (**at != '[' && (**at != '.' || p2b_after(*at, ".size()")))
        return NULL;
    if (**at == '.' || (*start != '\'' && *start != '"')) {
        size_t length = strcspn(start, **at == '.' ? ".[ ()," : "]");
        const char *step = p2b_format(ctx, "%s%s", **at == '.' ? "'" : "", p2b_substring(ctx, start, length));
        *at = start + length + (start[length] == ']');
        return step;
    }
    p2b_buffer step = {0};
    p2b_append(ctx, &step, "'");
    for (*at = start + 1; **at && **at != *start; ++*at) {
        bool is_escaped = **at == '\\' && (*at)[1];
        *at += is_escaped;
        p2b_append_bytes(ctx, &step, !is_escaped ? *at : **at == 'n' ? "\n" : **at == 't' ? "\t" : *at, 1);
    }
    *at += **at ? 1 + ((*at)[1] == ']') : 0;
    return step.at;
}

/* L['pair'][0].mask is called pair_0_mask. */
static void extend_name(p2b_context *ctx, p2b_buffer *name, const char *step)
{
    p2b_append(ctx, name, "%s", name->at ? "_" : "");
    for (const char *letter = step + (*step == '\''); *letter; letter++)
        if ((*letter & 0xc0) != 0x80)
            p2b_append(ctx, name, "%c", *letter > 0 && isalnum(*letter) ? tolower(*letter) : '_');
}

static p2b_value *input_by_name(p2b_context *ctx, const char *name, const p2b_guarded_inputs *all)
{
    const char *position = p2b_after(name, "flat_args_");
    p2b_value **plain = p2b_map_get(all->named, name);
    if (!plain && position) { /* strict tracing counts the flattened inputs */
        size_t index = strtoull(position, NULL, 10);
        return index < all->inputs.count ? all->inputs.at[index] : NULL;
    }
    /* The graph gives a suffix to a name that Python or another input has taken. With both there, either may be meant.
     */
    p2b_value **suffixed = p2b_map_get(all->named, p2b_format(ctx, "%s_1", name));
    return plain && suffixed ? NULL : plain ? *plain : suffixed ? *suffixed : NULL;
}

static p2b_value *read_input(p2b_context *ctx, const char **at, const p2b_guarded_inputs *all)
{
    const p2b_nesting *place = all->arguments;
    p2b_buffer name = {0};
    ++*at;
    int count = 0;
    for (const char *step; (step = read_step(ctx, at));) {
        place = place && place->children ? p2b_map_get(place->children, step) : NULL;
        extend_name(ctx, &name, step);
        if (++count == 2 && !place && all->arguments) /* the items of *args are arguments called args_0 and so on */
            place = p2b_map_get(all->arguments->children, p2b_format(ctx, "'%s", name.at));
    }
    return place && !place->children ? all->inputs.at[place->input] : input_by_name(ctx, name.at, all);
}

static p2b_sym *read_size(const p2b_value *input, const char **at)
{
    const char *digits = p2b_after(*at, ".size()[");
    char *end;
    if (!input || !digits)
        return p2b_is_kind(input, P2B_SCALAR) ? input->scalar : NULL;
    int64_t axis = strtoll(digits, &end, 10);
    *at = end + (*end == ']');
    return axis >= 0 && axis < input->sizes.count ? input->sizes.at[axis] : NULL;
}

const char *p2b_guard_as_expression(p2b_context *ctx, const char *guard, const p2b_guarded_inputs *all)
{
    p2b_buffer text = {0};
    for (const char *path; (path = strstr(guard, "L['"));) {
        p2b_append_bytes(ctx, &text, guard, (size_t)(path - guard));
        guard = path;
        const p2b_value *input = read_input(ctx, &guard, all);
        p2b_sym *size = read_size(input, &guard);
        if (!size || text.count > P2B_MAX_EXPRESSION_TERMS)
            return NULL;
        /* One that is cut short cannot be parsed. */
        p2b_append(ctx, &text, "(%s)", p2b_sym_print_briefly(size, NULL));
    }
    p2b_append(ctx, &text, "%s", guard);
    return text.at;
}
