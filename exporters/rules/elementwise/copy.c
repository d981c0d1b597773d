/* Operators that pass their elements on. */
#include "exporters/builder/rule.h"

static p2b_value *unchanged(p2b_call *c)
{
    p2b_ignore(c, "stride");
    return p2b_self(c);
}

/* The metadata ties a number's range to its tensor. In a branch it needs one of its own, or it would always apply. */
static p2b_value *item(p2b_call *c)
{
    p2b_value *x = p2b_self(c);
    return p2b_is_in_subgraph(c) ? p2b_shaped(ONNX(c, Identity, x), x->sizes) : x;
}

static p2b_value *convert(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *model = p2b_optional(c, "other");
    p2b_dtype dtype = p2b_arg_dtype(c, model ? model->dtype : x->dtype);
    p2b_ignore(c, "copy");
    return p2b_plain_cast(c, x, dtype);
}

static p2b_value *copy(p2b_call *c)
{
    p2b_value *x = p2b_self(c), *source = p2b_cast(c, p2b_arg(c, "src"), x->dtype);
    int surplus = p2b_rank(source) - p2b_rank(x);
    if (surplus > 0)
        source = ATEN(c, view, source, p2b_sizes_part(c->ctx, source->sizes, surplus, p2b_rank(source)));
    return ATEN(c, expand, source, x->sizes);
}

const p2b_rule p2b_copy_rules[] = {
    {ATEN_alias, unchanged},
    {ATEN_clone, unchanged},
    {ATEN_copy_strided, unchanged},
    {ATEN_contiguous, unchanged},
    {ATEN_item, item},
    {ATEN__to_copy, convert},
    {ATEN_to, convert},
    {ATEN_to_other, convert},
    {ATEN_type_as, convert},
    {ATEN_copy, copy},
    {0},
};
