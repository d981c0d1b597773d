/* Makes ONNX nodes and constants. */

#include "bridge/ops/fold.h"
#include "bridge/ops/onnx_schema.h"
#include "exporters/builder/exporter.h"

p2b_value *p2b_shaped(p2b_value *value, p2b_sizes sizes)
{
    value->sizes = value->sizes.at ? value->sizes : sizes;
    return value;
}

p2b_value *p2b_literal(const p2b_call *c, p2b_dtype dtype, int rank, p2b_sizes numbers)
{
    p2b_context *ctx = c->ctx;
    if (!p2b_has_elements(dtype))
        return p2b_plain_cast(c, p2b_literal(c, P2B_FLOAT, rank, numbers), dtype);
    intptr_t key[2 + 2 * P2B_MAX_RANK] = {dtype, rank};
    void *unshared = NULL, **known = &unshared;
    if (numbers.count <= 2 * P2B_MAX_RANK) {
        for (int i = 0; i < numbers.count; i++)
            key[2 + i] = (intptr_t)numbers.at[i];
        known = p2b_map_slot(p2b_exporter_of(c)->constants, key, (size_t)(2 + numbers.count) * sizeof *key);
    }
    if (!*known) {
        p2b_tensor *tensor = p2b_tensor_new(ctx, dtype, rank, &(int64_t){numbers.count});
        for (int i = 0; i < numbers.count; i++)
            p2b_store(dtype, tensor->elements, i, numbers.at[i]->number);
        *known = p2b_constant(ctx, tensor);
    }
    return p2b_resolve(*known);
}

bool p2b_is_folded(const p2b_value *x)
{
    return p2b_is_kind(x, P2B_TENSOR) && x->tensor && x->tensor->elements;
}

bool p2b_known_number(const p2b_value *x, p2b_number *number)
{
    if (p2b_is_kind(x, P2B_SCALAR) && p2b_is_static(x->scalar))
        *number = x->scalar->number;
    else if (p2b_is_folded(x) && x->tensor->rank == 0 && p2b_has_elements(x->dtype))
        *number = p2b_load(x->dtype, x->tensor->elements, 0);
    else
        return false;
    return true;
}

bool p2b_is_number(const p2b_value *x, double value)
{
    p2b_number number;
    return p2b_known_number(x, &number) && number.real == value;
}

bool p2b_only_element(const p2b_value *x, double *element)
{
    if (!p2b_is_folded(x) || x->tensor->count != 1 || !p2b_has_elements(x->dtype))
        return false;
    *element = p2b_load(x->dtype, x->tensor->elements, 0).real;
    return true;
}

bool p2b_is_filled_with(const p2b_value *x, double value)
{
    enum {
        MOST_STEPS = 8
    };
    for (int step = 0; step < MOST_STEPS && x->producer && !x->tensor; step++)
        if (p2b_has_word("Expand Reshape Slice Split Squeeze Transpose Unsqueeze", x->producer->op->name) &&
            x->producer->op->id)
            x = p2b_current(x->producer->arguments[0]);
    bool is_filled = p2b_is_folded(x) && p2b_has_elements(x->dtype);
    for (int64_t i = 0; is_filled && i < x->tensor->count; i++)
        is_filled = p2b_load(x->dtype, x->tensor->elements, i).real == value;
    return is_filled;
}

bool p2b_is_optimizing(const p2b_call *c)
{
    return p2b_optimizes(p2b_exporter_of(c)->options);
}

bool p2b_suits_runtime_tools(const p2b_call *c)
{
    return p2b_is_optimizing(c) && p2b_exporter_of(c)->options->target <= P2B_ONNXRUNTIME;
}

static p2b_dtype main_dtype(const p2b_call *c, const p2b_node *node)
{
    p2b_dtype dtype = P2B_NO_DTYPE, of_numbers = P2B_NO_DTYPE;
    for (size_t i = 0; i < p2b_input_count(node); i++) {
        const p2b_value *input = node->arguments[i];
        if (!input || p2b_signature_letter(p2b_signature_of(node)->inputs, i) != 'T')
            continue;
        if (input->kind == P2B_TENSOR) {
            p2b_require(c, !dtype || dtype == input->dtype, "the operands have different dtypes");
            dtype = input->dtype;
        }
        of_numbers = of_numbers ? of_numbers : input->dtype;
    }
    return dtype ? dtype : of_numbers;
}

static p2b_dtype dtype_of_letter(const p2b_node *node, char letter, p2b_dtype main, p2b_dtype otherwise)
{
    switch (letter) {
    case 'T':
        return main;
    case 'I':
        return P2B_INT64;
    case 'B':
        return P2B_BOOL;
    case 'F':
        return P2B_FLOAT;
    case 'A':
        return (p2b_dtype)p2b_integer_attribute(node, "to", P2B_NO_DTYPE);
    default:
        return otherwise;
    }
}

static p2b_value *as_tensor(const p2b_call *c, p2b_value *input, p2b_dtype dtype)
{
    if (input->kind == P2B_SCALAR)
        return p2b_number_tensor(c, input->scalar, dtype);
    if (input->kind == P2B_TENSOR) {
        p2b_require(c, input->dtype == dtype, "an operand has the wrong dtype");
        return input;
    }
    p2b_sizes numbers = {P2B_NEW(c->ctx, p2b_sym *, input->count), (int)input->count};
    for (size_t i = 0; i < input->count; i++)
        numbers.at[i] = input->items[i]->scalar;
    return dtype == P2B_FLOAT ? p2b_literal(c, dtype, 1, numbers) : p2b_size_tensor(c, numbers);
}

