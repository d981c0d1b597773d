/* The tree to text. Tensors are streamed. */
#include <math.h>
#include <string.h>

#include "bridge/base/progress.h"
#include "bridge/base/unicode.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/syntax.h"
#include "bridge/weights/stream.h"

enum {
    MOST_WRITTEN_OUT = 10,
    BYTES_PER_LINE = 48
};

typedef struct {
    p2b_context *ctx;
    FILE *stream;
    p2b_streamer *streamer;
    bool has_tensors;
    size_t column; /* in bytes of the tensor being printed */
} printer;

static void put(const printer *p, const char *text)
{
    if (fputs(text, p->stream) < 0)
        p2b_fail_errno(p->ctx, "write", "the text");
}

/* All that is not printable is escaped, so that a name cannot drive a terminal. */
static void put_string(const printer *p, const char *text, size_t length)
{
    put(p, "\"");
    for (size_t i = 0, left; (left = length - i);) {
        char character[P2B_LONGEST_CHARACTER + 1] = {0}, escaped[sizeof "\\xff"];
        const char *end = memcpy(character, text + i, left < P2B_LONGEST_CHARACTER ? left : P2B_LONGEST_CHARACTER);
        bool is_printable = p2b_is_printable(p2b_next_character(&end));
        size_t size = is_printable ? (size_t)(end - character) : 1;
        character[size] = 0;
        if (!is_printable)
            (void)snprintf(escaped, sizeof escaped, "\\x%02x", (unsigned char)*character);
        else if (*character == '"' || *character == '\\')
            put(p, "\\");
        put(p, is_printable ? character : escaped);
        i += size;
    }
    put(p, "\"");
}

static void put_name(const printer *p, const char *name, bool needs_quotes)
{
    if (needs_quotes || !*name || name[strspn(name, P2B_WORD_CHARACTERS)])
        put_string(p, name, strlen(name));
    else
        put(p, name);
}

/* The fewest digits that give the number back at the precision of `dtype`. */
static void put_real(const printer *p, double value, p2b_dtype dtype)
{
    const char *text = isnan(value) ? "nan" : p2b_write_real(p->ctx, value);
    for (int digits = 1; isfinite(value) && digits < 17; digits++) {
        const char *shorter = p2b_write_digits(p->ctx, value, digits);
        if (p2b_convert(dtype, p2b_real_number(p2b_read_real(p->ctx, shorter, NULL))).real == value &&
            (digits > 5 || !strstr(shorter, "e+"))) {
            text = shorter;
            break;
        }
    }
    put(p, text);
}

static void put_bytes(void *data, const void *bytes, size_t size)
{
    printer *p = data;
    char line[2 * BYTES_PER_LINE + 8];
    for (size_t done = 0; done < size;) {
        char *end = p->column ? line : stpcpy(line, "\n    ");
        for (; done < size && p->column < BYTES_PER_LINE; done++, p->column++) {
            *end++ = "0123456789abcdef"[((const uint8_t *)bytes)[done] >> 4];
            *end++ = "0123456789abcdef"[((const uint8_t *)bytes)[done] & 15];
        }
        *end = 0;
        p->column %= BYTES_PER_LINE;
        put(p, line);
    }
    p2b_advance(p->ctx, (int64_t)size);
}

static void collect(void *end, const void *bytes, size_t size)
{
    *(char **)end = mempcpy(*(char **)end, bytes, size);
}

/* Numbers are written out where that loses nothing, which a NaN's bits or an odd bool's would. */
static void put_tensor(printer *p, const p2b_tensor *tensor)
{
    uint64_t elements[2 * MOST_WRITTEN_OUT];
    bool is_small = tensor->count <= MOST_WRITTEN_OUT,
         is_plain = is_small && (p2b_has_elements(tensor->dtype) || !tensor->count);
    if (is_plain)
        p2b_tensor_stream(p->streamer, tensor, (p2b_sink){collect, &(char *){(char *)elements}});
    for (int64_t i = 0; is_plain && i < tensor->count; i++) {
        p2b_number number = p2b_load(tensor->dtype, elements, i);
        is_plain = !isnan(number.real) && (tensor->dtype != P2B_UINT64 || number.integer >= 0) &&
                   (tensor->dtype != P2B_BOOL || ((uint8_t *)elements)[i] <= 1);
    }
    put(p, is_plain ? "{" : "<Tensor");
    for (int64_t i = 0; is_plain && i < tensor->count; i++) {
        p2b_number number = p2b_load(tensor->dtype, elements, i);
        put(p, i ? ", " : "");
        if (p2b_is_real(tensor->dtype))
            put_real(p, number.real, tensor->dtype);
        else
            put(p, p2b_format(p->ctx, "%lld", (long long)number.integer));
    }
    p->column = 0;
    if (!is_plain && (is_small || p->has_tensors))
        p2b_tensor_stream(p->streamer, tensor, (p2b_sink){put_bytes, p});
    put(p, is_plain ? "}" : ">");
}

