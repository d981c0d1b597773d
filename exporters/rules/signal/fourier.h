/* The discrete Fourier transform along the last axis, without any scaling. */
#ifndef P2B_SIGNAL_FOURIER_H
#define P2B_SIGNAL_FOURIER_H

#include "exporters/builder/complex.h"

typedef enum {
    P2B_WHOLE_SPECTRUM,
    P2B_TO_HALF_SPECTRUM,   /* the signal is real, and the result leaves out what mirrors its first half */
    P2B_FROM_HALF_SPECTRUM, /* the other way round */
} p2b_spectrum;

/* `x` has parts of float32 or float64, and is cut or padded to suit a signal of `length` points. */
p2b_value *p2b_fourier(const p2b_call *c, p2b_value *x, p2b_sym *length, p2b_spectrum spectrum, bool is_inverse);

/* `x` divided by `count` to the power of `halves` / 2. */
p2b_value *p2b_normalized(const p2b_call *c, p2b_value *x, p2b_sym *count, int64_t halves);

#endif
