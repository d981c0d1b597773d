/* Names the files that users have in place of a model, and says what to do instead. */
#ifndef P2B_FILE_KINDS_H
#define P2B_FILE_KINDS_H

#include "bridge/containers/zip.h"

typedef enum {
    P2B_ARCHIVE_FILE,
    P2B_ONNX_FILE,
    P2B_TEXT_FILE,
} p2b_file_kind;

bool p2b_starts_like_zip(p2b_context *ctx, const p2b_file *file);
/* Fails with P2B_INVALID if the file starts like another kind. The rest is left to the reader. */
void p2b_require_kind(p2b_context *ctx, const p2b_file *file, p2b_file_kind wanted);

p2b_zip *p2b_open_archive_zip(p2b_context *ctx, const p2b_file *file);
bool p2b_has_entry_with(const p2b_zip *zip, const char *part);
/* Says what the zip file is instead. */
_Noreturn void p2b_fail_without_program(p2b_context *ctx, const p2b_file *file, const p2b_zip *zip);

#endif
