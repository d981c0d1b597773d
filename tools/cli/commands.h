/* The commands and their help. The library knows their flags. */
#ifndef P2B_COMMANDS_H
#define P2B_COMMANDS_H

#include "bridge/pt2bridge.h"

typedef struct {
    const char *name, *usage;
    int fewest_files, most_files;
    p2b_status (*call)(p2b_job *job, const char *first, const char *second);
    const char *summary, *description, *example;
    const char *output; /* the help for -o, or NULL if it takes none */
} command;

/* Ends in an empty row. */
extern const command COMMANDS[];

/* help.c. The man page and the shell's completion are made from what these print. */
void print_overview(FILE *stream);
void print_help(const command *chosen);

/* progress.c. Makes the command's call. If a signal cancels that, the process then ends by the signal. */
p2b_status call_watched(const command *chosen, p2b_job *job, const char *first, const char *second);

#endif
