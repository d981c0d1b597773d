#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bridge/base/output.h"
#include "tests/unit/support.h"

static p2b_output *draft(const char *path, const char *text)
{
    p2b_output *output = p2b_output_create(ctx, path, (int64_t)strlen(text));
    p2b_output_write(output, text, strlen(text));
    return output;
}

TEST(replaces_the_older_file_only_at_the_commit)
{
    write_file("model", "older and longer");
    p2b_output *output = draft("model", "new");
    assert_string_equal(read_file("model").at, "older and longer");
    P2B_COMMIT(output);
    assert_string_equal(read_file("model").at, "new");
    assert_int_equal(count_files(), 1);
}

TEST(leaves_nothing_without_a_commit)
{
    draft("model", "new");
    p2b_release_resources(ctx);
    assert_int_equal(count_files(), 0);
}

TEST(keeps_small_and_large_writes_in_order)
{
    size_t size = 3 << 20;
    char *bytes = P2B_NEW(ctx, char, size + 10);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(i % 127);
    p2b_output *output = p2b_output_create(ctx, "model", (int64_t)size + 10);
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = (size_t)random_between(0, 70000);
        piece = piece < size - done ? piece : size - done;
        p2b_output_write(output, bytes + done, piece);
    }
    p2b_output_pad(output, (int64_t)size + 10);
    P2B_COMMIT(output);
    p2b_buffer written = read_file("model");
    assert_int_equal(written.count, size + 10);
    assert_memory_equal(written.at, bytes, size + 10);
}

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

TEST(commits_a_pair_together)
{
    write_file("data", "older data");
    P2B_COMMIT(draft("model", "new model"), draft("data", "new data"));
    assert_string_equal(read_file("model").at, "new model");
    assert_string_equal(read_file("data").at, "new data");
    assert_int_equal(count_files(), 2);
}

TEST(restores_the_companion_if_the_model_cannot_be_placed)
{
    write_file("data", "older data");
    p2b_output *model = draft("model", "new model"), *data = draft("data", "new data");
    assert_int_equal(mkdir("model", 0700), 0);
    assert_fails(P2B_SYSTEM, "cannot write model", P2B_COMMIT(model, data));
    p2b_release_resources(ctx);
    assert_string_equal(read_file("data").at, "older data");
    assert_int_equal(count_files(), 2);
}

TEST(needs_a_place_for_a_file)
{
    assert_int_equal(symlink("loop", "loop"), 0);
    assert_fails(P2B_SYSTEM, "cannot write loop", draft("loop", "new"));
    assert_fails(P2B_SYSTEM, "a folder", draft(".", "new"));
    assert_fails(P2B_SYSTEM, "cannot write absent/model", draft("absent/model", "new"));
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

// NOLINTBEGIN(*-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker sets the names
int __real_fsync(int descriptor), __wrap_fsync(int descriptor);
int __wrap_fsync(int descriptor)
{
    struct stat facts;
    const char *letters = stat("model", &facts) == 0 && facts.st_size == strlen("synced") ? "FD" : "fd";
    assert_int_equal(fstat(descriptor, &facts), 0);
    memmove(syncs, syncs + 1, sizeof syncs - 2);
    syncs[sizeof syncs - 2] = letters[S_ISDIR(facts.st_mode)];
    return __real_fsync(descriptor);
}
// NOLINTEND(*-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

TEST(syncs_around_the_renames_only_if_an_older_file_goes)
{
    memset(syncs, '-', sizeof syncs - 1);
    P2B_COMMIT(draft("model", "first"));
    assert_string_equal(syncs, "-------");
    P2B_COMMIT(draft("model", "synced"), draft("data", "new"));
    assert_string_equal(syncs, "---ffDD");
}

RUN_TESTS(CASE(replaces_the_older_file_only_at_the_commit), CASE(leaves_nothing_without_a_commit),
          CASE(keeps_small_and_large_writes_in_order), CASE(writes_through_a_link_and_keeps_the_permissions),
          CASE(commits_a_pair_together), CASE(restores_the_companion_if_the_model_cannot_be_placed),
          CASE(needs_a_place_for_a_file), CASE(a_reader_that_leaves_is_a_failure_and_no_signal),
          CASE(syncs_around_the_renames_only_if_an_older_file_goes))
