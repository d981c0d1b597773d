#include "bridge/ops/aten_schema.h"

#include <string.h>

#include "bridge/base/text.h"
#include "bridge/ir/sym_text.h"

/* A row without operators is a further overload of those above it. */
typedef struct {
    const char *operators, *overload, *parameters;
} overload_row;

static const overload_row OVERLOADS[] = {
#define SCHEMA(...) {__VA_ARGS__},
#include "bridge/ops/aten/schemas.def"
};

/* See defined.h. */
static const char DEFINED_PARAMETERS[] = "Tensor? self, Any[] values, str[] names, Tensor[] changed";

static p2b_value *parse_default(p2b_context *ctx, const char *text)
{
    size_t length = strlen(text);
    if (p2b_same_text(text, "None"))
        return NULL;
    if (p2b_dtype_named(text))
        return p2b_scalar(ctx, p2b_int(ctx, p2b_dtype_named(text)));
    if (*text == '"')
        return p2b_text(ctx, p2b_substring(ctx, text + 1, length - 2));
    if (*text != '[')
        return p2b_scalar(ctx, p2b_sym_parse(ctx, text));
    p2b_strings items = length > 2 ? p2b_split(ctx, p2b_substring(ctx, text + 1, length - 2), ',') : (p2b_strings){0};
    p2b_value *list = p2b_list(ctx, NULL, items.count);
    for (size_t i = 0; i < items.count; i++)
        list->items[i] = p2b_scalar(ctx, p2b_sym_parse(ctx, items.at[i]));
    return list;
}

static p2b_schema *parse_schema(p2b_context *ctx, const char *overload, const char *text)
{
    p2b_schema *schema = p2b_duplicate(ctx, &(p2b_schema){overload}, 1, sizeof *schema);
    for (const char *at = text; *at; at += strspn(at, ", ")) {
        const char *name = strchr(at, ' ') + 1, *type = p2b_substring(ctx, at, (size_t)(name - 1 - at));
        at = name + strcspn(name, "=,");
        p2b_parameter parameter = {p2b_substring(ctx, name, (size_t)(at - name)), type,
                                   p2b_after(type, "Tensor") != NULL, strchr(type, '[') != NULL, *at == '='};
        if (parameter.has_default) {
            const char *value = at + 1;
            at = *value == '[' ? strchr(value, ']') + 1 : value + strcspn(value, ",");
            parameter.fallback = parse_default(ctx, p2b_substring(ctx, value, (size_t)(at - value)));
        }
        P2B_PUSH(ctx, *schema, parameter);
    }
    return schema;
}

/* The operators' schemas come first, and then the overloads'. */
static void **parsed(p2b_context *ctx, size_t index)
{
    if (!ctx->schemas)
        ctx->schemas = P2B_NEW(ctx, void *, P2B_OP_COUNT + P2B_COUNT(OVERLOADS));
    return &ctx->schemas[index];
}

const p2b_schema *p2b_overload_at(p2b_context *ctx, const char *name, size_t index)
{
    if (!ctx->overloads) {
        ctx->overloads = p2b_map_new(ctx);
        for (size_t i = 0; i < P2B_COUNT(OVERLOADS); i++)
            p2b_map_put_words(ctx->overloads, OVERLOADS[i].operators, &OVERLOADS[i]);
    }
    const overload_row *first = p2b_map_get(ctx->overloads, name);
    size_t row = first ? (size_t)(first - OVERLOADS) + index : P2B_COUNT(OVERLOADS);
    if (row >= P2B_COUNT(OVERLOADS) || (index && *OVERLOADS[row].operators))
        return NULL;
    void **schema = parsed(ctx, P2B_OP_COUNT + row);
    return *schema = *schema ? *schema : parse_schema(ctx, OVERLOADS[row].overload, OVERLOADS[row].parameters);
}

const p2b_schema *p2b_overload_named(p2b_context *ctx, const char *name, const char *overload)
{
    const p2b_schema *schema;
    for (size_t i = 0; (schema = p2b_overload_at(ctx, name, i)) && !p2b_same_text(schema->overload, overload);)
        i++;
    return schema;
}

static p2b_schema *schema_of_row(p2b_context *ctx, const p2b_op *op)
{
    const char *first = p2b_first_overload(ctx, op);
    const char *base = p2b_has_namespace(ctx, first) ? strchr(first, '.') + 1 : first, *end = base + strcspn(base, ".");
    const p2b_schema *whole =
        p2b_overload_named(ctx, p2b_substring(ctx, first, (size_t)(end - first)), *end ? end + 1 : "");
    P2B_ENSURE(ctx, whole);
    p2b_schema *schema = p2b_duplicate(ctx, &(p2b_schema){whole->overload}, 1, sizeof *schema);
    for (size_t i = 0; i < whole->count; i++)
        if (op->id == ATEN_autocast || !p2b_has_word(P2B_PLACEMENT_ARGUMENTS, whole->at[i].name))
            P2B_PUSH(ctx, *schema, whole->at[i]);
    return schema;
}

const p2b_schema *p2b_schema_of(p2b_context *ctx, const p2b_op *op)
{
    void **schema = parsed(ctx, op->id);
    if (!*schema)
        *schema = op->id ? schema_of_row(ctx, op) : parse_schema(ctx, "", DEFINED_PARAMETERS);
    return *schema;
}

bool p2b_goes_unsaid(const p2b_parameter *parameter, const p2b_value *value)
{
    const p2b_value *fallback = parameter->fallback;
    bool is_default = value == fallback || (p2b_is_kind(value, P2B_SCALAR) && p2b_is_kind(fallback, P2B_SCALAR) &&
                                            value->scalar == fallback->scalar);
    return (parameter->has_default && is_default) || (!value && !strchr(parameter->type, '?'));
}

int p2b_find_parameter(const p2b_schema *schema, const char *name)
{
    for (size_t i = 0; i < schema->count; i++)
        if (*schema->at[i].name == *name && p2b_same_text(schema->at[i].name, name))
            return (int)i;
    return -1;
}
