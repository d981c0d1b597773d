#include "bridge/verify/closeness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"

enum {
    SAMPLES = 2048
};

static bool is_complex(const p2b_tensor *tensor)
{
    return p2b_dtypes[tensor->dtype].category == P2B_COMPLEX;
}

int64_t p2b_part_count(const p2b_tensor *tensor)
{
    return tensor->count * (is_complex(tensor) ? 2 : 1);
}

static double float8_value(p2b_dtype dtype, uint8_t bits)
{
    if (dtype == P2B_FLOAT8_E8M0FNU)
        return bits == P2B_E8M0_NAN ? NAN : ldexp(1, bits - P2B_E8M0_BIAS);
    bool has_wide_exponent = dtype == P2B_FLOAT8_E5M2 || dtype == P2B_FLOAT8_E5M2FNUZ;
    bool has_one_zero = dtype == P2B_FLOAT8_E4M3FNUZ || dtype == P2B_FLOAT8_E5M2FNUZ;
    int digits = has_wide_exponent ? 2 : 3, exponent = (bits & 0x7f) >> digits, fraction = bits & ((1 << digits) - 1);
    double size = ldexp(exponent ? fraction + (1 << digits) : 2 * fraction,
                        exponent - digits - (has_wide_exponent ? 15 : 7) - has_one_zero);
    if (has_one_zero && bits == 0x80)
        return NAN;
    size = size <= p2b_dtypes[dtype].largest ? size : has_wide_exponent && !fraction ? INFINITY : NAN;
    return bits & 0x80 ? -size : size;
}

static p2b_number number_at(const p2b_tensor *tensor, int64_t position)
{
    p2b_dtype dtype = p2b_part_dtype(tensor->dtype);
    return p2b_is_float8(dtype) ? p2b_real_number(float8_value(dtype, ((const uint8_t *)tensor->elements)[position]))
                                : p2b_load(dtype, tensor->elements, position);
}

double p2b_real_at(const p2b_tensor *tensor, int64_t position)
{
    return number_at(tensor, position).real;
}

