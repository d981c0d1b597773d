/* Where the options say that the state dict is. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/safetensors/checkpoint.h"

/* All are looked up first, so that two keys may change places. */
static void rename_keys(p2b_context *ctx, p2b_checkpoint *checkpoint, const p2b_options *options)
{
    const p2b_tensor **found = P2B_NEW(ctx, const p2b_tensor *, options->state_keys.count);
    p2b_map *new_keys = p2b_map_new(ctx);
    for (size_t i = 0; i < options->state_keys.count; i++) {
        p2b_state_key key = options->state_keys.at[i];
        if (!(found[i] = p2b_map_get(checkpoint->tensors, key.stored)))
            p2b_fail(ctx, P2B_USAGE, "--state-key %s=%s: %s", key.key, key.stored,
                     options->state ? "the checkpoint has no such key" : "it needs --state");
        p2b_map_put(new_keys, key.stored, key.key);
    }
    for (size_t i = 0; i < options->state_keys.count; i++)
        p2b_map_put(checkpoint->tensors, options->state_keys.at[i].key, found[i]);
    P2B_EACH (const char *, key, checkpoint->keys)
        checkpoint->keys.at[key_index] = p2b_map_get(new_keys, key) ? p2b_map_get(new_keys, key) : key;
}

/* It is read as a file is, since no pass may take a weight for a constant that is at hand. */
static const p2b_tensor *borrow(p2b_context *ctx, p2b_map *earlier, p2b_lent_weight weight)
{
    int64_t identity[2 + P2B_MAX_RANK] = {(intptr_t)weight.elements, weight.dtype};
    memcpy(identity + 2, weight.sizes, (size_t)weight.rank * sizeof *identity);
    void **same = p2b_map_slot(earlier, identity, (size_t)(2 + weight.rank) * sizeof *identity);
    p2b_tensor tensor = {
        weight.dtype,
        weight.rank,
        weight.sizes,
        p2b_count_elements(ctx, weight.dtype, weight.rank, weight.sizes),
        .kind = P2B_IN_FILE,
        .file = p2b_duplicate(ctx, &(p2b_file){weight.key, -1, .lent = weight.elements}, 1, sizeof(p2b_file)),
        .owner = p2b_format(ctx, "the weight `%s`", weight.key)};
    return *same = *same && tensor.count ? *same : p2b_duplicate(ctx, &tensor, 1, sizeof tensor);
}

const p2b_checkpoint *p2b_checkpoint_of(p2b_context *ctx, const p2b_options *options)
{
    p2b_checkpoint empty = {"the state that was lent", {0}, p2b_map_new(ctx), p2b_map_new(ctx)};
    p2b_checkpoint *checkpoint =
        options->state ? p2b_open_checkpoint(ctx, options->state) : p2b_duplicate(ctx, &empty, 1, sizeof empty);
    p2b_map *earlier = p2b_map_new(ctx);
    rename_keys(ctx, checkpoint, options);
    for (size_t i = 0; i < options->lent.count; i++) {
        p2b_map_put(checkpoint->tensors, options->lent.at[i].key, borrow(ctx, earlier, options->lent.at[i]));
        P2B_PUSH(ctx, checkpoint->keys, options->lent.at[i].key);
    }
    return checkpoint;
}
