#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "bridge/platform/windows/win32.h"

#define FIRST_EXCEPTION 0xC0000000

enum {
    LONGEST_TEXT = 32767, /* of a command line or a variable */
    PIPE_BYTES = 1 << 20,
    STREAMS = 3,
    ABORTED = 3 /* the exit status that C's abort gives */
};

typedef struct {
    p2b_wide_path program;
    wchar_t search_path[LONGEST_TEXT], line[LONGEST_TEXT];
    char narrow_line[3 * LONGEST_TEXT];
    size_t length; /* that the narrow line would have */
    wchar_t *variables;
    HANDLE streams[STREAMS]; /* the child's */
    STARTUPINFOEXW start;
} preparation;

static void put(preparation *p, char character, size_t times)
{
    for (; times--; p->length++)
        if (p->length < sizeof p->narrow_line - 1)
            p->narrow_line[p->length] = character;
}

/* The child splits its line again. Backslashes are special only before a quote. */
static void put_quoted(preparation *p, const char *word)
{
    put(p, '"', 1);
    for (;; word++) {
        size_t backslashes = strspn(word, "\\");
        word += backslashes;
        put(p, '\\', *word == '"' ? 2 * backslashes + 1 : *word ? backslashes : 2 * backslashes);
        if (!*word)
            break;
        put(p, *word, 1);
    }
    put(p, '"', 1);
}

/* No shell reads it, so the words stay text. A line that was cut is too long to widen. */
static bool write_line(preparation *p, const p2b_launch *launch)
{
    for (const char *at = *launch->words; launch->is_typed && *at; at++)
        put(p, *at, 1);
    for (const char *const *word = launch->words + launch->is_typed; *word; word++) {
        put(p, ' ', p->length > 0);
        put_quoted(p, *word);
    }
    return p2b_widen(p->narrow_line, p->line, LONGEST_TEXT);
}

/* Left to itself, Windows would look in the current folder first, where a downloaded model may have brought one. */
static bool find_program(preparation *p, const char *name)
{
    p2b_wide_path wide;
    bool is_bare = p2b_name_of(name) == name;
    if (is_bare && !GetEnvironmentVariableW(L"PATH", p->search_path, LONGEST_TEXT)) {
        errno = ENOENT;
        return false;
    }
    return p2b_widen(name, wide, P2B_LONGEST_PATH) &&
           (SearchPathW(is_bare ? p->search_path : L".", wide, L".exe", P2B_LONGEST_PATH, p->program, NULL) ||
            p2b_note_error());
}

static bool is_replaced(const wchar_t *variable, const wchar_t *own, const wchar_t *end)
{
    while (own < end && _wcsnicmp(variable, own, wcscspn(own, L"=") + 1) != 0)
        own += wcslen(own) + 1;
    return own < end;
}

/* One after the other, and then an empty one. */
static bool list_variables(preparation *p, const char *const *own, const wchar_t *inherited)
{
    size_t size = 2;
    for (const char *const *at = own; *at; at++)
        size += strlen(*at) + 1;
    for (const wchar_t *at = inherited; *at; at += wcslen(at) + 1)
        size += wcslen(at) + 1;
    wchar_t *end = p->variables = calloc(size, sizeof *end);
    if (!end)
        return false;
    for (; *own; own++, end += wcslen(end) + 1)
        if (!p2b_widen(*own, end, (int)strlen(*own) + 1))
            return false;
    for (const wchar_t *at = inherited, *own_end = end; *at; at += wcslen(at) + 1)
        if (!is_replaced(at, p->variables, own_end))
            end = wmemcpy(end, at, wcslen(at) + 1) + wcslen(at) + 1;
    return true;
}

