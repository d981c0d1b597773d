/* Strings in the arena. */
#ifndef P2B_TEXT_H
#define P2B_TEXT_H

#include "bridge/base/context.h"

/* `at` ends in a zero byte once anything has been appended. */
typedef P2B_VECTOR(char) p2b_buffer;
typedef P2B_VECTOR(const char *) p2b_strings;

char *p2b_format(p2b_context *ctx, const char *format, ...) P2B_PRINTF(2);
char *p2b_substring(p2b_context *ctx, const char *start, size_t length);
/* If `text` has more than `most` bytes, the whole characters among those, and "...". */
const char *p2b_shortened(p2b_context *ctx, const char *text, size_t most);
void p2b_append(p2b_context *ctx, p2b_buffer *buffer, const char *format, ...) P2B_PRINTF(3);
void p2b_append_bytes(p2b_context *ctx, p2b_buffer *buffer, const void *bytes, size_t size);
p2b_strings p2b_split(p2b_context *ctx, const char *text, char separator);

bool p2b_same_text(const char *a, const char *b);
/* What follows `prefix` in `text`, or NULL if it does not start that way. */
const char *p2b_after(const char *text, const char *prefix);
bool p2b_ends_with(const char *text, const char *suffix);
bool p2b_holds(const char *start, const char *end, const char *part);
char *p2b_lower_case(p2b_context *ctx, const char *text);
/* Whether `word` stands in `words`, with a space or an end on each side. */
bool p2b_has_word(const char *words, const char *word);

/* These have a point or an exponent, so they read back as reals. */
const char *p2b_write_digits(p2b_context *ctx, double value, int digits);
const char *p2b_write_real(p2b_context *ctx, double value);

#endif
