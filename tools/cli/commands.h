/* The commands, with their flags and help. */
#ifndef P2B_COMMANDS_H
#define P2B_COMMANDS_H

#include <getopt.h>

#include "bridge/pt2bridge.h"

/* getopt's answers for flags that go to p2b_job_set. */
enum {
    LIBRARY_OPTION = 256,
    FORMAT_OPTION /* its name is the value of "format" */
};

typedef struct {
    const char *name, *summary, *help;
    const struct option *flags;
    int fewest_files, most_files; /* one that takes -o needs that too */
    p2b_status (*call)(p2b_job *job, const char *first, const char *second);
} command;

/* Ends in an empty row. */
extern const command COMMANDS[];

#endif
