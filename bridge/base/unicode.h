/* UTF-8, and which of its characters are safe to show. A model's names can hold any bytes. */
#ifndef P2B_UNICODE_H
#define P2B_UNICODE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    P2B_LONGEST_CHARACTER = 4
};

/* Moves past one character, and never past a zero byte that follows its start. Gives -1 for bytes that are not UTF-8.
 */
int32_t p2b_next_character(const char **text);
bool p2b_is_utf8(const char *text);
/* False for -1, and for what drives a terminal, breaks or reorders a line, or is forbidden in XML. */
bool p2b_is_printable(int32_t code);
/* Puts `?` for each byte of any other character. */
void p2b_make_printable(char *text);

#endif