static void require_static(void *call, p2b_value *attribute)
{
    p2b_static(call, attribute->scalar, "a setting of this operator");
}

/* Leaves out attributes that are None, and inputs that are None and last. */
static void take_arguments(const p2b_call *c, p2b_node *node, p2b_value *const *arguments, size_t count)
{
    node->arguments = P2B_NEW(c->ctx, p2b_value *, count);
    for (size_t i = 0; i < count && !p2b_is_kind(arguments[i], P2B_KEYWORD); i++) {
        P2B_ENSURE(c->ctx, !arguments[i] || !node->op->id || p2b_signature_letter(p2b_signature_of(node)->inputs, i));
        node->arguments[i] = p2b_resolve(arguments[i]);
        node->argument_count = arguments[i] ? i + 1 : node->argument_count;
    }
    for (size_t i = 0; i < count; i++)
        if (p2b_is_kind(arguments[i], P2B_KEYWORD) && arguments[i]->items[0]) {
            p2b_visit(arguments[i], require_static, (void *)c);
            node->arguments[node->argument_count++] = arguments[i];
        }
}

static p2b_sizes elementwise_sizes(const p2b_call *c, const p2b_node *node)
{
    p2b_sizes sizes = node->arguments[0]->sizes;
    for (size_t i = 1; sizes.at && i < p2b_input_count(node); i++)
        sizes = node->arguments[i]->sizes.at ? p2b_broadcast(c, sizes, node->arguments[i]->sizes) : (p2b_sizes){0};
    return sizes;
}

static p2b_value *new_result(const p2b_call *c, const p2b_node *node, p2b_dtype main)
{
    p2b_dtype named = (p2b_dtype)p2b_integer_attribute(node, "dtype", P2B_NO_DTYPE);
    return p2b_typed(c->ctx, dtype_of_letter(node, *p2b_signature_of(node)->outputs, main, named),
                     p2b_is_elementwise(node->op) ? elementwise_sizes(c, node) : (p2b_sizes){0});
}

p2b_value *p2b_emit(const p2b_call *c, p2b_op_id op, p2b_value *const *arguments, size_t count, p2b_value *results)
{
    p2b_exporter *exporter = p2b_exporter_of(c);
    p2b_node *node = P2B_NEW(c->ctx, p2b_node, 1);
    *node = (p2b_node){&p2b_ops[op], .origin = c->node->origin, .graph = c->builder->graph};
    if (op == ONNX_Gather || op == ONNX_GatherElements || op == ONNX_ScatterElements)
        node->demand = c->node->demand ? c->node->demand : exporter->index_demand;
    take_arguments(c, node, arguments, count);
    p2b_dtype main = main_dtype(c, node);
    for (size_t i = 0; i < p2b_input_count(node); i++) {
        p2b_value *input = node->arguments[i];
        if (input)
            node->arguments[i] = as_tensor(
                c, input,
                dtype_of_letter(node, p2b_signature_letter(p2b_signature_of(node)->inputs, i), main, input->dtype));
    }
    p2b_set_result(node, results ? results : new_result(c, node, main));

    const p2b_tensor *folded = p2b_fold(c->ctx, node, exporter->working_limit);
    if (!folded)
        return node->result;
    p2b_value *constant = p2b_constant(c->ctx, folded);
    if (p2b_tensor_bytes(folded) > exporter->options->fold_limit) {
        p2b_set_result(node, constant);
        P2B_PUSH(c->ctx, exporter->oversized, constant);
    }
    return constant;
}

p2b_value *p2b_emit_as_given(const p2b_call *c, const p2b_op *op, p2b_value *results, p2b_value *const *arguments,
                             size_t count)
{
    p2b_node *node = P2B_NEW(c->ctx, p2b_node, 1);
    *node = (p2b_node){op, .origin = c->node->origin, .graph = c->builder->graph};
    take_arguments(c, node, arguments, count);
    p2b_set_result(node, results);
    return results;
}

p2b_value *p2b_emit_microsoft(const p2b_call *c, const char *type, p2b_value *results, p2b_value *const *arguments,
                              size_t count)
{
    return p2b_emit_as_given(c, p2b_onnx_op(c->ctx, P2B_MICROSOFT_DOMAIN, type, ""), results, arguments, count);
}

int p2b_target_opset(const p2b_call *c)
{
    int opset = p2b_exporter_of(c)->module->opset;
    return opset ? opset : P2B_DEFAULT_OPSET;
}

bool p2b_has_operator(const p2b_call *c, p2b_op_id op)
{
    return p2b_onnx_schema_at(&p2b_ops[op], p2b_target_opset(c)) && !p2b_target_lacks(c, p2b_ops[op].name);
}

bool p2b_target_lacks(const p2b_call *c, const char *feature)
{
    return p2b_has_word(p2b_exporter_of(c)->target->lacks, feature);
}

bool p2b_has_kernel(const p2b_call *c, p2b_op_id op, p2b_dtype dtype)
{
    return p2b_exporter_of(c)->target->has_kernel(c, op, dtype);
}

bool p2b_prefers_native(const p2b_call *c, p2b_op_id op, const p2b_value *x)
{
    return x->dtype == P2B_FLOAT && !p2b_is_folded(x) && !p2b_is_empty(c, x) && p2b_has_operator(c, op);
}
