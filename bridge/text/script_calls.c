/* The operators of a TorchScript graph: arithmetic on sizes, and ATen calls with their overloads and types. */
#include <string.h>

#include "bridge/ir/sym_text.h"
#include "bridge/ops/build.h"
#include "bridge/text/script.h"

/* By TorchScript's numbers. */
#define SCRIPT_DTYPES "uint8 int8 int16 int32 int64 float16 float32 float64 - complex64 complex128 bool - - - bfloat16"
#define SCRIPT_MEMORY_FORMATS "contiguous_format preserve_format channels_last channels_last_3d"

enum {
    CONVOLUTION_ARGUMENTS = 9 /* _convolution's later ones only choose a kernel */
};

/* With its arguments by position. */
static p2b_saved_call call_of(const p2b_script *s, const char *name, p2b_script_values arguments)
{
    const p2b_term *scope = p2b_find_term(s->statement->remarks, "scope");
    const char *last = scope ? strrchr(scope->text, '/') : NULL;
    p2b_origin origin = {p2b_format(s->ctx, "aten.%s", name), NULL,
                         scope ? p2b_after(last ? last + 1 : scope->text, "__module.") : NULL};
    p2b_saved_call call = {s->ctx, p2b_duplicate(s->ctx, &origin, 1, sizeof origin)};
    P2B_EACH (p2b_script_value *, argument, arguments)
        p2b_add_argument(&call, "", argument->value);
    return call;
}

/* The writer adds the nodes that compute it. */
static p2b_script_value *computed(const p2b_script *s, p2b_sym *result)
{
    if (!result)
        p2b_fail(s->ctx, P2B_UNSUPPORTED, "this arithmetic is not supported");
    return p2b_script_value_of(s, p2b_scalar(s->ctx, result));
}

static p2b_script_value *number_in(p2b_script_value *value)
{
    return value->number ? value->number : p2b_is_kind(value->value, P2B_SCALAR) ? value : NULL;
}

static p2b_script_value *in_tensor(const p2b_script *s, p2b_script_value *number)
{
    p2b_script_value *tensor = p2b_duplicate(s->ctx, number, 1, sizeof *number);
    tensor->number = number;
    return tensor;
}

/* Python's name for what an operator does to two numbers, or NULL. `extra` is its third argument. */
static const char *python_function(const char *name, const p2b_value *extra, p2b_sym *a, p2b_sym *b)
{
    bool rounds = p2b_same_text(name, "div") && p2b_is_kind(extra, P2B_TEXT);
    if (rounds)
        return p2b_same_text(extra->text, "floor") ||
                       (a->dtype == P2B_INT64 && b->dtype == P2B_INT64 && a->min >= 0 && b->min >= 0)
                   ? "floordiv"
                   : NULL;
    if (extra && !(p2b_is_kind(extra, P2B_SCALAR) && p2b_is(extra->scalar, 1)))
        return NULL;
    return p2b_has_word("add sub mul floordiv pow", name) ? name
           : p2b_same_text(name, "rsub")                  ? "sub"
           : p2b_same_text(name, "floor_divide")          ? "floordiv"
           : p2b_same_text(name, "remainder")             ? "mod"
           : p2b_same_text(name, "div")                   ? "truediv"
                                                          : NULL;
}

static p2b_script_value *arithmetic(p2b_script *s, const char *name, p2b_script_values arguments)
{
    bool is_reversed = p2b_same_text(name, "rsub");
    p2b_script_value *a = number_in(arguments.at[is_reversed]), *b = number_in(arguments.at[!is_reversed]);
    const char *function = a && b ? python_function(name, arguments.count > 2 ? arguments.at[2]->value : NULL,
                                                    a->value->scalar, b->value->scalar)
                                  : NULL;
    if (!function)
        return NULL;
    p2b_script_value *result =
        computed(s, p2b_sym_call(function, (p2b_sym *[]){a->value->scalar, b->value->scalar}, 2));
    return arguments.at[0]->number || arguments.at[1]->number ? in_tensor(s, result) : result;
}

