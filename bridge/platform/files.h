/* Files, by their paths and by descriptors that no child process inherits. On Windows a path is UTF-8.
 * In all of this folder, a failure is `false`, NULL or a negative number, and leaves its cause in errno. */
#ifndef P2B_PLATFORM_FILES_H
#define P2B_PLATFORM_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef _WIN32
#define P2B_NULL_DEVICE "NUL"
#else
#define P2B_NULL_DEVICE "/dev/null"
#endif

enum {
    P2B_LONGEST_PATH = 4096
};

typedef enum {
    P2B_NO_FILE, /* errno tells why */
    P2B_REGULAR_FILE,
    P2B_FOLDER,
    P2B_PIPE,
    P2B_CHARACTER_DEVICE,
    P2B_SPECIAL_FILE,
} p2b_file_type;

typedef struct {
    p2b_file_type type;
    int64_t size, hard_links;
} p2b_file_facts;

/* Paths. Links are followed. */

p2b_file_facts p2b_path_facts(const char *path);
p2b_file_facts p2b_descriptor_facts(int descriptor);
bool p2b_exists(const char *path);
bool p2b_same_file(const char *path, const char *other);
const char *p2b_name_of(const char *path);
/* Whether the two would be one file in a folder, on the system's usual file system. */
bool p2b_same_name(const char *name, const char *other);
/* Whether a path from a model, by its text, names a file in or below the folder that it starts from. */
bool p2b_stays_below(const char *path);
/* Where a link leads, seen from where `path` is: the result follows the first `*kept` bytes of `path`. */
bool p2b_read_link(const char *path, char text[P2B_LONGEST_PATH], int *kept);
/* Its separator is always a slash. */
bool p2b_absolute_path(const char *path, char absolute[P2B_LONGEST_PATH]);
/* The open descriptor that a path such as /dev/fd/1 stands for, or -1. */
int p2b_descriptor_named(const char *path);
/* In one step, also if there is a file at `to`. */
bool p2b_rename(const char *from, const char *to);
bool p2b_remove_file(const char *path);
/* The text may lie in `room`. */
const char *p2b_system_temporary_folder(char room[P2B_LONGEST_PATH]);

typedef struct {
    const char *path;
    void *listing; /* open from the start, so that cleaning up needs no memory */
} p2b_own_folder;

/* For its owner alone. A pattern ends in XXXXXX, which is replaced. Remove the folder even after a failure. */
bool p2b_make_folder(p2b_own_folder *folder, char *pattern);
/* Takes a p2b_own_folder, and removes its files too. */
void p2b_remove_folder(void *resource);

/* Files. */

/* Does not wait, even for a pipe. */
int p2b_open_to_read(const char *path);
/* A private file is its owner's alone. Any other has the usual permissions. */
int p2b_create(const char *path, bool is_private);
/* A file that vanishes unless it gets a name. Not every file system has these. */
int p2b_create_unnamed(const char *folder, bool is_private);
bool p2b_give_name(int descriptor, const char *path);
/* A file to write and read back, which vanishes. */
int p2b_create_scratch(char *pattern);
/* The stream takes over the descriptor. */
FILE *p2b_stream_on(int descriptor);
/* Returns how many bytes it read: 0 at the end. */
int64_t p2b_read_at(int descriptor, int64_t offset, void *bytes, size_t size);
bool p2b_write_at(int descriptor, int64_t offset, const void *bytes, size_t size);
/* These two succeed on a file system that has no such thing. */
bool p2b_claim_space(int descriptor, int64_t size);
bool p2b_sync_file(int descriptor);
void p2b_sync_folder(const char *path);
/* A network file system reports write errors here. */
bool p2b_close(int descriptor);

/* Access. */

/* Gives the open file the owner, group, access list and permissions of the file at `pattern`, but no permission that a
 * file at `older` lacks. Whatever cannot be carried over leaves the file more private, never less. */
void p2b_copy_access(int descriptor, const char *pattern, const char *older);
/* Gives a file from a folder of our own the access that a new one would get at `unused_path`. */
void p2b_give_usual_access(int descriptor, const char *unused_path);

/* Streams: pipes, devices and sockets. */

/* Fails with ENXIO while a pipe has no reader. */
int p2b_open_to_send(const char *path);
int p2b_copy_descriptor(int descriptor);
bool p2b_is_terminal(int descriptor);
/* These wait for a tenth of a second at most, so that their caller can be cancelled. */
void p2b_pause(void);
bool p2b_wait_for(int descriptor, bool to_send);
/* Returns how many bytes were taken, which may be none. A reader that has left is a failure, not a signal. */
int64_t p2b_send(int descriptor, const void *bytes, size_t size);
bool p2b_receive_byte(int descriptor, char *byte);

#endif
