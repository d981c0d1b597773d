/* Python's literals and names. Text from a model reaches the source only through the first two functions. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/unicode.h"
#include "bridge/formats/pt2/identifiers.h"
#include "bridge/formats/python/writer.h"

enum {
    LONGEST_NAME = 60
};

const char *p2b_python_string(p2b_context *ctx, const char *text)
{
    p2b_buffer quoted = {0};
    p2b_append(ctx, &quoted, "\"");
    while (*text) {
        int32_t code = p2b_next_character(&text);
        if (code == '"' || code == '\\' || code == '\n')
            p2b_append(ctx, &quoted, "\\%c", code == '\n' ? 'n' : code);
        else if (code >= ' ' && code < 0x7f)
            p2b_append(ctx, &quoted, "%c", code);
        else
            p2b_append(ctx, &quoted, code > 0xffff ? "\\U%08x" : "\\u%04x", code < 0 ? 0xfffdU : (unsigned)code);
    }
    p2b_append(ctx, &quoted, "\"");
    return quoted.at;
}

/* Letters, digits and underscores, with none of the last at its ends. It may be empty, or start with a digit. */
const char *p2b_python_name(p2b_context *ctx, const char *name)
{
    name = p2b_ascii_name(ctx, name);
    name += strspn(name, "_");
    size_t length = strnlen(name, LONGEST_NAME);
    while (length && name[length - 1] == '_')
        length--;
    return p2b_substring(ctx, name, length);
}

static const char *shortest_real(p2b_context *ctx, double value, bool is_single)
{
    is_single &= (double)(float)value == value;
    const char *text = NULL;
    for (int digits = 6; digits <= 17; digits++) {
        double read = strtod(text = p2b_write_digits(ctx, value, digits), NULL);
        if (is_single && fabs(read) <= FLT_MAX ? (float)read == (float)value : read == value)
            break;
    }
    return text;
}

p2b_code p2b_python_number(const p2b_python *py, p2b_dtype dtype, p2b_number number, bool is_single)
{
    p2b_context *ctx = py->ctx;
    const char *text = dtype == P2B_BOOL     ? (number.integer ? "True" : "False")
                       : dtype == P2B_UINT64 ? p2b_format(ctx, "%llu", (unsigned long long)number.integer)
                       : !p2b_is_real(dtype) ? p2b_format(ctx, "%lld", (long long)number.integer)
                       : isnan(number.real)  ? "torch.nan"
                       : isinf(number.real)  ? (number.real < 0 ? "-torch.inf" : "torch.inf")
                                             : shortest_real(ctx, number.real, is_single);
    return (p2b_code){text, *text == '-' ? PY_SIGN : PY_ATOM};
}

const char *p2b_python_sizes(p2b_context *ctx, int rank, const int64_t *sizes)
{
    p2b_strings items = {0};
    for (int axis = 0; axis < rank; axis++)
        P2B_PUSH(ctx, items, p2b_format(ctx, "%lld", (long long)sizes[axis]));
    return rank ? p2b_comma_list(ctx, items) : "()";
}

const char *p2b_within(p2b_context *ctx, p2b_code code, p2b_precedence least)
{
    return code.precedence < least ? p2b_format(ctx, "(%s)", code.text) : code.text;
}

const char *p2b_comma_list(p2b_context *ctx, p2b_strings items)
{
    p2b_buffer text = {0};
    P2B_EACH (const char *, item, items)
        p2b_append(ctx, &text, "%s%s", item_index ? ", " : "", item);
    return text.at ? text.at : "";
}

const char *p2b_tuple(p2b_context *ctx, p2b_strings items)
{
    return p2b_format(ctx, "(%s%s)", p2b_comma_list(ctx, items), items.count == 1 ? "," : "");
}
