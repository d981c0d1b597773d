/* An archive, as a bundle or as raw zip bytes, through export and the other commands that read one. */
#include "tests/fuzz/mutate.h"

#define INT "{\"as_int\": #}"
#define SIZE(text) "{\"as_expr\": {\"expr_str\": \"" text "\", \"hint\": " INT "}}"
#define SYMBOL "Symbol('s0', positive=True, integer=True)"

enum {
    OF_OPERATORS = 22 /* the first places, where a change leaves the graph's structure whole */
};

bool mutate(mutation *m)
{
    static const place places[] = {
        {"\"arg\": ", INT "|{\"as_float\": ~}|{\"as_none\": true}|{\"as_bool\": true}|{\"as_string\": \"\"}"},
        {"\"arg\": ", "{\"as_ints\": []}|{\"as_ints\": [#]}|{\"as_ints\": [#, #]}|{\"as_floats\": [~]}|"
                      "{\"as_tensors\": []}|{\"as_bools\": [true]}|{\"as_scalar_type\": #}"},
        {"\"as_int\": ", "#"},
        {"\"as_ints\": ", "[]|[#]|[#, #]|[#, #, #]"},
        {"\"as_float\": ", "~|\"NaN\"|\"Infinity\"|\"-Infinity\""},
        {"\"as_floats\": ", "[]|[~]|[~, ~]"},
        {"\"as_bool\": ", "true|false"},
        {"\"as_string\": "},
        {"\"as_tensors\": "},
        {"\"as_optional_tensors\": "},
        {"\"as_sym_ints\": "},
        {"\"as_name\": "},
        {"\"dtype\": ", "1|2|3|4|5|6|7|8|9|10|11|12|13|28|29|30|33|34|35"},
        {"\"dtype\": ", "5|7|10|12"},
        {"\"sizes\": ", "[]|[" INT "]|[" INT ", " INT "]|[" INT ", " INT ", " INT "]"},
        {"\"sizes\": "},
        {"\"sizes\": "},
        {"\"sizes\": [", INT "|" SIZE(SYMBOL) "|" SIZE("Symbol('u0', integer=True)")},
        {"\"strides\": "},
        {"\"storage_offset\": "},
        {"\"expr_str\": ",
         "\"Integer(#)\"|\"Float(~)\"|\"Mul(Integer(#), " SYMBOL ")\"|\"Add(Integer(#), " SYMBOL ")\""},
        {"\"target\": "},
        {"\"as_tensor\": "},
        {"\"as_graph\": "},
        {"\"inputs\": "},
        {"\"outputs\": "},
        {"\"nodes\": "},
        {"\"input_specs\": "},
        {"\"output_specs\": "},
        {"\"range_constraints\": "},
        {"\"in_spec\": "},
        {"\"out_spec\": "},
        {"\": ", "#|null|[]|{}|\"\"|true"},
    };
    size_t count = pick(m, 4) ? OF_OPERATORS : P2B_COUNT(places);
    if (*m->at != '\n' || !mutate_text(m, places, count))
        return false;
    if (pick(m, 32))
        match_lengths(m, "\"sizes\": ", "\"strides\": ");
    return true;
}

static void export_with(const char *path, const char *option, const char *value)
{
    p2b_job *job = job_with(option, value);
    finish(job, p2b_export(job, path, "out.onnx"));
}

static void upgrade(const char *path)
{
    p2b_job *job = job_with(NULL, NULL);
    finish(job, p2b_upgrade(job, path, "out.pt2"));
}

static void read_archive(p2b_context *ctx, slice input)
{
    static const char *const FLAGS[][2] = {{"fold-limit", "0"},      {"target", "onnxruntime"}, {"target", "tract"},
                                           {"precision", "float16"}, {"precision", "float32"},  {"quantize", "int4"},
                                           {"quantize", "int8"}};
    int choice = *input.at & 31;
    const char *path = write_input("in.pt2", zip_of_bundle(ctx, (slice){input.at + 1, input.size - 1}));
    if (choice < 15)
        export_with(path, "opset", p2b_format(ctx, "%d", 13 + choice));
    else if (choice < 17)
        print_model(path, choice & 1);
    else if (choice < 19)
        inspect_model(path, choice & 1);
    else if (choice == 19)
        upgrade(path);
    else if (choice == 20)
        diff_models(path, path);
    else if (choice < 23)
        export_with(path, "weights", choice & 1 ? "file" : "archive");
    else if (choice < 23 + (int)P2B_COUNT(FLAGS))
        export_with(path, FLAGS[choice - 23][0], FLAGS[choice - 23][1]);
    else
        export_with(path, NULL, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size)
        run_guarded(read_archive, (slice){(const char *)data, size});
    return 0;
}
