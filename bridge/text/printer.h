/* Private to the files that print a module. */
#ifndef P2B_TEXT_PRINTER_H
#define P2B_TEXT_PRINTER_H

#include "bridge/text/text.h"
#include "bridge/weights/stream.h"

enum {
    P2B_MOST_WRITTEN_OUT = 10
};

typedef struct {
    p2b_context *ctx;
    const p2b_module *module;
    FILE *stream;
    p2b_streamer *streamer;
    bool has_tensors;
    p2b_map *names, *taken; /* by value and by name */
    p2b_map *known;         /* by expression its text, and by type its dense strides */
    size_t unnamed;
    size_t column;     /* in bytes of the tensor being printed */
    p2b_values blocks; /* of the node being printed */
} p2b_printer;

typedef enum {
    P2B_DEFINITION,
    P2B_ARGUMENT,
    P2B_ATTRIBUTE, /* of an ONNX node: a tensor is never a name, and a real is float32 */
} p2b_use;

/* print_tokens.c. An `opener` is put first. */
#define P2B_PUT(p, ...) p2b_put(p, p2b_format((p)->ctx, __VA_ARGS__))
void p2b_put(const p2b_printer *p, const char *text);
void p2b_put_string(const p2b_printer *p, const char *text, size_t length);
void p2b_put_name(const p2b_printer *p, const char *opener, const char *name, bool needs_quotes);
/* The fewest digits that give the number back at the precision of `dtype`. */
void p2b_put_real(const p2b_printer *p, double value, p2b_dtype dtype);
void p2b_put_tensor(p2b_printer *p, const char *opener, const p2b_tensor *tensor);
/* Of a tensor or a number. */
void p2b_put_type(const p2b_printer *p, const char *opener, const p2b_value *value, bool has_layout);

/* print_nodes.c */
/* A number, if nothing is `wanted`. */
const char *p2b_unused_name(p2b_printer *p, const char *wanted);
void p2b_put_values(p2b_printer *p, const char *opener, p2b_values values, p2b_use use, const char *closer);
/* Puts nothing if `text` is NULL or empty. */
void p2b_put_remark(const p2b_printer *p, const char *opener, const char *text, bool needs_quotes);
void p2b_put_nodes(p2b_printer *p, const p2b_graph *graph, const char *indent);

#endif
