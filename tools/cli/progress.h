/* What happens while a job runs: a bar on a terminal, and an orderly end on a signal. */
#ifndef P2B_CLI_PROGRESS_H
#define P2B_CLI_PROGRESS_H

#include <stdbool.h>

#include "bridge/pt2bridge.h"

typedef struct {
    const char *label;
    double start, next_drawing;
    bool is_wanted;
    int drawn; /* columns */
} progress_bar;

/* `streams` says that the job writes to standard output as it goes. */
void start_watching(progress_bar *bar, p2b_job *job, const char *label, bool streams);
/* Clears the bar. If a signal has cancelled the job, the process now ends by that signal. */
void stop_watching(const progress_bar *bar, p2b_status status);

#endif
