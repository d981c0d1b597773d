/* Where an output's path leads: to a file that can be replaced, or to a stream that can only be written to. */
#ifndef P2B_DESTINATION_H
#define P2B_DESTINATION_H

#include "bridge/base/file.h"

typedef struct {
    const char *target; /* the end of a chain of links, where there need be no file yet; else the path itself */
    bool exists;
    bool is_stream; /* a pipe, a character device, or an open descriptor such as /dev/stdout */
} p2b_destination;

/* Fails for what is neither, such as a folder. */
p2b_destination p2b_destination_of(p2b_context *ctx, const char *path);

/* Waits until a pipe has a reader. */
p2b_file *p2b_open_stream(p2b_context *ctx, const char *path);
/* Writes all of `draft`. A reader that has left is a failure, not a signal. */
void p2b_send_to_stream(p2b_context *ctx, const p2b_file *stream, const p2b_file *draft);

#endif
