/* Outputs that are links or pipes, and what reaches the disk when. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/unit/support.h"

TEST(writes_through_a_link_and_keeps_the_permissions)
{
    struct stat facts;
    write_file("private", "older");
    assert_int_equal(chmod("private", 0600), 0);
    assert_int_equal(symlink("private", "link"), 0);
    P2B_COMMIT(draft("link", "new"));
    assert_string_equal(read_file("private").at, "new");
    assert_int_equal(stat("private", &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0600);
}

TEST(a_loop_of_links_is_no_place)
{
    assert_int_equal(symlink("loop", "loop"), 0);
    assert_fails(P2B_SYSTEM, "cannot write loop", draft("loop", "new"));
}

TEST(a_reader_that_leaves_is_a_failure_and_no_signal)
{
    assert_int_equal(mkfifo("pipe", 0600), 0);
    int reader = open("pipe", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    p2b_output *file = draft("report", "new"), *stream = draft("pipe", "new");
    assert_int_equal(close(reader), 0);
    assert_fails(P2B_SYSTEM, "cannot write pipe", P2B_COMMIT(file, stream));
    p2b_release_resources(ctx);
    assert_int_equal(count_files(), 1);
}

/* A letter for each sync: `f` for a file and `d` for a folder, in capitals once the new model is in place. */
static char syncs[8];

int fsync(int descriptor) // NOLINT(readability-inconsistent-*): this takes the place of the system's
{
    struct stat facts;
    const char *letters = stat("model", &facts) == 0 && facts.st_size == strlen("synced") ? "FD" : "fd";
    assert_int_equal(fstat(descriptor, &facts), 0);
    memmove(syncs, syncs + 1, sizeof syncs - 2);
    syncs[sizeof syncs - 2] = letters[S_ISDIR(facts.st_mode)];
    return (int)syscall(SYS_fsync, descriptor);
}

TEST(syncs_around_the_renames_only_if_an_older_file_goes)
{
    memset(syncs, '-', sizeof syncs - 1);
    P2B_COMMIT(draft("model", "first"));
    assert_string_equal(syncs, "-------");
    P2B_COMMIT(draft("model", "synced"), draft("data", "new"));
    assert_string_equal(syncs, "---ffDD");
}

RUN_TESTS(CASE(writes_through_a_link_and_keeps_the_permissions), CASE(a_loop_of_links_is_no_place),
          CASE(a_reader_that_leaves_is_a_failure_and_no_signal),
          CASE(syncs_around_the_renames_only_if_an_older_file_goes))
