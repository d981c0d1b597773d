/* Text to its tree. What the parts mean is left to the builders. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/names.h"
#include "bridge/text/scanner.h"

typedef p2b_term *term_parser(p2b_source *s);

static void descend(p2b_source *s)
{
    if (++s->depth > P2B_MAX_TEXT_DEPTH)
        p2b_fail(s->ctx, P2B_INVALID, "the text is nested past the limit of %d levels", P2B_MAX_TEXT_DEPTH);
}

static void count_item(p2b_source *s)
{
    if (++s->items > P2B_MAX_TEXT_ITEMS)
        p2b_fail(s->ctx, P2B_INVALID, "the text is past the limit of %d nodes, values and numbers", P2B_MAX_TEXT_ITEMS);
}

static p2b_term *start_term(p2b_source *s, p2b_term_kind kind)
{
    count_item(s);
    p2b_peek(s);
    return p2b_duplicate(s->ctx, &(p2b_term){kind, .at = s->at}, 1, sizeof(p2b_term));
}

/* A word, or any name in quotes. */
static const char *parse_name(p2b_source *s, const char *what)
{
    if (p2b_peek(s) == '"')
        return p2b_plain_string(s, p2b_scan_string(s));
    const char *name = p2b_scan_word(s);
    if (!*name)
        p2b_fail_expecting(s, what);
    return name;
}

static const char *parse_keyword(p2b_source *s)
{
    const char *start = s->at, *word = p2b_peek(s) == '"' ? p2b_scan_string(s)->text : p2b_scan_word(s);
    if (*word && !p2b_accept(s, "==") && p2b_accept(s, "="))
        return word;
    s->at = start;
    return NULL;
}

/* After the opener, up to and with `closer`. */
static p2b_terms parse_items(p2b_source *s, term_parser *parse, const char *closer)
{
    const char *list = s->at;
    p2b_terms items = {0};
    descend(s);
    while (!p2b_accept(s, closer)) {
        if (items.count && !p2b_accept(s, ","))
            p2b_fail_expecting(s, p2b_format(s->ctx, "`,` or `%s`", closer));
        const char *keyword = parse_keyword(s);
        p2b_term *item = parse(s);
        item->keyword = keyword;
        if (keyword && !p2b_claim_name(s->ctx, s->keywords, p2b_format(s->ctx, "%td %s", list - s->start, keyword)))
            P2B_FAIL_AT(s, item->at, P2B_INVALID, "`%s` is given twice", keyword);
        P2B_PUSH(s->ctx, items, item);
    }
    s->depth--;
    return items;
}

/* Inside a type: a list, a string, or else all up to the next comma, as text. */
static p2b_term *parse_size(p2b_source *s)
{
    p2b_term *term = start_term(s, P2B_TERM_SIZE);
    if (p2b_peek(s) == '"')
        return p2b_scan_string(s);
    if (p2b_accept(s, "[")) {
        term->kind = P2B_TERM_LIST;
        term->items = parse_items(s, parse_size, "]");
        return term;
    }
    for (int open = 0; s->at < s->end && !strchr(open ? "\r\n" : ",)]\r\n", *s->at); s->at++)
        open += strchr("([", *s->at) ? 1 : strchr(")]", *s->at) ? -1 : 0;
    char *text = p2b_substring(s->ctx, term->at, (size_t)(s->at - term->at));
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    for (char *end = strchr(text, 0); end > text && end[-1] == ' ';)
        *--end = 0;
    if (!*(term->text = text))
        p2b_fail_expecting(s, "a size");
    return term;
}

/* A list's or an optional's marks stay in the word, as in "int[]". A tuple's word is "". */
static p2b_term *parse_type(p2b_source *s)
{
    p2b_term *type = start_term(s, P2B_TERM_WORD);
    type->text = p2b_peek(s) == '(' ? "" : parse_name(s, "a type");
    if (s->at < s->end && *s->at == '(' && p2b_accept(s, "(")) {
        type->kind = P2B_TERM_CALL;
        type->items = parse_items(s, parse_size, ")");
    }
    const char *marks = s->at;
    while (s->end - s->at > 1 && (*s->at == '?' || (*s->at == '[' && s->at[1] == ']')))
        s->at += *s->at == '?' ? 1 : 2;
    type->text = p2b_format(s->ctx, "%s%.*s", type->text, (int)(s->at - marks), marks);
    return type;
}

