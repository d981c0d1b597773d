/* The public functions behind `print` and `parse`. */
#include <string.h>
#include <strings.h>

#include "bridge/formats/file_kinds.h"
#include "bridge/job.h"
#include "bridge/text/forms.h"
#include "exporters/export.h"
#include "importers/import.h"

static void print_model(const p2b_conversion *task)
{
    p2b_context *ctx = task->ctx;
    p2b_file *file = p2b_file_open(ctx, task->source);
    if (!task->stream)
        p2b_fail(ctx, P2B_USAGE, "the stream is missing");
    bool is_whole = task->options->prints_tensors, is_archive = p2b_starts_like_zip(ctx, file);
    p2b_print_text(
        ctx, is_archive ? p2b_text_of_archive(p2b_archive_open(ctx, file)) : p2b_text_of_onnx(ctx, file, is_whole),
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
    /* The text's symbols must not meet those of a conversion that follows. */
    p2b_source *source = p2b_open_source(p2b_context_within(task->ctx), task->source);
    source->draws_random = task->options->draws_random;
    source->seed = (uint64_t)task->options->seed;
    const p2b_text_block *graph = p2b_parse_text(source);
    bool is_onnx = p2b_only_primitive(source, graph, "Model"),
         is_script = !is_onnx && !source->has_header && !p2b_only_primitive(source, graph, "Program");
    if (!is_script && task->options->shapes.count)
        p2b_fail(task->ctx, P2B_USAGE, "--shape is for TorchScript's graphs; this text states its own types");
    p2b_conversion next = *task;
    next.source = is_onnx == wants_onnx ? task->target
                                        : p2b_format(task->ctx, "%s/parsed", p2b_temporary_folder(task->ctx, NULL));
    if (is_onnx)
        p2b_build_onnx(source, graph, next.source);
    else
        p2b_build_archive(source, is_script ? p2b_text_of_script(source, graph, task->options) : graph, next.source);
    if (is_onnx && !wants_onnx)
        p2b_import_model(&next);
    if (!is_onnx && wants_onnx)
        p2b_export_archive(&next);
}

p2b_status p2b_parse(p2b_job *job, const char *text_path, const char *target)
{
    return p2b_job_run(job, parse_model, 2, text_path, target);
}
