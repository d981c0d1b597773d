/* What verify, diff and inspect know of a file, in the same terms for both formats. Nothing is run. */
#ifndef P2B_VERIFY_MODEL_H
#define P2B_VERIFY_MODEL_H

#include "bridge/formats/pt2/archive.h"
#include "bridge/ir/module.h"
#include "bridge/options.h"
#include "bridge/weights/stream.h"

typedef enum {
    P2B_ARCHIVE,
    P2B_ONNX,
    P2B_RECORDING,
} p2b_format_kind;

/* An input that a caller feeds, or an output that is a tensor or a number. */
typedef struct {
    const char *name, *alias; /* the second is its name in the other format, or the same */
    p2b_dtype dtype;
    p2b_sizes sizes; /* `at` is NULL if the model does not say */
    const p2b_value *value;
    const char *updates_weight;
    int64_t updates_input; /* among the fed ones, or -1 */
} p2b_port;

typedef struct {
    const char *key, *alias, *tied_to;
    const char *kind; /* NULL for an initializer of which the model says no more */
    const p2b_tensor *tensor;
    p2b_strings sources; /* the keys that --optimize derived it from */
    const p2b_encoding *encoding;
} p2b_entry;

/* An argument whose value was fixed at export. */
typedef struct {
    const char *name, *value;
    size_t position; /* among all arguments */
} p2b_fixed_argument;

typedef P2B_VECTOR(p2b_port *) p2b_ports;
typedef P2B_VECTOR(p2b_entry *) p2b_entries;

typedef struct {
    p2b_context *ctx; /* its own, since two models may give one symbol different ranges */
    const char *path;
    p2b_format_kind format;
    p2b_file *file;
    p2b_archive *archive;
    p2b_module *module;
    p2b_streamer *streamer;
    p2b_ports inputs, outputs;
    p2b_strings cut; /* the inner values that stand as its outputs, if any */
    p2b_entries state, constants;
    p2b_dtype precision; /* that it was exported with, if any */
    bool records_ranges; /* and fixed arguments */
    P2B_VECTOR(p2b_fixed_argument) fixed;
    P2B_VECTOR(p2b_range) ranges;
    p2b_map *ranges_by_size;
    P2B_VECTOR(p2b_sym *) symbols; /* of the inputs' sizes, in order */
    p2b_map *labels;               /* by symbol: what users call it */
} p2b_model;

/* Of a recording, this only tells the format. `options` may give the shapes that an ONNX model lacks,
 * and an archive's checkpoint. */
p2b_model *p2b_open_model(p2b_context *ctx, const char *path, const p2b_options *options);
/* The same, but a recording is P2B_INVALID. */
p2b_model *p2b_open_program(p2b_context *ctx, const char *path, const p2b_options *options);

/* The recorded range of a size; its own bounds if there is none. */
p2b_range p2b_recorded_range(const p2b_model *model, p2b_sym *size);
const char *p2b_size_label(const p2b_model *model, p2b_sym *size);
/* "float32[batch, 3]" */
const char *p2b_describe_port(const p2b_model *model, const p2b_port *port);
const char *p2b_describe_tensor(p2b_context *ctx, const p2b_tensor *tensor);
/* ", from a and b", or nothing for a weight that is not derived. */
const char *p2b_describe_sources(p2b_context *ctx, const p2b_entry *entry);
/* "2 to 64", "2 or more" */
const char *p2b_describe_range(p2b_context *ctx, p2b_range range);
/* Appends a line in which a model's names cannot drive a terminal. */
#define P2B_LINE(ctx, text, ...) p2b_add_line(ctx, text, p2b_format(ctx, __VA_ARGS__))

/* For each port of `a`, the position of its partner in `b`. NULL unless all names match. */
size_t *p2b_pair_by_name(p2b_context *ctx, p2b_ports a, p2b_ports b);

#endif
