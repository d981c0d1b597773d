/* The public functions that write a model: export, import and upgrade. */
#include "bridge/base/destination.h"
#include "bridge/base/output.h"
#include "bridge/base/report.h"
#include "bridge/formats/onnx/external_data.h"
#include "bridge/formats/pt2/upgrade.h"
#include "bridge/formats/python/write.h"
#include "bridge/verify/model.h"
#include "bridge/verify/verify.h"
#include "exporters/export.h"
#include "importers/import.h"

static void import_model(const p2b_conversion *conversion)
{
    p2b_import_model(conversion);
}

static void require_other_file(const p2b_conversion *task)
{
    if (p2b_same_file(task->source, task->target))
        p2b_fail(task->ctx, P2B_USAGE, "the output %s would replace the input", task->target);
}

static void remove_file(void *path)
{
    p2b_remove_file(path);
}

/* Where the result lies while it is verified: hidden from others, and where its weights can be found. */
static const char *place_draft(const p2b_conversion *task, bool needs_archive)
{
    p2b_context *ctx = task->ctx;
    p2b_destination place = p2b_destination_of(ctx, task->target);
    if (needs_archive)
        p2b_archive_location(ctx, task->source, task->target);
    const char *folder = p2b_temporary_folder(ctx, place.is_stream ? NULL : place.target);
    if (!needs_archive)
        return p2b_format(ctx, "%s/%s", folder, place.is_stream ? "model" : p2b_name_of(place.target));
    char *draft = p2b_format(ctx, "%s.onnx", folder);
    p2b_on_close(ctx, remove_file, draft);
    P2B_COMMIT(p2b_output_create_part(ctx, draft, 0, task->target)); /* the result will keep this file's readers */
    return draft;
}

static void verify_draft(p2b_conversion drafting, p2b_runtime target)
{
    p2b_options options = *drafting.options;
    if (target == P2B_TENSORRT)
        P2B_LINE(drafting.ctx, &drafting.outcome->text, "%s", "ONNX Runtime stands in for TensorRT.");
    options.runtime = target == P2B_TENSORRT || options.runner ? P2B_ANY_RUNTIME : target;
    drafting.options = &options;
    p2b_verify_models(&drafting);
}

/* With --verify, the result gets its name only if it passes. */
static void convert(const p2b_conversion *task, void (*write)(const p2b_conversion *))
{
    p2b_context *ctx = task->ctx;
    p2b_conversion drafting = *task;
    require_other_file(task);
    if (!task->options->verifies) {
        write(task);
        return;
    }
    drafting.target = place_draft(task, write == p2b_export_archive && task->options->weights == P2B_WEIGHTS_ARCHIVE);
    write(&drafting);
    const char *drafted_data = p2b_data_path(ctx, drafting.target);
    p2b_data_files files = p2b_exists(drafted_data) ? p2b_data_files_of(ctx, task->target) : (p2b_data_files){0};
    p2b_output *model = p2b_output_adopt(ctx, task->target, drafting.target, NULL);
    p2b_output *data = files.path ? p2b_output_adopt(ctx, files.path, drafted_data, task->target) : NULL;
    verify_draft(drafting, write == p2b_export_archive ? task->options->target : P2B_ANY_RUNTIME);
    if (task->outcome->differs)
        return;
    p2b_output *copy = files.copy ? p2b_output_copy(ctx, files.copy, data) : NULL;
    P2B_COMMIT(model, data, copy);
}

/* A stream takes one file. */
static void export_to_file(const p2b_conversion *task)
{
    p2b_options options = *task->options;
    p2b_conversion settled = *task;
    if (!options.weights && p2b_optimizes(&options) && !p2b_destination_of(task->ctx, task->target).is_stream)
        options.weights = P2B_WEIGHTS_FOR_LOADING;
    settled.options = &options;
    convert(&settled, p2b_export_archive);
}

static void export_task(const p2b_conversion *task)
{
    if (task->options->dump_after && (task->target || task->options->verifies))
        p2b_fail(task->ctx, P2B_USAGE, "--dump-after writes no file, so it takes neither -o nor --verify");
    if (task->options->dump_after)
        p2b_print_to_outcome(task, p2b_export_archive);
    else if (task->target && *task->target)
        export_to_file(task);
    else
        p2b_fail(task->ctx, P2B_USAGE, "a path is missing or empty");
}

static void import_task(const p2b_conversion *task)
{
    if (p2b_is_source_path(task->target) && task->options->verifies)
        p2b_fail(task->ctx, P2B_USAGE, "--verify runs no source file; import to a .pt2 archive to verify the graph");
    convert(task, import_model);
}

p2b_status p2b_export(p2b_job *job, const char *archive_path, const char *onnx_path)
{
    return p2b_job_run(job, export_task, 1, archive_path, onnx_path);
}

p2b_status p2b_import(p2b_job *job, const char *onnx_path, const char *archive_path)
{
    return p2b_job_run(job, import_task, 2, onnx_path, archive_path);
}

static void upgrade_task(const p2b_conversion *task)
{
    require_other_file(task);
    p2b_upgrade_archive(task);
}

p2b_status p2b_upgrade(p2b_job *job, const char *old_path, const char *new_path)
{
    return p2b_job_run(job, upgrade_task, 2, old_path, new_path);
}
