#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bridge/platform/posix/posix.h"

static size_t count_of(const char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static bool is_replaced(const char *variable, const char *const *own)
{
    while (*own && strncmp(variable, *own, strcspn(*own, "=") + 1) != 0)
        own++;
    return *own;
}

static const char **all_variables(const char *const *own)
{
    const char *const *inherited = (const char *const *)p2b_environment();
    size_t count = count_of(own);
    const char **all = calloc(count + count_of(inherited) + 1, sizeof *all);
    if (!all)
        return NULL;
    memcpy(all, own, count * sizeof *all);
    for (; inherited && *inherited; inherited++)
        if (!is_replaced(*inherited, own))
            all[count++] = *inherited;
    return all;
}

/* The shell gets the other words as its arguments, so that they stay text. The script lies behind the list. */
static const char **through_shell(const char *const *words)
{
    static const char ARGUMENTS[] = " \"$@\"";
    size_t count = 1 + count_of(words + 1), slots = count + 4, length = strlen(*words) + sizeof ARGUMENTS;
    const char **all = malloc(slots * sizeof *all + length);
    if (!all)
        return NULL;
    char *script = (char *)(all + slots);
    (void)snprintf(script, length, "%s%s", *words, ARGUMENTS);
    memcpy(all, (const char *[]){"/bin/sh", "-c", script, "runner"}, 4 * sizeof *all);
    memcpy(all + 4, words + 1, count * sizeof *all);
    return all;
}

static int spawn(pid_t *id, const char *const *words, const char **variables, int channel, int log)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, channel, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, channel, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int error = posix_spawnp(id, words[0], &files, &attributes, (char *const *)words, (char *const *)variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

bool p2b_start_process(p2b_process *process, const p2b_launch *launch)
{
    int ends[2];
    if (!p2b_open_channel(ends))
        return false;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    const char **typed = launch->is_typed ? through_shell(launch->words) : NULL;
    const char **variables = all_variables(launch->variables);
    const char *const *words = launch->is_typed ? typed : launch->words;
    pid_t id = 0;
    int error = words && variables ? spawn(&id, words, variables, ends[1], launch->log) : ENOMEM;
    free(typed);
    free(variables);
    close(ends[1]);
    if (error)
        close(ends[0]);
    else
        *process = (p2b_process){ends[0], ends[0], id};
    return (errno = error) == 0;
}

/* A shell reports a signal as 128 plus its number. */
bool p2b_describe_ending(const p2b_process *process, char *text, size_t size, bool *has_crashed)
{
    siginfo_t ending = {0};
    if (waitid(P_PID, (id_t)process->id, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || !ending.si_pid)
        return false;
    int number = ending.si_code == CLD_EXITED ? ending.si_status - 128 : ending.si_status;
    *has_crashed = number > 0 && number < NSIG;
    if (*has_crashed)
        (void)snprintf(text, size, "signal %d (%s)", number, strsignal(number));
    else
        (void)snprintf(text, size, "exit status %d", ending.si_status);
    return true;
}

void p2b_end_process(p2b_process *process)
{
    if (!process->id)
        return;
    kill(-process->id, SIGKILL);
    (void)P2B_UNINTERRUPTED(waitpid(process->id, NULL, 0));
    close(process->input);
    process->id = 0;
}
