/* The parts of a text that name no value: strings, numbers, types, and tensors, which are streamed. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/progress.h"
#include "bridge/base/unicode.h"
#include "bridge/formats/pt2/vocabulary.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/printer.h"
#include "bridge/text/syntax.h"

enum {
    BYTES_PER_LINE = 48
};

void p2b_put(const p2b_printer *p, const char *text)
{
    if (fputs(text, p->stream) < 0)
        p2b_fail_errno(p->ctx, "write", "the text");
}

/* All that is not printable is escaped, so that a name cannot drive a terminal. */
void p2b_put_string(const p2b_printer *p, const char *text, size_t length)
{
    p2b_put(p, "\"");
    for (size_t i = 0, left; (left = length - i);) {
        char character[P2B_LONGEST_CHARACTER + 1] = {0}, escaped[sizeof "\\xff"];
        const char *end = memcpy(character, text + i, left < P2B_LONGEST_CHARACTER ? left : P2B_LONGEST_CHARACTER);
        bool is_printable = p2b_is_printable(p2b_next_character(&end));
        size_t size = is_printable ? (size_t)(end - character) : 1;
        character[size] = 0;
        if (!is_printable)
            (void)snprintf(escaped, sizeof escaped, "\\x%02x", (unsigned char)*character);
        else if (*character == '"' || *character == '\\')
            p2b_put(p, "\\");
        p2b_put(p, is_printable ? character : escaped);
        i += size;
    }
    p2b_put(p, "\"");
}

void p2b_put_name(const p2b_printer *p, const char *opener, const char *name, bool needs_quotes)
{
    p2b_put(p, opener);
    if (needs_quotes || !*name || name[strspn(name, P2B_WORD_CHARACTERS)])
        p2b_put_string(p, name, strlen(name));
    else
        p2b_put(p, name);
}

void p2b_put_real(const p2b_printer *p, double value, p2b_dtype dtype)
{
    const char *text = isnan(value) ? "nan" : p2b_write_real(p->ctx, value);
    for (int digits = 1; isfinite(value) && digits < 17; digits++) {
        const char *shorter = p2b_write_digits(p->ctx, value, digits);
        if (p2b_convert(dtype, p2b_real_number(strtod(shorter, NULL))).real == value &&
            (digits > 5 || !strstr(shorter, "e+"))) {
            text = shorter;
            break;
        }
    }
    p2b_put(p, text);
}

static void put_bytes(void *data, const void *bytes, size_t size)
{
    p2b_printer *p = data;
    char line[2 * BYTES_PER_LINE + 8];
    for (size_t done = 0; done < size;) {
        char *end = line;
        for (const char *start = p->column ? "" : "\n    "; *start;)
            *end++ = *start++;
        for (; done < size && p->column < BYTES_PER_LINE; done++, p->column++) {
            *end++ = "0123456789abcdef"[((const uint8_t *)bytes)[done] >> 4];
            *end++ = "0123456789abcdef"[((const uint8_t *)bytes)[done] & 15];
        }
        *end = 0;
        p->column %= BYTES_PER_LINE;
        p2b_put(p, line);
    }
    p2b_advance(p->ctx, (int64_t)size);
}

/* Numbers are written out where that loses nothing, which a NaN's bits or an odd bool's would. */
void p2b_put_tensor(p2b_printer *p, const char *opener, const p2b_tensor *tensor)
{
    bool is_small = tensor->count <= P2B_MOST_WRITTEN_OUT,
         is_plain = is_small && (p2b_has_elements(tensor->dtype) || !tensor->count);
    const void *elements = is_plain ? p2b_tensor_gather(p->ctx, p->streamer, tensor) : NULL;
    for (int64_t i = 0; is_plain && i < tensor->count; i++) {
        p2b_number number = p2b_load(tensor->dtype, elements, i);
        is_plain = !isnan(number.real) && (tensor->dtype != P2B_UINT64 || number.integer >= 0) &&
                   (tensor->dtype != P2B_BOOL || ((const uint8_t *)elements)[i] <= 1);
    }
    P2B_PUT(p, "%s%s", opener, is_plain ? "{" : "<Tensor");
    for (int64_t i = 0; is_plain && i < tensor->count; i++) {
        p2b_number number = p2b_load(tensor->dtype, elements, i);
        p2b_put(p, i ? ", " : "");
        if (p2b_is_real(tensor->dtype))
            p2b_put_real(p, number.real, tensor->dtype);
        else
            P2B_PUT(p, "%lld", (long long)number.integer);
    }
    p->column = 0;
    if (!is_plain && (is_small || p->has_tensors))
        p2b_tensor_stream(p->streamer, tensor, (p2b_sink){put_bytes, p});
    p2b_put(p, is_plain ? "}" : ">");
}

