#include "bridge/base/file.h"
#include "tests/unit/support.h"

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
    assert_true(p2b_rename(p2b_temporary_folder(ctx, "model"), "model"));
    assert_fails(P2B_SYSTEM, "cannot write model", P2B_COMMIT(model, data));
    p2b_release_resources(ctx);
    assert_string_equal(read_file("data").at, "older data");
    assert_int_equal(count_files(), 2);
}

TEST(needs_a_place_for_a_file)
{
    assert_fails(P2B_SYSTEM, "a folder", draft(".", "new"));
    assert_fails(P2B_SYSTEM, "cannot write absent/model", draft("absent/model", "new"));
}

/* Most file systems give the gap no room. */
TEST(reads_and_writes_beyond_four_gibibytes)
{
    const int64_t far = (INT64_C(1) << 32) + 5;
    char text[4] = "";
    p2b_output *output = p2b_output_create(ctx, "model", 0);
    p2b_output_write(output, "start", 5);
    p2b_output_skip(output, far - 5);
    p2b_output_write(output, "end", 3);
    P2B_COMMIT(output);
    p2b_file *file = p2b_file_open(ctx, "model");
    p2b_file_read(ctx, file, far, text, 3);
    assert_int_equal(file->size, far + 3);
    assert_string_equal(text, "end");
    assert_memory_equal(p2b_file_map(ctx, file) + far, "end", 3);
}

TEST(a_path_from_a_model_cannot_lead_up)
{
    static const char *const INSIDE[] = {"a", "a/b", "./a", "a..b", "..a/b", "console", "com10"};
    static const char *const OUTSIDE[] = {"..", "../a", "a/../../b", "a/..", "/a", "//a/b"};
    for (size_t i = 0; i < P2B_COUNT(INSIDE); i++)
        assert_true(p2b_stays_below(INSIDE[i]));
    for (size_t i = 0; i < P2B_COUNT(OUTSIDE); i++)
        assert_false(p2b_stays_below(OUTSIDE[i]));
}

RUN_TESTS(CASE(replaces_the_older_file_only_at_the_commit), CASE(leaves_nothing_without_a_commit),
          CASE(keeps_small_and_large_writes_in_order), CASE(commits_a_pair_together),
          CASE(restores_the_companion_if_the_model_cannot_be_placed), CASE(needs_a_place_for_a_file),
          CASE(reads_and_writes_beyond_four_gibibytes), CASE(a_path_from_a_model_cannot_lead_up))
