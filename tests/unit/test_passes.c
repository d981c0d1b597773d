/* Each file in tests/passes/ is a graph, a line `# after PASS`, and what that pass of export makes of the graph. */
#include <dirent.h>

#include "bridge/passes/passes.h"
#include "bridge/text/text.h"
#include "exporters/export.h"
#include "tests/unit/support.h"

#define HEADER "# pt2bridge text 1\n"
#define MARK "\n# after "

static void pass_gives_the_expected_text(void **state)
{
    const char *path = p2b_format(ctx, PASS_TESTS "/%s", (const char *)*state), *text = read_file(path).at,
               *mark = strstr(text, MARK);
    assert_non_null(mark);
    const char *name = mark + strlen(MARK), *expected = strchr(name, '\n');
    const char *pass = p2b_substring(ctx, name, (size_t)(expected - name));
    write_file("before.ir", p2b_format(ctx, HEADER "%.*s", (int)(mark - text), text));
    p2b_module *module = p2b_parse_module(ctx, "before.ir");
    p2b_run_export_passes(module, &(p2b_options){.fold_limit = P2B_DEFAULT_FOLD_LIMIT}, pass, pass);
    p2b_check(module);
    FILE *stream = fopen("after.ir", "wb");
    p2b_print_module(module, stream, false);
    assert_int_equal(fclose(stream), 0);
    assert_string_equal(read_file("after.ir").at + strlen(HEADER), expected + 1);
}

int main(void)
{
    DIR *folder = opendir(PASS_TESTS);
    int failures = 0, count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char *name = entry->d_name;
        const struct CMUnitTest tests[] = {{name, pass_gives_the_expected_text, set_up, tear_down, name}};
        count += p2b_ends_with(name, ".ir");
        failures += p2b_ends_with(name, ".ir") ? cmocka_run_group_tests(tests, NULL, NULL) : 0;
    }
    return failures || !count || closedir(folder);
}