static p2b_term *parse_number(p2b_source *s)
{
    p2b_term *term = start_term(s, P2B_TERM_NUMBER);
    if (!(term->number = p2b_scan_number(s)))
        p2b_fail_expecting(s, "a number");
    return term;
}

static p2b_term *parse_term(p2b_source *s)
{
    p2b_term *term = start_term(s, P2B_TERM_NUMBER);
    if (p2b_peek(s) == '"')
        return p2b_scan_string(s);
    if (p2b_accept(s, "%")) {
        term->kind = P2B_TERM_VALUE;
        term->text = parse_name(s, "a name");
    } else if (p2b_accept(s, "[")) {
        term->kind = P2B_TERM_LIST;
        term->items = parse_items(s, parse_term, "]");
    } else if (p2b_accept(s, "{")) {
        *term =
            (p2b_term){P2B_TERM_TENSOR, .items = parse_items(s, parse_number, "}"), .has_values = true, .at = term->at};
    } else if (p2b_accept(s, "<Tensor")) {
        *term = (p2b_term){P2B_TERM_TENSOR, .has_values = p2b_peek(s) != '>', .at = term->at};
        term->tensor = term->has_values ? p2b_scan_bytes(s) : NULL;
        p2b_expect_text(s, ">");
    } else if (p2b_accept(s, "annotate(")) { /* how TorchScript writes an empty list */
        p2b_scan_span(s, ",", true);
        p2b_expect_text(s, ",");
        p2b_terms inside = parse_items(s, parse_term, ")");
        term = inside.count ? inside.at[0] : start_term(s, P2B_TERM_NONE);
    } else if (!(term->number = p2b_scan_number(s))) {
        term->text = parse_name(s, "a value, such as %x, a number or a list");
        term->kind = p2b_accept(s, "(")                  ? P2B_TERM_CALL
                     : p2b_same_text(term->text, "None") ? P2B_TERM_NONE
                                                         : P2B_TERM_WORD;
        if (term->kind == P2B_TERM_CALL)
            term->items = parse_items(s, p2b_has_word("int float bool", term->text) ? parse_size : parse_term, ")");
        if (p2b_has_word("True False", term->text))
            *term = (p2b_term){P2B_TERM_NUMBER, .number = p2b_bool(s->ctx, *term->text == 'T'), .at = term->at};
    }
    if (term->kind == P2B_TERM_TENSOR && p2b_accept(s, ":"))
        term->type = parse_type(s);
    return term;
}

/* TorchScript writes a small tensor as `0.01 * 1.5 2.5 [ CPUFloatType{2} ]`, with headings between its parts. */
static p2b_term *parse_written_out(p2b_source *s)
{
    p2b_term *tensor = start_term(s, P2B_TERM_TENSOR);
    p2b_sym *scale = NULL;
    tensor->has_values = true;
    while (!p2b_accept(s, "[")) {
        if (p2b_accept(s, "(")) {
            p2b_scan_span(s, "=\r\n", true);
            p2b_expect_text(s, "=");
            scale = NULL; /* each matrix has its own, or none */
        } else if (p2b_accept(s, "Columns")) {
            parse_number(s);
            p2b_expect_text(s, "to");
            p2b_peek(s);
            p2b_scan_span(s, "0123456789", false);
        } else {
            p2b_term *number = parse_number(s);
            if (p2b_accept(s, "*")) {
                scale = number->number;
                continue;
            }
            number->number = scale ? p2b_sym_mul(scale, p2b_sym_to_real(number->number)) : number->number;
            P2B_PUSH(s->ctx, tensor->items, number);
        }
    }
    p2b_term *type = start_term(s, P2B_TERM_CALL);
    const char *word = p2b_scan_word(s), *name = p2b_after(word, "CUDA")  ? word + 4
                                                 : p2b_after(word, "CPU") ? word + 3
                                                                          : word;
    type->text = p2b_substring(s->ctx, name, p2b_ends_with(name, "Type") ? strlen(name) - strlen("Type") : 0);
    p2b_expect_text(s, "{");
    type->items = parse_items(s, parse_number, "}");
    p2b_expect_text(s, "]");
    tensor->type = type;
    return tensor;
}

static p2b_term *parse_attribute(p2b_source *s)
{
    enum {
        LONGEST_WRITTEN_OUT = 1024
    };
    char first = p2b_peek(s);
    const char *close =
        memchr(s->at, ']', s->end - s->at < LONGEST_WRITTEN_OUT ? (size_t)(s->end - s->at) : LONGEST_WRITTEN_OUT);
    bool is_written_out = !s->has_header && first != '"' && close && p2b_holds(s->at, close, "Type{");
    return is_written_out ? parse_written_out(s) : parse_term(s);
}

