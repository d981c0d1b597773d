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
    size_t leaves;
    p2b_strings keywords;
    size_t positional;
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

/* Returns the number of children. `role` is 1 for the root of the arguments, and 2 or 3 for its two children. */
static size_t inspect(inspection *tree, p2b_span node, int depth, int role)
{
    p2b_context *ctx = tree->ctx;
    p2b_span type, context, children;
    size_t count = 0;
    demand(tree, depth < DEEPEST_TREE);
    P2B_JSON_FIELDS(ctx, node, {"type", &type}, {"context", &context}, {"children_spec", &children});
    for (p2b_json_cursor member = p2b_json_members(ctx, node); p2b_json_next(&member);)
        demand(tree, member.value.start == type.start || member.value.start == context.start ||
                         member.value.start == children.start);
    for (p2b_json_cursor child = p2b_json_elements(ctx, children); p2b_json_next(&child); count++)
        inspect(tree, child.value, depth + 1, role == 1 ? 2 + (count > 0) : 0);
    if (!p2b_json_parse(ctx, type)) {
        demand(tree, !count && !role && !p2b_json_parse(ctx, context));
        tree->leaves++;
        return 0;
    }
    demand(tree, !role || p2b_span_is(type, role == 3 ? "builtins.dict" : "builtins.tuple"));
    const char *kind = p2b_span_text(ctx, type), *details = p2b_span_text(ctx, context);
    if (p2b_same_text(kind, "builtins.dict"))
        demand(tree, p2b_json_length(ctx, p2b_json_parse(ctx, p2b_span_of(details))) == count);
    if (!p2b_same_text(kind, "collections.namedtuple")) /* whose context is a registered name, and only looked up */
        inspect_context(tree, p2b_json_parse(ctx, p2b_span_of(details)));
    tree->positional = role == 2 ? count : tree->positional;
    tree->keywords = role == 3 ? p2b_span_texts(ctx, p2b_span_of(details)) : tree->keywords;
    return count;
}

static void inspect_whole(void *data)
{
    inspection *tree = data;
    p2b_json_cursor pair = p2b_json_elements(tree->ctx, p2b_span_of(tree->text));
    demand(tree, p2b_json_next(&pair) && p2b_json_integer(tree->ctx, p2b_json_parse(tree->ctx, pair.value)) == 1 &&
                     p2b_json_next(&pair));
    size_t children = inspect(tree, pair.value, 0, tree->is_input);
    demand(tree, (!tree->is_input || children == 2) && !p2b_json_next(&pair));
    p2b_map *taken = p2b_map_new(tree->ctx);
    P2B_EACH (const char *, keyword, tree->keywords)
        demand(tree, p2b_is_identifier(keyword) && p2b_claim_name(tree->ctx, taken, keyword));
}

bool p2b_read_tree(p2b_context *ctx, const char *text, bool is_input, p2b_tree *tree)
{
    inspection found = {ctx, text, is_input};
    bool is_plain = text && p2b_succeeds(ctx, inspect_whole, &found);
    *tree = (p2b_tree){found.leaves, found.positional, found.keywords};
    return is_plain;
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
