#include "importers/rules/ml/ml.h"

#include "bridge/base/report.h"
#include "bridge/base/unicode.h"
#include "bridge/containers/json_write.h"
#include "bridge/weights/stream.h"
#include "importers/driver/translation.h"

static const p2b_tensor *tensor_for(p2b_call *c, const char *name)
{
    const p2b_value *value = p2b_any_attribute(c, p2b_format(c->ctx, "%s_as_tensor", name));
    value = value ? value : p2b_any_attribute(c, name);
    if (!p2b_is_kind(value, P2B_TENSOR))
        return NULL;
    p2b_require(c, p2b_has_elements(value->dtype) && !value->tensor->packing, "an attribute has a wrong dtype");
    return value->tensor;
}

p2b_listed p2b_listed_numbers(p2b_call *c, const char *name)
{
    p2b_listed numbers = {0};
    const p2b_tensor *tensor = tensor_for(c, name);
    const void *elements = tensor ? p2b_tensor_load(c->ctx, tensor) : NULL;
    p2b_sizes listed = tensor ? (p2b_sizes){0} : p2b_numbers(c, name);
    for (int64_t i = 0; tensor && i < tensor->count; i++)
        P2B_PUSH(c->ctx, numbers, p2b_load(tensor->dtype, elements, i).real);
    P2B_EACH (p2b_sym *, number, listed)
        P2B_PUSH(c->ctx, numbers, number->number.real);
    return numbers;
}

static p2b_value *named(const p2b_call *c, const char *name, const p2b_tensor *tensor)
{
    p2b_value *constant = p2b_constant(c->ctx, tensor);
    constant->name = p2b_format(c->ctx, "%s.%s", c->node->origin->node_name, name);
    return constant;
}

p2b_value *p2b_ml_table(const p2b_call *c, const char *name, p2b_dtype dtype, p2b_listed numbers)
{
    p2b_tensor *tensor = p2b_tensor_new(c->ctx, dtype, 1, &(int64_t){(int64_t)numbers.count});
    for (size_t i = 0; i < numbers.count; i++)
        p2b_store(dtype, tensor->elements, (int64_t)i, p2b_real_number(numbers.at[i]));
    return named(c, name, tensor);
}

p2b_value *p2b_attribute_tensor(p2b_call *c, const char *name, p2b_dtype dtype, int64_t rows)
{
    const p2b_tensor *given = tensor_for(c, name);
    p2b_sizes listed = given ? (p2b_sizes){0} : p2b_numbers(c, name);
    int64_t count = given ? given->count : listed.count;
    if (!count)
        return NULL;
    p2b_require(c, rows >= 0 && count % (rows ? rows : 1) == 0, p2b_format(c->ctx, "`%s` has a wrong length", name));
    p2b_tensor *tensor =
        p2b_tensor_new(c->ctx, dtype, rows ? 2 : 1, (int64_t[]){rows ? rows : count, rows ? count / rows : 0});
    const void *elements = given ? p2b_tensor_load(c->ctx, given) : NULL;
    for (int64_t i = 0; i < count; i++)
        p2b_store(dtype, tensor->elements, i, given ? p2b_load(given->dtype, elements, i) : listed.at[i]->number);
    return named(c, name, tensor);
}

p2b_value *p2b_table_in(p2b_call *c, p2b_dtype dtype)
{
    p2b_value *x = p2b_cast(c, p2b_in(c, 0), dtype);
    p2b_require(c, p2b_rank(x) == 1 || p2b_rank(x) == 2, "its input must be a row, or a matrix of rows");
    return p2b_rank(x) == 1 ? ATEN(c, unsqueeze, x, 0) : x;
}

