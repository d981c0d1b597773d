#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bridge/platform/system.h"

bool p2b_open_channel(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return true;
}

intptr_t p2b_start_process(const char **words, const char **variables, int channel, int log)
{
    pid_t process;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, channel, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, channel, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int error = posix_spawnp(&process, words[0], &files, &attributes, (char *const *)words, (char *const *)variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(channel);
    errno = error;
    return error ? -1 : process;
}

/* A shell reports a signal as 128 plus its number. */
bool p2b_describe_ending(intptr_t process, char *text, size_t size, bool *has_crashed)
{
    siginfo_t ending = {0};
    if (waitid(P_PID, (id_t)process, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || !ending.si_pid)
        return false;
    int number = ending.si_code == CLD_EXITED ? ending.si_status - 128 : ending.si_status;
    *has_crashed = number > 0 && number < NSIG;
    if (*has_crashed)
        (void)snprintf(text, size, "signal %d (%s)", number, strsignal(number));
    else
        (void)snprintf(text, size, "exit status %d", ending.si_status);
    return true;
}

void p2b_end_process(intptr_t process)
{
    kill(-(pid_t)process, SIGKILL);
    (void)TEMP_FAILURE_RETRY(waitpid((pid_t)process, NULL, 0));
}
