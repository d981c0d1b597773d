/* Operators that read an image at positions that are data. */
#include "importers/driver/rule.h"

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

static p2b_value *affine_grid(p2b_call *c)
{
    p2b_value *theta = p2b_in(c, 0);
    p2b_sizes image = p2b_size_setting(c, 1);
    p2b_require(c, p2b_rank(theta) == 3 && (image.count == 4 || image.count == 5),
                "it needs matrices, and 4 or 5 sizes");
    image.at[0] = theta->sizes.at[0];
    p2b_sizes sizes =
        p2b_sizes_insert(c->ctx, p2b_sizes_remove(c->ctx, image, 1), image.count - 1, p2b_int(c->ctx, image.count - 2));
    return p2b_with_sizes(c, ATEN(c, affine_grid_generator, theta, image, p2b_int_or(c, "align_corners", 0)), sizes);
}

const p2b_import_rule p2b_sampling_imports[] = {
    {"AffineGrid", affine_grid},
    {"GridSample", grid_sample, .limits = "integers; other than 2 or 3 spatial axes; the cubic mode with 3"},
    {0},
};
