/* A text as the parser finds it, with the place of each part. It is TorchScript's syntax, with literals in place of
 * names where that reads better. docs/text.md describes it. The tree is needed because a text refers ahead: to the
 * range of a size, to unsorted ONNX nodes, and to the statements that tell which kind of text it is. */
#ifndef P2B_SYNTAX_H
#define P2B_SYNTAX_H

#include "bridge/base/text.h"
#include "bridge/ir/graph.h"
#include "bridge/options.h"

#define P2B_TEXT_HEADER "# pt2bridge text "
/* A name with any other character goes in quotes. */
#define P2B_WORD_CHARACTERS "0123456789._abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    P2B_TEXT_VERSION = 1
};

typedef struct {
    p2b_context *ctx;
    const p2b_options *options;
    p2b_file *file;
    const char *start, *end;
    const char *at;      /* what is being scanned or built, and so the place of any failure; or NULL */
    const char *subject; /* starts the failure's message */
    bool has_header;
    int depth, items;
    p2b_map *keywords; /* that each list has had */
    p2b_file *scratch; /* takes the bytes of large tensors */
    uint64_t tensors_drawn;
    int64_t bytes_drawn;
} p2b_source;

#define P2B_FAIL_AT(source, place, ...) ((source)->at = (place), p2b_fail((source)->ctx, __VA_ARGS__))

typedef enum {
    P2B_TERM_NONE,
    P2B_TERM_NUMBER,
    P2B_TERM_STRING,
    P2B_TERM_WORD,  /* such as float32 or block0; also a type without parentheses */
    P2B_TERM_VALUE, /* %name */
    P2B_TERM_LIST,
    P2B_TERM_CALL,   /* a word and its items, such as a type */
    P2B_TERM_SIZE,   /* an expression inside a type, as text */
    P2B_TERM_TENSOR, /* its numbers are the items, or its bytes are in `tensor`; with neither, it has no values */
} p2b_term_kind;

typedef struct p2b_term p2b_term;
typedef P2B_VECTOR(p2b_term *) p2b_terms;

struct p2b_term {
    p2b_term_kind kind;
    const char *text;
    size_t length; /* of a string, which may hold zero bytes */
    p2b_terms items;
    p2b_sym *number;
    const p2b_tensor *tensor;
    const char *keyword;
    const p2b_term *type; /* of a value where it is defined, or of a tensor */
    bool has_values;      /* of a tensor that was read */
    const char *at;       /* in the source */
};

typedef struct {
    p2b_source *source;
    const char *space, *name; /* as in aten::add.Tensor */
    bool is_quoted;           /* the namespace is a domain, even if it reads `onnx` or `prim` */
    p2b_terms results, attributes, arguments;
    p2b_terms remarks; /* what follows the arguments, such as `scope: fc`, as strings */
    P2B_VECTOR(struct p2b_text_block *) blocks;
    const char *at;
} p2b_statement;

typedef struct p2b_text_block {
    p2b_terms inputs, outputs;
    P2B_VECTOR(p2b_statement *) statements;
    bool returns_bare_value;
    const char *at;
} p2b_text_block;

/* syntax.c */
/* NULL if none has that keyword. */
p2b_term *p2b_find_term(p2b_terms terms, const char *keyword);
bool p2b_is_primitive(const p2b_statement *statement, const char *names);
/* NULL if the block has none of that name. Fails if it has several. */
const p2b_statement *p2b_only_primitive(const p2b_text_block *block, const char *name);
/* TorchScript's name for a dtype, such as Float; and back, with P2B_NO_DTYPE for another word. */
extern const char *const p2b_type_words[P2B_DTYPE_COUNT];
p2b_dtype p2b_dtype_of_word(const char *word);

/* Passes on a failure that a guard caught, with file:line:column, the line and a caret. */
_Noreturn void p2b_fail_with_place(const p2b_source *source, p2b_status status);
/* Fails if the string holds a zero byte. */
const char *p2b_plain_string(p2b_source *source, const p2b_term *string);
/* These fail unless the attribute is of that kind. An absent one gives NULL or `fallback`, unless it is needed. */
const p2b_term *p2b_attribute_term(const p2b_statement *statement, const char *keyword, p2b_term_kind kind,
                                   bool is_needed);
const char *p2b_string_attribute(const p2b_statement *statement, const char *keyword, bool is_needed);
int64_t p2b_integer_attribute_or(const p2b_statement *statement, const char *keyword, int64_t fallback);
p2b_strings p2b_strings_attribute(const p2b_statement *statement, const char *keyword);
/* Fails on any attribute but these, so that none is ignored. */
void p2b_allow_attributes(const p2b_statement *statement, const char *keywords);
/* The same, for a statement that takes no arguments or blocks either. */
void p2b_allow_only_attributes(const p2b_statement *statement, const char *keywords);

/* parser.c */
const p2b_text_block *p2b_parse_text(p2b_source *s);

/* literals.c: the tensor that a literal stands for. It has `count` elements, which may be a whole storage. */
p2b_tensor *p2b_literal_tensor(p2b_source *source, const p2b_term *literal, p2b_dtype dtype, p2b_sizes sizes,
                               int64_t count);

#endif