static bool open_pipe(int *ours, HANDLE *theirs, bool we_send)
{
    HANDLE ends[2];
    if (!CreatePipe(&ends[0], &ends[1], NULL, PIPE_BYTES))
        return p2b_note_error();
    *theirs = ends[!we_send];
    SetHandleInformation(*theirs, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    if (we_send)
        SetNamedPipeHandleState(ends[1], &(DWORD){PIPE_NOWAIT}, NULL, NULL);
    return (*ours = p2b_descriptor_for(ends[we_send])) >= 0;
}

/* The child inherits these three handles and no other, such as those of a runner that another thread is starting. */
static bool open_streams(preparation *p, p2b_process *process, int log)
{
    HANDLE own = GetCurrentProcess();
    SIZE_T size = 0;
    if (!open_pipe(&process->input, &p->streams[0], true) || !open_pipe(&process->output, &p->streams[1], false))
        return false;
    if (!DuplicateHandle(own, p2b_handle_of(log), own, &p->streams[2], 0, TRUE, DUPLICATE_SAME_ACCESS))
        return p2b_note_error();
    p->start.StartupInfo = (STARTUPINFOW){sizeof p->start, .dwFlags = STARTF_USESTDHANDLES, .hStdInput = p->streams[0],
                                          .hStdOutput = p->streams[1], .hStdError = p->streams[2]};
    InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    if (!(p->start.lpAttributeList = calloc(1, size)))
        return false;
    return (InitializeProcThreadAttributeList(p->start.lpAttributeList, 1, 0, &size) &&
            UpdateProcThreadAttribute(p->start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, p->streams,
                                      sizeof p->streams, NULL, NULL)) ||
           p2b_note_error();
}

/* The job holds whatever the child starts, and ends it all when its handle closes, even if this process is killed. */
static bool launch_in_job(preparation *p, p2b_process *process)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        {.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION}};
    DWORD flags = CREATE_SUSPENDED | CREATE_NO_WINDOW | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
    PROCESS_INFORMATION child;
    HANDLE job = CreateJobObjectW(NULL, NULL);
    if (!job)
        return p2b_note_error();
    if (!CreateProcessW(*p->program ? p->program : NULL, p->line, NULL, NULL, TRUE, flags, p->variables, NULL,
                        &p->start.StartupInfo, &child)) {
        p2b_note_error();
        CloseHandle(job);
        return false;
    }
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(job, child.hProcess);
    ResumeThread(child.hThread);
    CloseHandle(child.hThread);
    process->handle = child.hProcess;
    process->job = job;
    return true;
}

static void close_streams(const p2b_process *process)
{
    if (process->input >= 0)
        p2b_close(process->input);
    if (process->output >= 0)
        p2b_close(process->output);
}

bool p2b_start_process(p2b_process *process, const p2b_launch *launch)
{
    preparation *p = calloc(1, sizeof *p);
    if (!p)
        return false;
    wchar_t *inherited = GetEnvironmentStringsW();
    *process = (p2b_process){.input = -1, .output = -1};
    bool is_started = (inherited || p2b_note_error()) && (launch->is_typed || find_program(p, *launch->words)) &&
                      write_line(p, launch) && list_variables(p, launch->variables, inherited) &&
                      open_streams(p, process, launch->log) && launch_in_job(p, process);
    int cause = errno;
    if (!is_started)
        close_streams(process);
    for (int i = 0; i < STREAMS; i++)
        if (p->streams[i])
            CloseHandle(p->streams[i]);
    if (p->start.lpAttributeList)
        DeleteProcThreadAttributeList(p->start.lpAttributeList);
    if (inherited)
        FreeEnvironmentStringsW(inherited);
    free(p->start.lpAttributeList);
    free(p->variables);
    free(p);
    errno = cause;
    return is_started;
}

bool p2b_describe_ending(const p2b_process *process, char *text, size_t size, bool *has_crashed)
{
    DWORD status;
    if (WaitForSingleObject(process->handle, 0) != WAIT_OBJECT_0 || !GetExitCodeProcess(process->handle, &status))
        return false;
    *has_crashed = status >= FIRST_EXCEPTION || status == ABORTED;
    (void)snprintf(text, size, status >= FIRST_EXCEPTION ? "exception 0x%lX" : "exit status %lu", status);
    return true;
}

/* The Python of a virtual environment only starts another, and that one holds the model's files. */
static void wait_until_empty(HANDLE job)
{
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION count;
    for (double deadline = p2b_seconds() + 5; p2b_seconds() < deadline; Sleep(1))
        if (!QueryInformationJobObject(job, JobObjectBasicAccountingInformation, &count, sizeof count, NULL) ||
            !count.ActiveProcesses)
            break;
}

void p2b_end_process(p2b_process *process)
{
    if (!process->handle)
        return;
    TerminateJobObject(process->job, 1);
    TerminateProcess(process->handle, 1);
    WaitForSingleObject(process->handle, INFINITE);
    wait_until_empty(process->job);
    CloseHandle(process->handle);
    CloseHandle(process->job);
    close_streams(process);
    process->handle = NULL;
}
