#include "tools/cli/progress.h"

#include <string.h>

#include "tools/cli/platform.h"

enum {
    CELLS = 20
};

static const double DELAY = 0.5, INTERVAL = 0.1;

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

void start_watching(progress_bar *bar, p2b_job *job, const char *label, bool streams)
{
    /* A text that goes to the terminal or to a pager must not be drawn over. */
    bool is_free = !streams || output_is_file();
    *bar = (progress_bar){label, now(), DELAY, is_free && errors_go_to_terminal()};
    p2b_job_on_progress(job, watch, bar);
    catch_signals();
}

void stop_watching(const progress_bar *bar, p2b_status status)
{
    if (bar->drawn)
        fprintf(stderr, "\r%*s\r", bar->drawn, "");
    release_signals(status != P2B_OK); /* after a success a signal came too late: the output is in place */
}
