#include "bridge/formats/file_kinds.h"

#include <string.h>

#include "bridge/base/text.h"

#define HOW_TO_SAVE "save one with torch.export.save(torch.export.export(model, inputs), path)"

enum {
    START_BYTES = 272
};

#define SIGNATURE(offset, bytes, kind)             \
    {                                              \
        (offset), sizeof(bytes) - 1, bytes, (kind) \
    }

/* The first row must stay so: that file starts with a length, which can look like anything. */
static const struct {
    size_t offset, length;
    const char *bytes, *kind;
} NO_MODELS[] = {
    SIGNATURE(4, "\0\0\0\0{\"", "a safetensors file, which holds no graph: " HOW_TO_SAVE),
    SIGNATURE(2, "\x8a\x0a\x6c\xfc\x9c\x46", "a torch.save checkpoint, which holds no graph: " HOW_TO_SAVE),
    SIGNATURE(0, "\x80", "a pickle, not an exported program: " HOW_TO_SAVE),
    SIGNATURE(0, "version https://git-lfs", "a Git LFS pointer, not the model: run `git lfs pull`"),
    SIGNATURE(0, "\x1f\x8b", "compressed with gzip: unpack it first"),
    SIGNATURE(257, "ustar\00000", "a tar file: unpack it first"),
    SIGNATURE(257, "ustar  \0", "a tar file: unpack it first"),
    SIGNATURE(0, "\x93NUMPY", "a NumPy file, not a model"),
    SIGNATURE(0, "<", "a web page or other text, not a model: download the raw file"),
    SIGNATURE(0, "{", "JSON text, not a model: name the .pt2 or .onnx file"),
    SIGNATURE(0, "ir_version:", "ONNX as protobuf text: save it as binary, with onnx.save"),
    SIGNATURE(4, "ORTM", "in ONNX Runtime's own format: use the .onnx file that it was made from"),
};

static const char *const WANTED[] = {"a .pt2 archive", "an ONNX model", "text"};
static const char *const READERS[] = {"`pt2bridge export` converts it", "`pt2bridge import` converts it",
                                      "`pt2bridge parse` makes a model of it"};

bool p2b_starts_like_zip(p2b_context *ctx, const p2b_file *file)
{
    char start[sizeof "PK"] = {0};
    p2b_file_read(ctx, file, 0, start, file->size < 2 ? 0 : 2);
    return p2b_same_text(start, "PK");
}

p2b_zip *p2b_open_archive_zip(p2b_context *ctx, const p2b_file *file)
{
    p2b_zip *zip = p2b_zip_open(ctx, file);
    if (!zip)
        p2b_fail(ctx, P2B_INVALID, "%s is %s", file->path,
                 p2b_starts_like_zip(ctx, file) ? "cut short or damaged: its zip directory is missing"
                                                : "not a .pt2 archive: " HOW_TO_SAVE);
    return zip;
}

bool p2b_has_entry_with(const p2b_zip *zip, const char *part)
{
    for (size_t i = 0; i < p2b_zip_count(zip); i++)
        if (strstr(p2b_zip_name(zip, i), part))
            return true;
    return false;
}

_Noreturn void p2b_fail_without_program(p2b_context *ctx, const p2b_file *file, const p2b_zip *zip)
{
    static const char *const KINDS[][2] = {
        {"aotinductor", "an AOTInductor package, which holds no graph: " HOW_TO_SAVE},
        {"archive_format", "an archive with no program in it: saving it failed"},
        {"constants.pkl", "a TorchScript module, not an exported program: " HOW_TO_SAVE},
        {"data.pkl", "a torch.save checkpoint, which holds no graph: " HOW_TO_SAVE},
        {".pt2", "a zip file around a .pt2 archive: unpack it first"},
        {".onnx", "a zip file around an ONNX model: unpack it first"},
        {".npy", "a NumPy file, not a model"},
    };
    for (size_t i = 0; i < P2B_COUNT(KINDS); i++)
        if (p2b_has_entry_with(zip, KINDS[i][0]))
            p2b_fail(ctx, P2B_INVALID, "%s is %s", file->path, KINDS[i][1]);
    p2b_fail(ctx, P2B_INVALID, "%s is a zip file, but not a .pt2 archive: " HOW_TO_SAVE, file->path);
}

static bool has_program(const p2b_zip *zip)
{
    for (size_t i = 0; i < p2b_zip_count(zip); i++) {
        const char *name = p2b_zip_name(zip, i);
        if (p2b_ends_with(name, "exported_program.json") || (strstr(name, "models") && p2b_ends_with(name, ".json")))
            return true;
    }
    return false;
}

void p2b_require_kind(p2b_context *ctx, const p2b_file *file, p2b_file_kind wanted)
{
    char start[START_BYTES + 1] = {0};
    if (!file->size)
        p2b_fail(ctx, P2B_INVALID, "%s is empty", file->path);
    p2b_file_read(ctx, file, 0, start, file->size < START_BYTES ? (size_t)file->size : START_BYTES);
    for (size_t i = 0; i < P2B_COUNT(NO_MODELS); i++)
        if (!memcmp(start + NO_MODELS[i].offset, NO_MODELS[i].bytes, NO_MODELS[i].length))
            p2b_fail(ctx, P2B_INVALID, "%s is %s", file->path, NO_MODELS[i].kind);
    p2b_file_kind found = p2b_after(start, "PK")                                          ? P2B_ARCHIVE_FILE
                          : *start == '\x08' /* the tag of ir_version */                  ? P2B_ONNX_FILE
                          : p2b_after(start, "# pt2bridge") || p2b_after(start, "graph(") ? P2B_TEXT_FILE
                                                                                          : wanted;
    if (found == wanted)
        return;
    const p2b_zip *zip = found == P2B_ARCHIVE_FILE ? p2b_open_archive_zip(ctx, file) : NULL;
    if (zip && !has_program(zip))
        p2b_fail_without_program(ctx, file, zip);
    p2b_fail(ctx, P2B_INVALID, "%s is %s, not %s: %s", file->path, WANTED[found], WANTED[wanted],
             wanted == P2B_TEXT_FILE ? "`pt2bridge print` makes text of it" : READERS[found]);
}
