/* The operator that pt2bridge.transformers traces in place of a decoder's attention and the joining of its cache. */
#include "exporters/builder/exporter.h"

enum {
    HEAD_UNIT = 8
};

static p2b_value *with_heads_merged(p2b_call *c, const char *name)
{
    return ATEN(c, flatten, p2b_swap_axes(c, p2b_arg(c, name), 1, 2), 2);
}

/* The mask's last size counts the cache's entries, which may be the first few of a longer buffer. All rows get that
 * length, so that padding is only the mask's matter. */
static p2b_value *cached_attention(p2b_call *c)
{
    p2b_value *query = p2b_self(c), *mask = p2b_arg(c, "mask"), *past = p2b_arg(c, "past_key");
    p2b_require(c,
                p2b_rank(query) == 4 && p2b_rank(mask) == 4 && p2b_rank(past) == 4 &&
                    p2b_rank(p2b_arg(c, "key")) == 4 && p2b_rank(p2b_arg(c, "value")) == 4 &&
                    p2b_items(&c->node->result).count == 3,
                "its tensors must have four axes");
    if (p2b_exporter_of(c)->options->target != P2B_ONNXRUNTIME || query->dtype != P2B_FLOAT)
        p2b_refuse(c, "it needs --target onnxruntime, and float32 or --precision");
    int64_t heads = p2b_static(c, query->sizes.at[1], "the number of heads");
    int64_t width = p2b_static(c, query->sizes.at[3], "the size of a head");
    if (width % HEAD_UNIT)
        p2b_refuse(c, "the size of a head must be a multiple of %d", HEAD_UNIT);
    p2b_sym *used = p2b_sym_sub(mask->sizes.at[3], query->sizes.at[2]);
    p2b_demand_sizes(c, p2b_sym_not(p2b_sym_less(past->sizes.at[2], used)),
                     "the mask is no longer than the cache and the new tokens");
    p2b_value *total = p2b_cast(c, p2b_number_tensor(c, mask->sizes.at[3], P2B_INT64), P2B_INT32);
    p2b_value *lasts = ATEN(c, expand, ATEN(c, sub, total, 1), LIST(c, query->sizes.at[0]));
    p2b_value *results = p2b_type_of(c->ctx, c->node->result), *merged = with_heads_merged(c, "query");
    p2b_sizes sizes = results->items[0]->sizes;
    results->items[0]->sizes = merged->sizes;
    p2b_emit_microsoft(c, "GroupQueryAttention", results,
                       P2B_VALUES(c, merged, with_heads_merged(c, "key"), with_heads_merged(c, "value"), past,
                                  p2b_arg(c, "past_value"), lasts, total, NULL, NULL, NULL, mask));
    p2b_node *node = results->items[0]->producer;
    p2b_set_attribute(c->ctx, node, "num_heads", P2B_VALUE(c, heads));
    p2b_set_attribute(c->ctx, node, "kv_num_heads",
                      P2B_VALUE(c, p2b_static(c, past->sizes.at[1], "the number of heads")));
    p2b_set_attribute(c->ctx, node, "scale", P2B_VALUE(c, p2b_arg_real(c, "scale")));
    p2b_set_attribute(c->ctx, node, "softcap", P2B_VALUE(c, p2b_arg_real(c, "softcap")));
    return LIST(c, ATEN(c, view, results->items[0], sizes), results->items[1], results->items[2]);
}

const p2b_rule p2b_cached_attention_rules[] = {
    {ATEN_cached_attention, cached_attention, .limits = "only with --target onnxruntime"},
    {0},
};
