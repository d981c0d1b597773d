#include "bridge/text/syntax.h"

#include <string.h>

const char *const p2b_type_words[P2B_DTYPE_COUNT] = {
    [P2B_FLOAT] = "Float",
    [P2B_UINT8] = "Byte",
    [P2B_INT8] = "Char",
    [P2B_UINT16] = "UInt16",
    [P2B_INT16] = "Short",
    [P2B_INT32] = "Int",
    [P2B_INT64] = "Long",
    [P2B_BOOL] = "Bool",
    [P2B_HALF] = "Half",
    [P2B_DOUBLE] = "Double",
    [P2B_UINT32] = "UInt32",
    [P2B_UINT64] = "UInt64",
    [P2B_COMPLEX64] = "ComplexFloat",
    [P2B_COMPLEX128] = "ComplexDouble",
    [P2B_BFLOAT16] = "BFloat16",
    [P2B_FLOAT8_E4M3FN] = "Float8_e4m3fn",
    [P2B_FLOAT8_E4M3FNUZ] = "Float8_e4m3fnuz",
    [P2B_FLOAT8_E5M2] = "Float8_e5m2",
    [P2B_FLOAT8_E5M2FNUZ] = "Float8_e5m2fnuz",
    [P2B_FLOAT8_E8M0FNU] = "Float8_e8m0fnu",
};

p2b_dtype p2b_dtype_of_word(const char *word)
{
    for (p2b_dtype dtype = P2B_FLOAT; dtype < P2B_DTYPE_COUNT; dtype++)
        if (p2b_type_words[dtype] && p2b_same_text(word, p2b_type_words[dtype]))
            return dtype;
    return P2B_NO_DTYPE;
}

p2b_term *p2b_find_term(p2b_terms terms, const char *keyword)
{
    P2B_EACH (p2b_term *, term, terms)
        if (term->keyword && p2b_same_text(term->keyword, keyword))
            return term;
    return NULL;
}

bool p2b_is_primitive(const p2b_statement *statement, const char *names)
{
    return !statement->is_quoted && p2b_same_text(statement->space, "prim") &&
           (!names || p2b_has_word(names, statement->name));
}

const p2b_statement *p2b_only_primitive(const p2b_text_block *block, const char *name)
{
    const p2b_statement *found = NULL;
    P2B_EACH (p2b_statement *, statement, block->statements) {
        if (!p2b_is_primitive(statement, name))
            continue;
        if (found)
            P2B_FAIL_AT(statement->source, statement->at, P2B_INVALID, "prim::%s is given twice", name);
        found = statement;
    }
    return found;
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

void p2b_fail_with_place(const p2b_source *source, p2b_status status)
{
    enum {
        SHOWN_AROUND = 100
    };
    p2b_context *ctx = source->ctx->outer ? source->ctx->outer : source->ctx; /* the one that lasts until the report */
    const char *at = source->at, *problem = source->ctx->message;
    if (!at || status == P2B_SYSTEM || status == P2B_USAGE)
        p2b_fail(source->ctx, status, "%s", problem);
    size_t line = 1, column = 1, indent = 0;
    for (const char *before = source->start; before < at; before++) {
        bool ends_line = *before == '\n' || (*before == '\r' && (before + 1 == source->end || before[1] != '\n'));
        line += ends_line;
        column = ends_line ? 1 : column + starts_character(*before);
    }
    const char *first = at, *last = at;
    while (first > source->start && !strchr("\r\n", first[-1]) &&
           (at - first < SHOWN_AROUND || !starts_character(*first)))
        indent += starts_character(*--first);
    while (last < source->end && !strchr("\r\n", *last) && (last - at < SHOWN_AROUND || !starts_character(*last)))
        last++;
    char *shown = p2b_substring(ctx, first, (size_t)(last - first));
    for (char *tab = shown; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    ctx->excerpt[0] = shown;
    ctx->excerpt[1] = p2b_format(ctx, "%*s^", (int)indent, "");
    p2b_fail(source->ctx, status, "%s:%zu:%zu: %s%s", source->file->path, line, column, source->subject, problem);
}

const char *p2b_plain_string(p2b_source *source, const p2b_term *string)
{
    if (string->length != strlen(string->text))
        P2B_FAIL_AT(source, string->at, P2B_INVALID, "the string holds a zero byte");
    return string->text;
}

const p2b_term *p2b_attribute_term(const p2b_statement *statement, const char *keyword, p2b_term_kind kind,
                                   bool is_needed)
{
    const p2b_term *term = p2b_find_term(statement->attributes, keyword);
    if (term ? term->kind != kind : is_needed)
        P2B_FAIL_AT(statement->source, term ? term->at : statement->at, P2B_INVALID, "the attribute `%s` is %s",
                    keyword, term ? "of the wrong kind" : "missing");
    return term;
}

const char *p2b_string_attribute(const p2b_statement *statement, const char *keyword, bool is_needed)
{
    const p2b_term *term = p2b_attribute_term(statement, keyword, P2B_TERM_STRING, is_needed);
    return term ? p2b_plain_string(statement->source, term) : NULL;
}

int64_t p2b_integer_attribute_or(const p2b_statement *statement, const char *keyword, int64_t fallback)
{
    const p2b_term *term = p2b_attribute_term(statement, keyword, P2B_TERM_NUMBER, false);
    if (term && (term->number->dtype == P2B_DOUBLE || term->number->dtype == P2B_UINT64))
        P2B_FAIL_AT(statement->source, term->at, P2B_INVALID, "expected an integer");
    return term ? term->number->number.integer : fallback;
}

p2b_strings p2b_strings_attribute(const p2b_statement *statement, const char *keyword)
{
    const p2b_term *list = p2b_attribute_term(statement, keyword, P2B_TERM_LIST, false);
    p2b_strings strings = {0};
    for (size_t i = 0; list && i < list->items.count; i++) {
        if (list->items.at[i]->kind != P2B_TERM_STRING)
            P2B_FAIL_AT(statement->source, list->items.at[i]->at, P2B_INVALID, "expected a string");
        P2B_PUSH(statement->source->ctx, strings, p2b_plain_string(statement->source, list->items.at[i]));
    }
    return strings;
}

void p2b_allow_attributes(const p2b_statement *statement, const char *keywords)
{
    P2B_EACH (p2b_term *, attribute, statement->attributes)
        if (!p2b_has_word(keywords, attribute->keyword))
            P2B_FAIL_AT(statement->source, attribute->at, P2B_INVALID, "%s::%s has no attribute `%s`", statement->space,
                        statement->name, attribute->keyword);
}

void p2b_allow_only_attributes(const p2b_statement *statement, const char *keywords)
{
    if (statement->arguments.count || statement->blocks.count)
        P2B_FAIL_AT(statement->source, statement->at, P2B_INVALID, "%s::%s takes no arguments or blocks",
                    statement->space, statement->name);
    p2b_allow_attributes(statement, keywords);
}
