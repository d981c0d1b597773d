/* What the code for Linux and macOS shares, and what each of the two gives it. */
#ifndef P2B_PLATFORM_POSIX_H
#define P2B_PLATFORM_POSIX_H

#include <errno.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "bridge/platform/system.h"

#define P2B_MODE(is_private) ((is_private) ? S_IRUSR | S_IWUSR : DEFFILEMODE)

#define P2B_UNINTERRUPTED(call)                           \
    __extension__({                                       \
        long result;                                      \
        while ((result = (call)) < 0 && errno == EINTR) { \
        }                                                 \
        result;                                           \
    })

/* Each entry is the number of a descriptor of this process. */
extern const char p2b_descriptor_folder[];

/* Gives the open file the access list of the file at `pattern`, or none if that has none. */
bool p2b_copy_access_list(int descriptor, const char *pattern);
/* As `write`, but without SIGPIPE, which would end the caller's process. */
ssize_t p2b_write_unsignalled(int descriptor, const void *bytes, size_t size);
/* Two sockets that no child process inherits, each of which receives what the other sends. */
bool p2b_open_channel(int ends[2]);
/* All as NAME=VALUE, and then NULL. May be NULL itself. */
char **p2b_environment(void);
bool p2b_has_borrowed_rights(void);

#endif
