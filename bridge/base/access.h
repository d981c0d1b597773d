/* Who may read a new file that takes the place of another, or holds a part of it. */
#ifndef P2B_ACCESS_H
#define P2B_ACCESS_H

#include <sys/types.h>

/* Gives the open file the owner, group, access list and permissions of the file at `pattern`, but no permission outside
 * `allowed`. Whatever cannot be carried over leaves the file more private, never less. */
void p2b_copy_access(int descriptor, const char *pattern, mode_t allowed);

#endif
