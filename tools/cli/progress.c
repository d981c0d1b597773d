/* What happens while a job runs: a bar on a terminal, and an orderly end on a signal. */
#include <string.h>

#include "bridge/platform/command.h"
#include "tools/cli/commands.h"

enum {
    CELLS = 20
};

static const double DELAY = 0.5, INTERVAL = 0.1;

typedef struct {
    const char *label;
    double start, next_drawing;
    bool is_wanted;
    int drawn; /* columns */
} progress_bar;

/* Where the length is unknown, one cell wanders. */
static void draw(progress_bar *bar, double seconds, int64_t done, int64_t total)
{
    char cells[CELLS + 1] = {0}, amount[32];
    double share = total ? (double)done / (double)total : 0;
    memset(cells, ' ', CELLS);
    memset(cells, '#', (size_t)(share * CELLS));
    if (total) {
        snprintf(amount, sizeof amount, "%3d%% of %.0f MB", (int)(100 * share), (double)total / 1e6);
    } else {
        cells[(int64_t)(seconds / INTERVAL) % CELLS] = '#';
        snprintf(amount, sizeof amount, "%.0f s", seconds);
    }
    int width = fprintf(stderr, "\r%s [%s] %-18s", bar->label, cells, amount) - 1;
    bar->drawn = width > bar->drawn ? width : bar->drawn;
}

static int watch(void *data, int64_t done, int64_t total)
{
    progress_bar *bar = data;
    double seconds = bar->is_wanted ? now() - bar->start : 0;
    if (seconds >= bar->next_drawing) {
        draw(bar, seconds, done, total);
        bar->next_drawing = seconds + INTERVAL;
    }
    return is_signalled();
}

p2b_status call_watched(const command *chosen, p2b_job *job, const char *first, const char *second)
{
    /* A text that goes to the terminal or to a pager as it is made must not be drawn over. */
    bool is_free = strcmp(chosen->name, "print") != 0 || output_is_file();
    progress_bar bar = {chosen->name, now(), DELAY, is_free && errors_go_to_terminal()};
    p2b_job_on_progress(job, watch, &bar);
    catch_signals();
    p2b_status status = chosen->call(job, first, second);
    if (bar.drawn)
        fprintf(stderr, "\r%*s\r", bar.drawn, "");
    release_signals(status != P2B_OK); /* after a success a signal came too late: the output is in place */
    return status;
}
