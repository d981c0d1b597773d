/* The text form and TorchScript's dumps, to either format. */
#include "tests/fuzz/mutate.h"

#define LITERALS "#|#|~|None|True|[]|[#]|[#, #]|\"\"|nan|-inf"
#define TYPES "Float()|Float(#)|Float(#, #)|Long()|Long(#)|Bool(#, #, #)|Half(s0, #)|Double(u0)|ComplexFloat(#)"

bool mutate(mutation *m)
{
    static const place places[] = {
        {" : ",
         TYPES "|Float(*, #)|Float(s0 * # + #)|Tensor|Tensor[]|int|int[]|float|bool|str|NoneType|Float(#)[]|Float(#)?"},
        {" : "},
        {" = "},
        {"::"},
        {"\n  "},
        {"(", LITERALS},
        {", ", LITERALS},
        {"=", LITERALS "|{#}|{#, #}|<Tensor>"},
        {"value=", "#|{#}|{~, ~}|[#, #]|<Tensor>"},
        {"%"},
    };
    static const place sizes_and_literals[] = {
        {" : ", TYPES},      {" : "}, {"t(", "#|s0"}, {"g(", "#|s0"}, {", [", "#"}, {", ", "#|[#]|None"},
        {"value=", "#|{#}"},
    };
    return pick(m, 2) ? mutate_text(m, places, P2B_COUNT(places))
                      : mutate_text(m, sizes_and_literals, P2B_COUNT(sizes_and_literals));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    const char *path = write_input("in.ir", (slice){(const char *)data + 1, size - 1});
    p2b_job *job = job_with("random-tensors", *data & 6 ? "1" : "0");
    if ((*data & 56) == 56)
        p2b_job_set(job, "shape", "x=batch,3,8,8");
    finish(job, p2b_parse(job, path, *data & 1 ? "out.onnx" : "out.pt2"));
    return 0;
}
