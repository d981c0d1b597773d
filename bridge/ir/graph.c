#include "bridge/ir/graph.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"

p2b_sizes p2b_sizes_new(p2b_context *ctx, int count)
{
    if (count < 0 || count > P2B_MAX_RANK)
        p2b_fail(ctx, P2B_INVALID, "a rank of %d is outside the limits of 0 to %d", count, P2B_MAX_RANK);
    return (p2b_sizes){P2B_NEW(ctx, p2b_sym *, (size_t)count), count};
}

p2b_sizes p2b_sizes_of(p2b_context *ctx, int count, const int64_t *numbers)
{
    p2b_sizes sizes = p2b_sizes_new(ctx, count);
    for (int i = 0; i < count; i++)
        sizes.at[i] = p2b_int(ctx, numbers[i]);
    return sizes;
}

p2b_sizes p2b_sizes_part(p2b_context *ctx, p2b_sizes sizes, int start, int end)
{
    if (start < 0 || end < start || end > sizes.count)
        p2b_fail(ctx, P2B_INVALID, "a tensor of rank %d has too few axes", sizes.count);
    p2b_sizes part = p2b_sizes_new(ctx, end - start);
    for (int i = start; i < end; i++)
        part.at[i - start] = sizes.at[i];
    return part;
}

p2b_sizes p2b_sizes_join(p2b_context *ctx, p2b_sizes first, p2b_sizes second)
{
    p2b_sizes joined = p2b_sizes_new(ctx, first.count + second.count);
    for (int i = 0; i < joined.count; i++)
        joined.at[i] = i < first.count ? first.at[i] : second.at[i - first.count];
    return joined;
}

p2b_sizes p2b_sizes_splice(p2b_context *ctx, p2b_sizes sizes, int axis, int removed, p2b_sizes added)
{
    return p2b_sizes_join(ctx, p2b_sizes_join(ctx, p2b_sizes_part(ctx, sizes, 0, axis), added),
                          p2b_sizes_part(ctx, sizes, axis + removed, sizes.count));
}

p2b_sizes p2b_sizes_with(p2b_context *ctx, p2b_sizes sizes, int axis, p2b_sym *size)
{
    return p2b_sizes_splice(ctx, sizes, axis, 1, (p2b_sizes){&size, 1});
}

p2b_sizes p2b_sizes_insert(p2b_context *ctx, p2b_sizes sizes, int axis, p2b_sym *size)
{
    return p2b_sizes_splice(ctx, sizes, axis, 0, (p2b_sizes){&size, 1});
}

p2b_sizes p2b_sizes_remove(p2b_context *ctx, p2b_sizes sizes, int axis)
{
    return p2b_sizes_splice(ctx, sizes, axis, 1, (p2b_sizes){0});
}

p2b_sym *p2b_sizes_product(p2b_context *ctx, p2b_sizes sizes)
{
    p2b_sym *product = p2b_int(ctx, 1);
    for (int i = 0; i < sizes.count; i++)
        product = p2b_sym_mul(product, sizes.at[i]);
    return product;
}

p2b_sizes p2b_dense_strides(p2b_context *ctx, p2b_sizes sizes)
{
    p2b_sizes strides = p2b_sizes_new(ctx, sizes.count);
    for (int axis = sizes.count - 1; axis >= 0; axis--)
        strides.at[axis] = axis == sizes.count - 1         ? p2b_int(ctx, 1)
                           : p2b_is(sizes.at[axis + 1], 0) ? strides.at[axis + 1]
                                                           : p2b_sym_mul(strides.at[axis + 1], sizes.at[axis + 1]);
    return strides;
}

bool p2b_sizes_equal(p2b_sizes a, p2b_sizes b)
{
    return a.at && b.at && a.count == b.count && !memcmp(a.at, b.at, (size_t)a.count * sizeof(p2b_sym *));
}

bool p2b_sizes_static(p2b_sizes sizes, int64_t *numbers)
{
    for (int i = 0; i < sizes.count; i++)
        if (!p2b_is_static(sizes.at[i]))
            return false;
    for (int i = 0; numbers && i < sizes.count; i++)
        numbers[i] = sizes.at[i]->number.integer;
    return sizes.at;
}

/* A number may stand where a tensor does, and must then have no `tensor`. Initializing a short member of the union
 * would leave the rest of it undefined, so those are assigned afterwards. */
static p2b_value *new_value(p2b_context *ctx, p2b_value value)
{
    return p2b_duplicate(ctx, &value, 1, sizeof value);
}

