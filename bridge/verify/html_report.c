/* One page that plots the error along the graph. It has no script, and loads nothing. */
#include <math.h>

#include "bridge/platform/files.h"
#include "bridge/verify/verification.h"

enum {
    WIDTH = 960,
    HEIGHT = 320,
    LEFT = 56,
    MARGIN = 24,
    LEAST_POWER = -9,
    GREATEST_POWER = 1,
};

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<style>\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em; color: #222 }\n"
    "pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #f4f4f4; padding: 1em }\n"
    "table { border-collapse: collapse; width: 100% } td, th { text-align: left; padding: 2px 8px; overflow-wrap: "
    "anywhere }\n"
    "th, td:nth-child(-n+2), td:nth-child(4) { white-space: nowrap } tr:target { outline: 2px solid #222 }\n"
    "tr.differs { color: #b3261e } tr.first { background: #fde7e5; font-weight: bold }\n"
    "svg { width: 100% } svg text { font-size: 12px; fill: #555 } line { stroke: #ddd }\n"
    "polyline { fill: none; stroke: #aaa } circle { fill: #1a66b3 } circle.differs, circle.first { fill: #b3261e }\n"
    "line.first { stroke: #b3261e; stroke-dasharray: 4 } text.first { fill: #b3261e }\n"
    "</style>\n";

static int x_of(const p2b_verification *v, size_t layer)
{
    return LEFT + (int)((WIDTH - LEFT - MARGIN) * ((double)layer + 0.5) / (double)v->layers.count);
}

static int y_of(double error)
{
    double power = fmin(fmax(log10(error), LEAST_POWER), GREATEST_POWER);
    return MARGIN + (int)((HEIGHT - 2 * MARGIN) * (GREATEST_POWER - power) / (GREATEST_POWER - LEAST_POWER));
}

static bool is_first(const p2b_verification *v, const p2b_layer *layer)
{
    return v->divergence.value ? layer->place.value == v->divergence.value : layer->place.node == v->divergence.node;
}

static const char *class_of(const p2b_verification *v, const p2b_layer *layer)
{
    return is_first(v, layer) ? "first" : layer->agrees ? "agrees" : "differs";
}

static void write_point(const p2b_verification *v, p2b_buffer *page, size_t index)
{
    p2b_context *ctx = v->ctx;
    const p2b_layer *layer = &v->layers.at[index];
    int x = x_of(v, index);
    if (is_first(v, layer))
        p2b_append(ctx, page,
                   "<line class=\"first\" x1=\"%d\" x2=\"%d\" y1=\"%d\" y2=\"%d\"/>"
                   "<text class=\"first\" x=\"%d\" y=\"%d\" text-anchor=\"%s\">first divergence</text>\n",
                   x, x, MARGIN, HEIGHT - MARGIN, x, MARGIN - 8, x > WIDTH / 2 ? "end" : "start");
    p2b_append(ctx, page,
               "<a href=\"#layer%zu\"><circle class=\"%s\" cx=\"%d\" cy=\"%d\" r=\"%d\"><title>%s (%s): "
               "%s</title></circle></a>\n",
               index + 1, class_of(v, layer), x, y_of(layer->error), is_first(v, layer) ? 6 : 3,
               p2b_escape_markup(ctx, layer->place.node), p2b_escape_markup(ctx, layer->place.operator_name),
               p2b_write_digits(ctx, layer->error, 2));
}

static void write_plot(const p2b_verification *v, p2b_buffer *page)
{
    p2b_context *ctx = v->ctx;
    p2b_append(ctx, page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"The error of each layer\">\n", WIDTH,
               HEIGHT);
    for (int power = LEAST_POWER; power <= GREATEST_POWER; power++) {
        int y = y_of(pow(10, power));
        p2b_append(ctx, page, "<line x1=\"%d\" x2=\"%d\" y1=\"%d\" y2=\"%d\"/><text x=\"4\" y=\"%d\">%s1e%d</text>\n",
                   LEFT, WIDTH - MARGIN, y, y, y + 4,
                   power == LEAST_POWER      ? "&#8804;"
                   : power == GREATEST_POWER ? "&#8805;"
                                             : "",
                   power);
    }
    p2b_append(ctx, page, "<polyline points=\"");
    for (size_t i = 0; i < v->layers.count; i++)
        p2b_append(ctx, page, "%d,%d ", x_of(v, i), y_of(v->layers.at[i].error));
    p2b_append(ctx, page, "\"/>\n");
    for (size_t i = 0; i < v->layers.count; i++)
        write_point(v, page, i);
    p2b_append(ctx, page, "</svg>\n");
}

static void write_table(const p2b_verification *v, p2b_buffer *page)
{
    p2b_context *ctx = v->ctx;
    p2b_append(ctx, page, "<table>\n<tr><th>Layer<th>Error<th>Node in B<th>Operator<th>Module<th>Source</tr>\n");
    for (size_t i = 0; i < v->layers.count; i++) {
        const p2b_layer *layer = &v->layers.at[i];
        p2b_append(ctx, page, "<tr id=\"layer%zu\" class=\"%s\"><td>%zu<td>%s<td>%s<td>%s<td>%s<td>%s</tr>\n", i + 1,
                   class_of(v, layer), i + 1, p2b_write_digits(ctx, layer->error, 2),
                   p2b_escape_markup(ctx, layer->place.node), p2b_escape_markup(ctx, layer->place.operator_name),
                   p2b_escape_markup(ctx, layer->place.module_path), p2b_escape_markup(ctx, layer->place.source_line));
    }
    p2b_append(ctx, page, "</table>\n");
}

p2b_buffer p2b_html_report(const p2b_verification *v, const char *summary)
{
    p2b_context *ctx = v->ctx;
    p2b_buffer page = {0};
    const char *title =
        p2b_format(ctx, "%s and %s are %s", p2b_escape_markup(ctx, p2b_name_of(v->a->path)),
                   p2b_escape_markup(ctx, p2b_name_of(v->b->path)), v->problem ? "different" : "equivalent");
    p2b_append(ctx, &page, "%s<title>%s</title></head><body>\n<h1>%s</h1>\n<pre>", HEAD, title, title);
    p2b_strings lines = p2b_split(ctx, summary, '\n');
    P2B_EACH (const char *, line, lines)
        p2b_append(ctx, &page, "%s%s", line_index && *line ? "\n" : "", p2b_escape_markup(ctx, line));
    p2b_append(ctx, &page, "</pre>\n");
    if (v->layers.count) {
        p2b_append(ctx, &page,
                   "<h2>The error along the graph</h2>\n<p>At %s. Each is the norm of B's difference from A, over A's "
                   "norm.</p>\n",
                   p2b_escape_markup(ctx, (v->failed_run ? v->failed_run : v->runs.at[0])->title));
        write_plot(v, &page);
        write_table(v, &page);
    } else {
        p2b_append(ctx, &page, "<p>No inner values could be compared%s.</p>\n",
                   v->reference ? "" : ", since A did not run");
    }
    p2b_append(ctx, &page, "</body></html>\n");
    return page;
}
