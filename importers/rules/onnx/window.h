/* The sliding window that convolution and pooling share. */
#ifndef P2B_ONNX_WINDOW_H
#define P2B_ONNX_WINDOW_H

#include "importers/driver/rule.h"

#define P2B_WINDOW_LIMITS "more than 3 spatial axes"

/* Each list has an item for each spatial axis. */
typedef struct {
    int count;
    p2b_sizes kernel, strides, dilations, before, after;
    p2b_sizes reach; /* from the window's first element to its last, both counted */
    const char *padding_mode;
} p2b_window;

/* Reads the attributes, with explicit padding. `kernel` may be empty if kernel_shape gives it. */
p2b_window p2b_read_window(p2b_call *c, int count, p2b_sizes kernel);
/* Splits `total` between the two sides of `axis`, as the padding mode says. */
void p2b_share_padding(p2b_window *w, int axis, p2b_sym *total);
/* Works out automatic padding for `x`, and returns the sizes of the result, with the channels of `x`. */
p2b_sizes p2b_slide(p2b_call *c, p2b_window *w, const p2b_value *x, bool rounds_up);
/* Whether PyTorch's operators can do the padding themselves. */
bool p2b_is_even(const p2b_window *w);
p2b_value *p2b_pad_spatially(p2b_call *c, p2b_value *x, p2b_sizes before, p2b_sizes after, p2b_value *fill);
/* A convolution without the checks of the rule. `sizes` are the result's. */
p2b_value *p2b_convolve(p2b_call *c, p2b_value *x, p2b_value *weight, p2b_value *bias, const p2b_window *w,
                        int64_t groups, p2b_sizes sizes);

#endif
