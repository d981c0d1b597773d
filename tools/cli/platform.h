/* The command's system calls. It cannot reach the library's. */
#ifndef P2B_CLI_PLATFORM_H
#define P2B_CLI_PLATFORM_H

#include <stdbool.h>

#define STANDARD_OUTPUT "/dev/stdout"

/* From a fixed moment. */
double now(void);
/* Whether it is where standard output goes, and that is no terminal or other device. */
bool takes_standard_output(const char *path);
bool output_is_file(void);
bool errors_go_to_terminal(void);

/* A file-size limit is then a write error like any other. */
void survive_size_limit(void);
/* From the first to the last of these, a signal to end is only noted. With `obeys`, it then ends the process. */
void catch_signals(void);
bool is_signalled(void);
void release_signals(bool obeys);

#endif