/* `%x : type`, None, or a list of such. */
static p2b_term *parse_definition(p2b_source *s)
{
    p2b_term *term = start_term(s, P2B_TERM_NONE);
    if (p2b_accept(s, "[")) {
        term->kind = P2B_TERM_LIST;
        term->items = parse_items(s, parse_definition, "]");
    } else if (!p2b_accept(s, "None")) {
        p2b_expect_text(s, "%");
        term->kind = P2B_TERM_VALUE;
        term->text = parse_name(s, "a name");
        p2b_expect_text(s, ":");
        term->type = parse_type(s);
    }
    return term;
}

static p2b_term *parse_remark(p2b_source *s)
{
    p2b_term *remark = start_term(s, P2B_TERM_STRING);
    remark->text = remark->keyword = p2b_scan_word(s);
    if (p2b_has_word("must_stay keeps_dtype", remark->keyword))
        return remark;
    if (!p2b_has_word("scope name demand opset", remark->keyword) || !p2b_accept(s, ":"))
        P2B_FAIL_AT(s, remark->at, P2B_INVALID, "expected `scope:` or `name:`");
    p2b_scan_span(s, " \t", false);
    remark->text = s->at < s->end && *s->at == '"' ? p2b_scan_string(s)->text : p2b_scan_span(s, ", \t#\r\n", true);
    return remark;
}

static p2b_text_block *parse_block(p2b_source *s, const char *closing);

static p2b_statement *parse_statement(p2b_source *s)
{
    p2b_statement *statement = P2B_NEW(s->ctx, p2b_statement, 1);
    while (!p2b_accept(s, "=")) {
        if (statement->results.count && !p2b_accept(s, ","))
            p2b_fail_expecting(s, "`=`");
        P2B_PUSH(s->ctx, statement->results, parse_definition(s));
    }
    count_item(s);
    statement->source = s;
    statement->is_quoted = p2b_peek(s) == '"';
    statement->at = s->at;
    statement->space = parse_name(s, "an operator, such as aten::add");
    p2b_expect_text(s, "::");
    statement->name = parse_name(s, "the operator's name");
    if (p2b_accept(s, "["))
        statement->attributes = parse_items(s, parse_attribute, "]");
    P2B_EACH (p2b_term *, attribute, statement->attributes)
        if (!attribute->keyword)
            P2B_FAIL_AT(s, attribute->at, P2B_INVALID, "an attribute needs a name");
    p2b_expect_text(s, "(");
    statement->arguments = parse_items(s, parse_term, ")");
    while (p2b_accept(s, ","))
        P2B_PUSH(s->ctx, statement->remarks, parse_remark(s));
    while (p2b_accept(s, p2b_format(s->ctx, "block%zu", statement->blocks.count)))
        P2B_PUSH(s->ctx, statement->blocks, parse_block(s, "->"));
    return statement;
}

static p2b_text_block *parse_block(p2b_source *s, const char *closing)
{
    p2b_text_block *block = P2B_NEW(s->ctx, p2b_text_block, 1);
    descend(s);
    count_item(s);
    block->at = s->at;
    p2b_expect_text(s, "(");
    block->inputs = parse_items(s, parse_definition, ")");
    p2b_expect_text(s, ":");
    while (!p2b_accept(s, closing)) {
        if (!p2b_peek(s) || !strchr("%[=N", p2b_peek(s)))
            p2b_fail_expecting(s, p2b_format(s->ctx, "a node or `%s`", closing));
        P2B_PUSH(s->ctx, block->statements, parse_statement(s));
    }
    if ((block->returns_bare_value = !p2b_accept(s, "(")))
        P2B_PUSH(s->ctx, block->outputs, parse_term(s));
    else
        block->outputs = parse_items(s, parse_term, ")");
    s->depth--;
    return block;
}

const p2b_text_block *p2b_parse_text(p2b_source *s)
{
    p2b_start_scanning(s);
    p2b_expect_text(s, "graph");
    const p2b_text_block *graph = parse_block(s, "return");
    if (p2b_peek(s) || s->at != s->end)
        p2b_fail_expecting(s, "the end of the text");
    s->at = NULL;
    return graph;
}
