/* The pt2bridge command: turns its arguments into one library call. */
#include <ctype.h>
#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "bridge/platform/command.h"
#include "tools/cli/commands.h"

enum {
    MOST_FLAGS = 64,
    LIBRARY_OPTION = 256 /* getopt's answer for a flag that goes to p2b_job_set */
};

/* A shell's pattern can bring in any file's name. */
static void put_word(const char *word)
{
    for (; *word; word++)
        fputc(isprint((unsigned char)*word) ? *word : '?', stderr);
}

static p2b_status wrong_usage(const command *chosen, const char *problem, const char *word)
{
    fprintf(stderr, "pt2bridge: %s", problem);
    put_word(word);
    fprintf(stderr, "\nSee `pt2bridge %s --help`.\n", chosen->name);
    return P2B_USAGE;
}

/* `-` is standard output. If a file goes there, the report must not, unless a terminal or /dev/null takes both. */
static const char *output_path(const char *word, FILE **report)
{
    const char *path = strcmp(word, "-") != 0 ? word : STANDARD_OUTPUT;
    if (takes_standard_output(path))
        *report = stderr;
    return path;
}

static p2b_status set_flag(p2b_job *job, const p2b_option *flag, FILE **report)
{
    if (flag->kind == P2B_OPTION_FORMAT)
        return p2b_job_set(job, "format", flag->name);
    if (flag->kind == P2B_OPTION_OUTPUT)
        return p2b_job_set(job, flag->name, output_path(optarg, report));
    return p2b_job_set(job, flag->name, flag->value ? optarg : "1");
}

/* The library's come first, so that they keep their indices. */
static void list_flags(const command *chosen, struct option flags[MOST_FLAGS + 3])
{
    size_t count = 0;
    for (const p2b_option *flag; count < MOST_FLAGS && (flag = p2b_option_of(chosen->name, count)); count++)
        flags[count] = (struct option){flag->name, flag->value ? required_argument : no_argument, NULL, LIBRARY_OPTION};
    if (chosen->output)
        flags[count++] = (struct option){"output", required_argument, NULL, 'o'};
    flags[count++] = (struct option){"help", no_argument, NULL, 'h'};
    flags[count] = (struct option){0};
}

static p2b_status run(const command *chosen, p2b_job *job, int count, char **words)
{
    const char *target = NULL;
    FILE *report = stdout;
    bool converts = chosen->output, prints = false;
    struct option flags[MOST_FLAGS + 3];
    list_flags(chosen, flags);
    int index = 0;
    opterr = 0;
    for (int flag; (flag = getopt_long(count, words, converts ? ":o:h" : ":h", flags, &index)) != -1;) {
        if (flag == 'h') {
            print_help(chosen);
            return P2B_OK;
        }
        if (flag == ':')
            return wrong_usage(chosen, "a value must follow ", words[optind - 1]);
        if (flag == '?')
            return wrong_usage(chosen, "unknown flag ",
                               optopt && optopt < LIBRARY_OPTION ? (char[]){'-', (char)optopt, 0} : words[optind - 1]);
        const p2b_option *option = flag == 'o' ? NULL : p2b_option_of(chosen->name, (size_t)index);
        if (!option)
            target = output_path(optarg, &report);
        else if (set_flag(job, option, &report) != P2B_OK)
            return wrong_usage(chosen, p2b_job_message(job), "");
        prints |= option && option->kind == P2B_OPTION_PRINTS;
    }
    char **files = words + optind;
    int given = count - optind;
    if (given < chosen->fewest_files)
        return wrong_usage(chosen,
                           converts ? "name the file to convert"
                           : given  ? "name a second file"
                                    : "name a file",
                           "");
    if (given > chosen->most_files)
        return wrong_usage(chosen, converts ? "one input at a time; what is " : "there are too many files; what is ",
                           files[chosen->most_files]);
    if (converts && !target && !prints)
        return wrong_usage(chosen, "name the output with -o", "");
    p2b_status status = call_watched(chosen, job, given ? files[0] : NULL, given > 1 ? files[1] : target);
    if (*p2b_job_message(job))
        fprintf(stderr, "pt2bridge: %s\n", p2b_job_message(job));
    fputs(p2b_job_output(job), report);
    return status;
}

static p2b_status lack_memory(void)
{
    fputs("pt2bridge: out of memory\n", stderr);
    return P2B_SYSTEM;
}

static p2b_status dispatch(int count, char **words)
{
    const char *first = count > 1 ? words[1] : "";
    if (!strcmp(first, "--version")) {
        printf("pt2bridge %s\n", p2b_version());
        return P2B_OK;
    }
    if (!strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help")) {
        print_overview(stdout);
        return P2B_OK;
    }
    const command *chosen = COMMANDS;
    while (chosen->name && strcmp(first, chosen->name) != 0)
        chosen++;
    if (!chosen->name) {
        if (*first) {
            fputs("pt2bridge: there is no command `", stderr);
            put_word(first);
            fputs("`\n", stderr);
        }
        print_overview(stderr);
        return P2B_USAGE;
    }
    p2b_job *job = p2b_job_new();
    if (!job)
        return lack_memory();
    p2b_status status = run(chosen, job, count - 1, words + 1);
    p2b_job_free(job);
    return status;
}

int main(int count, char **words)
{
    words = start_command(&count, words);
    p2b_status status = words ? dispatch(count, words) : lack_memory();
    if (status == P2B_SYSTEM || (fflush(stdout) == 0 && !ferror(stdout)))
        return (int)status;
    fputs("pt2bridge: cannot write to standard output\n", stderr);
    return P2B_SYSTEM;
}
