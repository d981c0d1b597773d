#include "bridge/formats/file_kinds.h"

#include <string.h>

#include "bridge/formats/archive.h"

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
    SIGNATURE(4, "\0\0\0\0{\"", "a safetensors file, which holds no graph: " P2B_HOW_TO_SAVE),
    SIGNATURE(2, "\x8a\x0a\x6c\xfc\x9c\x46", "a torch.save checkpoint, which holds no graph: " P2B_HOW_TO_SAVE),
    SIGNATURE(0, "\x80", "a pickle, not an exported program: " P2B_HOW_TO_SAVE),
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

static _Noreturn void fail_other_command(p2b_context *ctx, const p2b_file *file, p2b_file_kind found,
                                         p2b_file_kind wanted)
{
    static const char *const READERS[] = {"`pt2bridge export` converts it", "`pt2bridge import` converts it",
                                          "`pt2bridge parse` makes a model of it"};
    p2b_fail(ctx, P2B_INVALID, "%s is %s, not %s: %s", file->path, WANTED[found], WANTED[wanted],
             wanted == P2B_TEXT_FILE ? "`pt2bridge print` makes text of it" : READERS[found]);
}

bool p2b_starts_like_zip(p2b_context *ctx, const p2b_file *file)
{
    char start[sizeof "PK"] = {0};
    p2b_file_read(ctx, file, 0, start, file->size < 2 ? 0 : 2);
    return p2b_same_text(start, "PK");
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
    if (found == P2B_ARCHIVE_FILE) /* it names the other kinds of zip file */
        p2b_archive_open(ctx, file);
    fail_other_command(ctx, file, found, wanted);
}
