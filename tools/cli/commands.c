#include "tools/cli/commands.h"

static p2b_status print(p2b_job *job, const char *path, const char *nothing)
{
    (void)nothing;
    return p2b_print(job, path, stdout);
}

static p2b_status inspect(p2b_job *job, const char *path, const char *nothing)
{
    (void)nothing;
    return p2b_inspect(job, path);
}

static p2b_status list_operators(p2b_job *job, const char *nothing, const char *nothing_either)
{
    (void)nothing;
    (void)nothing_either;
    return p2b_operators(job);
}

const command COMMANDS[] = {
    {"export", "IN.pt2 -o OUT.onnx [flags]", 1, 1, p2b_export, "Convert a .pt2 archive to ONNX",
     "Converts an archive of torch.export.save to ONNX. The initializers are the state dict.",
     "model.pt2 -o model.onnx --input-names image --dim-name image:0=batch",
     "The model to write; - is standard output"},
    {"import", "IN.onnx -o OUT.pt2 [flags]", 1, 1, p2b_import, "Convert an ONNX model to a .pt2 archive",
     "Converts an ONNX model to an archive that torch.export.load opens. Dynamic sizes stay dynamic.",
     "model.onnx -o model.pt2 --dim batch=1..64", "The archive to write; - is standard output"},
    {"upgrade", "OLD.pt2 -o NEW.pt2", 1, 1, p2b_upgrade, "Rewrite an old archive in today's layout",
     "Rewrites an archive of PyTorch 2.1 or later in today's layout, with the same graph, state dict and extra files.",
     "saved-by-2.4.pt2 -o model.pt2", "The archive to write; - is standard output"},
    {"verify", "A B [flags]", 1, 2, p2b_verify, "Run two models, and compare their outputs",
     "Runs both models and compares their outputs. A is the reference: an archive, an ONNX model or a recording. "
     "Exit 0 if they are equivalent, and 1 if not. It runs the models, so trust them first.",
     "model.pt2 model.onnx --junit report.xml"},
    {"diff", "A B [flags]", 2, 2, p2b_diff, "Compare two models without running them",
     "Compares the inputs, outputs, ranges and state dicts of two models of either format, without running them. "
     "Exit 0 if there is no difference, and 1 if there is.",
     "released.onnx model.pt2 --keys-only"},
    {"inspect", "FILE [flags]", 1, 1, inspect, "Print a summary of a model",
     "Prints a model's inputs, outputs, ranges, weights and operators, and those that could not be converted.",
     "model.pt2 --json"},
    {"print", "FILE [flags]", 1, 1, print, "Print a model's graph as text",
     "Prints the graph of an archive or an ONNX model, in TorchScript's syntax.", "model.pt2 --tensors > model.ir"},
    {"parse", "FILE.ir -o OUT [flags]", 1, 1, p2b_parse, "Make a model from such a text, or from TorchScript's",
     "Reads the text of `print`, or a frozen graph as TorchScript prints it.",
     "dump.ir -o model.onnx --random-tensors --shape x=1,3,224,224",
     "The model to write, whose name ends in .pt2 or .onnx"},
    {"ops", "[flags]", 0, 0, list_operators, "List the supported operators",
     "Lists the supported operators of each direction, with their limits.", "| grep -i pool"},
    {0},
};
