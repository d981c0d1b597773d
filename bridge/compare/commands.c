/* The public functions that do work. */
#include "exporters/export.h"
#include "importers/import.h"

static void import_model(const p2b_conversion *conversion)
{
    p2b_import_model(conversion);
}

p2b_status p2b_export(p2b_job *job, const char *archive_path, const char *onnx_path)
{
    return p2b_job_run(job, p2b_export_archive, archive_path, onnx_path);
}

p2b_status p2b_import(p2b_job *job, const char *onnx_path, const char *archive_path)
{
    return p2b_job_run(job, import_model, onnx_path, archive_path);
}
