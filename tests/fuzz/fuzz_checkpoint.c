/* An index or nothing, a zero byte, a shard's header, another, and its data. Every tensor is then read. */
#include <string.h>

#include "bridge/formats/safetensors/checkpoint.h"
#include "bridge/weights/stream.h"
#include "tests/fuzz/mutate.h"

bool mutate(mutation *m)
{
    static const place places[] = {
        {"\"dtype\": ", "\"F16\"|\"F64\"|\"BOOL\"|\"C64\"|\"F4\"|#"},
        {"\"shape\": ", "[]|[#]|[#, #]|[0, #, #]|null"},
        {"\"data_offsets\": ", "[0, #]|[#, #]|[#]"},
        {"\"a\": ", "\"shard\"|\"index\"|\"../shard\"|\"\"|#"},
    };
    return pick(m, 2) && mutate_text(m, places, P2B_COUNT(places));
}

static slice take_text(slice *rest)
{
    slice text = {rest->at, strnlen(rest->at, rest->size)};
    size_t taken = text.size + (text.size < rest->size);
    *rest = (slice){rest->at + taken, rest->size - taken};
    return text;
}

static void read_checkpoint(p2b_context *ctx, slice input)
{
    slice index = take_text(&input), header = take_text(&input);
    p2b_buffer shard = {0};
    p2b_append_bytes(ctx, &shard, &(uint64_t){header.size}, sizeof(uint64_t));
    p2b_append_bytes(ctx, &shard, header.at, header.size);
    p2b_append_bytes(ctx, &shard, input.at, input.size);
    const char *path = write_input("shard", (slice){shard.at, shard.count});
    const p2b_checkpoint *checkpoint = p2b_open_checkpoint(ctx, index.size ? write_input("index", index) : path);
    P2B_EACH (const char *, key, checkpoint->keys)
        p2b_tensor_load(ctx, p2b_map_get(checkpoint->tensors, key));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size)
        run_guarded(read_checkpoint, (slice){(const char *)data, size});
    return 0;
}
