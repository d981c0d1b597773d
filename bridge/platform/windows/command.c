#include "bridge/platform/command.h"

#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <shellapi.h>

enum {
    MILLISECONDS_TO_CLEAN_UP = 10000
};

static atomic_bool is_caught, is_released;
static UINT earlier_code_page;

/* The console outlives the command. */
static void restore_console(void)
{
    fflush(NULL);
    if (earlier_code_page)
        SetConsoleOutputCP(earlier_code_page);
}

/* Those of `main` lack every character outside the user's code page. */
static char **words_as_utf8(int *count)
{
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), count);
    size_t room = 3 * (wcslen(GetCommandLineW()) + 1);
    char **words = wide ? calloc(1, (size_t)(*count + 1) * sizeof *words + room) : NULL;
    for (int i = 0, used = 0; words && i < *count; i++) {
        words[i] = (char *)(words + *count + 1) + used;
        used += WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, words[i], (int)room - used, NULL, NULL);
    }
    LocalFree(wide);
    return words;
}

char **start_command(int *count, char **words __attribute__((unused)))
{
    _setmode(_fileno(stdout), _O_BINARY); /* the same bytes as on any system */
    _setmode(_fileno(stderr), _O_BINARY);
    earlier_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    atexit(restore_console);
    return words_as_utf8(count);
}

/* On a thread of its own. If the console is closing, the process ends once this returns. */
static BOOL WINAPI note_signal(DWORD event __attribute__((unused)))
{
    is_caught = true;
    Sleep(MILLISECONDS_TO_CLEAN_UP);
    return is_released; /* if not, the job is stuck, and Windows ends it */
}

void catch_signals(void)
{
    SetConsoleCtrlHandler(note_signal, TRUE);
}

bool is_signalled(void)
{
    return is_caught;
}

void release_signals(bool obeys)
{
    is_released = true;
    if (is_caught && obeys)
        exit((int)STATUS_CONTROL_C_EXIT);
    if (!is_caught) /* this would wait for the handler */
        SetConsoleCtrlHandler(note_signal, FALSE);
}

double now(void)
{
    return 1e-3 * (double)GetTickCount64();
}

bool takes_standard_output(const char *path)
{
    return strcmp(path, STANDARD_OUTPUT) == 0 && GetFileType(GetStdHandle(STD_OUTPUT_HANDLE)) != FILE_TYPE_CHAR;
}

bool output_is_file(void)
{
    return GetFileType(GetStdHandle(STD_OUTPUT_HANDLE)) == FILE_TYPE_DISK;
}

bool errors_go_to_terminal(void)
{
    DWORD mode;
    return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode);
}
