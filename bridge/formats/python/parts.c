/* The tree of submodules and tensors that the keys describe, and the classes that build it. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/names.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/formats/python/writer.h"
#include "bridge/weights/stream.h"

enum {
    MOST_SPELLED_ELEMENTS = 8
};

p2b_part *p2b_new_root(p2b_context *ctx)
{
    return p2b_duplicate(ctx, &(p2b_part){"", "", .access = "self"}, 1, sizeof(p2b_part));
}

p2b_part *p2b_child(const p2b_part *parent, const char *name)
{
    return parent->by_name ? p2b_map_get(parent->by_name, name) : NULL;
}

p2b_part *p2b_add_child(const p2b_python *py, p2b_part *parent, const char *name)
{
    p2b_context *ctx = py->ctx;
    parent->by_name = parent->by_name ? parent->by_name : p2b_map_new(ctx);
    p2b_part *part = P2B_NEW(ctx, p2b_part, 1);
    *part = (p2b_part){name, parent->parent ? p2b_format(ctx, "%s.%s", parent->key, name) : name, parent};
    p2b_map_put(parent->by_name, name, part);
    P2B_PUSH(ctx, parent->children, part);
    return part;
}

static const char *unused_name(const p2b_python *py, p2b_part *parent, const char *name)
{
    const char *base = name;
    for (size_t number = parent->children.count; p2b_child(parent, name); number++)
        name = p2b_format(py->ctx, "%s_%zu", base, number);
    return name;
}

p2b_part *p2b_add_part(const p2b_python *py, const char *key)
{
    p2b_part *part = py->root;
    if (!py->keeps_keys)
        p2b_legalize_keys(py->ctx, (p2b_strings){&key, 1});
    p2b_strings names = p2b_split(py->ctx, key, '.');
    for (size_t i = 0; i + 1 < names.count; i++) {
        p2b_part *child = p2b_child(part, names.at[i]);
        if (child && (child->tensor || child->constructor)) /* nothing lies within those */
            names.at[i + 1] = p2b_format(py->ctx, "%s_%s", p2b_python_name(py->ctx, names.at[i]), names.at[i + 1]);
        else
            part = child ? child : p2b_add_child(py, part, names.at[i]);
    }
    return p2b_add_child(py, part, unused_name(py, part, names.at[names.count - 1]));
}

/* `like` tells the kind. It is the tensor's own weight if it has that tensor. */
void p2b_hold_tensor(p2b_python *py, p2b_part *part, const p2b_tensor *tensor, const p2b_weight *like)
{
    part->tensor = tensor;
    part->kind = like->kind;
    part->requires_grad = like->requires_grad;
    part->value = like->value && like->value->tensor == tensor ? like->value : NULL;
    part->tied_to = part->value ? p2b_map_get_for(py->parts, part->value) : NULL;
    if (part->value && !part->tied_to)
        p2b_map_put_for(py->parts, part->value, part);
    P2B_PUSH(py->ctx, py->tensors, part);
}

void p2b_hold_weight(p2b_python *py, const p2b_weight *weight)
{
    p2b_hold_tensor(py, p2b_add_part(py, weight->key), weight->value->tensor, weight);
}

static bool is_number(const char *name)
{
    return *name && !name[strspn(name, "0123456789")] && (*name != '0' || !name[1]) && strlen(name) < 9;
}

static bool is_attribute(p2b_context *ctx, const char *name)
{
    return p2b_same_text(name, p2b_ascii_name(ctx, name)) && !isdigit((unsigned char)*name) && !p2b_after(name, "__");
}

typedef enum {
    IN_CLASS,
    IN_LIST,
    IN_DICT
} container;

static container container_of(const p2b_part *part)
{
    bool has_gaps = false;
    P2B_EACH (p2b_part *, child, part->children) {
        if (child->tensor || !is_number(child->name) || !part->parent)
            return IN_CLASS;
        has_gaps |= strtoull(child->name, NULL, 10) >= part->children.count;
    }
    return has_gaps ? IN_DICT : IN_LIST;
}

const char *p2b_access(p2b_context *ctx, p2b_part *part)
{
    if (part->access)
        return part->access;
    const char *outer = p2b_access(ctx, part->parent);
    container kind = container_of(part->parent);
    P2B_EACH (p2b_part *, child, part->parent->children)
        child->access = kind != IN_CLASS
                            ? p2b_format(ctx, kind == IN_LIST ? "%s[%s]" : "%s[\"%s\"]", outer, child->name)
                        : is_attribute(ctx, child->name) ? p2b_format(ctx, "%s.%s", outer, child->name)
                                                         : p2b_format(ctx, "%s.get_%s(%s)", outer,
                                                                      !child->tensor                 ? "submodule"
                                                                      : child->kind == P2B_PARAMETER ? "parameter"
                                                                                                     : "buffer",
                                                                      p2b_python_string(ctx, child->name));
    return part->access;
}

bool p2b_is_spelled_out(const p2b_part *part)
{
    const p2b_tensor *tensor = part->tensor;
    return part->kind >= P2B_NON_PERSISTENT_BUFFER && tensor->rank <= 1 && tensor->count <= MOST_SPELLED_ELEMENTS &&
           p2b_has_elements(tensor->dtype) && tensor->dtype != P2B_UINT64;
}

