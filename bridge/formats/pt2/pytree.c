#include "bridge/formats/pt2/pytree.h"

#include <string.h>

#include "bridge/base/names.h"
#include "bridge/containers/json.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/ir/graph.h"

enum {
    DEEPEST_TREE = 32
};

typedef struct {
    p2b_context *ctx;
    const char *text;
    bool is_input;
    p2b_tree *found;
    p2b_nesting *arguments; /* NULL if that is not wanted */
    p2b_strings names;
} inspection;

static void demand(const inspection *tree, bool holds)
{
    if (!holds)
        p2b_fail(tree->ctx, P2B_INVALID, "the tree is not plain");
}

/* An object in a context names a class to import, even one that is written with escapes inside a string. */
static void inspect_context(const inspection *tree, json_object *context)
{
    demand(tree, !json_object_is_type(context, json_type_object));
    for (size_t i = 0; json_object_is_type(context, json_type_array) && i < json_object_array_length(context); i++)
        inspect_context(tree, json_object_array_get_idx(context, i));
}

/* A dict lists its keys, and a dataclass its fields and then those that are None. A sequence lists nothing. */
static p2b_strings steps_in(p2b_context *ctx, json_object *keys)
{
    p2b_strings steps = {0};
    if (!json_object_is_type(keys, json_type_array))
        return steps;
    if (json_object_is_type(json_object_array_get_idx(keys, 0), json_type_array))
        keys = json_object_array_get_idx(keys, 0);
    for (size_t i = 0; i < json_object_array_length(keys); i++) {
        json_object *key = json_object_array_get_idx(keys, i);
        P2B_PUSH(ctx, steps,
                 p2b_format(ctx, "%s%s", json_object_is_type(key, json_type_string) ? "'" : "",
                            key ? json_object_get_string(key) : "None"));
    }
    return steps;
}

/* Returns the number of children. `role` is 1 for the root of the arguments, and 2 or 3 for its two children. Those
 * hold the positional arguments and the keywords, which a path does not tell apart, so all three share `own`. */
static size_t inspect(inspection *tree, p2b_span node, int depth, int role, p2b_nesting *own)
{
    p2b_context *ctx = tree->ctx;
    p2b_span type, context, children;
    size_t count = 0;
    demand(tree, depth < DEEPEST_TREE);
    P2B_JSON_FIELDS(ctx, node, {"type", &type}, {"context", &context}, {"children_spec", &children});
    for (p2b_json_cursor member = p2b_json_members(ctx, node); p2b_json_next(&member);)
        demand(tree, member.value.start == type.start || member.value.start == context.start ||
                         member.value.start == children.start);
    if (!p2b_json_parse(ctx, type)) {
        demand(tree, !p2b_json_element(ctx, children, 0).start && !role && !p2b_json_parse(ctx, context));
        if (own)
            own->input = tree->found->leaves;
        tree->found->leaves++;
        return 0;
    }
    demand(tree, !role || p2b_span_is(type, role == 3 ? "builtins.dict" : "builtins.tuple"));
    const char *kind = p2b_span_text(ctx, type);
    p2b_span details = p2b_span_of(p2b_span_text(ctx, context));
    /* A named tuple's context is a registered name, which is only looked up, and does not tell the fields. */
    json_object *keys = p2b_same_text(kind, "collections.namedtuple") ? NULL : p2b_json_parse(ctx, details);
    size_t key_count = p2b_same_text(kind, "builtins.dict") ? p2b_json_length(ctx, keys) : SIZE_MAX;
    inspect_context(tree, keys);
    p2b_strings steps = steps_in(ctx, own ? keys : NULL);
    if (own && !own->children)
        own->children = p2b_map_new(ctx);
    for (p2b_json_cursor child = p2b_json_elements(ctx, children); p2b_json_next(&child); count++) {
        p2b_nesting *inner = !own || role == 1 ? own : P2B_NEW(ctx, p2b_nesting, 1);
        inspect(tree, child.value, depth + 1, role == 1 ? 2 + (count > 0) : 0, inner);
        if (inner != own)
            p2b_map_put(own->children,
                        count < steps.count                 ? steps.at[count]
                        : role && count < tree->names.count ? p2b_format(ctx, "'%s", tree->names.at[count])
                                                            : p2b_format(ctx, "%zu", count),
                        inner);
    }
    demand(tree, key_count == SIZE_MAX || key_count == count);
    tree->found->positional = role == 2 ? count : tree->found->positional;
    tree->found->keywords = role == 3 ? p2b_span_texts(ctx, details) : tree->found->keywords;
    return count;
}

