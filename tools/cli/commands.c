#include "tools/cli/commands.h"

static const struct option EXPORT_FLAGS[] = {
    {"output", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {"opset", required_argument, NULL, LIBRARY_OPTION},
    {"rules", required_argument, NULL, LIBRARY_OPTION},
    {"weights", required_argument, NULL, LIBRARY_OPTION},
    {"fold-limit", required_argument, NULL, LIBRARY_OPTION},
    {"input-names", required_argument, NULL, LIBRARY_OPTION},
    {"output-names", required_argument, NULL, LIBRARY_OPTION},
    {"dim-name", required_argument, NULL, LIBRARY_OPTION},
    {"assume-valid-inputs", no_argument, NULL, LIBRARY_OPTION},
    {"verify", no_argument, NULL, LIBRARY_OPTION},
    {"python", required_argument, NULL, LIBRARY_OPTION},
    {"preload", required_argument, NULL, LIBRARY_OPTION},
    {0},
};

static const char EXPORT_HELP[] =
    "Usage: pt2bridge export IN.pt2 -o OUT.onnx [flags]\n"
    "\n"
    "Converts an archive of torch.export.save to ONNX. The initializers are the state dict.\n"
    "\n"
    "  -o, --output FILE           The model to write; - is standard output\n"
    "  --opset N                   Exactly this opset, from 13 to 27. Default: 18, or higher where\n"
    "                              an operator needs it\n"
    "  --rules FILE                An ONNX model whose local functions define operators by name,\n"
    "                              such as mylib::my_op or aten.histc.default\n"
    "  --weights inline|file|archive\n"
    "                              In the model, in OUT.onnx.data, or left in IN.pt2, which must be\n"
    "                              in the same folder. Default: inline below 2 GiB, else file\n"
    "  --fold-limit BYTES          Largest tensor that folding may create. Default 16384; 0 is off\n"
    "  --input-names A,B           Names for the inputs\n"
    "  --output-names A,B          Names for the outputs\n"
    "  --dim-name INPUT:AXIS=NAME  A name for a dynamic size; may be repeated\n"
    "  --assume-valid-inputs       Promise inputs that PyTorch accepts, with no NaN. Leaves out the\n"
    "                              run-time checks and the care for NaN\n"
    "  --verify                    Keep the result only if it passes `verify`; takes --python and --preload\n"
    "\n"
    "Example:\n"
    "  pt2bridge export model.pt2 -o model.onnx --input-names image --dim-name image:0=batch\n";

static const struct option IMPORT_FLAGS[] = {
    {"output", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {"dim", required_argument, NULL, LIBRARY_OPTION},
    {"shape", required_argument, NULL, LIBRARY_OPTION},
    {"verify", no_argument, NULL, LIBRARY_OPTION},
    {"python", required_argument, NULL, LIBRARY_OPTION},
    {"preload", required_argument, NULL, LIBRARY_OPTION},
    {0},
};

static const char IMPORT_HELP[] =
    "Usage: pt2bridge import IN.onnx -o OUT.pt2 [flags]\n"
    "\n"
    "Converts an ONNX model to an archive that torch.export.load opens.\n"
    "\n"
    "  -o, --output FILE        The archive to write; - is standard output\n"
    "  --dim NAME=N             Fix a dynamic size; may be repeated\n"
    "  --dim NAME=MIN..MAX      Bound it. Default: it stays dynamic\n"
    "  --shape INPUT=2,3,batch  An input's shape, where the model lacks one; may be repeated\n"
    "  --verify                 Keep the result only if it passes `verify`; takes --python and --preload\n"
    "\n"
    "Example:\n"
    "  pt2bridge import model.onnx -o model.pt2 --dim batch=1..64\n";

static const struct option UPGRADE_FLAGS[] = {
    {"output", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static const char UPGRADE_HELP[] =
    "Usage: pt2bridge upgrade OLD.pt2 -o NEW.pt2\n"
    "\n"
    "Rewrites an archive of PyTorch 2.1 or later in today's layout, with the same graph, state dict and\n"
    "extra files.\n"
    "\n"
    "Example:\n"
    "  pt2bridge upgrade saved-by-2.4.pt2 -o model.pt2\n";

static const struct option VERIFY_FLAGS[] = {
    {"help", no_argument, NULL, 'h'},
    {"inputs", required_argument, NULL, LIBRARY_OPTION},
    {"seed", required_argument, NULL, LIBRARY_OPTION},
    {"dim", required_argument, NULL, LIBRARY_OPTION},
    {"shape", required_argument, NULL, LIBRARY_OPTION},
    {"rtol", required_argument, NULL, LIBRARY_OPTION},
    {"atol", required_argument, NULL, LIBRARY_OPTION},
    {"record", required_argument, NULL, LIBRARY_OPTION},
    {"json", required_argument, NULL, LIBRARY_OPTION},
    {"junit", required_argument, NULL, LIBRARY_OPTION},
    {"python", required_argument, NULL, LIBRARY_OPTION},
    {"preload", required_argument, NULL, LIBRARY_OPTION},
    {"runner", required_argument, NULL, LIBRARY_OPTION},
    {"timeout", required_argument, NULL, LIBRARY_OPTION},
    {0},
};

static const char VERIFY_HELP[] =
    "Usage: pt2bridge verify A B [flags]\n"
    "\n"
    "Runs both models and compares their outputs. A is the reference: an archive, an ONNX model or a\n"
    "recording. Exit 0 if they are equivalent, and 1 if not. It runs the models, so trust them first.\n"
    "\n"
    "  --inputs FILE.npz        Use these inputs, under A's names, in place of generated ones\n"
    "  --seed N                 For the generated inputs. Default 0\n"
    "  --dim NAME=N             Fix a dynamic size, or bound it with NAME=MIN..MAX; may be repeated\n"
    "  --shape INPUT=2,3,batch  An input's shape, where an ONNX model lacks one; may be repeated\n"
    "  --rtol X, --atol X       Tolerances, for all outputs or as OUTPUT=X. Default: by dtype and scale\n"
    "  --record FILE.npz        Save the inputs and A's outputs. B may then be left out\n"
    "  --json FILE              Write a report as JSON; - is standard output\n"
    "  --junit FILE             Write a report as JUnit XML\n"
    "  --python EXE             Has PyTorch and ONNX Runtime. Default: $PT2BRIDGE_PYTHON, else python3\n"
    "  --preload MODULE         Import this first, for a model's custom operators\n"
    "  --runner COMMAND         Run B with another runtime; the manual has the protocol\n"
    "  --timeout SECONDS        For each answer of a runner. Default: 120, and more for large models\n"
    "\n"
    "Example:\n"
    "  pt2bridge verify model.pt2 model.onnx --junit report.xml\n";

static const struct option DIFF_FLAGS[] = {
    {"help", no_argument, NULL, 'h'},
    {"keys-only", no_argument, NULL, LIBRARY_OPTION},
    {"json", no_argument, NULL, FORMAT_OPTION},
    {0},
};

static const char DIFF_HELP[] =
    "Usage: pt2bridge diff A B [flags]\n"
    "\n"
    "Compares the inputs, outputs, ranges and state dicts of two models of either format, without running\n"
    "them. Exit 0 if there is no difference, and 1 if there is.\n"
    "\n"
    "  --keys-only  Compare only the state dicts' keys\n"
    "  --json       Print the differences as JSON\n"
    "\n"
    "Example:\n"
    "  pt2bridge diff released.onnx model.pt2 --keys-only\n";

static const struct option INSPECT_FLAGS[] = {
    {"help", no_argument, NULL, 'h'},
    {"json", no_argument, NULL, FORMAT_OPTION},
    {0},
};

static const char INSPECT_HELP[] =
    "Usage: pt2bridge inspect FILE [--json]\n"
    "\n"
    "Prints a model's inputs, outputs, ranges, weights and operators, and those that could not be converted.\n"
    "\n"
    "Example:\n"
    "  pt2bridge inspect model.pt2 --json\n";

static const struct option OPS_FLAGS[] = {
    {"help", no_argument, NULL, 'h'},
    {"json", no_argument, NULL, FORMAT_OPTION},
    {"markdown", no_argument, NULL, FORMAT_OPTION},
    {0},
};

static const char OPS_HELP[] = "Usage: pt2bridge ops [--json | --markdown]\n"
                               "\n"
                               "Lists the supported operators of each direction, with their limits.\n"
                               "\n"
                               "Example:\n"
                               "  pt2bridge ops | grep -i pool\n";

static const struct option PRINT_FLAGS[] = {
    {"help", no_argument, NULL, 'h'},
    {"tensors", no_argument, NULL, LIBRARY_OPTION},
    {0},
};

static const char PRINT_HELP[] = "Usage: pt2bridge print FILE [--tensors]\n"
                                 "\n"
                                 "Prints the graph of an archive or an ONNX model, in TorchScript's syntax.\n"
                                 "\n"
                                 "  --tensors  Write every value, so that `parse` gives the model back\n"
                                 "\n"
                                 "Example:\n"
                                 "  pt2bridge print model.pt2 --tensors > model.ir\n";

static const struct option PARSE_FLAGS[] = {
    {"output", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {"random-tensors", no_argument, NULL, LIBRARY_OPTION},
    {"seed", required_argument, NULL, LIBRARY_OPTION},
    {"shape", required_argument, NULL, LIBRARY_OPTION},
    {0},
};

static const char PARSE_HELP[] =
    "Usage: pt2bridge parse FILE.ir -o OUT [flags]\n"
    "\n"
    "Reads the text of `print`, or a frozen graph as TorchScript prints it.\n"
    "\n"
    "  -o, --output FILE        The model to write, whose name ends in .pt2 or .onnx\n"
    "  --random-tensors         Give random values to the tensors that the text leaves out\n"
    "  --seed N                 For those values. Default 0\n"
    "  --shape INPUT=2,3,batch  The shape of a bare Tensor input. INPUT=int64:2,8 gives a dtype too\n"
    "\n"
    "Example:\n"
    "  pt2bridge parse dump.ir -o model.onnx --random-tensors --shape x=1,3,224,224\n";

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
    {"export", "Convert a .pt2 archive to ONNX", EXPORT_HELP, EXPORT_FLAGS, 1, 1, p2b_export},
    {"import", "Convert an ONNX model to a .pt2 archive", IMPORT_HELP, IMPORT_FLAGS, 1, 1, p2b_import},
    {"upgrade", "Rewrite an old archive in today's layout", UPGRADE_HELP, UPGRADE_FLAGS, 1, 1, p2b_upgrade},
    {"verify", "Run two models, and compare their outputs", VERIFY_HELP, VERIFY_FLAGS, 1, 2, p2b_verify},
    {"diff", "Compare two models without running them", DIFF_HELP, DIFF_FLAGS, 2, 2, p2b_diff},
    {"inspect", "Print a summary of a model", INSPECT_HELP, INSPECT_FLAGS, 1, 1, inspect},
    {"print", "Print a model's graph as text", PRINT_HELP, PRINT_FLAGS, 1, 1, print},
    {"parse", "Make a model from such a text, or from TorchScript's", PARSE_HELP, PARSE_FLAGS, 1, 1, p2b_parse},
    {"ops", "List the supported operators", OPS_HELP, OPS_FLAGS, 0, 0, list_operators},
    {0},
};
