/* What a program calls its results: the keys of the dicts, and the fields of the named tuples, that it returns. */
#include "bridge/formats/pt2/reader.h"

enum {
    DEEPEST = 32,
    LONGEST_KEY = 256,
};

typedef struct {
    p2b_context *ctx;
    const char *tree;
    p2b_span tuple_fields;
    p2b_map *fields; /* their spans, by the name of a named tuple's type */
    p2b_strings keys;
} naming;

/* A dataclass lists its fields and then those that are None. Absent for a sequence. */
static p2b_span keys_in(const naming *n, const char *type, const char *context)
{
    p2b_context *ctx = n->ctx;
    if (p2b_same_text(type, "collections.namedtuple")) {
        const p2b_span *record = p2b_map_get(n->fields, context);
        return record ? p2b_json_member(ctx, *record, "field_names") : (p2b_span){0};
    }
    p2b_span keys = p2b_span_of(context);
    if (*context == '{')
        return p2b_json_member(ctx, keys, "dict_context");
    p2b_span first = *context == '[' ? p2b_json_element(ctx, keys, 0) : (p2b_span){0};
    return !first.start ? first : *first.start == '[' ? first : keys;
}

/* Below a key, each further key or position is joined on. */
static void add_keys(naming *n, p2b_span node, const char *path, int depth)
{
    p2b_context *ctx = n->ctx;
    p2b_span type, context, children;
    P2B_JSON_FIELDS(ctx, node, {"type", &type}, {"context", &context}, {"children_spec", &children});
    if (!p2b_json_parse(ctx, type) || depth == DEEPEST) {
        P2B_PUSH(ctx, n->keys, path);
        return;
    }
    const char *kind = p2b_span_text(ctx, type);
    p2b_json_cursor key = p2b_json_elements(ctx, keys_in(n, kind, p2b_span_text(ctx, context)));
    size_t position = 0;
    for (p2b_json_cursor child = p2b_json_elements(ctx, children); p2b_json_next(&child); position++) {
        bool is_text = p2b_json_next(&key) && *key.value.start == '"';
        const char *step = is_text ? p2b_span_text(ctx, key.value) : path ? p2b_format(ctx, "%zu", position) : NULL;
        add_keys(n, child.value, path ? p2b_format(ctx, "%.*s_%s", LONGEST_KEY, path, step) : step, depth + 1);
    }
}

static void read_keys(void *data)
{
    naming *n = data;
    for (p2b_json_cursor entry = p2b_json_members(n->ctx, n->tuple_fields); p2b_json_next(&entry);)
        p2b_map_put(n->fields, p2b_span_text(n->ctx, entry.key),
                    p2b_duplicate(n->ctx, &entry.value, 1, sizeof entry.value));
    add_keys(n, p2b_json_element(n->ctx, p2b_span_of(n->tree), 1), NULL, 0);
}

void p2b_read_output_keys(p2b_module *module, p2b_span tuple_fields)
{
    naming n = {module->ctx, module->output_tree, tuple_fields, p2b_map_new(module->ctx)};
    if (n.tree && p2b_succeeds(n.ctx, read_keys, &n) &&
        n.keys.count == module->graph->outputs.count - module->mutations.count)
        module->output_keys = n.keys;
}
