/* The child is this program, which then does what its first argument says. */
#include <errno.h>
#include <stdlib.h>
#include <windows.h>

#include <shellapi.h>

#include "bridge/base/file.h"
#include "bridge/platform/windows/win32.h"
#include "tests/unit/support.h"

static char own_path[P2B_LONGEST_PATH];
static const char *const VARIABLES[] = {"pt2bridge_test=né", NULL};

static void say(const char *text)
{
    p2b_send(1, text, strlen(text));
    p2b_send(1, "|", 1);
}

static int be_the_child(const char *task)
{
    char text[P2B_LONGEST_PATH];
    int count;
    wchar_t **words = CommandLineToArgvW(GetCommandLineW(), &count);
    for (int i = 2; i < count && p2b_narrow(words[i], text, sizeof text); i++)
        say(text);
    if (p2b_same_text(task, "variable"))
        say(p2b_variable("PT2BRIDGE_TEST", text));
    if (p2b_same_text(task, "hang"))
        Sleep(INFINITE);
    ExitProcess(p2b_same_text(task, "crash") ? STATUS_ACCESS_VIOLATION : 7);
}

static p2b_process start(const char *const *words, bool is_typed)
{
    p2b_process child;
    assert_true(
        p2b_start_process(&child, &(p2b_launch){words, is_typed, VARIABLES, p2b_file_scratch(ctx)->descriptor}));
    return child;
}

/* What it said, and how it ended. */
static const char *outcome_of(p2b_process child)
{
    p2b_buffer said = {0};
    char byte, ending[100];
    bool has_crashed;
    while (p2b_receive_byte(child.output, &byte))
        p2b_append_bytes(ctx, &said, &byte, 1);
    while (!p2b_describe_ending(&child, ending, sizeof ending, &has_crashed))
        p2b_pause();
    p2b_end_process(&child);
    p2b_append(ctx, &said, "%s%s", ending, has_crashed ? ", a crash" : "");
    return said.at;
}

TEST(arguments_stay_text)
{
    const char *words[] = {own_path, "echo", "", "a b", "\"q\"", "end\\", "\\\\\"", "%PATH% & 模型\n", NULL};
    assert_string_equal(outcome_of(start(words, false)), "|a b|\"q\"|end\\|\\\\\"|%PATH% & 模型\n|exit status 7");
}

TEST(a_typed_command_gets_the_other_words_after_its_own)
{
    const char *words[] = {p2b_format(ctx, "\"%s\" echo own", own_path), "a \"b", NULL};
    assert_string_equal(outcome_of(start(words, true)), "own|a \"b|exit status 7");
}

TEST(a_variable_takes_the_place_of_ours_in_any_case)
{
    assert_true(SetEnvironmentVariableW(L"PT2BRIDGE_TEST", L"ours"));
    assert_string_equal(outcome_of(start((const char *[]){own_path, "variable", NULL}, false)), "né|exit status 7");
}

TEST(an_exception_is_a_crash)
{
    assert_string_equal(outcome_of(start((const char *[]){own_path, "crash", NULL}, false)),
                        "exception 0xC0000005, a crash");
}

TEST(nothing_waits_for_a_child_that_hangs)
{
    static const char BYTES[1 << 16];
    p2b_process child = start((const char *[]){own_path, "hang", NULL}, false);
    int64_t put;
    while ((put = p2b_send(child.input, BYTES, sizeof BYTES)) > 0) {
    }
    assert_int_equal(put, 0);
    assert_false(p2b_wait_for(child.output, false));
    p2b_end_process(&child);
}

TEST(a_program_is_not_taken_from_the_current_folder)
{
    p2b_process child;
    p2b_buffer program = read_file(own_path);
    write_bytes("planted.exe", program.at, program.count);
    assert_false(
        p2b_start_process(&child, &(p2b_launch){(const char *[]){"planted", "echo", NULL}, false, VARIABLES, 2}));
    assert_int_equal(errno, ENOENT);
    assert_string_equal(outcome_of(start((const char *[]){".\\planted", "echo", NULL}, false)), "exit status 7");
}

int main(int count, char **words)
{
    p2b_wide_path path;
    if (count > 1)
        return be_the_child(words[1]);
    if (!GetModuleFileNameW(NULL, path, P2B_LONGEST_PATH) || !p2b_narrow(path, own_path, sizeof own_path))
        return 1;
    const struct CMUnitTest tests[] = {CASE(arguments_stay_text),
                                       CASE(a_typed_command_gets_the_other_words_after_its_own),
                                       CASE(a_variable_takes_the_place_of_ours_in_any_case),
                                       CASE(an_exception_is_a_crash),
                                       CASE(nothing_waits_for_a_child_that_hangs),
                                       CASE(a_program_is_not_taken_from_the_current_folder)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