static void put_size(const p2b_printer *p, p2b_sym *size)
{
    if (!size || (size->role == P2B_FRESH && p->module->is_as_saved && !p->module->dialect)) {
        p2b_put(p, "*");
    } else if (size->role == P2B_DIM_PARAM) {
        const char *name = size->name + strlen(P2B_DIM_PREFIX);
        p2b_put_name(p, "", name, !isalpha((unsigned char)*name) || strchr(name, '.'));
    } else {
        if (!p2b_map_get_for(p->known, size))
            p2b_map_put_for(p->known, size, p2b_sym_print(size, NULL));
        p2b_put(p, p2b_map_get_for(p->known, size));
    }
}

static void put_sizes(const p2b_printer *p, const char *opener, p2b_sizes sizes, const char *closer)
{
    p2b_put(p, opener);
    for (int axis = 0; axis < sizes.count; axis++) {
        p2b_put(p, axis ? ", " : "");
        put_size(p, sizes.at[axis]);
    }
    p2b_put(p, closer);
}

static bool is_dense(const p2b_printer *p, const p2b_value *tensor)
{
    p2b_sizes strides = tensor->layout->strides;
    void **usual = p2b_map_slot(p->known, (const void *[]){tensor->sizes.at, strides.at}, 2 * sizeof(void *));
    if (strides.count != tensor->sizes.count)
        return true;
    *usual = *usual ? *usual : (void *)p2b_dense_strides(p->ctx, tensor->sizes).at;
    for (int axis = 0; axis < strides.count; axis++)
        if (strides.at[axis] != ((p2b_sym **)*usual)[axis] && !p2b_is(tensor->sizes.at[axis], 1))
            return false;
    return true;
}

static void put_layout(const p2b_printer *p, const p2b_value *tensor)
{
    const p2b_layout *layout = tensor->layout;
    bool has_offset = !p2b_is(layout->offset, 0);
    if (!is_dense(p, tensor))
        put_sizes(p, ", strides=[", layout->strides, "]");
    if (has_offset)
        put_sizes(p, tensor->sizes.count ? ", offset=" : "offset=", (p2b_sizes){(p2b_sym **)&layout->offset, 1}, "");
    if (!p2b_same_text(layout->device, "cpu"))
        p2b_put_name(p, tensor->sizes.count || has_offset ? ", device=" : "device=", layout->device, true);
}

void p2b_put_type(const p2b_printer *p, const char *opener, const p2b_value *value, bool has_layout)
{
    p2b_put(p, opener);
    if (value->kind == P2B_SCALAR) {
        p2b_put(p, p2b_number_kind(value->dtype));
        put_sizes(p, "(", (p2b_sizes){(p2b_sym **)&value->scalar, 1}, ")");
        return;
    }
    const p2b_layout *layout = value->layout;
    p2b_put(p, layout && layout->containers ? layout->containers : "");
    p2b_put(p, layout && layout->element ? layout->element : value->dtype ? p2b_type_words[value->dtype] : "Tensor");
    if (!value->sizes.at)
        return;
    put_sizes(p, "(", value->sizes, "");
    if (has_layout && layout && layout->device)
        put_layout(p, value);
    p2b_put(p, ")");
}
