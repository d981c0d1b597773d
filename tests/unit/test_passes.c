/* Each file in tests/passes/ is a graph, a line `# after PASS`, and what that pass of export makes of the graph. */
#include <glob.h>

#include "bridge/passes/passes.h"
#include "bridge/text/text.h"
#include "exporters/export.h"
#include "tests/unit/support.h"

#define HEADER "# pt2bridge text 1\n"
#define MARK "\n# after "

static void pass_gives_the_expected_text(void **state)
{
    const char *path = *state, *text = read_file(path).at, *mark = strstr(text, MARK);
    assert_non_null(mark);
    const char *name = mark + strlen(MARK), *expected = strchr(name, '\n');
    const char *pass = p2b_substring(ctx, name, (size_t)(expected - name));
    write_file("before.ir", p2b_format(ctx, HEADER "%.*s", (int)(mark - text), text));
    p2b_module *module = p2b_parse_module(ctx, "before.ir");
    p2b_run_export_passes(module, &(p2b_options){.fold_limit = P2B_DEFAULT_FOLD_LIMIT}, pass, pass);
    p2b_check(module);
    FILE *stream = fopen("after.ir", "w");
    p2b_print_module(module, stream, false);
    assert_int_equal(fclose(stream), 0);
    assert_string_equal(read_file("after.ir").at + strlen(HEADER), expected + 1);
}

int main(void)
{
    glob_t files;
    if (glob(PASS_TESTS "/*.ir", 0, NULL, &files))
        return 1;
    int failures = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *path = files.gl_pathv[i];
        const struct CMUnitTest tests[] = {{path, pass_gives_the_expected_text, set_up, tear_down, path}};
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    globfree(&files);
    return failures != 0;
}
