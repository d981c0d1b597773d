#include "exporters/builder/complex.h"

#include "exporters/builder/exporter.h"

/* The arguments that hold elements, as opposed to positions and settings. The `source` of movedim is an axis. */
#define ELEMENT_ARGUMENTS "self other tensors src source value values fill_value s grad_in prepend append A a like"

/* Either the parts are set, or `pairs`. Element-wise work and moving elements need no axis for the pair, so the parts
 * stay apart until something asks for it. */
typedef struct {
    p2b_value *parts[2], *pairs;
} contents;

static p2b_value **dtype_argument(const p2b_call *c)
{
    int index = p2b_find_parameter(p2b_schema_of(c->ctx, c->node->op), "dtype");
    return index >= 0 && p2b_is_kind(c->node->arguments[index], P2B_SCALAR) ? &c->node->arguments[index] : NULL;
}

static bool names_complex(p2b_value *const *dtype)
{
    return dtype && (p2b_is((*dtype)->scalar, P2B_COMPLEX64) || p2b_is((*dtype)->scalar, P2B_COMPLEX128));
}

static void find_complex(void *found, p2b_value *value)
{
    *(bool *)found |= p2b_is_complex(value);
}

bool p2b_has_complex(const p2b_call *c)
{
    bool found = names_complex(dtype_argument(c));
    p2b_visit(c->node->result, find_complex, &found);
    for (size_t i = 0; i < c->node->argument_count; i++)
        p2b_visit(c->node->arguments[i], find_complex, &found);
    return found;
}

p2b_sizes p2b_pair_sizes(const p2b_call *c, const p2b_value *x)
{
    return p2b_is_complex(x) ? p2b_sizes_insert(c->ctx, x->sizes, p2b_rank(x), p2b_int(c->ctx, 2)) : x->sizes;
}

static void set_contents(const p2b_call *c, const p2b_value *x, contents held)
{
    p2b_map_put_for(p2b_exporter_of(c)->complex_contents, x, p2b_duplicate(c->ctx, &held, 1, sizeof held));
}

static contents contents_of(const p2b_call *c, const p2b_value *x)
{
    const contents *held = p2b_map_get_for(p2b_exporter_of(c)->complex_contents, x);
    if (held)
        return *held;
    const double *number = x->tensor ? x->tensor->elements : NULL; /* from Python, so its parts promote as numbers */
    if (number)
        return (contents){{P2B_VALUE(c, number[0]), P2B_VALUE(c, number[1])}};
    return (contents){.pairs =
                          p2b_typed(c->ctx, p2b_part_dtype(x->dtype), p2b_pair_sizes(c, x))}; /* a refused node's */
}

static p2b_value *part(const p2b_call *c, const p2b_value *x, int index)
{
    contents held = contents_of(c, x);
    return held.pairs ? ATEN(c, select, held.pairs, p2b_rank(x), index) : held.parts[index];
}

p2b_value *p2b_real_part(const p2b_call *c, p2b_value *x)
{
    return p2b_is_complex(x) ? part(c, x, 0) : x;
}

p2b_value *p2b_imaginary_part(const p2b_call *c, p2b_value *x)
{
    if (p2b_is_complex(x))
        return part(c, x, 1);
    return x->kind == P2B_TENSOR ? ATEN(c, zeros_like, x) : P2B_VALUE(c, 0);
}

p2b_value *p2b_as_pairs(const p2b_call *c, p2b_value *x)
{
    if (!p2b_is_complex(x))
        return x;
    contents held = contents_of(c, x);
    if (held.pairs)
        return held.pairs;
    p2b_dtype dtype = p2b_part_dtype(x->dtype);
    return ATEN(c, stack, LIST(c, p2b_cast(c, held.parts[0], dtype), p2b_cast(c, held.parts[1], dtype)), p2b_rank(x));
}

p2b_value *p2b_cast_parts(const p2b_call *c, p2b_value *x, p2b_dtype part_dtype)
{
    if (!p2b_is_complex(x))
        return p2b_cast(c, x, part_dtype);
    contents held = contents_of(c, x);
    if (held.pairs)
        return p2b_from_pairs(c, p2b_cast(c, held.pairs, part_dtype));
    return p2b_from_parts(c, p2b_cast(c, held.parts[0], part_dtype), held.parts[1]);
}

static p2b_value *new_complex(const p2b_call *c, p2b_dtype part_dtype, p2b_sizes sizes, contents held)
{
    if (part_dtype != P2B_FLOAT && part_dtype != P2B_DOUBLE)
        p2b_refuse(c, "complex numbers made of %s are not supported", p2b_dtypes[part_dtype].name);
    p2b_value *x = p2b_typed(c->ctx, part_dtype == P2B_FLOAT ? P2B_COMPLEX64 : P2B_COMPLEX128, sizes);
    set_contents(c, x, held);
    return x;
}

