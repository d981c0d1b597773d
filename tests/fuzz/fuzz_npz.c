/* An .npz file, as a bundle or as raw zip bytes, with every byte of each array read. */
#include "bridge/verify/npz.h"
#include "tests/fuzz/mutate.h"

bool mutate(mutation *m)
{
    static const place places[] = {
        {"'descr': ", "'<f4'|'>f4'|'>f8'|'>c8'|'<i8'|'>i2'|'<f2'|'<V2'|[('bfloat16', '<u2')]"},
        {"'fortran_order': ", "True|False"},
        {"'shape': ", "()|(#,)|(#, #)|(0, #, #)|(#, #, 0)"},
    };
    return *m->at == '\n' && pick(m, 2) && mutate_text(m, places, P2B_COUNT(places));
}

static void read_arrays(p2b_context *ctx, slice input)
{
    p2b_dtype expected = (p2b_dtype)((unsigned char)*input.at % P2B_DTYPE_COUNT);
    slice zip = zip_of_bundle(ctx, (slice){input.at + 1, input.size - 1});
    p2b_npz *npz = p2b_npz_open(ctx, write_input("in.npz", zip));
    P2B_EACH (const char *, name, npz->names) {
        const p2b_tensor *array = p2b_npz_get(npz, name, expected);
        if (array)
            p2b_duplicate(ctx, array->elements, (size_t)p2b_tensor_bytes(array), 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size)
        run_guarded(read_arrays, (slice){(const char *)data, size});
    return 0;
}
