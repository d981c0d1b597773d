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

TEST(replaces_only_regular_files)
{
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_fails(P2B_SYSTEM, "not a regular file", draft("pipe", "new"));
    assert_fails(P2B_SYSTEM, "a folder", draft(".", "new"));
    assert_fails(P2B_SYSTEM, "cannot write absent/model", draft("absent/model", "new"));
}

RUN_TESTS(CASE(replaces_the_older_file_only_at_the_commit), CASE(leaves_nothing_without_a_commit),
          CASE(keeps_small_and_large_writes_in_order), CASE(writes_through_a_link_and_keeps_the_permissions),
          CASE(commits_a_pair_together), CASE(restores_the_companion_if_the_model_cannot_be_placed),
          CASE(replaces_only_regular_files))
