#include "exporters/rules/special/series.h"

p2b_value *p2b_polynomial(const p2b_call *c, p2b_value *x, const double *coefficients, int count)
{
    p2b_value *y = P2B_VALUE(c, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        y = ATEN(c, add, ATEN(c, mul, x, y), coefficients[i]);
    return y;
}

p2b_value *p2b_table(const p2b_call *c, const double *numbers, int count)
{
    p2b_sizes table = p2b_sizes_new(c->ctx, count);
    for (int i = 0; i < count; i++)
        table.at[i] = p2b_real(c->ctx, numbers[i]);
    return p2b_literal(c, P2B_DOUBLE, 1, table);
}

p2b_value *p2b_cosine(const p2b_call *c, p2b_value *x)
{
    p2b_value *half = ATEN(c, sin, ATEN(c, mul, x, 0.5));
    return ATEN(c, sub, 1, ATEN(c, mul, ATEN(c, mul, half, half), 2));
}
