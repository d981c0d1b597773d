#include "bridge/formats/pt2/reader.h"

#include <string.h>

#include "bridge/base/text.h"
#include "bridge/ops/aten_schema.h"

/* These cast the number as they would a tensor. PyTorch's other operators reject one that their dtype cannot hold. */
#define WRAPPING \
    "add sub rsub mul div_rounded floor_divide remainder fmod eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor"

static void find_large(void *found, p2b_value *value)
{
    *(bool *)found |= value->kind == P2B_SCALAR && value->dtype == P2B_UINT64;
}

/* The result's dtype, or for a comparison that of its tensor. */
static p2b_dtype working_dtype(const p2b_node *node, p2b_values results)
{
    p2b_dtype dtype = results.count && results.at[0] ? results.at[0]->dtype : P2B_NO_DTYPE;
    for (size_t i = 0; dtype == P2B_BOOL && i < node->argument_count; i++)
        if (p2b_is_kind(node->arguments[i], P2B_TENSOR))
            dtype = node->arguments[i]->dtype;
    return dtype;
}

const char *p2b_settle_large_integers(p2b_context *ctx, p2b_node *node, p2b_values results)
{
    for (size_t i = 0; i < node->argument_count; i++) {
        p2b_value *argument = node->arguments[i];
        bool is_large = false;
        p2b_visit(argument, find_large, &is_large);
        if (!is_large)
            continue;
        const char *type = p2b_schema_of(ctx, node->op)->at[i].type;
        p2b_dtype dtype = working_dtype(node, results);
        if (argument->kind != P2B_SCALAR || !(p2b_after(type, "Tensor") || p2b_after(type, "Scalar")))
            return "it has a setting of 2^63 or more";
        if (p2b_dtypes[dtype].category >= P2B_REAL)
            node->arguments[i] = p2b_scalar(ctx, p2b_real(ctx, argument->scalar->number.real));
        else if (dtype == P2B_UINT64 || p2b_has_word(WRAPPING, node->op->name))
            node->arguments[i] = p2b_scalar(ctx, p2b_int(ctx, argument->scalar->number.integer));
        else
            return p2b_format(ctx, "%s cannot hold its argument of 2^63 or more", p2b_dtypes[dtype].name);
    }
    return NULL;
}

const char *p2b_settle_large_operands(const char *function, p2b_sym **operands, size_t count)
{
    const char *dot = strrchr(function, '.');
    bool compares = dot && p2b_has_word("eq ne lt le gt ge", dot + 1), gives_real = p2b_ends_with(function, ".truediv");
    for (size_t i = 0; i < count; i++)
        gives_real |= operands[i]->dtype == P2B_DOUBLE;
    for (size_t i = 0; i < count; i++) {
        if (operands[i]->dtype != P2B_UINT64)
            continue;
        /* The JSON parser reads any larger number as the largest. */
        if (gives_real ? (uint64_t)operands[i]->number.integer == UINT64_MAX : !compares)
            return "arithmetic on sizes is limited to 64 bits with a sign";
        /* As a real, the largest int64 is 2^63 too. */
        operands[i] = p2b_real(operands[i]->ctx, gives_real ? operands[i]->number.real : 0x1p64);
    }
    return NULL;
}
