/* The stated limits on input. Each is far above what real models bring; docs/limits.md lists them. */
#ifndef P2B_LIMITS_H
#define P2B_LIMITS_H

#include <stdint.h>

enum {
    P2B_MAX_RANK = 64,
    P2B_MAX_JSON_BYTES = 512 << 20,
    P2B_MAX_JSON_RECORD_BYTES = 16 << 20,   /* one argument or type; json-c's tree is 23 times its text */
    P2B_MAX_PICKLE_BYTES = 8 << 20,         /* without the weights' data */
    P2B_MAX_CHECKPOINT_HEADERS = 128 << 20, /* of all its shards, with the index */
    P2B_MAX_SHARDS = 900,                   /* each stays open */
    P2B_MAX_INNER_TENSORS = 64,             /* of a tensor subclass */
    P2B_MAX_TEXT_DEPTH = 64,
    P2B_MAX_TEXT_ITEMS = 4 << 20, /* nodes, values, sizes and written-out numbers */
    P2B_MAX_JSON_DEPTH = 512,
    P2B_MAX_GRAPH_DEPTH = 16,
    P2B_MAX_EXPRESSION_DEPTH = 200,
    P2B_MAX_EXPRESSION_TERMS = 20000,
    P2B_MAX_POLYNOMIAL_STEPS = 4 << 20, /* on long sums and products, plus one for each byte of input */
    P2B_MAX_VIEW_CHAIN = 256,           /* views between a write and the tensor that it changes */
    P2B_MAX_UNROLLING = 4096,           /* steps that one operator may be spelled out in */
    P2B_MAX_WRITTEN_PIECES = 4096,
    P2B_MAX_RULE_DEPTH = 256,
    P2B_MAX_PAIRED_VALUES = 16384, /* of a model, for verify to pair them by their contents */
    P2B_MAX_THREADS = 64,
    P2B_MAX_FOLD_LIMIT = 1 << 30,
    P2B_MAX_GRAPH_BYTES = 128 << 20, /* of an ONNX model, without its weights and documentation */
    P2B_MAX_MESSAGES = 8 << 20,
    P2B_MAX_MESSAGE_DEPTH = 100,
    P2B_MAX_CALL_DEPTH = 64,
    P2B_MAX_NODES = 1 << 20,        /* with functions expanded */
    P2B_MAX_LISTED_ITEMS = 4 << 20, /* of all the sequences that nodes read whole */
};

/* The opsets that export writes. */
enum {
    P2B_OLDEST_OPSET = 13,
    P2B_DEFAULT_OPSET = 18,
    P2B_NEWEST_OPSET = 27,
};

#define P2B_MAX_ARRAY_BYTES (INT64_C(1) << 32)  /* of an input that verify makes or inflates */
#define P2B_MAX_RANDOM_BYTES (INT64_C(1) << 34) /* that --random-tensors draws for one text */
#define P2B_MAX_TENSOR_BYTES (INT64_C(1) << 48)
/* Overlapping views let a small archive describe huge weights. They may take this many times their storages... */
#define P2B_MAX_VIEW_GROWTH 16
/* ...plus this much. */
#define P2B_VIEW_ALLOWANCE (INT64_C(1) << 30)
/* The entries of a zip file, which may be compressed or overlap, may take this many times its size... */
#define P2B_MAX_ZIP_GROWTH 100
/* ...plus this much. */
#define P2B_ZIP_ALLOWANCE (INT64_C(256) << 20)

/* Not enforced: proofs that int64 arithmetic cannot wrap take no axis to be longer. */
#define P2B_LONGEST_AXIS 0x1p31

#endif
