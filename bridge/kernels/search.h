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
                       FOUR_BITS[] = {8, 7.5F, 7.75F, 8.25F, 8.5F, 8.8F, 9.2F, 9.8F},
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
    return coding.has_zeros ? high - low : above > -low ? above : -low;
}

/* What each grid has found. Errors and signals count its steps. */
typedef struct {
    float step[P2B_GRIDS], zero[P2B_GRIDS], stretch[P2B_GRIDS], error[P2B_GRIDS], signal[P2B_GRIDS];
    float rank[P2B_GRIDS]; /* the error in units of the extent */
} p2b_trials;

static inline void p2b_take_best(const p2b_trials *t, float *scale, uint8_t *zero, p2b_loss *loss)
{
    int best = 0;
    float least = t->rank[0];
    for (int grid = 1; grid < P2B_GRIDS; grid++) {
        best = t->rank[grid] < least ? grid : best;
        least = t->rank[grid] < least ? t->rank[grid] : least;
    }
    double unit = (double)t->step[best] * t->step[best];
    *scale = t->step[best] * t->stretch[best];
    *zero = (uint8_t)t->zero[best];
    loss->error += unit * t->error[best];
    loss->signal += unit * t->signal[best];
}

#endif
