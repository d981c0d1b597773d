/* Copies a program's JSON, and rewrites what PyTorch spells differently by now. Operators are not looked at. */
#include "bridge/formats/pt2/legacy.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/ir/sym_text.h"

#define OPEN_END (INT64_MAX - 1)

/* PyTorch 2.1 called the sizes that depend on data iN. */
p2b_sym *p2b_read_old_expression(p2b_copier *c, p2b_span string)
{
    char *text = (char *)p2b_span_text(c->ctx, string);
    for (char *at = text; c->major == P2B_OLDEST_SCHEMA && (at = strchr(at, 'i')); at++)
        *at = at[1] >= '0' && at[1] <= '9' ? 'u' : 'i';
    p2b_sym *sym = p2b_sym_substitute(p2b_sym_parse(c->symbols, text), c->equal_symbols);
    if (!p2b_has_plain_symbols(sym, false))
        p2b_fail(c->ctx, P2B_UNSUPPORTED, "the size expression `%.200s` is not supported", text);
    return sym;
}

static void copy_expression(p2b_copier *c, p2b_span expression)
{
    bool is_bare = *expression.start == '"';
    p2b_span hint = is_bare ? (p2b_span){0} : MEMBER(c, expression, "hint");
    p2b_sym *sym = p2b_read_old_expression(c, is_bare ? expression : MEMBER(c, expression, "expr_str"));
    hint = hint.start && *hint.start == '{' ? MEMBER(c, hint, "as_int") : hint;
    if (hint.start && sym->dtype == P2B_INT64)
        p2b_note_example(sym, p2b_json_integer(c->ctx, p2b_json_parse(c->ctx, hint)));
    PUT(c, "%p", p2b_number_record(c->expressions, sym));
}

void p2b_copy_member(p2b_copier *c, p2b_span key, p2b_span value)
{
    PUT(c, "%.*s:", SPAN(key));
    p2b_copy_value(c, key, value);
}

void p2b_copy_object(p2b_copier *c, p2b_span object)
{
    p2b_span expression = c->major < P2B_CURRENT_SCHEMA ? MEMBER(c, object, "as_expr") : (p2b_span){0};
    if (expression.start) {
        copy_expression(c, expression);
        return;
    }
    PUT(c, "{");
    for (p2b_json_cursor field = p2b_json_members(c->ctx, object); p2b_json_next(&field);)
        if (!p2b_span_is_bare(field.value, "null") ||
            !p2b_after(field.key.start, "\"as_")) /* a union once listed every variant */
            p2b_copy_member(c, field.key, field.value);
    PUT(c, "}");
}

void p2b_copy_value(p2b_copier *c, p2b_span key, p2b_span value)
{
    if (!value.start)
        p2b_fail(c->ctx, P2B_INVALID, "bad JSON: a field is missing");
    if (p2b_span_is(key, "as_none")) {
        PUT(c, "true");
    } else if (*value.start == '{') {
        p2b_copy_object(c, value);
    } else if (*value.start == '[') {
        PUT(c, "[");
        for (p2b_json_cursor item = p2b_json_elements(c->ctx, value); p2b_json_next(&item);) {
            p2b_copy_value(c, (p2b_span){0}, item.value);
        }
        PUT(c, "]");
    } else if (p2b_span_is(key, "as_tensor") || p2b_span_is(key, "storage_offset")) {
        PUT(c, *value.start == '"' ? "{name:%.*s}" : "{as_int:%.*s}", SPAN(value));
    } else if (p2b_span_is_bare(value, "Infinity") || p2b_span_is_bare(value, "-Infinity") ||
               p2b_span_is_bare(value, "NaN")) {
        PUT(c, "%s", p2b_substring(c->ctx, value.start, p2b_span_size(value)));
    } else {
        PUT(c, "%.*s", SPAN(value));
    }
}

static long long bound(const p2b_copier *c, p2b_span range, const char *key)
{
    p2b_span value = MEMBER(c, range, key);
    if (!value.start || memchr(value.start, 'I', p2b_span_size(value)))
        return INT64_MAX;
    long long number = strtoll(value.start, NULL, 10);
    return number >= OPEN_END || number <= -OPEN_END ? INT64_MAX : number;
}

