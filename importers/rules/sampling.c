/* Operators that read an image at positions that are data. */
#include "importers/rule.h"

static p2b_value *grid_sample(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *grid = p2b_in(c, 1);
    const char *mode = p2b_choice(c, "mode", "linear bilinear nearest cubic bicubic"),
               *padding = p2b_choice(c, "padding_mode", "zeros border reflection");
    int rank = p2b_rank(x), interpolation = p2b_ends_with(mode, "linear") ? 0 : p2b_ends_with(mode, "cubic") ? 2 : 1;
    p2b_require(c, rank == p2b_rank(grid) && rank > 2, "its input and its grid must have one rank, above 2");
    if ((rank != 4 && (rank != 5 || interpolation == 2)) || !p2b_is_real(x->dtype))
        p2b_refuse(c, "PyTorch samples only real images, and volumes unless the mode is cubic");
    p2b_value *y = ATEN(c, grid_sampler, x, p2b_cast(c, grid, x->dtype), interpolation,
                        *padding == 'z'   ? 0
                        : *padding == 'b' ? 1
                                          : 2,
                        p2b_int_or(c, "align_corners", 0));
    return p2b_with_sizes(c, y,
                          p2b_sizes_join(c->ctx, p2b_sizes_part(c->ctx, x->sizes, 0, 2),
                                         p2b_sizes_part(c->ctx, grid->sizes, 1, rank - 1)));
}

const p2b_import_rule p2b_sampling_imports[] = {{"GridSample", grid_sample}, {0}};
