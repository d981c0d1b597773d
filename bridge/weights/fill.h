/* Writes tensors into outputs. One that is a plain copy is streamed at once. For any other, room is left, which
 * threads fill in when all else has been written. The bytes do not depend on how many there are. */
#ifndef P2B_WEIGHTS_FILL_H
#define P2B_WEIGHTS_FILL_H

#include "bridge/base/output.h"
#include "bridge/ir/tensor.h"

typedef struct p2b_filler p2b_filler;

p2b_filler *p2b_filler_new(p2b_context *ctx);
void p2b_write_tensor(p2b_filler *filler, const p2b_tensor *tensor, p2b_output *output);
/* After this, the outputs can only be committed. With 0 `threads`, it takes one for each core, up to a few. */
void p2b_fill_in(p2b_filler *filler, int threads);

#endif
