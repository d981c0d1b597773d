/* Which tensors have known elements, and turning elements into tensors and back. */
#include "bridge/weights/stream.h"
#include "importers/driver/translation.h"

enum {
    MOST_STORED = 4096,
    MOST_COMPUTED = 128
};

typedef struct {
    p2b_sizes numbers;
    bool is_about_sizes; /* it comes from Shape, so it is rebuilt from its elements and not from its operands */
    /* NULL, or for each element: what it is if no integer wrapped around, and that condition. `numbers` lacks those. */
    p2b_sym **unwrapped, **provisos;
} known;

static void remember(const p2b_call *c, p2b_value *x, known facts)
{
    p2b_map_put_for(p2b_translation_of(c)->elements, x, p2b_duplicate(c->ctx, &facts, 1, sizeof facts));
}

static bool is_loadable(const p2b_call *c, const p2b_value *x)
{
    return x->tensor && x->tensor->count <= MOST_STORED && p2b_has_elements(x->dtype) &&
           !p2b_map_get_for(p2b_translation_of(c)->opaque, x);
}

static void load(const p2b_call *c, p2b_value *x)
{
    p2b_sizes numbers = {P2B_NEW(c->ctx, p2b_sym *, (size_t)x->tensor->count), (int)x->tensor->count};
    const void *elements = p2b_tensor_load(c->ctx, x->tensor);
    for (int i = 0; i < numbers.count; i++) {
        p2b_number number = p2b_load(x->dtype, elements, i);
        numbers.at[i] = p2b_is_real(x->dtype)                          ? p2b_real(c->ctx, number.real)
                        : x->dtype == P2B_BOOL                         ? p2b_bool(c->ctx, number.integer)
                        : x->dtype == P2B_UINT64 && number.integer < 0 ? NULL
                                                                       : p2b_int(c->ctx, number.integer);
    }
    remember(c, x, (known){numbers});
    p2b_map_put_for(p2b_translation_of(c)->settings, x, x);
}

p2b_sizes p2b_elements(const p2b_call *c, p2b_value *x)
{
    p2b_map *all = p2b_translation_of(c)->elements;
    if (!p2b_map_get_for(all, x) && is_loadable(c, x))
        load(c, x);
    const known *facts = p2b_map_get_for(all, x);
    return facts ? facts->numbers : (p2b_sizes){0};
}

p2b_sym *p2b_unwrapped_element(const p2b_call *c, p2b_value *x, int64_t position, p2b_sym **proviso)
{
    p2b_sizes numbers = p2b_elements(c, x);
    const known *facts = p2b_map_get_for(p2b_translation_of(c)->elements, x);
    if (!facts || !facts->provisos)
        return numbers.at ? numbers.at[position] : NULL;
    *proviso = p2b_sym_and(*proviso, facts->provisos[position]);
    return facts->unwrapped[position];
}

static void insist_on_each(const p2b_call *c, p2b_sym *proviso)
{
    for (; proviso->kind == P2B_SYM_AND; proviso = proviso->operands[1])
        insist_on_each(c, proviso->operands[0]);
    p2b_add_assertion(c, proviso, "arithmetic on sizes overflows its integer type");
}

p2b_sym *p2b_checked_element(const p2b_call *c, p2b_value *x, int64_t position)
{
    p2b_sym *proviso = p2b_bool(c->ctx, true), *element = p2b_unwrapped_element(c, x, position, &proviso);
    if (element)
        insist_on_each(c, proviso);
    return element;
}

p2b_sym *p2b_static_element(const p2b_call *c, p2b_value *x)
{
    p2b_sizes numbers = p2b_is_single(c, x) ? p2b_elements(c, x) : (p2b_sizes){0};
    return numbers.at && numbers.at[0] && p2b_is_static(numbers.at[0]) ? numbers.at[0] : NULL;
}

p2b_value *p2b_as_number(const p2b_call *c, p2b_value *x)
{
    p2b_sym *number = p2b_is_kind(x, P2B_TENSOR) && !p2b_rank(x) ? p2b_static_element(c, x) : NULL;
    return number ? p2b_scalar(c->ctx, number) : x;
}

void p2b_read_number(const p2b_call *c, p2b_value *x, p2b_sym *symbol)
{
    p2b_map_put_for(p2b_translation_of(c)->defined, symbol, symbol);
    p2b_place_node(c->ctx, ATEN_NODE(c, p2b_scalar(c->ctx, symbol), item, x));
}

p2b_sizes p2b_read_elements(const p2b_call *c, p2b_value *x)
{
    p2b_context *ctx = c->ctx;
    p2b_sym *count = p2b_sizes_product(ctx, x->sizes);
    if (count->max > MOST_STORED || !p2b_is_static(count))
        p2b_refuse(c, "a setting has more than %d elements, or a number of them that only a run tells", MOST_STORED);
    p2b_elements(c, x); /* an empty one is a setting too */
    p2b_sizes numbers = {P2B_NEW(ctx, p2b_sym *, (size_t)count->min), (int)count->min};
    for (int i = 0; i < numbers.count; i++) {
        p2b_sym *given = p2b_checked_element(c, x, i);
        if (given) {
            numbers.at[i] = p2b_sym_to_int(P2B_SYM_TRUNC, given);
            continue;
        }
        p2b_sym **read = (p2b_sym **)p2b_graph_slot(c, x, i);
        if (!*read) {
            p2b_value *element =
                numbers.count == 1 ? x : ATEN(c, select, p2b_reshaped(c, x, (p2b_sizes){&count, 1}), 0, i);
            *read = p2b_fresh_symbol(ctx, P2B_INT64, x->dtype == P2B_BOOL ? 0 : INT64_MIN,
                                     x->dtype == P2B_BOOL ? 1 : INT64_MAX);
            p2b_read_number(c, p2b_cast(c, element, P2B_INT64), *read);
        }
        numbers.at[i] = *read;
    }
    return numbers;
}

