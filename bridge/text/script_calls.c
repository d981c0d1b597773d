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

static p2b_saved_call call_of(const p2b_script *s, const char *name)
{
    const p2b_term *scope = p2b_find_term(s->statement->remarks, "scope");
    const char *last = scope ? strrchr(scope->text, '/') : NULL;
    p2b_origin origin = {name, NULL, scope ? p2b_after(last ? last + 1 : scope->text, "__module.") : NULL};
    return (p2b_saved_call){s->ctx, p2b_duplicate(s->ctx, &origin, 1, sizeof origin)};
}

static p2b_sym *number_in(const p2b_script *s, const p2b_value *value)
{
    return p2b_is_kind(value, P2B_SCALAR) ? value->scalar : p2b_map_get_for(s->numbers, value);
}

/* The writer adds the nodes that compute it. */
static p2b_value *computed(const p2b_script *s, p2b_sym *number, bool is_in_tensor)
{
    if (!number)
        p2b_fail(s->ctx, P2B_UNSUPPORTED, "this arithmetic is not supported");
    p2b_value *value = p2b_scalar(s->ctx, number);
    if (is_in_tensor)
        p2b_map_put_for(s->numbers, value, number);
    return value;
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

static p2b_value *arithmetic(const p2b_script *s, const char *name, p2b_values arguments)
{
    bool is_reversed = p2b_same_text(name, "rsub");
    p2b_sym *a = number_in(s, arguments.at[is_reversed]), *b = number_in(s, arguments.at[!is_reversed]);
    const char *function = a && b ? python_function(name, arguments.count > 2 ? arguments.at[2] : NULL, a, b) : NULL;
    bool is_in_tensor = p2b_map_get_for(s->numbers, arguments.at[0]) || p2b_map_get_for(s->numbers, arguments.at[1]);
    return function ? computed(s, p2b_sym_call(function, (p2b_sym *[]){a, b}, 2), is_in_tensor) : NULL;
}

/* NULL if the statement is no work on sizes. `second` is the number in the last of two arguments, or NULL. */
static p2b_value *work_on_sizes(const p2b_script *s, const p2b_call *c, p2b_values arguments, p2b_sym *second)
{
    const char *name = s->statement->name;
    p2b_value *first = arguments.at[0];
    p2b_sym *number = number_in(s, first);
    if (p2b_same_text(name, "size") && p2b_is_kind(first, P2B_TENSOR))
        return second ? p2b_scalar(s->ctx,
                                   p2b_size(c, first, p2b_axis(c, p2b_static(c, second, "the axis"), p2b_rank(first))))
                      : p2b_size_list(s->ctx, first->sizes);
    if (number && p2b_has_word("NumToTensor ScalarImplicit", name))
        return computed(s, number, *name == 'N');
    if (number && p2b_same_text(name, "Int"))
        return computed(s, number->dtype == P2B_INT64 ? number : p2b_sym_to_int(P2B_SYM_TRUNC, number), false);
    return arguments.count == 2 || arguments.count == 3 ? arithmetic(s, name, arguments) : NULL;
}

/* A size in a tensor stays a number where an overload takes one, and becomes a true tensor elsewhere. */
static const p2b_schema *choose_overload(const p2b_script *s, const char *name, p2b_saved_call *call)
{
    if (strchr(name, '.') || !p2b_overload_at(s->ctx, name, 0))
        p2b_fail(s->ctx, P2B_UNSUPPORTED, "this operator is not supported");
    const p2b_schema *schema = p2b_find_overload(call, name);
    if (schema && (!p2b_map_get_for(s->numbers, call->arguments.at[0]) || schema->at[0].is_tensor))
        return schema;
    P2B_EACH (p2b_value *, argument, call->arguments) {
        if (!p2b_is_kind(argument, P2B_SCALAR) || !p2b_map_get_for(s->numbers, argument))
            continue;
        p2b_dtype dtype = argument->dtype == P2B_DOUBLE ? P2B_FLOAT : argument->dtype;
        p2b_value *tensor = p2b_script_define(s, "number", p2b_typed(s->ctx, dtype, argument->sizes));
        p2b_saved_call boxing = call_of(s, "aten.scalar_tensor.default");
        p2b_add_argument(&boxing, "s", argument);
        p2b_add_argument(&boxing, "dtype", p2b_word(s->ctx, p2b_dtypes[dtype].name, NULL, 0));
        P2B_PUSH(s->ctx, boxing.results, call->arguments.at[argument_index] = tensor);
        p2b_keep_call(&boxing, false, s->scope->graph);
    }
    schema = p2b_find_overload(call, name);
    if (!schema)
        p2b_fail(s->ctx, P2B_INVALID, "no overload takes these arguments");
    return schema;
}

/* TorchScript gives an enum as its number, and a device as a string. */
static p2b_value *spelled_out(const p2b_script *s, const p2b_call *c, const char *type, p2b_value *argument)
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

/* With --shape, the stated sizes are those of another input. */
static p2b_value *declared_results(const p2b_script *s)
{
    p2b_value *types = p2b_list(s->ctx, NULL, s->statement->results.count);
    P2B_EACH (p2b_term *, result, s->statement->results)
        if (s->scope->source->options->shapes.count ||
            !(types->items[result_index] = p2b_script_declared(s, result->type)))
            p2b_fail(s->ctx, P2B_UNSUPPORTED, "the type of its result is not stated, and cannot be inferred");
    return types->count == 1 ? types->items[0] : types;
}

static const p2b_value *base_of(const p2b_script *s, const p2b_value *tensor)
{
    const p2b_value *base = p2b_map_get_for(s->bases, tensor);
    return base ? base : tensor;
}

static p2b_value *add_results(const p2b_script *s, p2b_saved_call *call, p2b_value *types, p2b_op_form form)
{
    p2b_terms named = s->statement->results;
    const p2b_value *base = base_of(s, call->arguments.at[0]);
    p2b_view_kind view = form.op && !form.is_copy ? form.op->view : P2B_VIEW_NEVER;
    p2b_values results = {0};
    if (view == P2B_VIEW_IF_IT_FITS || view == P2B_VIEW_IF_UNCHANGED || view == P2B_VIEW_MAYBE)
        p2b_map_put_for(s->unclear, base, base);
    P2B_EACH (p2b_value *, type, p2b_items(&types)) {
        const char *name = type_index < named.count ? named.at[type_index]->text : NULL;
        P2B_PUSH(s->ctx, results, p2b_script_define(s, name ? name : "part", type));
        if (view != P2B_VIEW_NEVER || form.is_in_place)
            p2b_map_put_for(s->bases, results.at[type_index], base);
    }
    p2b_value *whole = types->kind == P2B_LIST ? p2b_list(s->ctx, results.at, results.count) : results.at[0];
    call->results = named.count == 1 ? (p2b_values){&whole, 1} : results;
    p2b_keep_call(call, false, s->scope->graph);
    return whole;
}

static p2b_value *call_operator(const p2b_script *s, p2b_call *c, p2b_values arguments)
{
    p2b_context *ctx = s->ctx;
    const char *name = s->statement->name;
    if (p2b_same_text(name, "_convolution") && arguments.count > CONVOLUTION_ARGUMENTS) {
        name = "convolution";
        arguments.count = CONVOLUTION_ARGUMENTS;
    }
    p2b_saved_call call = call_of(s, name);
    P2B_EACH (p2b_value *, argument, arguments)
        p2b_add_argument(&call, "", argument);
    const p2b_schema *schema = choose_overload(s, name, &call);
    call.origin->operator_name = p2b_format(ctx, "aten.%s.%s", name, *schema->overload ? schema->overload : "default");
    p2b_op_form form = p2b_find_op(ctx, call.origin->operator_name);
    p2b_value *first = call.arguments.at[0];
    if (form.is_in_place && p2b_map_get_for(s->unclear, base_of(s, first)))
        p2b_fail(ctx, P2B_UNSUPPORTED, "it writes to a tensor that may or may not share memory with another");
    if (form.is_in_place && form.op && form.op->view && !p2b_after(name, "detach_"))
        p2b_fail(ctx, P2B_UNSUPPORTED, "it changes a tensor's shape in place: use the form without `_`");
    c->node = form.op ? p2b_node_new(ctx, form.op, c->builder->graph, call.origin) : c->node;
    P2B_EACH (p2b_value *, argument, call.arguments) {
        const p2b_parameter *parameter = &schema->at[argument_index];
        int index = form.op ? p2b_find_parameter(p2b_schema_of(ctx, form.op), parameter->name) : -1;
        p2b_value *spelled = call.arguments.at[argument_index] = spelled_out(s, c, parameter->type, argument);
        call.names.at[argument_index] = parameter->name;
        if (index >= 0 || (form.op && !argument_index && c->node->argument_count))
            c->node->arguments[index < 0 ? 0 : index] =
                spelled == argument ? spelled : p2b_scalar(ctx, p2b_int(ctx, p2b_dtype_named(spelled->name)));
    }
    p2b_value *types = form.is_in_place ? first : form.op ? p2b_script_result(c) : NULL;
    return add_results(s, &call, types ? types : declared_results(s), form);
}

p2b_value *p2b_script_call(const p2b_script *s, p2b_values arguments)
{
    const char *name = s->statement->name;
    p2b_call c = {s->ctx, &(p2b_builder){P2B_NEW(s->ctx, p2b_graph, 1)},
                  &(p2b_node){.origin = &(p2b_origin){name, name}}};
    p2b_sym *second = arguments.count == 2 ? number_in(s, arguments.at[1]) : NULL;
    if (p2b_has_word("__getitem__ TupleIndex", name) && second && p2b_is_sequence(arguments.at[0])) {
        int64_t index = p2b_static(&c, second, "the index"), count = (int64_t)arguments.at[0]->count;
        p2b_require(&c, index >= -count && index < count, "the index is out of range");
        return arguments.at[0]->items[index < 0 ? index + count : index];
    }
    p2b_value *result = arguments.count ? work_on_sizes(s, &c, arguments, second) : NULL;
    if (!result && (!arguments.count || !p2b_same_text(s->statement->space, "aten")))
        p2b_fail(s->ctx, P2B_UNSUPPORTED, "this operator is not supported");
    return result ? result : call_operator(s, &c, arguments);
}
