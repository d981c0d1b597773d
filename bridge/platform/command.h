/* The command's system calls. They are no part of the library, whose own the command cannot reach. */
#ifndef P2B_PLATFORM_COMMAND_H
#define P2B_PLATFORM_COMMAND_H

#include <stdbool.h>

#define STANDARD_OUTPUT "/dev/stdout"

/* Readies the standard streams, and returns the arguments as the library takes them. NULL without memory. */
char **start_command(int *count, char **words);
/* From a fixed moment. */
double now(void);
/* Whether it is where standard output goes, and that is no terminal or other device. */
bool takes_standard_output(const char *path);
bool output_is_file(void);
bool errors_go_to_terminal(void);

/* From the first to the last of these, a signal to end is only noted. With `obeys`, it then ends the process. */
void catch_signals(void);
bool is_signalled(void);
void release_signals(bool obeys);

#endif
