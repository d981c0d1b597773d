/* Lists the supported operators, from the rule tables. */
#include <stdlib.h>
#include <string.h>

#include "bridge/containers/json_write.h"
#include "exporters/export.h"
#include "importers/import.h"

static int by_name(const void *first, const void *second)
{
    return strcmp(((const p2b_support *)first)->name, ((const p2b_support *)second)->name);
}

/* Returns the rows as JSON, which stays empty in another format. */
static p2b_json list_direction(const p2b_conversion *task, const char *title, p2b_supports rows)
{
    p2b_context *ctx = task->ctx;
    p2b_buffer *text = &task->outcome->text;
    p2b_json json = {0};
    p2b_report_format format = task->options->format;
    qsort(rows.at, rows.count, sizeof *rows.at, by_name);
    p2b_append(ctx, text,
               format == P2B_AS_MARKDOWN ? "%s## %s (%zu)\n\n| Operator | Limits |\n| --- | --- |\n" : "%s%s (%zu)\n",
               text->count ? "\n" : "", title, rows.count);
    for (size_t i = 0; i < rows.count; i++) {
        const char *name = rows.at[i].name, *limits = rows.at[i].limits;
        if (format == P2B_AS_JSON)
            p2b_json_add(ctx, &json, "{operator:%s limits:%s}", name, limits);
        else if (format == P2B_AS_MARKDOWN)
            p2b_append(ctx, text, "| `%s` | %s%s|\n", name, limits ? limits : "", limits ? " " : "");
        else
            p2b_append(ctx, text, "  %s%s%s\n", name, limits ? ": " : "", limits ? limits : "");
    }
    return json;
}

static void list_operators(const p2b_conversion *task)
{
    p2b_context *ctx = task->ctx;
    p2b_json exported = list_direction(task, "Export: PyTorch operators", p2b_exported_operators(ctx));
    p2b_json imported = list_direction(task, "Import: ONNX operators", p2b_imported_operators(ctx));
    if (task->options->format == P2B_AS_JSON)
        task->outcome->text = p2b_json_line(ctx, p2b_json_new(ctx, "{export:[%p] import:[%p]}", &exported, &imported));
}

p2b_status p2b_operators(p2b_job *job)
{
    return p2b_job_run(job, list_operators, 0, NULL, NULL);
}
