#include <locale.h>
#include <windows.h>

#include "bridge/base/file.h"
#include "tests/unit/support.h"

TEST(a_name_may_have_any_letters)
{
    P2B_COMMIT(draft("模型 é 🙂", "new"));
    assert_true(MoveFileW(L"模型 é 🙂", L"plain"));
    assert_string_equal(read_file("plain").at, "new");
    assert_fails(P2B_SYSTEM, "cannot write", draft("\xff", "new"));
}

TEST(a_path_may_be_longer_than_260_characters)
{
    const char *folder = "";
    for (int i = 0; i < 20; i++)
        folder = p2b_format(ctx, "%s\\", p2b_temporary_folder(ctx, folder));
    const char *path = p2b_beside(ctx, folder, "model");
    P2B_COMMIT(draft(path, "new"));
    assert_true(strlen(path) > MAX_PATH);
    assert_string_equal(read_file(path).at, "new");
    p2b_release_resources(ctx);
    assert_int_equal(count_files(), 0);
}

TEST(a_file_that_another_program_has_open_stays)
{
    write_file("model", "older");
    FILE *reader = fopen("model", "rb");
    assert_fails(P2B_SYSTEM, "cannot write model", P2B_COMMIT(draft("model", "new")));
    assert_true(strstr(ctx->message, "another process") || strstr(ctx->message, "Sharing violation"));
    assert_int_equal(fclose(reader), 0);
    p2b_release_resources(ctx);
    assert_string_equal(read_file("model").at, "older");
    assert_int_equal(count_files(), 1);
}

TEST(two_outputs_cannot_differ_only_in_case)
{
    assert_fails(P2B_USAGE, "are one file", P2B_COMMIT(draft("model-é", "first"), draft("MODEL-É", "second")));
}

TEST(the_null_device_takes_any_number_of_outputs)
{
    P2B_COMMIT(draft("NUL", "first"), draft("nul", "second"));
    assert_int_equal(count_files(), 0);
}

TEST(a_named_pipe_gets_the_bytes)
{
    const char *path = p2b_format(ctx, "\\\\.\\pipe\\pt2bridge-test-%lu", GetCurrentProcessId());
    HANDLE pipe = CreateNamedPipeA(path, PIPE_ACCESS_INBOUND, PIPE_TYPE_BYTE, 1, 0, 1024, 0, NULL);
    char text[8] = "";
    P2B_COMMIT(draft(path, "new"));
    assert_true(ReadFile(pipe, text, sizeof text - 1, &(DWORD){0}, NULL));
    assert_string_equal(text, "new");
    CloseHandle(pipe);
}

TEST(a_name_follows_a_drive_or_either_separator)
{
    assert_string_equal(p2b_beside(ctx, "C:model", "data"), "C:data");
    assert_string_equal(p2b_beside(ctx, "\\model", "data"), "\\data");
    assert_string_equal(p2b_beside(ctx, "C:\\a/b\\model", "data"), "C:\\a/b\\data");
}

TEST(a_path_from_a_model_names_no_drive_stream_or_device)
{
    static const char *const INSIDE[] = {"a\\b", ".\\a", "null", "icon.data", "com.data", "a.nul"};
    static const char *const OUTSIDE[] = {
        "..\\a", "a\\..\\..\\b", ".. \\a", "...",  "\\a",     "C:\\a",    "C:a",  "a:stream", "\\\\server\\share\\a",
        "NUL",   "con.data",     "a/aux",  "COM1", "lpt9 .x", "prn\\a.b", "COM¹", "CONIN$",   "\\\\.\\pipe\\a",
    };
    for (size_t i = 0; i < P2B_COUNT(INSIDE); i++)
        assert_true(p2b_stays_below(INSIDE[i]));
    for (size_t i = 0; i < P2B_COUNT(OUTSIDE); i++)
        if (p2b_stays_below(OUTSIDE[i]))
            fail_msg("%s passes", OUTSIDE[i]);
}

/* In this one a real has a comma. */
TEST(the_locale_of_the_program_changes_no_file)
{
    p2b_job *job = p2b_job_new();
    write_file("model.ir", "# pt2bridge text 1\n"
                           "graph(%x : Float(2)):\n"
                           "  %y : Float(2) = aten::leaky_relu(%x, 0.25)\n"
                           "  return (%y)\n");
    assert_int_equal(p2b_parse(job, "model.ir", "plain.pt2"), P2B_OK);
    assert_non_null(setlocale(LC_ALL, "German"));
    assert_int_equal(p2b_parse(job, "model.ir", "german.pt2"), P2B_OK);
    assert_string_equal(localeconv()->decimal_point, ",");
    assert_non_null(setlocale(LC_ALL, "C"));
    assert_int_equal(checksum_of("german.pt2"), checksum_of("plain.pt2"));
    p2b_job_free(job);
}

RUN_TESTS(CASE(a_name_may_have_any_letters), CASE(a_path_may_be_longer_than_260_characters),
          CASE(a_file_that_another_program_has_open_stays), CASE(two_outputs_cannot_differ_only_in_case),
          CASE(the_null_device_takes_any_number_of_outputs), CASE(a_named_pipe_gets_the_bytes),
          CASE(a_name_follows_a_drive_or_either_separator), CASE(a_path_from_a_model_names_no_drive_stream_or_device),
          CASE(the_locale_of_the_program_changes_no_file))
