#include "bridge/platform/command.h"

#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    SECONDS_TO_CLEAN_UP = 10
};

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

void catch_signals(void)
{
    handle_signals(note_signal);
}

bool is_signalled(void)
{
    return caught;
}

void release_signals(bool obeys)
{
    handle_signals(SIG_DFL);
    if (caught && obeys)
        raise(caught);
    alarm(0);
}

char **start_command(int *count __attribute__((unused)), char **words)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on the size of files is then a write error like any other */
    return words;
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

bool takes_standard_output(const char *path)
{
    struct stat own, standard;
    return stat(path, &own) == 0 && fstat(STDOUT_FILENO, &standard) == 0 && own.st_dev == standard.st_dev &&
           own.st_ino == standard.st_ino && !S_ISCHR(own.st_mode);
}

bool output_is_file(void)
{
    struct stat output;
    return fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode);
}

bool errors_go_to_terminal(void)
{
    return isatty(STDERR_FILENO);
}
