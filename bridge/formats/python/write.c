/* The frame of the source file, and its two outputs. */
#include "bridge/formats/python/write.h"

#include <string.h>

#include "bridge/formats/python/writer.h"
#include "bridge/formats/safetensors/checkpoint.h"

static const char LOADER[] =
    "\n\ndef read_tensors(path):\n"
    "    \"\"\"The tensors of a safetensors file, mapped into memory.\"\"\"\n"
    "    with open(path, \"rb\") as file:\n"
    "        header = json.loads(file.read(int.from_bytes(file.read(8), \"little\")))\n"
    "        start = file.tell()\n"
    "    header.pop(\"__metadata__\", None)\n"
    "    data = torch.from_file(str(path), size=Path(path).stat().st_size, dtype=torch.uint8)[start:]\n"
    "    return {\n"
    "        key: data[slice(*entry[\"data_offsets\"])].view(DTYPES[entry[\"dtype\"]]).reshape(entry[\"shape\"])\n"
    "        for key, entry in header.items()\n"
    "    }\n"
    "\n\ndef load(path=WEIGHTS):\n"
    "    \"\"\"The model with its weights, in evaluation mode.\"\"\"\n"
    "    model, tensors = Model(%s), read_tensors(path)\n"
    "    model.load_state_dict({key: tensors[%s] for key in model.state_dict()})\n"
    "    return model.eval()\n";

static const char CONSTANTS[] = "        tensors = read_tensors(path)\n"
                                "        for key in CONSTANTS:\n"
                                "            self.get_buffer(key).copy_(tensors[key])\n";

bool p2b_is_source_path(const char *path)
{
    return path && p2b_ends_with(path, ".py");
}

static void write_table(p2b_context *ctx, p2b_buffer *text, const char *name, p2b_strings rows, const char *brackets)
{
    if (!rows.count && !p2b_same_text(name, "DTYPES"))
        return;
    p2b_append(ctx, text, "%s = %c\n", name, brackets[0]);
    P2B_EACH (const char *, row, rows)
        p2b_append(ctx, text, "    %s,\n", row);
    p2b_append(ctx, text, "%c\n", brackets[1]);
}

static const char *pair(p2b_context *ctx, const char *key, const char *value)
{
    return p2b_format(ctx, "%s: %s", p2b_python_string(ctx, key), p2b_python_string(ctx, value));
}

typedef struct {
    p2b_checkpoint stored;
    p2b_strings dtypes, tied, constants, properties;
} tables;

static tables make_tables(const p2b_python *py)
{
    p2b_context *ctx = py->ctx;
    tables made = {{.tensors = p2b_map_new(ctx)}};
    bool is_listed[P2B_DTYPE_COUNT] = {0};
    P2B_EACH (p2b_part *, part, py->tensors) {
        p2b_dtype dtype = part->tensor->dtype;
        if (part->tied_to && part->kind <= P2B_BUFFER)
            P2B_PUSH(ctx, made.tied, pair(ctx, part->key, part->tied_to->key));
        if (part->tied_to || p2b_is_spelled_out(part))
            continue;
        if (part->kind > P2B_BUFFER)
            P2B_PUSH(ctx, made.constants, p2b_python_string(ctx, part->key));
        if (!is_listed[dtype])
            P2B_PUSH(ctx, made.dtypes,
                     p2b_format(ctx, "\"%s\": torch.%s", p2b_safetensors_dtype(ctx, dtype), p2b_dtypes[dtype].name));
        is_listed[dtype] = true;
        P2B_PUSH(ctx, made.stored.keys, part->key);
        p2b_map_put(made.stored.tensors, part->key, part->tensor);
    }
    P2B_EACH (p2b_property *, property, py->module->properties)
        P2B_PUSH(ctx, made.properties, pair(ctx, property->key, property->value));
    return made;
}

void p2b_write_python(p2b_module *module, const char *path, bool keeps_keys, int threads)
{
    p2b_context *ctx = module->ctx;
    p2b_python py = {ctx, module, keeps_keys, p2b_new_root(ctx), .parts = p2b_map_new(ctx), .layers = p2b_map_new(ctx)};
    p2b_buffer text = {0}, classes = {0}, members = {0};
    p2b_skip_idle_steps(&py);
    p2b_find_layers(&py);
    const char *forward = p2b_write_forward(&py);
    p2b_write_classes(&py, &classes, &members);
    tables made = make_tables(&py);
    bool has_constants = made.constants.count;
    p2b_append(ctx, &text,
               "\"\"\"A model that pt2bridge imported from ONNX. load() returns it with its weights.\"\"\"\n\n"
               "import json\n%sfrom pathlib import Path\n\nimport torch\n%sfrom torch import nn\n\n"
               "WEIGHTS = Path(__file__).with_suffix(\".safetensors\")\n",
               py.draft->uses_math ? "import math\n" : "",
               py.draft->uses_functional ? "import torch.nn.functional as F\n" : "");
    write_table(ctx, &text, "DTYPES", made.dtypes, "{}");
    write_table(ctx, &text, "TIED", made.tied, "{}");
    write_table(ctx, &text, "CONSTANTS", made.constants, "[]");
    write_table(ctx, &text, "METADATA", made.properties, "{}");
    p2b_append(ctx, &text, "\n\n%sclass Model(nn.Module):\n    def __init__(self%s):\n%s%s\n%s",
               classes.at ? classes.at : "", has_constants ? ", path=WEIGHTS" : "", members.at,
               has_constants ? CONSTANTS : "", forward);
    p2b_append(ctx, &text, LOADER, has_constants ? "path" : "", made.tied.count ? "TIED.get(key, key)" : "key");
    made.stored.path = p2b_format(ctx, "%.*s.safetensors", (int)(strlen(path) - strlen(".py")), path);
    p2b_output *weights = p2b_write_checkpoint(ctx, &made.stored, threads);
    P2B_COMMIT(p2b_output_of_text(ctx, path, text), weights);
}