const char *p2b_post_transform(p2b_call *c)
{
    return p2b_choice(c, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

/* A score of zero stays zero. */
static p2b_value *softmax_of_the_rest(p2b_call *c, p2b_value *scores)
{
    p2b_value *peak = ATEN(c, amax, scores, LIST(c, 1), true);
    p2b_value *powers =
        ATEN(c, masked_fill, ATEN(c, exp, ATEN(c, sub, scores, peak)), ATEN(c, le, ATEN(c, abs, scores), 1e-7), 0);
    return ATEN(c, div, powers, ATEN(c, sum, powers, LIST(c, 1), true));
}

/* By Winitzki's approximation of the inverse error function, which the standard's reference uses too. */
static p2b_value *probit(p2b_call *c, p2b_value *shares)
{
    static const double A = 0.147;
    p2b_value *x = ATEN(c, sub, ATEN(c, mul, shares, 2), 1);
    p2b_value *log = ATEN(c, log, ATEN(c, mul, ATEN(c, sub, 1, x), ATEN(c, add, x, 1)));
    p2b_value *middle = ATEN(c, add, ATEN(c, mul, log, 0.5), 2 / (M_PI * A));
    p2b_value *root = ATEN(c, sqrt, ATEN(c, sub, ATEN(c, mul, middle, middle), ATEN(c, div, log, A)));
    return ATEN(c, mul, ATEN(c, mul, ATEN(c, sign, x), ATEN(c, sqrt, ATEN(c, sub, root, middle))), M_SQRT2);
}

p2b_value *p2b_transformed(p2b_call *c, p2b_value *scores)
{
    const char *kind = p2b_post_transform(c);
    if (p2b_same_text(kind, "PROBIT"))
        return probit(c, scores);
    if (p2b_same_text(kind, "NONE") || p2b_is(scores->sizes.at[1], 1)) /* as ONNX Runtime leaves a single score */
        return scores;
    return p2b_same_text(kind, "LOGISTIC")  ? ATEN(c, sigmoid, scores)
           : p2b_same_text(kind, "SOFTMAX") ? ATEN(c, softmax, scores, 1)
                                            : softmax_of_the_rest(c, scores);
}

p2b_value *p2b_both_classes(p2b_call *c, p2b_value *score, bool is_probability)
{
    const char *kind = p2b_post_transform(c);
    if (!p2b_has_word("NONE LOGISTIC", kind))
        p2b_refuse(c, "one score for two classes is not supported with %s", kind);
    p2b_value *both = ATEN(c, cat, LIST(c, is_probability ? ATEN(c, sub, 1, score) : ATEN(c, neg, score), score), 1);
    return is_probability ? both : p2b_transformed(c, both);
}

static p2b_value *labels_in(p2b_call *c, const char *integers)
{
    p2b_value *strings = p2b_any_attribute(c, "classlabels_strings"), *numbers = p2b_any_attribute(c, integers);
    p2b_value *labels = p2b_items(&strings).count ? strings : numbers;
    p2b_require(c, p2b_is_kind(labels, P2B_LIST) && labels->count, "it has no labels");
    return labels;
}

int64_t p2b_class_count(p2b_call *c, const char *integers)
{
    return (int64_t)labels_in(c, integers)->count;
}

void p2b_note_labels(p2b_call *c, p2b_value *labels)
{
    p2b_json *list = p2b_json_new(c->ctx, "[");
    P2B_EACH (p2b_value *, label, p2b_items(&labels)) {
        p2b_require(c, label->kind == P2B_TEXT ? p2b_is_utf8(label->text) : label->kind == P2B_SCALAR,
                    "a label is no text or number");
        if (label->kind == P2B_TEXT)
            p2b_json_add(c->ctx, list, "%s", label->text);
        else
            p2b_json_add(c->ctx, list, "%lld", (long long)label->scalar->number.integer);
    }
    p2b_json_add(c->ctx, list, "]");
    if (p2b_wants(c, 0))
        p2b_set_property(p2b_translation_of(c)->module,
                         p2b_format(c->ctx, "%s.labels", c->node->result->items[0]->name),
                         p2b_json_joined(c->ctx, list).at);
}

p2b_value *p2b_labels_of(p2b_call *c, const char *integers, p2b_value *chosen)
{
    p2b_value *labels = labels_in(c, integers);
    chosen = p2b_cast(c, chosen, P2B_INT64);
    if (labels->items[0]->kind != P2B_TEXT)
        return ATEN(c, index_select, p2b_attribute_tensor(c, integers, P2B_INT64, 0), 0, chosen);
    p2b_note_labels(c, labels);
    if (p2b_wants(c, 0))
        p2b_warn(c->ctx,
                 p2b_format(c->ctx,
                            "PyTorch has no strings, so `%s` is the position of each label in the property `%s.labels`",
                            c->node->result->items[0]->name, c->node->result->items[0]->name));
    return chosen;
}
