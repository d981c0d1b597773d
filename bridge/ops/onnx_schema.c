#include "bridge/ops/onnx_schema.h"

#include <ctype.h>
#include <string.h>

#include "bridge/base/text.h"

const p2b_onnx_schema *p2b_onnx_schema_at(const p2b_op *op, int64_t opset)
{
    const p2b_onnx_schema *found = NULL;
    for (const p2b_onnx_schema *version = op->versions; version && version->since && version->since <= opset; version++)
        found = version;
    return found;
}

int p2b_opset_of(const p2b_node *node)
{
    int first = node->op->versions->since;
    return node->opset ? (int)node->opset : first > P2B_DEFAULT_OPSET ? first : P2B_DEFAULT_OPSET;
}

const p2b_onnx_schema *p2b_signature_of(const p2b_node *node)
{
    return p2b_onnx_schema_at(node->op, p2b_opset_of(node));
}

static char letter_as_written(const char *signature, size_t index)
{
    size_t length = strlen(signature);
    if (length && signature[length - 1] == '*' && index >= length - 1)
        return signature[length - 2];
    return (char)(index < length ? signature[index] : 0);
}

char p2b_signature_letter(const char *signature, size_t index)
{
    return (char)toupper(letter_as_written(signature, index));
}

/* Any operator outside the table may be. */
bool p2b_is_random(const p2b_op *op)
{
    return !op->id || (op->id >= ONNX_RandomNormal && op->id <= ONNX_RandomUniformLike) || op->id == ONNX_Bernoulli ||
           op->id == ONNX_Dropout || op->id == ONNX_Multinomial;
}

bool p2b_opset_allows(int opset, const p2b_op *op, p2b_dtype dtype)
{
    const p2b_onnx_schema *schema = p2b_onnx_schema_at(op, opset);
    return !schema || schema->dtypes >> dtype & 1;
}

static const char *next_word(const char *word)
{
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

/* What follows the attribute's name in the schema, or NULL. */
static const char *attribute_note(const p2b_onnx_schema *schema, const char *name)
{
    for (const char *word = schema->attributes; *word; word = next_word(word))
        if (strcspn(word, "=! ") == strlen(name) && p2b_after(word, name))
            return p2b_after(word, name);
    return NULL;
}

bool p2b_takes_attribute(const p2b_onnx_schema *schema, const char *name)
{
    return attribute_note(schema, name);
}

bool p2b_is_default_attribute(p2b_context *ctx, const p2b_onnx_schema *schema, const p2b_value *attribute)
{
    const p2b_value *value = attribute->items[0];
    const char *note = attribute_note(schema, attribute->name);
    if (!note || *note != '=' || (value->kind != P2B_TEXT && value->kind != P2B_SCALAR))
        return false;
    const char *given =
        value->kind == P2B_TEXT ? value->text : p2b_format(ctx, "%lld", (long long)value->scalar->number.integer);
    return p2b_same_text(given, p2b_substring(ctx, note + 1, strcspn(note + 1, " ")));
}

static p2b_dtype dtype_of_letter(const p2b_onnx_schema *schema, const p2b_node *node, char letter)
{
    for (size_t i = 0, count = letter == 'T' ? p2b_input_count(node) : 0; i < count; i++)
        if (p2b_signature_letter(schema->inputs, i) == 'T' && node->arguments[i] && node->arguments[i]->dtype)
            return node->arguments[i]->dtype;
    const p2b_value *named = letter == 'A' ? p2b_attribute(node, "to") : NULL;
    int64_t number = p2b_is_kind(named, P2B_SCALAR) ? named->scalar->number.integer : 0;
    return letter == 'I'                            ? P2B_INT64
           : letter == 'B'                          ? P2B_BOOL
           : letter == 'F'                          ? P2B_FLOAT
           : number > 0 && number < P2B_DTYPE_COUNT ? (p2b_dtype)number
                                                    : P2B_NO_DTYPE;
}

p2b_dtype p2b_result_dtype(const p2b_onnx_schema *schema, const p2b_node *node, size_t index)
{
    p2b_dtype dtype = dtype_of_letter(schema, node, p2b_signature_letter(schema->outputs, index));
    return p2b_dtypes[dtype].size ? dtype : P2B_NO_DTYPE;
}

static const char *check_dtypes(p2b_context *ctx, const p2b_onnx_schema *schema, p2b_values values)
{
    P2B_EACH (p2b_value *, value, values)
        if (value && value->dtype && !(schema->dtypes >> value->dtype & 1))
            return p2b_format(ctx, "does not take %s", p2b_dtypes[value->dtype].name);
    return NULL;
}

static const char *check_inputs(p2b_context *ctx, const p2b_onnx_schema *schema, const p2b_node *node)
{
    size_t count = p2b_input_count(node);
    p2b_dtype main = dtype_of_letter(schema, node, 'T');
    for (size_t i = 0; i < count || i < strcspn(schema->inputs, "*"); i++) {
        const p2b_value *input = i < count ? node->arguments[i] : NULL;
        char letter = p2b_signature_letter(schema->inputs, i);
        p2b_dtype expected = letter == 'T' ? main : dtype_of_letter(schema, node, letter);
        if (!letter)
            return p2b_format(ctx, "does not take %zu inputs", count);
        if (!input && letter == letter_as_written(schema->inputs, i))
            return p2b_format(ctx, "needs its input %zu", i);
        if (input && input->dtype && expected && input->dtype != expected)
            return p2b_format(ctx, "needs %s for its input %zu, not %s", p2b_dtypes[expected].name, i,
                              p2b_dtypes[input->dtype].name);
    }
    return check_dtypes(ctx, schema, (p2b_values){node->arguments, count});
}

static const char *check_attributes(p2b_context *ctx, const p2b_onnx_schema *schema, const p2b_node *node)
{
    for (size_t i = p2b_input_count(node); i < node->argument_count; i++)
        if (!p2b_takes_attribute(schema, node->arguments[i]->name))
            return p2b_format(ctx, "has no attribute `%s`", node->arguments[i]->name);
    for (const char *word = schema->attributes; strchr(word, '!'); word = next_word(word)) {
        size_t length = strcspn(word, "=! ");
        if (word[length] == '!' && !p2b_attribute(node, p2b_substring(ctx, word, length)))
            return p2b_format(ctx, "needs the attribute `%.*s`", (int)length, word);
    }
    return NULL;
}

const char *p2b_schema_violation(p2b_context *ctx, const p2b_onnx_schema *schema, const p2b_node *node)
{
    p2b_value *result = node->result;
    p2b_values results = p2b_items(&result);
    if (!results.count || !p2b_signature_letter(schema->outputs, results.count - 1))
        return p2b_format(ctx, "does not give %zu outputs", results.count);
    const char *violation = check_inputs(ctx, schema, node);
    violation = violation ? violation : check_dtypes(ctx, schema, results);
    return violation ? violation : check_attributes(ctx, schema, node);
}
