/* Scalers and encoders. */
#include "importers/rules/ml/ml.h"

static p2b_value *scaler(p2b_call *c)
{
    p2b_value *offset = p2b_attribute_tensor(c, "offset", P2B_FLOAT, 0),
              *scale = p2b_attribute_tensor(c, "scale", P2B_FLOAT, 0);
    p2b_value *x = p2b_in(c, 0);
    p2b_require(c, offset && scale && p2b_rank(x), "it needs an axis, an offset and a scale");
    x = ATEN(c, sub, x->dtype == P2B_DOUBLE ? x : p2b_cast(c, x, P2B_FLOAT), p2b_mark_statistic(c, offset));
    return p2b_cast(c, ATEN(c, mul, x, p2b_mark_statistic(c, scale)), P2B_FLOAT);
}

/* A row whose norm is zero stays as it is. */
static p2b_value *normalizer(p2b_call *c)
{
    const char *kind = p2b_choice(c, "norm", "MAX L1 L2");
    p2b_value *x = p2b_cast(c, p2b_in(c, 0), P2B_FLOAT);
    p2b_require(c, p2b_rank(x), "its input needs an axis");
    p2b_value *norm = *kind == 'M' ? ATEN(c, amax, x, LIST(c, -1), true)
                                   : ATEN(c, linalg_vector_norm, x, kind[1] - '0', LIST(c, -1), true);
    return ATEN(c, div, x, ATEN(c, masked_fill, norm, ATEN(c, eq, norm, 0), 1));
}

static p2b_value *binarizer(p2b_call *c)
{
    return p2b_cast(c, ATEN(c, gt, p2b_in(c, 0), p2b_float_or(c, "threshold", 0)), p2b_in(c, 0)->dtype);
}

static p2b_value *imputer(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0);
    bool is_real = p2b_is_real(x->dtype);
    p2b_value *values = p2b_attribute_tensor(c, is_real ? "imputed_value_floats" : "imputed_value_int64s", x->dtype, 0);
    double real = p2b_float_or(c, "replaced_value_float", 0);
    p2b_value *integer = P2B_VALUE(c, p2b_int_or(c, "replaced_value_int64", 0));
    p2b_require(c, values && p2b_rank(x), "it needs an axis, and values of its input's kind");
    p2b_value *is_missing =
        is_real && isnan(real) ? ATEN(c, isnan, x) : ATEN(c, eq, x, is_real ? P2B_VALUE(c, real) : integer);
    return ATEN(c, where, is_missing, p2b_mark_statistic(c, values), x);
}

static p2b_value *extract_features(p2b_call *c)
{
    p2b_value *x = p2b_in(c, 0), *columns = p2b_flatten(c, p2b_in(c, 1));
    p2b_require(c, p2b_rank(x) && columns->dtype == P2B_INT64, "it needs an axis, and int64 indices");
    return ATEN(c, index_select, p2b_rank(x) == 1 ? ATEN(c, unsqueeze, x, 0) : x, -1, columns);
}

static p2b_value *is_any(p2b_call *c, p2b_value *matches)
{
    return ATEN(c, gt, ATEN(c, sum, matches, LIST(c, -1)), 0);
}

static p2b_value *one_hot(p2b_call *c)
{
    p2b_value *kinds = p2b_attribute_tensor(c, "cats_int64s", P2B_INT64, 0);
    if (!kinds)
        p2b_refuse(c, "an archive cannot hold strings");
    p2b_value *is_hot = ATEN(c, eq, ATEN(c, unsqueeze, p2b_cast(c, p2b_in(c, 0), P2B_INT64), -1), kinds);
    if (!p2b_int_or(c, "zeros", 1)) {
        p2b_sym *unknown = p2b_read_elements(c, ATEN(c, sum, ATEN(c, logical_not, is_any(c, is_hot)))).at[0];
        p2b_add_assertion(c, p2b_sym_equal(unknown, p2b_int(c->ctx, 0)), "a value is none of the categories");
    }
    return p2b_cast(c, is_hot, P2B_FLOAT);
}