p2b_value *p2b_typed(p2b_context *ctx, p2b_dtype dtype, p2b_sizes sizes)
{
    return new_value(ctx, (p2b_value){P2B_TENSOR, dtype, sizes});
}

p2b_value *p2b_constant(p2b_context *ctx, const p2b_tensor *tensor)
{
    p2b_value *value = p2b_typed(ctx, tensor->dtype, p2b_sizes_of(ctx, tensor->rank, tensor->sizes));
    value->tensor = tensor;
    return value;
}

p2b_value *p2b_scalar(p2b_context *ctx, p2b_sym *scalar)
{
    if (!scalar)
        return NULL;
    p2b_value *value = new_value(ctx, (p2b_value){P2B_SCALAR, scalar->dtype, p2b_sizes_new(ctx, 0)});
    value->scalar = scalar;
    return value;
}

p2b_value *p2b_text(p2b_context *ctx, const char *text)
{
    p2b_value *value = new_value(ctx, (p2b_value){P2B_TEXT});
    value->text = text;
    return value;
}

p2b_value *p2b_list(p2b_context *ctx, p2b_value *const *items, size_t count)
{
    p2b_value **copy = items ? p2b_duplicate(ctx, items, count, sizeof(p2b_value *)) : P2B_NEW(ctx, p2b_value *, count);
    return new_value(ctx, (p2b_value){P2B_LIST, .items = copy, .count = count});
}

p2b_value *p2b_size_list(p2b_context *ctx, p2b_sizes sizes)
{
    p2b_value *list = p2b_list(ctx, NULL, (size_t)sizes.count);
    for (int i = 0; i < sizes.count; i++)
        list->items[i] = p2b_scalar(ctx, sizes.at[i]);
    return list;
}

p2b_value *p2b_subgraph(p2b_context *ctx, p2b_graph *graph)
{
    p2b_value *value = new_value(ctx, (p2b_value){P2B_GRAPH});
    value->graph = graph;
    return value;
}

p2b_value *p2b_keyword(p2b_context *ctx, const char *name, p2b_value *value)
{
    p2b_value *keyword = p2b_list(ctx, &value, 1);
    keyword->kind = P2B_KEYWORD;
    keyword->name = name;
    return keyword;
}

p2b_value *p2b_word(p2b_context *ctx, const char *name, p2b_value *const *items, size_t count)
{
    return new_value(ctx, (p2b_value){P2B_WORD, .name = name,
                                      .items = items ? p2b_list(ctx, items, count)->items : NULL, .count = count});
}

p2b_value *p2b_bytes(p2b_context *ctx, const char *bytes, size_t length)
{
    return new_value(ctx, (p2b_value){P2B_TEXT, .text = length ? bytes : "", .length = length});
}

p2b_value *p2b_text_list(p2b_context *ctx, const char *const *texts, size_t count)
{
    p2b_value *list = p2b_list(ctx, NULL, count);
    for (size_t i = 0; i < count; i++)
        list->items[i] = p2b_text(ctx, texts[i]);
    return list;
}

p2b_value *p2b_complex_number(p2b_context *ctx, double real, double imaginary)
{
    p2b_tensor *number = p2b_tensor_new(ctx, P2B_COMPLEX128, 0, &(int64_t){0});
    memcpy(number->elements, (double[]){real, imaginary}, 2 * sizeof real);
    return p2b_constant(ctx, number);
}

p2b_value *p2b_type_of(p2b_context *ctx, const p2b_value *value)
{
    if (p2b_is_kind(value, P2B_LIST)) {
        p2b_value *list = p2b_list(ctx, NULL, value->count);
        for (size_t i = 0; i < value->count; i++)
            list->items[i] = p2b_type_of(ctx, value->items[i]);
        return list;
    }
    return value ? p2b_typed(ctx, value->dtype, value->sizes) : NULL;
}

static bool has_items(const p2b_value *value)
{
    return p2b_is_kind(value, P2B_LIST) || p2b_is_kind(value, P2B_KEYWORD);
}

p2b_values p2b_items(p2b_value **value)
{
    return p2b_is_kind(*value, P2B_LIST) ? (p2b_values){(*value)->items, (*value)->count}
                                         : (p2b_values){value, *value != NULL};
}

