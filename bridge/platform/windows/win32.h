/* What the files of this folder share. */
#ifndef P2B_PLATFORM_WIN32_H
#define P2B_PLATFORM_WIN32_H

#include <errno.h>
#include <windows.h>

#include "bridge/platform/system.h"

#define P2B_EVERY_SHARE (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

typedef wchar_t p2b_wide_path[P2B_LONGEST_PATH];

/* errors.c */

/* Moves the latest error of Windows to errno. Returns false. */
bool p2b_note_error(void);

/* text.c. Each fails if the text is not valid, or has more than `room` characters. */

bool p2b_widen(const char *text, wchar_t *wide, int room);
bool p2b_narrow(const wchar_t *wide, char *text, int room);
/* Absolute, and in the form that may be longer than 260 characters. A device starts with \\.\ instead. */
bool p2b_widen_path(const char *path, p2b_wide_path wide);
/* Replaces the XXXXXX that it ends in. */
bool p2b_fill_pattern(char *pattern);

/* files.c */

/* Others may do anything with the file meanwhile. A failure is INVALID_HANDLE_VALUE. */
HANDLE p2b_open_handle(const char *path, DWORD access, DWORD creation, DWORD flags, SECURITY_ATTRIBUTES *security);
/* The descriptor takes over the handle. */
int p2b_descriptor_for(HANDLE handle);
HANDLE p2b_handle_of(int descriptor);

/* access.c */

/* Access for the owner alone. Free `lpSecurityDescriptor` with LocalFree. */
bool p2b_private_security(SECURITY_ATTRIBUTES *security);

#endif
