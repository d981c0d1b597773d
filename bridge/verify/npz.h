/* NumPy's .npz files. A dtype that NumPy lacks is a record with one field of its name, such as [('bfloat16', '<u2')].
 */
#ifndef P2B_VERIFY_NPZ_H
#define P2B_VERIFY_NPZ_H

#include "bridge/base/output.h"
#include "bridge/base/text.h"
#include "bridge/ir/graph.h"

typedef P2B_VECTOR(const p2b_tensor *) p2b_tensors;

typedef struct {
    p2b_context *ctx;
    const p2b_file *file;
    p2b_zip *zip;
    const char *mapped;
    p2b_strings names;
} p2b_npz;

/* Arrays last as long as the context, even if the file is removed. */
p2b_npz *p2b_npz_open(p2b_context *ctx, const char *path);
/* NULL if there is none. Its elements may be unaligned. Raw bytes of the right width are taken to be `expected`. */
const p2b_tensor *p2b_npz_get(p2b_npz *npz, const char *name, p2b_dtype expected);
p2b_output *p2b_npz_draft(p2b_context *ctx, const char *path, p2b_strings names, p2b_tensors arrays);

#endif