static void put_terms(printer *p, const char *opener, p2b_terms terms, const char *separator, const char *closer);

static void put_term(printer *p, const p2b_term *term)
{
    if (term->keyword) {
        put_name(p, term->keyword, false);
        put(p, "=");
    }
    if (term->kind == P2B_TERM_NUMBER && term->number->dtype == P2B_DOUBLE) {
        put_real(p, term->number->number.real, term->holds == 'f' ? P2B_FLOAT : P2B_DOUBLE);
    } else if (term->kind == P2B_TERM_STRING) {
        put_string(p, term->text, term->length);
    } else if (term->kind == P2B_TERM_VALUE) {
        put(p, "%");
        put_name(p, term->text, false);
    } else if (term->kind == P2B_TERM_LIST) {
        put_terms(p, "[", term->items, ", ", "]");
    } else if (term->kind == P2B_TERM_TENSOR) {
        put_tensor(p, term->tensor);
    } else {
        put(p, term->kind == P2B_TERM_NONE     ? "None"
               : term->kind == P2B_TERM_NUMBER ? p2b_sym_print(term->number, NULL)
                                               : term->text);
    }
    if (term->kind == P2B_TERM_CALL)
        put_terms(p, "(", term->items, ", ", ")");
    if (term->type) {
        put(p, " : ");
        put_term(p, term->type);
    }
}

static void put_terms(printer *p, const char *opener, p2b_terms terms, const char *separator, const char *closer)
{
    put(p, opener);
    P2B_EACH (p2b_term *, term, terms) {
        put(p, term_index ? separator : "");
        put_term(p, term);
    }
    put(p, closer);
}

static void put_body(printer *p, const p2b_text_block *block, const char *indent, const char *closing)
{
    P2B_EACH (p2b_statement *, statement, block->statements) {
        put_terms(p, indent, statement->results, ", ", statement->results.count ? " = " : "= ");
        put_name(p, statement->space, statement->is_quoted);
        put(p, "::");
        put_name(p, statement->name, false);
        if (statement->attributes.count)
            put_terms(p, "[", statement->attributes, ", ", "]");
        put_terms(p, "(", statement->arguments, ", ", ")");
        if (statement->label) {
            put(p, statement->has_name ? ", name: " : ", scope: ");
            put_name(p, statement->label, statement->has_name);
        }
        put(p, "\n");
        P2B_EACH (p2b_text_block *, inner, statement->blocks) {
            put_terms(p, p2b_format(p->ctx, "%s  block%zu(", indent, inner_index), inner->inputs, ", ", "):\n");
            put_body(p, inner, p2b_format(p->ctx, "%s    ", indent), "-> ");
        }
    }
    put(p, indent);
    put(p, closing);
    put_terms(p, block->returns_bare_value ? "" : "(", block->outputs, ", ", block->returns_bare_value ? "\n" : ")\n");
}

static void expect_tensors(p2b_context *ctx, const p2b_text_block *block)
{
    P2B_EACH (p2b_statement *, statement, block->statements) {
        P2B_EACH (p2b_term *, attribute, statement->attributes)
            if (attribute->kind == P2B_TERM_TENSOR && attribute->tensor->count > MOST_WRITTEN_OUT)
                p2b_expect_bytes(ctx, p2b_tensor_bytes(attribute->tensor));
        P2B_EACH (p2b_text_block *, inner, statement->blocks)
            expect_tensors(ctx, inner);
    }
}

void p2b_print_text(p2b_context *ctx, const p2b_text_block *graph, FILE *stream, bool has_tensors)
{
    printer p = {ctx, stream, p2b_streamer_new(ctx), has_tensors};
    if (has_tensors)
        expect_tensors(ctx, graph);
    put_terms(&p, p2b_format(ctx, P2B_TEXT_HEADER "%d\ngraph(", P2B_TEXT_VERSION), graph->inputs, ",\n      ", "):\n");
    put_body(&p, graph, "  ", "return ");
    if (fflush(stream) != 0)
        p2b_fail_errno(ctx, "write", "the text");
}
