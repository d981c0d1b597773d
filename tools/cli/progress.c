#include "tools/cli/progress.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    CELLS = 20,
    SECONDS_TO_CLEAN_UP = 10
};

static const double DELAY = 0.5, INTERVAL = 0.1;
static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t caught;

static void note_signal(int number)
{
    if (!caught)
        alarm(SECONDS_TO_CLEAN_UP); /* ends a job that is stuck */
    caught = number;
}

/* One that is ignored stays so, as nohup wants. Without SA_RESTART, a write to a full pipe gives up. */
static void handle_signals(void (*handler)(int))
{
    for (size_t i = 0; i < sizeof SIGNALS / sizeof *SIGNALS; i++) {
        struct sigaction earlier;
        if (sigaction(SIGNALS[i], NULL, &earlier) == 0 && earlier.sa_handler != SIG_IGN)
            sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = handler}, NULL);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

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
    return caught;
}

void start_watching(progress_bar *bar, p2b_job *job, const char *label, bool streams)
{
    struct stat output;
    /* A text that goes to the terminal or to a pager must not be drawn over. */
    bool is_free = !streams || (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode));
    *bar = (progress_bar){label, now(), DELAY, is_free && isatty(STDERR_FILENO)};
    p2b_job_on_progress(job, watch, bar);
    handle_signals(note_signal);
}

void stop_watching(const progress_bar *bar, p2b_status status)
{
    if (bar->drawn)
        fprintf(stderr, "\r%*s\r", bar->drawn, "");
    handle_signals(SIG_DFL);
    if (caught && status != P2B_OK) /* after a success it came too late: the output is in place */
        raise(caught);
    alarm(0);
}