p2b_value *p2b_resolve(p2b_value *value)
{
    while (value && value->replacement)
        value = value->replacement;
    for (size_t i = 0; has_items(value) && i < value->count; i++)
        value->items[i] = p2b_resolve(value->items[i]);
    return value;
}

void p2b_set_result(p2b_node *node, p2b_value *result)
{
    node->result = result;
    P2B_EACH (p2b_value *, item, p2b_items(&result))
        if (item)
            item->producer = node;
}

void p2b_resolve_arguments(p2b_node *node)
{
    for (size_t i = 0; i < node->argument_count; i++)
        node->arguments[i] = p2b_resolve(node->arguments[i]);
}

void p2b_visit(p2b_value *value, p2b_visitor *visit, void *data)
{
    if (has_items(value))
        for (size_t i = 0; i < value->count; i++)
            p2b_visit(value->items[i], visit, data);
    else if (p2b_is_kind(value, P2B_TENSOR) || p2b_is_kind(value, P2B_SCALAR))
        visit(data, value);
}

p2b_graph *p2b_graph_argument(const p2b_node *node, size_t index)
{
    const p2b_value *argument = node->arguments[index];
    argument = p2b_is_kind(argument, P2B_KEYWORD) ? argument->items[0] : argument;
    return p2b_is_kind(argument, P2B_GRAPH) ? argument->graph : NULL;
}

void p2b_visit_graph(const p2b_graph *graph, p2b_visitor *defined, p2b_visitor *read, void *data)
{
    for (size_t i = 0; defined && i < graph->inputs.count; i++)
        p2b_visit(graph->inputs.at[i], defined, data);
    P2B_EACH (p2b_node *, node, graph->nodes) {
        for (size_t i = 0; i < node->argument_count; i++) {
            p2b_visit(node->arguments[i], read, data);
            if (p2b_graph_argument(node, i))
                p2b_visit_graph(p2b_graph_argument(node, i), defined, read, data);
        }
        if (defined)
            p2b_visit(node->result, defined, data);
    }
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_visit(output, read, data);
}

/* An unrolled operator can be thousands of nodes deep, so the walk keeps its own stack. */
typedef struct {
    p2b_context *ctx;
    P2B_VECTOR(p2b_node *) waiting;
} placement;

static void await_producer(void *data, p2b_value *value)
{
    placement *p = data;
    if (value->producer && !value->producer->is_placed)
        P2B_PUSH(p->ctx, p->waiting, value->producer);
}

void p2b_place_node(p2b_context *ctx, p2b_node *last)
{
    p2b_node *shallow[32] = {last};
    placement p = {ctx, {shallow, 1, P2B_COUNT(shallow)}};
    while (p.waiting.count) {
        size_t depth = p.waiting.count;
        p2b_node *node = p.waiting.at[depth - 1];
        for (size_t i = node->argument_count; !node->is_placed && i--;)
            p2b_visit(node->arguments[i], await_producer, &p);
        if (p.waiting.count > depth)
            continue;
        if (!node->is_placed) {
            P2B_PUSH(ctx, node->graph->nodes, node);
            p2b_count_reads((p2b_values){node->arguments, node->argument_count}, 1);
        }
        node->is_placed = true;
        p.waiting.count--;
    }
}

static void place_producer(void *ctx, p2b_value *value)
{
    if (value->producer && !value->producer->is_placed)
        p2b_place_node(ctx, value->producer);
}

void p2b_place(p2b_context *ctx, p2b_value *value)
{
    p2b_visit(value, place_producer, ctx);
}

/* A change of 0 starts the count again. */
static void count_read(void *change, p2b_value *value)
{
    value = (p2b_value *)p2b_current(value);
    value->uses = *(int *)change ? value->uses + *(int *)change : 0;
}

void p2b_count_reads(p2b_values values, int change)
{
    P2B_EACH (p2b_value *, value, values)
        p2b_visit(value, count_read, &change);
}

void p2b_count_uses(const p2b_graph *graph)
{
    p2b_visit_graph(graph, count_read, count_read, &(int){0});
    p2b_visit_graph(graph, NULL, count_read, &(int){1});
}

const char *p2b_describe_origin(p2b_context *ctx, const p2b_origin *origin)
{
    const char *module = origin->module_path, *line = origin->source_line;
    if (module && line)
        return p2b_format(ctx, "in module %s, at %s", module, line);
    return module ? p2b_format(ctx, "in module %s", module)
           : line ? p2b_format(ctx, "at %s", line)
                  : p2b_format(ctx, "at node %s", origin->node_name);
}
