/* The pt2bridge command: turns its arguments into one library call. */
#include <ctype.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/commands.h"
#include "tools/cli/progress.h"

static void print_overview(FILE *stream)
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

static bool names_output(const struct option *flag)
{
    return flag->has_arg &&
           (!strcmp(flag->name, "json") || !strcmp(flag->name, "junit") || !strcmp(flag->name, "record"));
}

/* `-` is standard output. If a file goes there, the report must not, unless a terminal or /dev/null takes both. */
static const char *output_path(const char *word, FILE **report)
{
    const char *path = strcmp(word, "-") != 0 ? word : "/dev/stdout";
    struct stat own, standard;
    if (stat(path, &own) == 0 && fstat(STDOUT_FILENO, &standard) == 0 && own.st_dev == standard.st_dev &&
        own.st_ino == standard.st_ino && !S_ISCHR(own.st_mode))
        *report = stderr;
    return path;
}

static p2b_status set_flag(p2b_job *job, const struct option *flag, FILE **report)
{
    if (flag->val == FORMAT_OPTION)
        return p2b_job_set(job, "format", flag->name);
    return p2b_job_set(job, flag->name,
                       names_output(flag) ? output_path(optarg, report)
                       : flag->has_arg    ? optarg
                                          : "1");
}

static p2b_status run(const command *chosen, p2b_job *job, int count, char **words)
{
    const char *target = NULL;
    FILE *report = stdout;
    bool converts = chosen->flags[0].val == 'o';
    int index = 0;
    opterr = 0;
    for (int flag; (flag = getopt_long(count, words, converts ? ":o:h" : ":h", chosen->flags, &index)) != -1;) {
        if (flag == 'h')
            return fputs(chosen->help, stdout) < 0 ? P2B_SYSTEM : P2B_OK;
        if (flag == ':')
            return wrong_usage(chosen, "a value must follow ", words[optind - 1]);
        if (flag == '?')
            return wrong_usage(chosen, "unknown flag ",
                               optopt && optopt < LIBRARY_OPTION ? (char[]){'-', (char)optopt, 0} : words[optind - 1]);
        if (flag == 'o')
            target = output_path(optarg, &report);
        else if (set_flag(job, &chosen->flags[index], &report) != P2B_OK)
            return wrong_usage(chosen, p2b_job_message(job), "");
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
    if (converts && !target)
        return wrong_usage(chosen, "name the output with -o", "");
    progress_bar bar;
    start_watching(&bar, job, chosen->name, !strcmp(chosen->name, "print"));
    p2b_status status = chosen->call(job, given ? files[0] : NULL, given > 1 ? files[1] : target);
    stop_watching(&bar, status);
    if (*p2b_job_message(job))
        fprintf(stderr, "pt2bridge: %s\n", p2b_job_message(job));
    fputs(p2b_job_output(job), report);
    return status;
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
    if (!job) {
        fputs("pt2bridge: out of memory\n", stderr);
        return P2B_SYSTEM;
    }
    p2b_status status = run(chosen, job, count - 1, words + 1);
    p2b_job_free(job);
    return status;
}

int main(int count, char **words)
{
    signal(SIGXFSZ, SIG_IGN); /* a file-size limit is then a write error like any other */
    p2b_status status = dispatch(count, words);
    if (status == P2B_SYSTEM || (fflush(stdout) == 0 && !ferror(stdout)))
        return (int)status;
    fputs("pt2bridge: cannot write to standard output\n", stderr);
    return P2B_SYSTEM;
}