static p2b_value *fill_value(const p2b_call *c, p2b_sym *number)
{
    return p2b_scalar(
        c->ctx, number->dtype == P2B_BOOL && !p2b_is_static(number) ? p2b_sym_to_int(P2B_SYM_TRUNC, number) : number);
}

static p2b_value *spell_out(const p2b_call *c, p2b_dtype dtype, p2b_sizes sizes, p2b_sizes elements)
{
    int same = 1;
    while (same < elements.count && elements.at[same] == elements.at[0])
        same++;
    if (!elements.count)
        return ATEN(c, zeros, sizes, dtype);
    if (same == elements.count)
        return sizes.count ? ATEN(c, full, sizes, fill_value(c, elements.at[0]), dtype)
                           : ATEN(c, scalar_tensor, fill_value(c, elements.at[0]), dtype);
    int64_t fixed[P2B_MAX_RANK];
    if (p2b_sizes_static(elements, NULL) && p2b_sizes_static(sizes, fixed)) {
        p2b_tensor *tensor = p2b_tensor_new(c->ctx, dtype, sizes.count, fixed);
        for (int i = 0; i < elements.count; i++)
            p2b_store(dtype, tensor->elements, i, elements.at[i]->number);
        return p2b_constant(c->ctx, tensor);
    }
    p2b_value *parts = p2b_list(c->ctx, NULL, (size_t)elements.count);
    for (int i = 0; i < elements.count; i++)
        parts->items[i] = ATEN(c, full, LIST(c, 1), fill_value(c, elements.at[i]), dtype);
    return p2b_reshaped(c, ATEN(c, cat, parts), sizes);
}

p2b_value *p2b_tensor_of(const p2b_call *c, p2b_dtype dtype, p2b_sizes sizes, p2b_sizes elements)
{
    p2b_translation *t = p2b_translation_of(c);
    t->is_spelling_out = true;
    p2b_value *x = spell_out(c, dtype, sizes, elements);
    t->is_spelling_out = false;
    remember(
        c, x,
        (known){{p2b_duplicate(c->ctx, elements.at, (size_t)elements.count, sizeof(p2b_sym *)), elements.count}, true});
    return x;
}

typedef struct {
    p2b_call *c;
    known result;
    size_t operands, known_operands;
} evaluation;

static void inspect_operand(void *data, p2b_value *operand)
{
    evaluation *e = data;
    const known *facts = p2b_map_get_for(p2b_translation_of(e->c)->elements, operand);
    if (operand->kind != P2B_TENSOR)
        return;
    e->operands++;
    e->known_operands += facts || is_loadable(e->c, operand);
    e->result.is_about_sizes |= facts && facts->is_about_sizes;
}

static void compute_elements(void *data)
{
    evaluation *e = data;
    const p2b_value *result = e->c->node->result;
    int64_t index[P2B_MAX_RANK] = {0};
    for (int position = 0; position < e->result.numbers.count; position++) {
        p2b_sym *proviso, *element = p2b_compute_element(e->c, index, position, &proviso);
        e->result.numbers.at[position] = p2b_is(proviso, true) ? element : NULL;
        e->result.unwrapped[position] = element;
        e->result.provisos[position] = proviso;
        for (int axis = p2b_rank(result) - 1; axis >= 0 && ++index[axis] == result->sizes.at[axis]->min; axis--)
            index[axis] = 0;
    }
}

p2b_value *p2b_evaluate(p2b_call *c)
{
    p2b_node *node = c->node;
    p2b_value *result = node->result;
    if (p2b_translation_of(c)->is_spelling_out || result->kind != P2B_TENSOR || !p2b_has_elements(result->dtype) ||
        !p2b_sizes_static(result->sizes, NULL) || p2b_sizes_product(c->ctx, result->sizes)->min > MOST_COMPUTED)
        return result;
    evaluation e = {c, {{NULL, (int)p2b_sizes_product(c->ctx, result->sizes)->min}}};
    for (size_t i = 0; i < node->argument_count; i++)
        p2b_visit(node->arguments[i], inspect_operand, &e);
    bool takes_parts = node->op->id == ATEN_cat && e.known_operands && !p2b_is_real(result->dtype);
    if (e.known_operands < e.operands && !takes_parts)
        return result;
    e.result.numbers.at = P2B_NEW(c->ctx, p2b_sym *, (size_t)e.result.numbers.count);
    e.result.unwrapped = P2B_NEW(c->ctx, p2b_sym *, (size_t)e.result.numbers.count);
    e.result.provisos = P2B_NEW(c->ctx, p2b_sym *, (size_t)e.result.numbers.count);
    /* What overflows or divides by zero is left to the run. */
    bool is_computed = p2b_succeeds(c->ctx, compute_elements, &e);
    int found = 0, certain = 0;
    for (int i = 0; is_computed && i < e.result.numbers.count; i++) {
        found += e.result.unwrapped[i] != NULL;
        certain += e.result.numbers.at[i] != NULL;
    }
    /* Arithmetic on reals keeps its nodes, since an operand may be a parameter. */
    bool may_rebuild =
        !p2b_is_real(result->dtype) || (node->op->id == ATEN__to_copy && !p2b_is_real(node->arguments[0]->dtype));
    if (certain == e.result.numbers.count && e.result.is_about_sizes && may_rebuild && !node->is_placed)
        return p2b_tensor_of(c, result->dtype, result->sizes, e.result.numbers);
    if (found || !e.result.numbers.count)
        remember(c, result, e.result);
    return result;
}
