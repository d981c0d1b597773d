/* Each layer's error, worst first. */
#include <stdlib.h>
#include <string.h>

#include "bridge/base/report.h"
#include "exporters/quantize/quantize.h"

typedef struct {
    const char *key;
    int64_t error; /* in millionths, so that the order in which threads summed does not show */
    int64_t bytes;
} line;

static int by_error(const void *first, const void *second)
{
    const line *a = first, *b = second;
    return a->error != b->error ? (a->error < b->error) - (a->error > b->error) : strcmp(a->key, b->key);
}

static line line_of(const p2b_matrix *matrix)
{
    const p2b_quantized *q = matrix->quantized;
    p2b_loss loss = q->tiling.loss;
    return (line){matrix->weight->sources.count ? matrix->weight->sources.at[0] : matrix->weight->key,
                  loss.error > 0 && isnormal(loss.signal) ? llround(1e6 * sqrt(loss.error / loss.signal)) : 0,
                  p2b_tensor_bytes(q->codes) + p2b_tensor_bytes(q->scales) +
                      (q->zeros ? p2b_tensor_bytes(q->zeros) : 0)};
}

void p2b_report_quantization(const p2b_exporter *exporter, p2b_buffer *text)
{
    p2b_context *ctx = exporter->module->ctx;
    P2B_VECTOR(line) lines = {0};
    double all_bytes = 0, quantized_bytes = 0;
    P2B_EACH (p2b_matrix *, matrix, exporter->matrices->all)
        if (matrix->quantized)
            P2B_PUSH(ctx, lines, line_of(matrix));
    if (!lines.count)
        return;
    qsort(lines.at, lines.count, sizeof *lines.at, by_error);
    p2b_append(ctx, text, " error  weight\n");
    for (const line *at = lines.at; at < lines.at + lines.count; at++) {
        int64_t shown = (at->error + 50) / 100;
        p2b_add_line(ctx, text, p2b_format(ctx, "%d.%04d  %s", (int)(shown / 10000), (int)(shown % 10000), at->key));
        quantized_bytes += (double)at->bytes;
    }
    P2B_EACH (p2b_weight *, weight, exporter->module->weights)
        all_bytes += weight->tied_to ? 0 : (double)p2b_tensor_bytes(weight->value->tensor);
    p2b_add_line(
        ctx, text,
        p2b_format(ctx,
                   "Errors are relative to the weight's norm. What is not quantized takes %d%% of the weights' bytes.",
                   (int)lround(100 * (1 - quantized_bytes / all_bytes))));
}