static const char *initial_value(const p2b_python *py, const p2b_part *part)
{
    p2b_context *ctx = py->ctx;
    const p2b_tensor *tensor = part->tensor;
    const char *dtype =
        tensor->dtype == P2B_FLOAT ? "" : p2b_format(ctx, ", dtype=torch.%s", p2b_dtypes[tensor->dtype].name);
    if (!p2b_is_spelled_out(part))
        return p2b_format(ctx, "torch.zeros(%s%s)", p2b_python_sizes(ctx, tensor->rank, tensor->sizes), dtype);
    const void *elements = tensor->count ? p2b_tensor_load(ctx, tensor) : NULL;
    p2b_strings numbers = {0};
    for (int64_t i = 0; i < tensor->count; i++)
        P2B_PUSH(ctx, numbers,
                 p2b_python_number(py, tensor->dtype, p2b_load(tensor->dtype, elements, i), tensor->dtype == P2B_FLOAT)
                     .text);
    return p2b_format(ctx, tensor->rank ? "torch.tensor([%s]%s)" : "torch.tensor(%s%s)", p2b_comma_list(ctx, numbers),
                      dtype);
}

typedef struct {
    const p2b_python *py;
    p2b_buffer *text;
    p2b_map *taken, *by_body;
} classes;

static const char *class_name(classes *all, const p2b_part *part)
{
    p2b_context *ctx = all->py->ctx;
    bool is_item = is_number(part->name);
    while (part->parent && is_number(part->name))
        part = part->parent;
    p2b_buffer name = {0};
    const char *words = p2b_python_name(ctx, part->name);
    for (const char *at = words; *at; at++)
        if (*at != '_' && !(is_item && *at == 's' && !at[1]))
            p2b_append(ctx, &name, "%c", at == words || at[-1] == '_' ? toupper(*at) : *at);
    const char *base = name.count > 1 && isalpha((unsigned char)*name.at) ? name.at : "Block", *unique = base;
    for (size_t *count = p2b_map_get(all->taken, base); count && p2b_map_get(all->taken, unique);)
        unique = p2b_format(ctx, "%s%zu", base, ++*count + 1);
    p2b_map_put(all->taken, unique, P2B_NEW(ctx, size_t, 1));
    return unique;
}

static void write_members(classes *all, const p2b_part *part, p2b_buffer *body);

/* Submodules that are built alike share a class. */
static const char *construction(classes *all, const p2b_part *part)
{
    p2b_context *ctx = all->py->ctx;
    container kind = container_of(part);
    p2b_buffer body = {0};
    if (part->constructor)
        return part->constructor;
    if (kind != IN_CLASS) {
        p2b_strings items = {0};
        P2B_EACH (p2b_part *, child, part->children)
            P2B_PUSH(ctx, items,
                     kind == IN_LIST ? construction(all, p2b_child(part, p2b_format(ctx, "%zu", child_index)))
                                     : p2b_format(ctx, "\"%s\": %s", child->name, construction(all, child)));
        size_t alike = 1;
        while (alike < items.count && p2b_same_text(items.at[alike], items.at[0]))
            alike++;
        return alike > 1 && alike == items.count
                   ? p2b_format(ctx, "nn.ModuleList(%s for _ in range(%zu))", items.at[0], alike)
                   : p2b_format(ctx, kind == IN_LIST ? "nn.ModuleList([%s])" : "nn.ModuleDict({%s})",
                                p2b_comma_list(ctx, items));
    }
    write_members(all, part, &body);
    if (!p2b_map_get(all->by_body, body.at)) {
        const char *name = class_name(all, part);
        p2b_map_put(all->by_body, body.at, name);
        p2b_append(ctx, all->text, "class %s(nn.Module):\n    def __init__(self):\n%s\n\n", name, body.at);
    }
    return p2b_format(ctx, "%s()", (const char *)p2b_map_get(all->by_body, body.at));
}

static void write_members(classes *all, const p2b_part *part, p2b_buffer *body)
{
    p2b_context *ctx = all->py->ctx;
    p2b_append(ctx, body, "        super().__init__()\n");
    P2B_EACH (p2b_part *, child, part->children) {
        const char *value = child->tensor ? initial_value(all->py, child) : construction(all, child);
        const char *quoted = p2b_python_string(ctx, child->name);
        if (child->tensor && child->kind == P2B_PARAMETER)
            value = p2b_format(ctx, "nn.Parameter(%s%s)", value, child->requires_grad ? "" : ", requires_grad=False");
        if (child->tensor && child->kind != P2B_PARAMETER)
            p2b_append(ctx, body, "        self.register_buffer(%s, %s%s)\n", quoted, value,
                       child->kind == P2B_BUFFER ? "" : ", persistent=False");
        else if (is_attribute(ctx, child->name))
            p2b_append(ctx, body, "        self.%s = %s\n", child->name, value);
        else
            p2b_append(ctx, body, "        self.register_%s(%s, %s)\n", child->tensor ? "parameter" : "module", quoted,
                       value);
    }
}

void p2b_write_classes(const p2b_python *py, p2b_buffer *text, p2b_buffer *statements)
{
    p2b_context *ctx = py->ctx;
    classes all = {py, text, p2b_map_new(ctx), p2b_map_new(ctx)};
    P2B_EACH (const char *, word,
              p2b_split(ctx, "False None True Model Path CONSTANTS DTYPES METADATA TIED WEIGHTS", ' '))
        p2b_map_put(all.taken, word, P2B_NEW(ctx, size_t, 1));
    write_members(&all, py->root, statements);
    P2B_EACH (p2b_part *, part, py->tensors) {
        if (!part->tied_to)
            continue;
        const char *first = p2b_access(ctx, (p2b_part *)part->tied_to);
        if (is_attribute(ctx, part->name))
            p2b_append(ctx, statements, "        %s = %s\n", p2b_access(ctx, part), first);
        else
            p2b_append(ctx, statements, "        setattr(%s, %s, %s)\n", p2b_access(ctx, part->parent),
                       p2b_python_string(ctx, part->name), first);
    }
}