/* NULL if the statement is no work on sizes. */
static p2b_script_value *work_on_sizes(p2b_script *s, const p2b_call *c, const char *name, p2b_script_values arguments)
{
    p2b_script_value *first = arguments.at[0], *number = number_in(first),
                     *second = arguments.count == 2 ? number_in(arguments.at[1]) : NULL;
    p2b_script_values sizes = {0};
    if (p2b_same_text(name, "size") && p2b_is_kind(first->value, P2B_TENSOR)) {
        for (int axis = 0; !second && axis < p2b_rank(first->value); axis++)
            P2B_PUSH(s->ctx, sizes, computed(s, first->value->sizes.at[axis]));
        return second ? computed(s, p2b_size(c, first->value,
                                             p2b_axis(c, p2b_static(c, second->value->scalar, "the axis"),
                                                      p2b_rank(first->value))))
                      : p2b_script_list(s, sizes, "list");
    }
    if (p2b_has_word("__getitem__ TupleIndex", name) && first->container && second) {
        int64_t index = p2b_static(c, second->value->scalar, "the index"), count = (int64_t)first->items.count;
        p2b_require(c, index >= -count && index < count, "the index is out of range");
        return first->items.at[index < 0 ? index + count : index];
    }
    if (number && p2b_same_text(name, "NumToTensor"))
        return in_tensor(s, number);
    if (number && p2b_has_word("Int ScalarImplicit", name))
        return *name == 'S' || number->value->scalar->dtype == P2B_INT64
                   ? number
                   : computed(s, p2b_sym_to_int(P2B_SYM_TRUNC, number->value->scalar));
    return arguments.count == 2 || arguments.count == 3 ? arithmetic(s, name, arguments) : NULL;
}

/* A size in a tensor stays a number where an overload takes one, and becomes a true tensor elsewhere. */
static const p2b_schema *choose_overload(p2b_script *s, const char *name, p2b_script_values arguments)
{
    p2b_saved_call call = call_of(s, name, arguments);
    const p2b_schema *schema = strchr(name, '.') ? NULL : p2b_find_overload(&call, name);
    if (schema && (!arguments.at[0]->number || p2b_after(schema->at[0].type, "Tensor")))
        return schema;
    P2B_EACH (p2b_script_value *, argument, arguments) {
        if (!argument->number || argument->value->kind != P2B_SCALAR)
            continue;
        p2b_dtype dtype = argument->value->scalar->dtype == P2B_DOUBLE ? P2B_FLOAT : argument->value->scalar->dtype;
        p2b_saved_call boxing = call_of(s, "scalar_tensor.default", (p2b_script_values){0});
        p2b_add_argument(&boxing, "s", argument->value);
        p2b_add_argument(&boxing, "dtype", p2b_word(s->ctx, p2b_dtypes[dtype].name, NULL, 0));
        arguments.at[argument_index] =
            p2b_script_define(s, "number", p2b_typed(s->ctx, dtype, p2b_sizes_new(s->ctx, 0)));
        P2B_PUSH(s->ctx, boxing.results, call.arguments.at[argument_index] = arguments.at[argument_index]->value);
        p2b_keep_call(&boxing, false, s->scope->graph);
    }
    schema = strchr(name, '.') ? NULL : p2b_find_overload(&call, name);
    if (!schema)
        p2b_fail(s->ctx, p2b_overload_at(s->ctx, name, 0) ? P2B_INVALID : P2B_UNSUPPORTED, "%s",
                 p2b_overload_at(s->ctx, name, 0) ? "no overload takes these arguments"
                                                  : "this operator is not supported");
    return schema;
}

/* TorchScript gives an enum as its number, and a device as a string. */
static p2b_value *spelled_out(p2b_script *s, const p2b_call *c, const char *type, p2b_value *argument)
{
    p2b_context *ctx = s->ctx;
    const char *words = strstr(type, "ScalarType")     ? SCRIPT_DTYPES
                        : strstr(type, "MemoryFormat") ? SCRIPT_MEMORY_FORMATS
                        : strstr(type, "Layout")       ? "strided"
                                                       : NULL;
    if (!argument || (!words && !strstr(type, "Device")))
        return argument;
    if (!words)
        return p2b_device_of(s->scope, &(p2b_term){P2B_TERM_STRING, argument->text, .at = s->statement->at});
    p2b_strings known = p2b_split(ctx, words, ' ');
    int64_t number = p2b_static(c, argument->scalar, "an enum");
    if (number < 0 || (size_t)number >= known.count || *known.at[number] == '-')
        p2b_fail(ctx, P2B_UNSUPPORTED, "the number %lld stands for a dtype or a layout that is not supported",
                 (long long)number);
    return p2b_word(ctx, known.at[number], NULL, 0);
}

static p2b_value *declared_results(const p2b_script *s)
{
    p2b_value *types = p2b_list(s->ctx, NULL, s->statement->results.count);
    P2B_EACH (p2b_term *, result, s->statement->results)
        if (!s->trusts_types || !(types->items[result_index] = p2b_script_declared(s, result->type)))
            p2b_fail(s->ctx, P2B_UNSUPPORTED, "the type of its result is not stated, and cannot be inferred");
    return types->count == 1 ? types->items[0] : types;
}

