#include <string.h>

#include "tools/cli/commands.h"

enum {
    HELP_COLUMN = 30,
    PAGE_WIDTH = 100
};

void print_overview(FILE *stream)
{
    fputs("Usage: pt2bridge COMMAND [arguments]\n\n", stream);
    for (const command *known = COMMANDS; known->name; known++)
        fprintf(stream, "  %-10s %s\n", known->name, known->summary);
    fputs("\nExample:\n  pt2bridge export model.pt2 -o model.onnx\n\n"
          "`pt2bridge COMMAND --help` lists its flags, and `pt2bridge --version` gives the version.\n"
          "Exit codes: 0 done, 1 different, 2 wrong usage, 3 unsupported model, 4 damaged input,\n"
          "5 reading, writing or the runner failed.\n",
          stream);
}

/* Goes on from `column`, in lines that start at `margin`. Returns the column that it ends in. */
static int print_words(const char *words, int column, int margin)
{
    for (int length; (length = (int)strcspn(words, " ")); words += length + (words[length] != 0)) {
        if (column + 1 + length > PAGE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", column > margin ? 1 : margin - column, "", length, words);
    }
    return column;
}

static void print_flag(const char *dashes, const p2b_option *flag)
{
    int column = printf("  %s%s %s", dashes, flag->name, flag->value ? flag->value : "");
    column = print_words(flag->help, column + 2 > HELP_COLUMN ? PAGE_WIDTH : column, HELP_COLUMN);
    print_words(flag->kind == P2B_OPTION_REPEATED ? "(may be repeated)" : "", column, HELP_COLUMN);
    putchar('\n');
}

void print_help(const command *chosen)
{
    printf("Usage: pt2bridge %s %s\n\n", chosen->name, chosen->usage);
    print_words(chosen->description, 0, 0);
    puts("\n");
    if (chosen->output)
        print_flag("-o, --", &(p2b_option){"output", "FILE", chosen->output});
    const p2b_option *flag;
    for (size_t i = 0; (flag = p2b_option_of(chosen->name, i)); i++)
        print_flag("--", flag);
    printf("\nExample:\n  pt2bridge %s %s\n", chosen->name, chosen->example);
}
