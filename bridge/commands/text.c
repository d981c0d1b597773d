/* The public functions behind `print` and `parse`. */
#include <string.h>
#include <strings.h>

#include "bridge/formats/file_kinds.h"
#include "bridge/formats/onnx/read.h"
#include "bridge/formats/onnx/write.h"
#include "bridge/formats/pt2/read.h"
#include "bridge/formats/pt2/write.h"
#include "bridge/job.h"
#include "bridge/text/text.h"
#include "exporters/export.h"
#include "importers/import.h"

static void print_model(const p2b_conversion *task)
{
    p2b_context *ctx = task->ctx;
    p2b_file *file = p2b_file_open(ctx, task->source);
    if (!task->stream)
        p2b_fail(ctx, P2B_USAGE, "the stream is missing");
    bool is_whole = task->options->prints_tensors, is_archive = p2b_starts_like_zip(ctx, file);
    p2b_print_module(is_archive ? p2b_read_archive_as_saved(p2b_archive_open(ctx, file))
                                : p2b_read_onnx_as_saved(ctx, file, is_whole),
                     task->stream, is_whole);
}

p2b_status p2b_print(p2b_job *job, const char *path, FILE *stream)
{
    return p2b_job_print(job, print_model, path, stream);
}

static void parse_model(const p2b_conversion *task)
{
    const char *dot = strrchr(task->target, '.'), *suffix = dot ? dot : "";
    bool wants_onnx = !strcasecmp(suffix, ".onnx");
    if (!wants_onnx && strcasecmp(suffix, ".pt2") != 0)
        p2b_fail(task->ctx, P2B_USAGE, "the output's name must end in .pt2 or .onnx, which tells its format");
    if (p2b_same_file(task->source, task->target))
        p2b_fail(task->ctx, P2B_USAGE, "the output would replace the input");
    bool is_onnx;
    /* The text's symbols must not meet those of a conversion that follows. */
    const p2b_module *module = p2b_parse_model(p2b_context_within(task->ctx), task->source, task->options, &is_onnx);
    p2b_conversion next = *task;
    next.source = is_onnx == wants_onnx ? task->target
                                        : p2b_format(task->ctx, "%s/parsed", p2b_temporary_folder(task->ctx, NULL));
    if (is_onnx)
        p2b_write_onnx(module, NULL, next.source, &(p2b_options){0});
    else
        p2b_write_pt2(module, next.source);
    if (is_onnx && !wants_onnx)
        p2b_import_model(&next);
    if (!is_onnx && wants_onnx)
        p2b_export_archive(&next);
}

p2b_status p2b_parse(p2b_job *job, const char *text_path, const char *target)
{
    return p2b_job_run(job, parse_model, 2, text_path, target);
}
