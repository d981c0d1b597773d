/* The pt2bridge command: turns its arguments into one library call. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "bridge/pt2bridge.h"

enum {
    LIBRARY_OPTION = 256 /* getopt's answer for a flag that p2b_job_set takes */
};

typedef struct {
    const char *name, *summary, *help;
    const struct option *flags;
    p2b_status (*convert)(p2b_job *job, const char *source, const char *target);
} command;

static const struct option EXPORT_FLAGS[] = {
    {"output", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {"weights", required_argument, NULL, LIBRARY_OPTION},
    {"fold-limit", required_argument, NULL, LIBRARY_OPTION},
    {"input-names", required_argument, NULL, LIBRARY_OPTION},
    {"output-names", required_argument, NULL, LIBRARY_OPTION},
    {"dim-name", required_argument, NULL, LIBRARY_OPTION},
    {0},
};

static const char EXPORT_HELP[] =
    "Usage: pt2bridge export IN.pt2 -o OUT.onnx [flags]\n"
    "\n"
    "Converts an archive of torch.export.save to ONNX. The initializers are the state dict.\n"
    "\n"
    "  -o, --output FILE           The model to write\n"
    "  --weights inline|file|archive\n"
    "                              In the model, in OUT.onnx.data, or left in IN.pt2, which must be\n"
    "                              in the same folder. Default: inline below 2 GiB, else file\n"
    "  --fold-limit BYTES          Largest tensor that folding may create. Default 16384; 0 is off\n"
    "  --input-names A,B           Names for the inputs\n"
    "  --output-names A,B          Names for the outputs\n"
    "  --dim-name INPUT:AXIS=NAME  A name for a dynamic size; may be repeated\n"
    "\n"
    "Example:\n"
    "  pt2bridge export model.pt2 -o model.onnx --input-names image --dim-name image:0=batch\n";

static const struct option IMPORT_FLAGS[] = {
    {"output", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {"dim", required_argument, NULL, LIBRARY_OPTION},
    {"shape", required_argument, NULL, LIBRARY_OPTION},
    {0},
};

static const char IMPORT_HELP[] =
    "Usage: pt2bridge import IN.onnx -o OUT.pt2 [flags]\n"
    "\n"
    "Converts an ONNX model to an archive that torch.export.load opens.\n"
    "\n"
    "  -o, --output FILE        The archive to write\n"
    "  --dim NAME=N             Fix a dynamic size; may be repeated\n"
    "  --dim NAME=MIN..MAX      Bound it. Default: it stays dynamic\n"
    "  --shape INPUT=2,3,batch  An input's shape, where the model lacks one; may be repeated\n"
    "\n"
    "Example:\n"
    "  pt2bridge import model.onnx -o model.pt2 --dim batch=1..64\n";

static const command COMMANDS[] = {
    {"export", "Convert a .pt2 archive to ONNX", EXPORT_HELP, EXPORT_FLAGS, p2b_export},
    {"import", "Convert an ONNX model to a .pt2 archive", IMPORT_HELP, IMPORT_FLAGS, p2b_import},
    {0},
};

static void print_overview(FILE *stream)
{
    fputs("Usage: pt2bridge COMMAND [arguments]\n\n", stream);
    for (const command *known = COMMANDS; known->name; known++)
        fprintf(stream, "  %-10s %s\n", known->name, known->summary);
    fputs("\nExample:\n  pt2bridge export model.pt2 -o model.onnx\n\n"
          "`pt2bridge COMMAND --help` lists its flags, and `pt2bridge --version` gives the version.\n"
          "Exit codes: 0 done, 2 wrong usage, 3 unsupported model, 4 damaged input, 5 reading or writing failed.\n",
          stream);
}

static p2b_status wrong_usage(const command *chosen, const char *problem, const char *word)
{
    fprintf(stderr, "pt2bridge: %s%s\nSee `pt2bridge %s --help`.\n", problem, word, chosen->name);
    return P2B_USAGE;
}

static p2b_status run(const command *chosen, p2b_job *job, int count, char **words)
{
    const char *target = NULL;
    int index;
    opterr = 0;
    for (int flag; (flag = getopt_long(count, words, ":o:h", chosen->flags, &index)) != -1;) {
        if (flag == 'h')
            return fputs(chosen->help, stdout) < 0 ? P2B_SYSTEM : P2B_OK;
        if (flag == ':')
            return wrong_usage(chosen, "a value must follow ", words[optind - 1]);
        if (flag == '?')
            return wrong_usage(chosen, "unknown flag ", optopt ? (char[]){'-', (char)optopt, 0} : words[optind - 1]);
        if (flag == 'o')
            target = optarg;
        else if (p2b_job_set(job, chosen->flags[index].name, optarg) != P2B_OK)
            return wrong_usage(chosen, p2b_job_message(job), "");
    }
    if (optind == count)
        return wrong_usage(chosen, "name the file to convert", "");
    if (optind + 1 < count)
        return wrong_usage(chosen, "one input at a time; what is ", words[optind + 1]);
    if (!target)
        return wrong_usage(chosen, "name the output with -o", "");
    p2b_status status = chosen->convert(job, words[optind], target);
    if (*p2b_job_message(job))
        fprintf(stderr, "pt2bridge: %s\n", p2b_job_message(job));
    return status;
}

static p2b_status dispatch(int count, char **words)
{
    const char *first = count > 1 ? words[1] : "";
    if (!strcmp(first, "--version"))
        return printf("pt2bridge %s\n", p2b_version()) < 0 ? P2B_SYSTEM : P2B_OK;
    if (!strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help")) {
        print_overview(stdout);
        return P2B_OK;
    }
    const command *chosen = COMMANDS;
    while (chosen->name && strcmp(first, chosen->name) != 0)
        chosen++;
    if (!chosen->name) {
        if (*first)
            fprintf(stderr, "pt2bridge: there is no command `%s`\n", first);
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
    return fflush(stdout) == 0 ? (int)status : P2B_SYSTEM;
}
