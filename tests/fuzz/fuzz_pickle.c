/* A pickle. fuzz_archive takes pickles on to the weights that they describe. */
#include "bridge/containers/pickle.h"
#include "tests/fuzz/support.h"

static void unpickle(p2b_context *ctx, slice input)
{
    p2b_unpickle(ctx, input.at, input.size, input.size % 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_guarded(unpickle, (slice){(const char *)data, size});
    return 0;
}
