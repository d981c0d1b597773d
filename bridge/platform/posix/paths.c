#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bridge/platform/posix/posix.h"

_Static_assert(P2B_LONGEST_PATH >= PATH_MAX, "realpath needs this much room");

static p2b_file_facts facts_in(const struct stat *status)
{
    p2b_file_type type = S_ISREG(status->st_mode)    ? P2B_REGULAR_FILE
                         : S_ISDIR(status->st_mode)  ? P2B_FOLDER
                         : S_ISFIFO(status->st_mode) ? P2B_PIPE
                         : S_ISCHR(status->st_mode)  ? P2B_CHARACTER_DEVICE
                                                     : P2B_SPECIAL_FILE;
    return (p2b_file_facts){type, status->st_size, (int64_t)status->st_nlink};
}

p2b_file_facts p2b_path_facts(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? facts_in(&status) : (p2b_file_facts){P2B_NO_FILE};
}

p2b_file_facts p2b_descriptor_facts(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 ? facts_in(&status) : (p2b_file_facts){P2B_NO_FILE};
}

bool p2b_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool p2b_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

const char *p2b_name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool p2b_stays_below(const char *path)
{
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
            return false;
    return *path != '/';
}

bool p2b_read_link(const char *path, char text[P2B_LONGEST_PATH], int *kept)
{
    ssize_t length = readlink(path, text, P2B_LONGEST_PATH - 1);
    if (length <= 0)
        return false;
    text[length] = 0;
    *kept = *text == '/' ? 0 : (int)(p2b_name_of(path) - path);
    return true;
}

bool p2b_absolute_path(const char *path, char absolute[P2B_LONGEST_PATH])
{
    return realpath(path, absolute);
}

int p2b_descriptor_named(const char *path)
{
    char folder[P2B_LONGEST_PATH];
    const char *name = p2b_name_of(path);
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    bool is_listed = p2b_same_file(folder, p2b_descriptor_folder) && p2b_exists(path);
    return is_listed ? (int)strtol(name, NULL, 10) : -1;
}

bool p2b_rename(const char *from, const char *to)
{
    return rename(from, to) == 0;
}

bool p2b_remove_file(const char *path)
{
    return unlink(path) == 0;
}

const char *p2b_system_temporary_folder(char room[P2B_LONGEST_PATH])
{
    const char *folder = p2b_variable("TMPDIR", room);
    return folder ? folder : P_tmpdir;
}

bool p2b_make_folder(p2b_own_folder *folder, char *pattern)
{
    folder->path = mkdtemp(pattern);
    folder->listing = folder->path ? opendir(folder->path) : NULL;
    return folder->listing;
}

void p2b_remove_folder(void *resource)
{
    const p2b_own_folder *folder = resource;
    if (folder->listing) {
        rewinddir(folder->listing);
        for (const struct dirent *entry; (entry = readdir(folder->listing));)
            unlinkat(dirfd(folder->listing), entry->d_name, 0);
        closedir(folder->listing);
    }
    if (folder->path)
        rmdir(folder->path);
}