static void note_aliasing(p2b_op_form form, p2b_script_value *first, p2b_script_value *result)
{
    p2b_view_kind view = form.op && !form.is_copy ? form.op->view : P2B_VIEW_NEVER;
    if (view != P2B_VIEW_NEVER || form.is_in_place)
        result->has_unclear_alias = first->has_unclear_alias;
    if (view == P2B_VIEW_IF_IT_FITS || view == P2B_VIEW_IF_UNCHANGED || view == P2B_VIEW_MAYBE)
        *first->has_unclear_alias = true;
}

static p2b_script_value *add_results(p2b_script *s, p2b_saved_call *call, p2b_value *types, p2b_op_form form,
                                     p2b_script_value *first)
{
    p2b_terms named = s->statement->results;
    p2b_script_values results = {0};
    P2B_EACH (p2b_value *, type, p2b_items(&types)) {
        const char *name = type_index < named.count ? named.at[type_index]->text : NULL;
        P2B_PUSH(s->ctx, results, p2b_script_define(s, name ? name : "part", type));
        note_aliasing(form, first, results.at[type_index]);
    }
    p2b_script_value *whole = types->kind == P2B_LIST ? p2b_script_list(s, results, "list") : results.at[0];
    call->results = named.count == 1 ? (p2b_values){&whole->value, 1} : p2b_items(&whole->value);
    p2b_keep_call(call, false, s->scope->graph);
    return whole;
}

static p2b_script_value *call_operator(p2b_script *s, p2b_call *c, const char *name, p2b_script_values arguments)
{
    p2b_context *ctx = s->ctx;
    if (p2b_same_text(name, "_convolution") && arguments.count > CONVOLUTION_ARGUMENTS) {
        name = "convolution";
        arguments.count = CONVOLUTION_ARGUMENTS;
    }
    const p2b_schema *schema = choose_overload(s, name, arguments);
    name = p2b_format(ctx, "%s.%s", name, *schema->overload ? schema->overload : "default");
    p2b_op_form form = p2b_find_op(ctx, p2b_format(ctx, "aten.%s", name));
    p2b_script_value *first = arguments.at[0];
    if (form.is_in_place && *first->has_unclear_alias)
        p2b_fail(ctx, P2B_UNSUPPORTED, "it writes to a tensor that may or may not share memory with another");
    if (form.is_in_place && form.op && form.op->view && !p2b_after(name, "detach_"))
        p2b_fail(ctx, P2B_UNSUPPORTED, "it changes a tensor's shape in place: use the form without `_`");
    c->node = form.op ? p2b_node_new(ctx, form.op, c->builder->graph, c->node->origin) : c->node;
    p2b_saved_call call = call_of(s, name, (p2b_script_values){0});
    P2B_EACH (p2b_script_value *, argument, arguments) {
        const p2b_parameter *parameter = &schema->at[argument_index];
        int index = form.op ? p2b_find_parameter(p2b_schema_of(ctx, form.op), parameter->name) : -1;
        p2b_value *spelled = spelled_out(s, c, parameter->type, argument->value);
        p2b_add_argument(&call, parameter->name, spelled);
        if (index >= 0 || (form.op && !argument_index && c->node->argument_count))
            c->node->arguments[index < 0 ? 0 : index] =
                spelled == argument->value ? spelled : p2b_scalar(ctx, p2b_int(ctx, p2b_dtype_named(spelled->name)));
    }
    p2b_value *types = form.is_in_place ? first->value : form.op ? p2b_script_result(c) : NULL;
    return add_results(s, &call, types ? types : declared_results(s), form, first);
}

typedef struct {
    p2b_script *script;
    p2b_script_values arguments;
    p2b_script_value *result;
} attempt;

static void try_call(void *data)
{
    attempt *a = data;
    p2b_script *s = a->script;
    const char *name = s->statement->name;
    p2b_builder builder = {P2B_NEW(s->ctx, p2b_graph, 1)};
    p2b_origin origin = {name, name};
    p2b_node node = {.origin = &origin};
    p2b_call call = {s->ctx, &builder, &node};
    a->result = a->arguments.count ? work_on_sizes(s, &call, name, a->arguments) : NULL;
    if (!a->result && (!a->arguments.count || !p2b_same_text(s->statement->space, "aten")))
        p2b_fail(s->ctx, P2B_UNSUPPORTED, "this operator is not supported");
    if (!a->result)
        a->result = call_operator(s, &call, name, a->arguments);
}

p2b_script_value *p2b_script_call(p2b_script *s, p2b_script_values arguments)
{
    attempt a = {s, arguments};
    p2b_status status = p2b_guard(s->ctx, try_call, &a);
    if (status != P2B_OK)
        p2b_script_fail(s, status, s->ctx->message);
    return a.result;
}
