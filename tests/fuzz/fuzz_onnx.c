/* An ONNX model, from the wire pre-scan through import and the other commands that read one. */
#include "tests/fuzz/mutate.h"

bool mutate(mutation *m)
{
    return mutate_onnx(m);
}

static p2b_status import(const char *path)
{
    p2b_job *job = job_with(NULL, NULL);
    return finish(job, p2b_import(job, path, "out.pt2"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    int choice = *data & 31;
    const char *path = write_input("in.onnx", (slice){(const char *)data + 1, size - 1});
    if (choice < 2)
        print_model(path, choice & 1);
    else if (choice < 4)
        inspect_model(path, choice & 1);
    else if (choice == 4)
        diff_models(path, path);
    else if (import(path) == P2B_OK && choice == 5)
        diff_models(path, "out.pt2");
    return 0;
}