/* Old versions also list symbols that occur nowhere, which today's loader warns of. */
static void copy_ranges(p2b_copier *c, p2b_span ranges)
{
    p2b_map *written = p2b_map_new(c->ctx);
    PUT(c, "range_constraints:{");
    for (p2b_json_cursor range = p2b_json_members(c->ctx, ranges); p2b_json_next(&range);) {
        p2b_sym *size = c->major < P2B_CURRENT_SCHEMA ? p2b_read_old_expression(c, range.key) : NULL;
        if (size && (p2b_is_static(size) || p2b_map_get_for(written, size) ||
                     (size->name && !p2b_map_get_for(c->expressions->symbol_names, size))))
            continue;
        p2b_map_put_for(written, size, size);
        PUT(c, "%s:{min_val:%lli max_val:%lli}", size ? p2b_sym_print(size, NULL) : p2b_span_text(c->ctx, range.key),
            bound(c, range.value, "min_val"), bound(c, range.value, "max_val"));
    }
    PUT(c, "}");
}

static void note_parameters(p2b_copier *c, p2b_span body)
{
    for (p2b_json_cursor spec = p2b_json_elements(c->ctx, MEMBER(c, MEMBER(c, body, "signature"), "input_specs"));
         p2b_json_next(&spec);) {
        p2b_span key = MEMBER(c, MEMBER(c, spec.value, "parameter"), "parameter_name");
        if (key.start)
            p2b_map_put(c->weights->parameters, p2b_span_text(c->ctx, key), "");
    }
}

const char *p2b_modernize_program(p2b_legacy_weights *weights, p2b_span program)
{
    p2b_context *ctx = weights->archive->ctx, *symbols = p2b_context_within(ctx);
    p2b_module empty = {symbols};
    p2b_copier copying = {ctx, weights, 0, symbols, p2b_pt2_writer_new(&empty), p2b_map_new(ctx), p2b_map_new(ctx)},
               *c = &copying;
    p2b_span body, graph, ranges, version, verifiers, opsets;
    P2B_JSON_FIELDS(ctx, program, {"graph_module", &body}, {"range_constraints", &ranges}, {"schema_version", &version},
                    {"verifiers", &verifiers, true}, {"opset_version", &opsets});
    P2B_JSON_FIELDS(ctx, body, {"graph", &graph});
    c->major =
        p2b_json_integer(ctx, p2b_json_parse(ctx, *version.start == '{' ? MEMBER(c, version, "major") : version));
    if (c->major < P2B_OLDEST_SCHEMA || c->major > P2B_CURRENT_SCHEMA)
        p2b_fail(ctx, P2B_UNSUPPORTED, "the schema has version %lld, and only %d to %d are known", (long long)c->major,
                 P2B_OLDEST_SCHEMA, P2B_CURRENT_SCHEMA);
    p2b_note_equalities(c, MEMBER(c, program, "equality_constraints"), graph);
    note_parameters(c, body);
    PUT(c, "{schema_version:{major:%d minor:14} opset_version:%.*s", P2B_CURRENT_SCHEMA, SPAN(opsets));
    PUT(c, verifiers.start ? "verifiers:%.*s graph_module:{" : "verifiers:['ATEN'] graph_module:{", SPAN(verifiers));
    size_t position = c->major == P2B_OLDEST_SCHEMA ? p2b_put_oldest_signature(c, body, graph) : 0;
    for (p2b_json_cursor field = p2b_json_members(ctx, body); c->major > P2B_OLDEST_SCHEMA && p2b_json_next(&field);)
        if (!p2b_span_is(field.key, "graph"))
            p2b_copy_member(c, field.key, field.value);
    PUT(c, "graph:");
    p2b_copy_graph(c, graph, p2b_constants_of_graph(c, graph), position, true);
    PUT(c, "}");
    copy_ranges(c, ranges);
    PUT(c, "}");
    return p2b_json_joined(ctx, &c->json).at;
}
