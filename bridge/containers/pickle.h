/* Reads what torch.save wrote, as data. It knows a fixed list of constructors, and calls none. */
#ifndef P2B_CONTAINERS_PICKLE_H
#define P2B_CONTAINERS_PICKLE_H

#include "bridge/base/context.h"

typedef enum {
    P2B_PICKLED_OTHER, /* None, a real or a list: they occur only among attributes */
    P2B_PICKLED_INTEGER,
    P2B_PICKLED_TEXT,
    P2B_PICKLED_TUPLE,
    P2B_PICKLED_DICT, /* its items are keys and values in turn */
    P2B_PICKLED_NAME, /* of a known constructor or type */
    P2B_PICKLED_STORAGE,
    P2B_PICKLED_TENSOR,
    P2B_PICKLED_SUBCLASS, /* a tensor that wraps others. Its items are the names and values of its attributes */
} p2b_pickled_kind;

typedef struct p2b_pickled {
    p2b_pickled_kind kind;
    int64_t integer;
    const char *text;
    P2B_VECTOR(struct p2b_pickled *) items;
    const struct p2b_pickled_tensor *tensor;
} p2b_pickled;

typedef struct p2b_pickled_tensor {
    const char *storage; /* its name under data/ */
    int dtype;           /* an archive's number */
    int64_t offset;
    const p2b_pickled *sizes, *strides; /* tuples of integers */
    bool requires_grad, is_parameter;
} p2b_pickled_tensor;

/* Damage is P2B_INVALID; any other class or function is P2B_UNSUPPORTED, unless it `takes_subclasses`: their
 * attributes may be any objects, which are passed over. */
const p2b_pickled *p2b_unpickle(p2b_context *ctx, const void *bytes, size_t size, bool takes_subclasses);

#endif
