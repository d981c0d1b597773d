/* Reads the elements of a tensor of any kind, in constant memory. */
#ifndef P2B_WEIGHTS_STREAM_H
#define P2B_WEIGHTS_STREAM_H

#include "bridge/ir/tensor.h"

/* The fixed buffers that weights pass through. */
typedef struct p2b_streamer p2b_streamer;

p2b_streamer *p2b_streamer_new(p2b_context *ctx);
/* Gives the elements in row-major order, and checks the CRC of the whole blob. */
void p2b_tensor_stream(p2b_streamer *streamer, const p2b_tensor *tensor, p2b_sink sink);

/* Whether its bytes lie somewhere as they are given, and are all that a CRC there covers. */
bool p2b_is_plain_copy(const p2b_tensor *tensor);

/* For a small tensor in memory or in a file: its elements, in the arena. */
const void *p2b_tensor_load(p2b_context *ctx, const p2b_tensor *tensor);
/* The same for one of any kind. */
const void *p2b_tensor_gather(p2b_context *ctx, p2b_streamer *streamer, const p2b_tensor *tensor);

#endif
