/* The search for a block's scale, as far as all sets of kernels share it.
 * It tries 8 grids, from a little wider than the block's range to one that cuts its extremes. Each grid rounds the
 * block, and then takes the scale that suits those codes best, by least squares. The one with the least error wins. */
#ifndef P2B_KERNELS_SEARCH_H
#define P2B_KERNELS_SEARCH_H

#include "bridge/kernels/kernels.h"

enum {
    P2B_GRIDS = 8
};

/* Adding this and taking it away again rounds to an integer, and to even on a tie. */
static const float P2B_ROUNDER = 0x1.8p23F;
/* A block whose range is smaller counts as zeros, since the inverse of its scale could overflow. */
static const float P2B_LEAST_EXTENT = 1e-30F;
/* The scale of such a block: positive even as a half float, and too small for a fused kernel's rounding to show. */
static const float P2B_IDLE_SCALE = 0x1p-24F;

/* How many steps each grid has across the block's extent. */
static inline const float *p2b_grid_steps(p2b_coding coding)
{
    static const float WITH_ZEROS[] = {15, 14.5F, 14.75F, 15.25F, 15.5F, 15.8F, 16.2F, 16.8F},
                       FOUR_BITS[] = {8, 7, 7.4F, 7.7F, 8.25F, 8.5F, 8.8F, 9.2F},
                       EIGHT_BITS[] = {128, 127, 127.5F, 128.5F, 129, 130, 132, 136};
    return coding.has_zeros ? WITH_ZEROS : coding.bits == 4 ? FOUR_BITS : EIGHT_BITS;
}

static inline float p2b_top_code(p2b_coding coding)
{
    return (float)((1 << coding.bits) - 1);
}

static inline float p2b_middle_code(p2b_coding coding)
{
    return (float)(1 << (coding.bits - 1));
}

/* `low` and `high` include 0. There is one code fewer above the middle than below it. */
static inline float p2b_extent(p2b_coding coding, float low, float high)
{
    float middle = p2b_middle_code(coding), above = high * (middle / (middle - 1));
    if (coding.may_flip)
        return high > -low ? -high : -low;
    return coding.has_zeros ? high - low : above > -low ? above : -low;
}

/* Without a zero point, a large number's error counts for more than a small one's. That takes a sixth off the
 * divergence of a language model. `share` is the number over the block's extent. */
static inline float p2b_importance(p2b_coding coding, float share)
{
    return coding.may_flip ? share * share + 0.1875F : 1;
}

/* What each grid has found. Its error is in units of the extent. */
typedef struct {
    float scale[P2B_GRIDS], zero[P2B_GRIDS], error[P2B_GRIDS];
} p2b_trials;

/* Sums of squares have a part for each lane. */
static inline void p2b_add_loss(p2b_loss *loss, const float *errors, const float *signals)
{
    for (int lane = 0; lane < P2B_GRIDS; lane++) {
        loss->error += errors[lane];
        loss->signal += signals[lane];
    }
}

static inline void p2b_take_best(const p2b_trials *t, float *scale, uint8_t *zero)
{
    int best = 0;
    float least = t->error[0];
    for (int grid = 1; grid < P2B_GRIDS; grid++) {
        best = t->error[grid] < least ? grid : best;
        least = t->error[grid] < least ? t->error[grid] : least;
    }
    *scale = t->scale[best];
    *zero = (uint8_t)t->zero[best];
}

#endif
