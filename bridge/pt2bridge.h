/* pt2bridge converts PyTorch exported programs to ONNX and back. This is the whole public interface.
 * The library never prints or exits, and keeps no global state: use one job per thread. */
#ifndef PT2BRIDGE_H
#define PT2BRIDGE_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The values are the command's exit codes. */
typedef enum {
    P2B_OK = 0,
    P2B_DIFFERENT = 1,   /* verify or diff found a difference */
    P2B_USAGE = 2,       /* an option is wrong, or does not fit the model */
    P2B_UNSUPPORTED = 3, /* the input is valid, but uses something that cannot be converted */
    P2B_INVALID = 4,     /* the input is damaged, of another kind, or past a stated limit */
    P2B_SYSTEM = 5,      /* reading, writing, allocating or the runner failed, or the call was cancelled */
} p2b_status;

/* Options for any number of conversions, and the report of the latest call. */
typedef struct p2b_job p2b_job;

const char *p2b_version(void);

/* Returns NULL when memory runs out. */
p2b_job *p2b_job_new(void);
void p2b_job_free(p2b_job *job);

/* Options are the command's flags without their dashes, such as ("fold-limit", "0"). Both strings are copied.
 * A switch such as "verify" takes "1" or "0". A flag that may be repeated adds to its earlier values; any other
 * replaces its own. ("format", "json") is the --json of diff, inspect and ops. Each call uses only the options of its
 * command. */
p2b_status p2b_job_set(p2b_job *job, const char *option, const char *value);

typedef enum {
    P2B_OPTION_VALUE,
    P2B_OPTION_SWITCH,
    P2B_OPTION_LIST,     /* names between commas */
    P2B_OPTION_REPEATED, /* each use adds a value */
    P2B_OPTION_OUTPUT,   /* the path of a file to write */
    P2B_OPTION_PRINTS,   /* a value, with which the call gives a text and takes no path to write */
    P2B_OPTION_FORMAT,   /* a flag whose name is a value of the option "format" */
} p2b_option_kind;

typedef struct {
    const char *name;
    const char *value; /* such as "FILE", or choices such as "inline|file|archive". NULL if the flag takes none */
    const char *help;
    p2b_option_kind kind;
} p2b_option;

/* The flags of a command such as "export", which last as long as the library. NULL past the last one. */
const p2b_option *p2b_option_of(const char *command, size_t index);

/* Is called often during each later call, on that call's thread. `done` of `total` bytes of the current step are
 * through; both are 0 in a step of unknown length. It must not use the job. If it returns nonzero, the call fails with
 * P2B_SYSTEM. NULL removes the function. */
typedef int p2b_progress_function(void *data, int64_t done, int64_t total);
void p2b_job_on_progress(p2b_job *job, p2b_progress_function *function, void *data);

/* Gives later calls a weight of the state dict from the caller's memory, as the option "state" does from a file.
 * `dtype` is a name such as "float32". The elements are in row-major order, and are not copied: they must outlast those
 * calls. Keys with the same elements are tied. */
p2b_status p2b_job_lend(p2b_job *job, const char *key, const char *dtype, int rank, const int64_t *sizes,
                        const void *elements);

/* Converts a torch.export.save archive to ONNX. After a failure there is no new file, and older ones are untouched.
 * With "dump-after", `onnx_path` is NULL, and the text is for p2b_job_output. */
p2b_status p2b_export(p2b_job *job, const char *archive_path, const char *onnx_path);

/* Converts an ONNX model to an archive that torch.export.load opens, with the same promise on failure. */
p2b_status p2b_import(p2b_job *job, const char *onnx_path, const char *archive_path);

/* Rewrites an archive of any PyTorch version in today's layout, with the same promise on failure. */
p2b_status p2b_upgrade(p2b_job *job, const char *old_path, const char *new_path);

/* Runs both models in child processes, and compares their outputs. With "record", `other_path` may be NULL. */
p2b_status p2b_verify(p2b_job *job, const char *reference_path, const char *other_path);

/* Compares inputs, outputs, ranges and state dicts, without running anything. */
p2b_status p2b_diff(p2b_job *job, const char *first_path, const char *second_path);

/* Writes a model of either format as text. After a failure, `stream` may hold the first part. */
p2b_status p2b_print(p2b_job *job, const char *path, FILE *stream);
/* Writes the model that a text describes. `target` ends in .pt2 or .onnx. */
p2b_status p2b_parse(p2b_job *job, const char *text_path, const char *target);

/* A summary of a model, and a list of the supported operators, for p2b_job_output. */
p2b_status p2b_inspect(p2b_job *job, const char *path);
p2b_status p2b_operators(p2b_job *job);

/* The strings below belong to the job and last until its next call that returns a status. */

/* What the command would print on standard output; "" after a failure. */
const char *p2b_job_output(const p2b_job *job);

/* Why the latest call failed. After a success, its warnings, one a line; usually "". */
const char *p2b_job_message(const p2b_job *job);

/* The operators behind P2B_UNSUPPORTED, such as "aten.histc.default". NULL past the last one. */
const char *p2b_job_unsupported(const p2b_job *job, size_t index);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