int64_t p2b_count_not_finite(const p2b_tensor *tensor)
{
    int64_t count = 0;
    for (int64_t i = 0; p2b_is_real(tensor->dtype) && i < tensor->count; i++)
        count += !isfinite(p2b_real_at(tensor, i));
    return count;
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Among those that are finite and not zero, so that neither a mask nor a sparse result moves it. */
double p2b_median_distance(const p2b_tensor *tensor, const p2b_tensor *other)
{
    double kept[SAMPLES];
    uint64_t seen = 0, chance = 1;
    for (int64_t i = 0; i < p2b_part_count(tensor); i++) {
        double size = fabs(p2b_real_at(tensor, i) - (other ? p2b_real_at(other, i) : 0));
        if (!isfinite(size) || size == 0 || size > p2b_dtypes[p2b_part_dtype(tensor->dtype)].largest / 4)
            continue;
        chance = chance * 6364136223846793005U + 1;
        uint64_t slot = seen < SAMPLES ? seen : (chance >> 16) % (seen + 1);
        seen++;
        if (slot < SAMPLES)
            kept[slot] = size;
    }
    seen = seen < SAMPLES ? seen : SAMPLES;
    qsort(kept, seen, sizeof *kept, by_size);
    return seen ? kept[(seen - 1) / 2] : p2b_dtypes[p2b_part_dtype(tensor->dtype)].epsilon;
}

p2b_tolerance p2b_resolve_tolerance(const p2b_tensor *reference, p2b_tolerance given)
{
    p2b_dtype dtype = p2b_part_dtype(reference->dtype);
    double usual = dtype == P2B_DOUBLE     ? 1e-6
                   : dtype == P2B_FLOAT    ? 3e-4
                   : dtype == P2B_HALF     ? 1e-2
                   : dtype == P2B_BFLOAT16 ? 6e-2
                                           : p2b_dtypes[dtype].epsilon;
    return (p2b_tolerance){given.relative < 0 ? usual : given.relative,
                           given.absolute >= 0 ? given.absolute
                           : usual > 0         ? usual * p2b_median_distance(reference, NULL)
                                               : 0,
                           given.by_element};
}

/* Sets `*error`, and returns it over what is allowed. NaN and infinity must match in place. */
static double excess_at(const p2b_tensor *reference, const p2b_tensor *other, int64_t position, p2b_tolerance tolerance,
                        double *error)
{
    p2b_number a = number_at(reference, position), b = number_at(other, position);
    bool is_real = p2b_is_real(p2b_part_dtype(reference->dtype));
    *error = 0;
    if (is_real ? a.real == b.real || (isnan(a.real) && isnan(b.real)) : a.integer == b.integer)
        return 0;
    *error = is_real ? fabs(a.real - b.real) : fmax(fabs(a.real - b.real), 1);
    *error = isnan(*error) ? INFINITY : *error;
    double absolute = tolerance.by_element ? tolerance.by_element[position] : tolerance.absolute;
    double allowed = absolute + tolerance.relative * fabs(a.real);
    return isinf(absolute) ? 0 : isfinite(*error) && allowed > 0 ? *error / allowed : INFINITY;
}

bool p2b_same_sizes(const p2b_tensor *a, const p2b_tensor *b)
{
    return a->rank == b->rank && (!a->rank || memcmp(a->sizes, b->sizes, (size_t)a->rank * sizeof *a->sizes) == 0);
}

p2b_closeness p2b_measure(const p2b_tensor *reference, const p2b_tensor *other, p2b_tolerance tolerance)
{
    p2b_closeness found = {reference->dtype == other->dtype && p2b_same_sizes(reference, other),
                           p2b_resolve_tolerance(reference, tolerance)};
    found.excess = found.has_same_type ? 0 : INFINITY;
    for (int64_t i = 0; found.has_same_type && i < p2b_part_count(reference); i++) {
        double error, excess = excess_at(reference, other, i, found.tolerance, &error);
        found.wrong += excess > 1;
        if (excess > found.excess || (excess == found.excess && error > found.largest_error)) {
            found.excess = excess;
            found.worst = i;
        }
        found.largest_error = fmax(found.largest_error, error);
    }
    return found;
}

bool p2b_is_close(const p2b_tensor *reference, const p2b_tensor *other, p2b_tolerance tolerance)
{
    bool is_close = reference->dtype == other->dtype && reference->count == other->count;
    for (int64_t i = 0; is_close && i < p2b_part_count(reference); i++)
        is_close = excess_at(reference, other, i, tolerance, &(double){0}) <= 1;
    return is_close;
}

double p2b_relative_error(const p2b_tensor *reference, const p2b_tensor *other)
{
    double errors = 0, sizes = 0;
    if (reference->dtype != other->dtype || reference->count != other->count)
        return INFINITY;
    for (int64_t i = 0; i < p2b_part_count(reference); i++) {
        double error = 0, size = p2b_real_at(reference, i);
        excess_at(reference, other, i, (p2b_tolerance){0}, &error);
        errors += error * error;
        sizes += fabs(size) < 1e30 ? size * size : 0; /* a mask's extremes would hide the rest */
    }
    return errors > 0 ? sqrt(errors / sizes) : 0;
}

const char *p2b_element_index(p2b_context *ctx, const p2b_tensor *tensor, int64_t position)
{
    const char *index = is_complex(tensor) ? p2b_format(ctx, "%d", (int)(position % 2)) : "";
    position /= is_complex(tensor) ? 2 : 1;
    for (int axis = tensor->rank - 1; axis >= 0; position /= tensor->sizes[axis--])
        index = p2b_format(ctx, "%lld%s%s", (long long)(position % tensor->sizes[axis]), *index ? ", " : "", index);
    return p2b_format(ctx, "[%s]", index);
}

static const char *describe_number(p2b_context *ctx, const p2b_tensor *tensor, int64_t position)
{
    p2b_number number = number_at(tensor, position);
    return p2b_is_real(p2b_part_dtype(tensor->dtype)) ? p2b_format(ctx, "%.9g", number.real)
           : tensor->dtype == P2B_UINT64              ? p2b_format(ctx, "%llu", (unsigned long long)number.integer)
                                                      : p2b_format(ctx, "%lld", (long long)number.integer);
}

const char *p2b_describe_element(p2b_context *ctx, const p2b_tensor *a, const p2b_tensor *b, int64_t position)
{
    return p2b_format(ctx, "%s: %s in A, %s in B", p2b_element_index(ctx, a, position),
                      describe_number(ctx, a, position), describe_number(ctx, b, position));
}