static void inspect_whole(void *data)
{
    inspection *tree = data;
    p2b_json_cursor pair = p2b_json_elements(tree->ctx, p2b_span_of(tree->text));
    demand(tree, p2b_json_next(&pair) && p2b_json_integer(tree->ctx, p2b_json_parse(tree->ctx, pair.value)) == 1 &&
                     p2b_json_next(&pair));
    size_t children = inspect(tree, pair.value, 0, tree->is_input, tree->arguments);
    demand(tree, (!tree->is_input || children == 2) && !p2b_json_next(&pair));
    p2b_map *taken = p2b_map_new(tree->ctx);
    P2B_EACH (const char *, keyword, tree->found->keywords)
        demand(tree, p2b_is_identifier(keyword) && p2b_claim_name(tree->ctx, taken, keyword));
}

bool p2b_read_tree(p2b_context *ctx, const char *text, bool is_input, p2b_tree *tree)
{
    *tree = (p2b_tree){0};
    return text && p2b_succeeds(ctx, inspect_whole, &(inspection){ctx, text, is_input, tree});
}

const p2b_nesting *p2b_read_nesting(p2b_context *ctx, const char *text, p2b_strings names, size_t leaves)
{
    inspection tree = {ctx, text, true, &(p2b_tree){0}, P2B_NEW(ctx, p2b_nesting, 1), names};
    return text && p2b_succeeds(ctx, inspect_whole, &tree) && tree.found->leaves == leaves ? tree.arguments : NULL;
}

void p2b_put_tree(p2b_context *ctx, p2b_json *json, const char *container, p2b_strings keys, const p2b_json *children)
{
    const char *context = !container          ? NULL
                          : *container == 'd' ? p2b_json_joined(ctx, p2b_json_strings(ctx, keys)).at
                                              : "null";
    p2b_json_add(ctx, json, "{type:%s context:%s children_spec:[%p]}",
                 container ? p2b_format(ctx, "builtins.%s", container) : NULL, context, children);
}

const char *p2b_tree_text(p2b_context *ctx, const p2b_json *root)
{
    return p2b_json_joined(ctx, p2b_json_new(ctx, "[1 %p]", root)).at;
}

const char *p2b_input_tree(p2b_context *ctx, p2b_json *positional)
{
    p2b_json root = {0};
    p2b_put_tree(ctx, positional, "dict", (p2b_strings){0}, &(p2b_json){0});
    p2b_put_tree(ctx, &root, "tuple", (p2b_strings){0}, positional);
    return p2b_tree_text(ctx, &root);
}

static p2b_json *flat_tree(p2b_context *ctx, size_t count, bool is_tuple)
{
    p2b_json *leaves = P2B_NEW(ctx, p2b_json, 1), *tuple = P2B_NEW(ctx, p2b_json, 1);
    for (size_t i = 0; i < count; i++)
        p2b_put_tree(ctx, leaves, NULL, (p2b_strings){0}, &(p2b_json){0});
    p2b_put_tree(ctx, tuple, "tuple", (p2b_strings){0}, leaves);
    return is_tuple ? tuple : leaves;
}

const char *p2b_flat_input_tree(p2b_context *ctx, size_t count)
{
    return p2b_input_tree(ctx, flat_tree(ctx, count, true));
}

const char *p2b_keyword_tree(p2b_context *ctx, p2b_strings names)
{
    p2b_json *both = flat_tree(ctx, 0, true), root = {0};
    p2b_put_tree(ctx, both, "dict", names, flat_tree(ctx, names.count, false));
    p2b_put_tree(ctx, &root, "tuple", (p2b_strings){0}, both);
    return p2b_tree_text(ctx, &root);
}

const char *p2b_flat_output_tree(p2b_context *ctx, size_t count)
{
    return p2b_tree_text(ctx, flat_tree(ctx, count, count != 1));
}

bool p2b_same_tree(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}
