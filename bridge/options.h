/* The options of a conversion, and how their text is read. */
#ifndef P2B_OPTIONS_H
#define P2B_OPTIONS_H

#include "bridge/base/text.h"
#include "bridge/ir/dtype.h"

/* In --shape, the name of a size that stays as the model has it. */
#define P2B_ANY_SIZE "?"

enum {
    P2B_DEFAULT_FOLD_LIMIT = 16384
};

/* The choices of a flag count from 1, in the order of its row in options.def. */
typedef enum {
    P2B_WEIGHTS_BY_SIZE,
    P2B_WEIGHTS_INLINE,
    P2B_WEIGHTS_FILE,
    P2B_WEIGHTS_ARCHIVE,
    P2B_WEIGHTS_FOR_LOADING, /* by size, with the limit that suits a runtime */
} p2b_weights_place;

typedef enum {
    P2B_ANY_RUNTIME,
    P2B_ONNXRUNTIME,
    P2B_OPENVINO,
    P2B_OPENCV,
    P2B_TRACT,
    P2B_TENSORRT,
    P2B_EVALUATOR = P2B_TENSORRT, /* what --runtime has in its place */
} p2b_runtime;

typedef enum {
    P2B_TO_FLOAT32 = 1,
    P2B_TO_FLOAT16,
    P2B_TO_BFLOAT16,
} p2b_precision_choice;

typedef enum {
    P2B_TO_INT8 = 1,
    P2B_TO_INT4,
} p2b_quantization_choice;

typedef struct {
    const char *input, *name;
    int64_t axis;
} p2b_dim_name;

typedef struct {
    const char *key, *stored;
} p2b_state_key;

/* A weight in the caller's memory. */
typedef struct {
    const char *key;
    p2b_dtype dtype;
    int rank;
    const int64_t *sizes;
    const void *elements;
} p2b_lent_weight;

/* For --dim. In a --shape, one with no name is the fixed size `min`. */
typedef struct {
    const char *name;
    int64_t min, max;
} p2b_dim_range;

typedef struct {
    const char *input;
    P2B_VECTOR(p2b_dim_range) sizes;
    p2b_dtype dtype; /* P2B_NO_DTYPE unless given */
} p2b_input_shape;

typedef struct {
    bool is_relative;
    const char *output; /* NULL for all */
    double value;
} p2b_tolerance_flag;

typedef enum {
    P2B_AS_TEXT = 1,
    P2B_AS_JSON,
    P2B_AS_MARKDOWN,
} p2b_report_format;

typedef struct {
    /* Export */
    int opset;         /* 0 unless given */
    const char *rules; /* a path, or NULL */
    int64_t fold_limit;
    bool assumes_valid_inputs, optimizes; /* see p2b_optimizes */
    p2b_runtime target;
    p2b_precision_choice precision; /* these four are 0 unless given */
    p2b_quantization_choice quantize;
    int block_size, threads;
    bool keeps_io_types, is_symmetric;
    p2b_strings kept_floats;
    const char *state; /* a path, or NULL */
    P2B_VECTOR(p2b_state_key) state_keys;
    P2B_VECTOR(p2b_lent_weight) lent;
    p2b_weights_place weights;
    p2b_strings input_names, output_names; /* empty unless given */
    P2B_VECTOR(p2b_dim_name) dim_names;
    const char *dump_after; /* a pass, or NULL */

    /* Import */
    P2B_VECTOR(p2b_dim_range) dims;
    P2B_VECTOR(p2b_input_shape) shapes;
    p2b_strings cut_outputs, trainables;
    bool trains_constants, takes_keywords;

    /* Verify. A path or a command is NULL unless it is given. */
    bool verifies; /* the result of a conversion */
    int64_t seed;
    double timeout; /* 0 for the default */
    P2B_VECTOR(p2b_tolerance_flag) tolerances;
    const char *inputs, *record, *json_report, *junit_report, *html_report, *saved_inputs, *python, *runner;
    p2b_runtime runtime;
    p2b_strings preloads;

    /* Diff, inspect and ops */
    p2b_report_format format;
    bool keys_only;

    /* Print and parse */
    bool prints_tensors, draws_random;
} p2b_options;

static inline bool p2b_optimizes(const p2b_options *options)
{
    return options->optimizes || options->target || options->quantize;
}

static inline bool p2b_has_state(const p2b_options *options)
{
    return options->state || options->lent.count || options->state_keys.count;
}

static inline bool p2b_is_lossy(const p2b_options *options)
{
    return options->precision || options->quantize;
}

/* P2B_NO_DTYPE without --precision. */
static inline p2b_dtype p2b_precision_dtype(const p2b_options *options)
{
    return (p2b_dtype[]){P2B_NO_DTYPE, P2B_FLOAT, P2B_HALF, P2B_BFLOAT16}[options->precision];
}

/* Fails with P2B_USAGE if the flag gives another dtype than the one that the model states. */
void p2b_require_dtype(p2b_context *ctx, const p2b_input_shape *flag, p2b_dtype stated);
/* Fails with P2B_USAGE, and then leaves the options as they were. */
void p2b_set_option(p2b_context *ctx, p2b_options *options, const char *option, const char *value);

#endif
