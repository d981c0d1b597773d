/* Small scores may share an output with large boxes. Each part of an output is judged by its own scale. */
#include <math.h>

#include "bridge/verify/closeness.h"

enum {
    BLOCK = 16,         /* neighbouring elements, for parts that were flattened and joined */
    FEWEST_SAMPLES = 4, /* to tell a part's scale from chance... */
    LARGEST_ALONE = 64, /* ...except in an output as small as this */
    SMALLER_BY_BITS = 3,
};

/* One way to cut a tensor: element i is in the part i / stride % count. */
static void lower_by_parts(p2b_context *ctx, const p2b_tensor *x, int64_t stride, int64_t count, p2b_tolerance usual,
                           double *allowances)
{
    double *exponents = P2B_NEW(ctx, double, (size_t)count), *samples = P2B_NEW(ctx, double, (size_t)count);
    for (int64_t i = 0; i < x->count; i++) {
        double value = p2b_real_at(x, i);
        if (isfinite(value) && value != 0) {
            exponents[i / stride % count] += ilogb(value) + 1;
            samples[i / stride % count]++;
        }
    }
    bool has_small = false;
    for (int64_t part = 0; part < count; part++) {
        bool is_known = samples[part] >= (x->count > LARGEST_ALONE ? FEWEST_SAMPLES : 1);
        double own = is_known ? usual.relative * exp2(exponents[part] / samples[part]) : INFINITY;
        exponents[part] = ldexp(own, SMALLER_BY_BITS) < usual.absolute ? own : INFINITY;
        has_small |= isfinite(exponents[part]);
    }
    for (int64_t i = 0; has_small && i < x->count; i++)
        allowances[i] = fmin(allowances[i], exponents[i / stride % count]);
}

double *p2b_allowances_by_part(p2b_context *ctx, const p2b_tensor *x, p2b_tolerance usual, double least)
{
    double *allowances = P2B_NEW(ctx, double, (size_t)p2b_part_count(x));
    for (int64_t i = 0; i < p2b_part_count(x); i++)
        allowances[i] = usual.absolute;
    if ((x->dtype != P2B_FLOAT && x->dtype != P2B_DOUBLE) || !x->count)
        return allowances;
    int64_t stride = 1;
    for (int axis = x->rank - 1; axis >= 0; stride *= x->sizes[axis--])
        if (x->sizes[axis] > 1)
            lower_by_parts(ctx, x, stride, x->sizes[axis], usual, allowances);
    lower_by_parts(ctx, x, BLOCK, (x->count + BLOCK - 1) / BLOCK, usual, allowances);
    for (int64_t i = 0; i < x->count; i++)
        allowances[i] = fmax(allowances[i], least);
    return allowances;
}
