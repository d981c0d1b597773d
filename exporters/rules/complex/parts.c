/* Making complex tensors and taking them apart. Most of these operators take real tensors too. */
#include "exporters/builder/complex.h"

static p2b_value *from_parts(p2b_call *c)
{
    p2b_value *real = p2b_self(c), *imaginary = p2b_arg(c, "imag");
    p2b_require(c, p2b_is_real(real->dtype) && p2b_is_real(imaginary->dtype), "the parts must be real");
    return p2b_from_parts(c, real, imaginary);
}

static p2b_value *polar(p2b_call *c)
{
    p2b_value *length = p2b_self(c), *angle = p2b_arg(c, "angle");
    p2b_require(c, p2b_is_real(length->dtype) && p2b_is_real(angle->dtype), "the length and the angle must be real");
    return p2b_from_parts(c, ATEN(c, mul, length, ATEN(c, cos, angle)), ATEN(c, mul, length, ATEN(c, sin, angle)));
}

static p2b_value *view_as_real(p2b_call *c)
{
    return p2b_as_pairs(c, p2b_self(c));
}

static p2b_value *view_as_complex(p2b_call *c)
{
    return p2b_from_pairs(c, p2b_self(c));
}

static p2b_value *real_part(p2b_call *c)
{
    return p2b_real_part(c, p2b_self(c));
}

static p2b_value *imaginary_part(p2b_call *c)
{
    return p2b_imaginary_part(c, p2b_self(c));
}

static p2b_value *conjugate(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return p2b_is_complex(x) ? p2b_from_parts(c, real_part(c), ATEN(c, neg, imaginary_part(c))) : x;
}

static p2b_value *negate(p2b_call *c)
{
    return ATEN(c, neg, p2b_self(c));
}

static p2b_value *adjoint(p2b_call *c)
{
    return ATEN(c, mT, conjugate(c));
}

static p2b_value *angle(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    if (p2b_is_complex(x))
        return ATEN(c, atan2, imaginary_part(c), real_part(c));
    x = p2b_is_real(x->dtype) ? x : p2b_cast(c, x, p2b_result(c)->dtype);
    return ATEN(c, where, ATEN(c, isnan, x), x, ATEN(c, mul, p2b_cast(c, ATEN(c, lt, x, 0), x->dtype), M_PI));
}

static p2b_value *is_real(p2b_call *c)
{
    return p2b_is_complex(p2b_self(c)) ? ATEN(c, eq, imaginary_part(c), 0) : ATEN(c, ones_like, p2b_self(c), P2B_BOOL);
}

const p2b_rule p2b_complex_rules[] = {
    {ATEN_from_parts, from_parts, P2B_ALSO_COMPLEX, "complex32"},
    {ATEN_polar, polar, P2B_ALSO_COMPLEX, "complex32"},
    {ATEN_view_as_real, view_as_real, P2B_ALSO_COMPLEX},
    {ATEN_view_as_complex, view_as_complex, P2B_ALSO_COMPLEX, "complex32"},
    {ATEN_real, real_part, P2B_ALSO_COMPLEX},
    {ATEN_imag, imaginary_part, P2B_ALSO_COMPLEX},
    {ATEN_conj, conjugate, P2B_ALSO_COMPLEX},
    {ATEN_conj_physical, conjugate, P2B_ALSO_COMPLEX},
    {ATEN__neg_view, negate, P2B_ALSO_COMPLEX},
    {ATEN_resolve_conj, p2b_self, P2B_ALSO_COMPLEX, "writes to a complex operand or result"},
    {ATEN_mH, adjoint, P2B_ALSO_COMPLEX},
    {ATEN_angle, angle, P2B_ALSO_COMPLEX},
    {ATEN_isreal, is_real, P2B_ALSO_COMPLEX},
    {0},
};