/* From NAME_floats, NAME_int64s or NAME_tensor. */
static p2b_value *encoder_list(p2b_call *c, const char *name)
{
    const char *as_tensor = p2b_format(c->ctx, "%s_tensor", name);
    p2b_value *list = p2b_any_attribute(c, as_tensor);
    list = list ? p2b_attribute_tensor(c, as_tensor, list->dtype, 0) : NULL;
    list = list ? list : p2b_attribute_tensor(c, p2b_format(c->ctx, "%s_floats", name), P2B_FLOAT, 0);
    list = list ? list : p2b_attribute_tensor(c, p2b_format(c->ctx, "%s_int64s", name), P2B_INT64, 0);
    if (!list)
        p2b_refuse(c, "an archive cannot hold strings");
    return p2b_mark_statistic(c, list);
}

static p2b_value *encode_labels(p2b_call *c)
{
    p2b_value *keys = encoder_list(c, "keys"), *values = encoder_list(c, "values"),
              *x = ATEN(c, unsqueeze, p2b_in(c, 0), -1);
    p2b_require(c, p2b_sizes_equal(keys->sizes, values->sizes), "it needs a value for each key");
    p2b_value *fallback = p2b_attribute_tensor(c, "default_tensor", values->dtype, 0);
    p2b_value *number = p2b_is_real(values->dtype) ? P2B_VALUE(c, p2b_float_or(c, "default_float", -0.0))
                                                   : P2B_VALUE(c, p2b_int_or(c, "default_int64", -1));
    p2b_skip(c, "default_float default_int64 default_string");
    p2b_value *matches = ATEN(c, eq, x, keys);
    if (p2b_is_real(keys->dtype))
        matches = ATEN(c, logical_or, matches, ATEN(c, logical_and, ATEN(c, isnan, x), ATEN(c, isnan, keys)));
    p2b_value *found = DELEGATE(c, "Gather", "", values, ATEN(c, argmax, p2b_cast(c, matches, P2B_INT32), -1));
    return ATEN(c, where, is_any(c, matches), found,
                fallback ? p2b_without_axes(c, fallback) : p2b_cast(c, number, values->dtype));
}

/* Each input is cut or padded to its stated width. */
static p2b_value *join_features(p2b_call *c)
{
    p2b_values parts = p2b_inputs_from(c, 0);
    p2b_sizes widths = p2b_setting(c, SIZE_MAX, "inputdimensions");
    p2b_require(c, parts.count && (size_t)widths.count == parts.count, "it needs a width for each input");
    P2B_EACH (p2b_value *, part, parts) {
        p2b_require(c, p2b_rank(part), "its inputs need an axis");
        p2b_value *rows =
            p2b_cast(c, p2b_rank(part) == 1 ? ATEN(c, unsqueeze, part, 0) : ATEN(c, flatten, part, 1), P2B_FLOAT);
        parts.at[part_index] =
            p2b_padded(c, rows, 1, p2b_int(c->ctx, 0), p2b_sym_sub(widths.at[part_index], rows->sizes.at[1]));
    }
    return ATEN(c, cat, p2b_list(c->ctx, parts.at, parts.count), 1);
}

static p2b_value *zip_map(p2b_call *c)
{
    p2b_value *strings = p2b_any_attribute(c, "classlabels_strings"),
              *numbers = p2b_any_attribute(c, "classlabels_int64s");
    p2b_note_labels(c, p2b_items(&strings).count ? strings : numbers);
    return p2b_table_in(c, P2B_FLOAT);
}

const p2b_import_rule p2b_features_imports[] = {
    {P2B_ML "ArrayFeatureExtractor", extract_features},
    {P2B_ML "Binarizer", binarizer},
    {P2B_ML "FeatureVectorizer", join_features},
    {P2B_ML "Imputer", imputer},
    {P2B_ML "LabelEncoder", encode_labels, .limits = "strings"},
    {P2B_ML "Normalizer", normalizer},
    {P2B_ML "OneHotEncoder", one_hot, .limits = "strings"},
    {P2B_ML "Scaler", scaler},
    {P2B_ML "ZipMap", zip_map},
    {0},
};
