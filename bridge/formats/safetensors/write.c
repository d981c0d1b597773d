/* Writes a .safetensors file. The widest elements come first, so each tensor is aligned without padding. */
#include "bridge/containers/json_write.h"
#include "bridge/formats/safetensors/checkpoint.h"
#include "bridge/weights/fill.h"

enum {
    WIDEST_ELEMENT = 8
};

p2b_output *p2b_write_checkpoint(p2b_context *ctx, const p2b_checkpoint *checkpoint, int threads)
{
    P2B_VECTOR(const p2b_tensor *) ordered = {0};
    p2b_json *entries = p2b_json_new(ctx, "{__metadata__:{format:'pt'}");
    long long end = 0;
    for (size_t width = WIDEST_ELEMENT; width; width /= 2)
        P2B_EACH (const char *, key, checkpoint->keys) {
            const p2b_tensor *tensor = p2b_map_get(checkpoint->tensors, key);
            const char *dtype = p2b_safetensors_dtype(ctx, tensor->dtype);
            if (p2b_dtypes[tensor->dtype].size != width)
                continue;
            p2b_json_add(ctx, entries, "%s:{dtype:%s shape:%p data_offsets:[%lld %lld]}", key, dtype,
                         p2b_json_integers(ctx, tensor->sizes, tensor->rank), end, end + p2b_tensor_bytes(tensor));
            end += p2b_tensor_bytes(tensor);
            P2B_PUSH(ctx, ordered, tensor);
        }
    p2b_json_add(ctx, entries, "}");
    p2b_buffer header = p2b_json_joined(ctx, entries);
    p2b_append(ctx, &header, "%*s", (int)(-header.count % WIDEST_ELEMENT), "");
    uint64_t length = header.count;
    p2b_output *output = p2b_output_create(ctx, checkpoint->path, (int64_t)(sizeof length + length) + end);
    p2b_filler *filler = p2b_filler_new(ctx);
    p2b_output_write(output, &length, sizeof length);
    p2b_output_write(output, header.at, header.count);
    P2B_EACH (const p2b_tensor *, tensor, ordered)
        p2b_write_tensor(filler, tensor, output);
    p2b_fill_in(filler, threads);
    return output;
}