p2b_value *p2b_from_parts(const p2b_call *c, p2b_value *real, p2b_value *imaginary)
{
    p2b_sizes sizes = p2b_broadcast(c, real->sizes, imaginary->sizes);
    contents held = {{real, imaginary}};
    for (size_t i = 0; i < P2B_COUNT(held.parts); i++)
        held.parts[i] = ATEN(c, expand, p2b_cast(c, held.parts[i], real->dtype), sizes);
    return new_complex(c, real->dtype, sizes, held);
}

p2b_value *p2b_from_pairs(const p2b_call *c, p2b_value *pairs)
{
    p2b_require(c, p2b_may_agree(p2b_size(c, pairs, -1), p2b_int(c->ctx, 2)), "the last axis must hold a pair");
    return new_complex(c, pairs->dtype, p2b_sizes_remove(c->ctx, pairs->sizes, p2b_rank(pairs) - 1),
                       (contents){.pairs = pairs});
}

static p2b_value *part_of_argument(const p2b_call *c, p2b_value *argument, const p2b_parameter *parameter,
                                   bool is_imaginary)
{
    if (p2b_is_kind(argument, P2B_LIST)) {
        p2b_value *list = p2b_list(c->ctx, NULL, argument->count);
        for (size_t i = 0; i < list->count; i++)
            list->items[i] = part_of_argument(c, argument->items[i], parameter, is_imaginary);
        return list;
    }
    bool holds_elements = p2b_has_word(ELEMENT_ARGUMENTS, parameter->name) && !p2b_after(parameter->type, "int");
    if (argument && argument->dtype && holds_elements)
        return is_imaginary ? p2b_imaginary_part(c, argument) : p2b_real_part(c, argument);
    if (p2b_is_complex(argument))
        p2b_refuse(c, "its argument `%s` must not be complex", parameter->name);
    return argument;
}

p2b_call p2b_call_on_parts(const p2b_call *c, bool is_imaginary)
{
    const p2b_schema *schema = p2b_schema_of(c->ctx, c->node->op);
    p2b_node *node = p2b_node_new(c->ctx, c->node->op, c->builder->graph, c->node->origin);
    p2b_call call = {c->ctx, c->builder, node};
    for (size_t i = 0; i < schema->count; i++)
        node->arguments[i] = part_of_argument(c, c->node->arguments[i], &schema->at[i], is_imaginary);
    if (names_complex(dtype_argument(c)))
        *dtype_argument(&call) = P2B_VALUE(c, p2b_part_dtype((p2b_dtype)(*dtype_argument(c))->scalar->number.real));
    node->keeps_dtype = c->node->keeps_dtype;
    node->result = p2b_type_of(c->ctx, c->node->result);
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        if (result)
            result->dtype = p2b_part_dtype(result->dtype);
    return call;
}

/* The same bytes of the archive, read as reals. */
static p2b_value *weight_as_pairs(const p2b_call *c, const p2b_value *weight)
{
    p2b_tensor *pairs = p2b_duplicate(c->ctx, weight->tensor, 1, sizeof *pairs);
    bool is_view = pairs->kind == P2B_IN_BLOB && pairs->count;
    size_t rank = (size_t)p2b_pair_sizes(c, weight).count;
    int64_t *sizes = P2B_NEW(c->ctx, int64_t, rank), *strides = P2B_NEW(c->ctx, int64_t, rank);
    for (int axis = 0; axis < pairs->rank; axis++) {
        sizes[axis] = pairs->sizes[axis];
        strides[axis] = is_view && sizes[axis] > 1 ? 2 * pairs->strides[axis] : 0; /* others may be any number */
    }
    sizes[rank - 1] = 2;
    strides[rank - 1] = 1;
    pairs->dtype = p2b_part_dtype(pairs->dtype);
    pairs->rank++;
    pairs->sizes = sizes;
    if (pairs->kind == P2B_IN_BLOB) {
        pairs->strides = strides;
        pairs->offset = is_view ? 2 * pairs->offset : 0;
    }
    pairs->count *= 2;
    return p2b_constant(c->ctx, pairs);
}

void p2b_pair_weights(const p2b_call *c, p2b_module *module)
{
    P2B_EACH (p2b_weight *, weight, module->weights) {
        if (!p2b_is_complex(weight->value))
            continue;
        if (!weight->tied_to)
            set_contents(c, weight->value, (contents){.pairs = weight_as_pairs(c, weight->value)});
        weight->true_dtype = weight->value->dtype;
        weight->value = p2b_as_pairs(c, weight->value);
    }
}
