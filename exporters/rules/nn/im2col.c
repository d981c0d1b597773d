/* The sliding blocks of unfold and fold. */
#include "exporters/builder/extents.h"

/* The padding of an image's two axes, as constant_pad_nd takes it. */
static p2b_value *image_padding(p2b_call *c, int sign)
{
    p2b_sizes padding = p2b_arg_window(c, "padding", 2, 0);
    p2b_sym *rows = p2b_sym_times(padding.at[0], sign), *columns = p2b_sym_times(padding.at[1], sign);
    return LIST(c, columns, columns, rows, rows);
}

/* For each kernel element and each block, its position in the flattened padded image. */
static p2b_value *block_positions(p2b_call *c, p2b_sym *const *padded)
{
    p2b_sizes kernel = p2b_arg_window(c, "kernel_size", 2, 1), dilation = p2b_arg_window(c, "dilation", 2, 1);
    p2b_sizes stride = p2b_arg_window(c, "stride", 2, 1);
    p2b_value *along[2];
    for (int i = 0; i < 2; i++) {
        p2b_sym *reach = p2b_sym_mul(dilation.at[i], p2b_sym_plus(kernel.at[i], -1));
        p2b_demand_extent(c, padded[i], p2b_sym_plus(reach, 1), "a block fits the image");
        p2b_value *offsets = ATEN(c, mul, p2b_iota(c, kernel.at[i]), dilation.at[i]);
        p2b_value *starts = ATEN(c, arange, 0, p2b_sym_sub(padded[i], reach), stride.at[i]);
        along[i] = ATEN(c, add, p2b_along(c, offsets, i, 4), p2b_along(c, starts, i + 2, 4));
    }
    p2b_value *positions = ATEN(c, add, ATEN(c, mul, along[0], padded[1]), along[1]);
    return ATEN(c, flatten, ATEN(c, flatten, positions, 2), 0, 1);
}

static p2b_value *image_to_columns(p2b_call *c)
{
    p2b_demand_filled_from(c, p2b_self(c), p2b_rank(p2b_self(c)) > 3);
    p2b_value *x = ATEN(c, constant_pad_nd, p2b_self(c), image_padding(c, 1));
    p2b_value *positions = block_positions(c, (p2b_sym *[]){p2b_size(c, x, -2), p2b_size(c, x, -1)});
    return ATEN(c, flatten, p2b_take_along(c, ATEN(c, flatten, x, -2), p2b_rank(x) - 2, positions), -3, -2);
}

static p2b_value *columns_to_image(p2b_call *c)
{
    p2b_context *ctx = c->ctx;
    p2b_value *x = p2b_self(c);
    p2b_sizes image = p2b_arg_sizes(c, "output_size"), padding = p2b_arg_window(c, "padding", 2, 0);
    p2b_require(c, image.count == 2, "the image must have two sizes");
    for (int i = 0; i < 2; i++)
        image.at[i] = p2b_sym_add(image.at[i], p2b_sym_times(padding.at[i], 2));
    p2b_value *positions = block_positions(c, image.at);
    p2b_sym *channels = p2b_sym_floordiv(p2b_size(c, x, -2), positions->sizes.at[0]);
    p2b_value *blocks = ATEN(c, flatten, ATEN(c, unflatten, x, -2, LIST(c, channels, positions->sizes.at[0])), -2);
    p2b_value *canvas =
        ATEN(c, new_zeros, x, p2b_sizes_with(ctx, blocks->sizes, p2b_rank(blocks) - 1, p2b_sizes_product(ctx, image)));
    p2b_value *sums = ATEN(c, index_add, canvas, -1, p2b_flatten(c, positions), blocks);
    return ATEN(c, constant_pad_nd, ATEN(c, unflatten, sums, -1, image), image_padding(c, -1));
}

const p2b_rule p2b_im2col_rules[] = {
    {ATEN_im2col, image_to_columns},
    {ATEN_col2im, columns_to_image},
    {0},
};
