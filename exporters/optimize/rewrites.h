/* The rewrites of the tables in fuse.c and optimize.c, which say what each does. */
#ifndef P2B_OPTIMIZE_REWRITES_H
#define P2B_OPTIMIZE_REWRITES_H

#include "exporters/optimize/optimize.h"

typedef p2b_value *p2b_rewriter(p2b_call *c);

/* gelu.c */
p2b_rewriter p2b_fuse_gelu;
/* rms_norm.c */
p2b_rewriter p2b_fuse_rms_norm, p2b_absorb_gain;
/* rotary.c, whose pass has a map for its state */
p2b_rewriter p2b_fuse_rotation, p2b_absorb_unrotated, p2b_rotate_merged_heads;
/* attention.c */
p2b_rewriter p2b_fuse_attention, p2b_group_heads;
/* layers.c */
p2b_rewriter p2b_absorb_batch_norm, p2b_absorb_affine, p2b_absorb_padding, p2b_multiply_unflattened,
    p2b_drop_zero_states;
/* layouts.c */
p2b_rewriter p2b_transpose_before_merging, p2b_reshape_for_transpose, p2b_merge_slices, p2b_drop_expansion;

/* The node that makes `x`, if its operator is `op`. Otherwise NULL, as for an `x` of NULL. */
static inline p2b_node *p2b_maker(const p2b_value *x, p2b_op_id op)
{
    return x && x->producer && x->producer->op->id == op ? x->producer : NULL;
}

/* The same, unless something else reads `x` too. */
static inline p2b_node *p2b_sole_maker(const p2b_call *c, const p2b_value *x, p2b_op_id op)
{
    return p2b_maker(x, op) && p2b_uses(c, x) == 1 ? x->producer : NULL;
}

/* Where axis `axis` of a Transpose's result comes from. */
static inline int p2b_source_axis(const p2b_node *transpose, int axis)
{
    return (int)p2b_attribute(transpose, "perm")->items[axis]->scalar->min;
}

static inline int p2b_axis_of(const p2b_call *c, const p2b_node *node)
{
    return p2b_axis(c, p2b_integer_attribute(node, "axis", 0), p2b_rank(node->arguments[0]));
}

/* What a Slice with constant bounds takes of its only axis. The step is 0 for any other value. */
typedef struct {
    int axis;
    int64_t start, step;
} p2b_stretch;

p2b_stretch p2b_stretch_of(const p2b_call *c, const p2b_value *x);

#endif
