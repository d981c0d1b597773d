#include "bridge/platform/windows/win32.h"

#include <sddl.h>
#include <string.h>

enum {
    LONGEST_LIST = 8192
};

typedef struct {
    _Alignas(void *) char bytes[LONGEST_LIST];
} access_list;

/* The owner, and as everywhere the system and its administrators. A folder passes this on. */
bool p2b_private_security(SECURITY_ATTRIBUTES *security)
{
    *security = (SECURITY_ATTRIBUTES){sizeof *security};
    return ConvertStringSecurityDescriptorToSecurityDescriptorW(L"D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)",
                                                                SDDL_REVISION_1, &security->lpSecurityDescriptor,
                                                                NULL) ||
           p2b_note_error();
}

static bool read_list(const char *path, DWORD creation, DWORD flags, access_list *list)
{
    HANDLE file = p2b_open_handle(path, READ_CONTROL, creation, flags, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    bool is_read = GetKernelObjectSecurity(file, DACL_SECURITY_INFORMATION, list->bytes, LONGEST_LIST, &(DWORD){0});
    CloseHandle(file);
    return is_read;
}

static void write_list(int descriptor, access_list *list)
{
    HANDLE file = ReOpenFile(p2b_handle_of(descriptor), WRITE_DAC, P2B_EVERY_SHARE, 0);
    if (file == INVALID_HANDLE_VALUE)
        return;
    SetKernelObjectSecurity(file, DACL_SECURITY_INFORMATION, list->bytes);
    CloseHandle(file);
}

/* NULL where everyone may do anything, as on a drive without lists. */
static const ACL *entries_of(access_list *list)
{
    BOOL is_present = FALSE, is_default;
    ACL *entries = NULL;
    GetSecurityDescriptorDacl(list->bytes, &is_present, &entries, &is_default);
    return is_present ? entries : NULL;
}

static bool grant_the_same(access_list *list, access_list *other)
{
    const ACL *a = entries_of(list), *b = entries_of(other);
    return a && b ? a->AclSize == b->AclSize && memcmp(a, b, a->AclSize) == 0 : a == b;
}

/* Two lists that differ are not merged: the file then stays private. */
void p2b_copy_access(int descriptor, const char *pattern, const char *older)
{
    access_list wanted, allowed;
    if (!read_list(pattern, OPEN_EXISTING, 0, &wanted))
        return;
    if (!p2b_exists(older) || (read_list(older, OPEN_EXISTING, 0, &allowed) && grant_the_same(&wanted, &allowed)))
        write_list(descriptor, &wanted);
}

/* A file that moves keeps the list from the folder in which it was made. */
void p2b_give_usual_access(int descriptor, const char *unused_path)
{
    access_list usual;
    if (read_list(unused_path, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE, &usual))
        write_list(descriptor, &usual);
}
