/* Private to the parser: the text's smallest parts. Spaces, line ends and comments lie between any two. */
#ifndef P2B_SCANNER_H
#define P2B_SCANNER_H

#include "bridge/text/syntax.h"

/* Maps the file, and checks its encoding and version. */
void p2b_start_scanning(p2b_source *s);
/* The next character, or 0 at the end. */
char p2b_peek(p2b_source *s);
bool p2b_accept(p2b_source *s, const char *spelling);
void p2b_expect_text(p2b_source *s, const char *spelling);
_Noreturn void p2b_fail_expecting(p2b_source *s, const char *what);
/* Moves past the characters that are in `set`, or with `is_excluded`, those that are not. */
const char *p2b_scan_span(p2b_source *s, const char *set, bool is_excluded);
/* Letters, digits, `_` and dots; "" if there are none. */
const char *p2b_scan_word(p2b_source *s);
p2b_term *p2b_scan_string(p2b_source *s);
/* NULL if no number follows. */
p2b_sym *p2b_scan_number(p2b_source *s);
/* The hexadecimal digits of <Tensor ...>, which go to the source's scratch file. */
const p2b_tensor *p2b_scan_bytes(p2b_source *s);

#endif
