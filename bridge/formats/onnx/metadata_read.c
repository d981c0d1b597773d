#include "bridge/formats/onnx/metadata_read.h"

#include "bridge/base/unicode.h"
#include "bridge/containers/json.h"
#include "bridge/formats/onnx/metadata_write.h"

typedef struct {
    p2b_context *ctx;
    p2b_span text;
    p2b_notes *notes;
} reader;

static const char *text_or_null(p2b_context *ctx, json_object *value)
{
    return value ? p2b_json_text(ctx, value) : NULL;
}

static const char *text_field(p2b_context *ctx, json_object *record, const char *key)
{
    return text_or_null(ctx, p2b_json_optional(record, key));
}

static int64_t integer_field(p2b_context *ctx, json_object *record, const char *key, int64_t fallback)
{
    return p2b_json_optional(record, key) ? p2b_json_integer(ctx, p2b_json_optional(record, key)) : fallback;
}

static bool is_set(p2b_context *ctx, json_object *record, const char *key)
{
    return p2b_json_optional(record, key) && p2b_json_truth(ctx, p2b_json_optional(record, key));
}

static p2b_holding read_holding(p2b_context *ctx, json_object *record)
{
    return is_set(ctx, record, "is_complex") ? P2B_HELD_AS_PAIRS
           : is_set(ctx, record, "is_e8m0")  ? P2B_HELD_AS_BITS
                                             : P2B_HELD_AS_IT_IS;
}

p2b_value *p2b_true_type(p2b_context *ctx, const p2b_value *held, p2b_holding holding)
{
    int last = held->sizes.count - 1;
    bool is_paired = holding == P2B_HELD_AS_PAIRS && last >= 0 && p2b_is(held->sizes.at[last], 2) &&
                     (held->dtype == P2B_FLOAT || held->dtype == P2B_DOUBLE);
    if (!is_paired &&
        (holding != P2B_HELD_AS_BITS || held->dtype != P2B_UINT8 || (held->tensor && held->tensor->packing)))
        return NULL;
    p2b_value *type = is_paired ? p2b_typed(ctx, held->dtype == P2B_FLOAT ? P2B_COMPLEX64 : P2B_COMPLEX128,
                                            p2b_sizes_remove(ctx, held->sizes, last))
                                : p2b_typed(ctx, P2B_FLOAT8_E8M0FNU, held->sizes);
    p2b_tensor *tensor = held->tensor ? p2b_duplicate(ctx, held->tensor, 1, sizeof *tensor) : NULL;
    if (tensor) {
        tensor->dtype = type->dtype;
        tensor->rank -= is_paired;
        tensor->count /= 1 + is_paired;
    }
    type->tensor = tensor;
    return type;
}

static void read_pair(p2b_context *ctx, json_object *list, int64_t pair[2])
{
    for (size_t i = 0; i < 2; i++)
        pair[i] = p2b_json_integer(ctx, p2b_json_length(ctx, list) == 2 ? json_object_array_get_idx(list, i) : NULL);
}

static const p2b_encoding *read_encoding(p2b_context *ctx, json_object *record)
{
    p2b_encoding e = {integer_field(ctx, record, "bits", 0) == 4 ? 4 : 8,
                      integer_field(ctx, record, "block", 0),
                      is_set(ctx, record, "is_transposed"),
                      p2b_json_text_at(ctx, record, "scales"),
                      text_field(ctx, record, "zeros"),
                      .is_view = p2b_json_optional(record, "strides"),
                      .offset = integer_field(ctx, record, "offset", 0)};
    read_pair(ctx, p2b_json_get(ctx, record, "sizes"), e.sizes);
    if (e.is_view)
        read_pair(ctx, p2b_json_get(ctx, record, "strides"), e.strides);
    return p2b_duplicate(ctx, &e, 1, sizeof e);
}

static p2b_weight_note *read_weight(p2b_context *ctx, json_object *record)
{
    p2b_weight_note note = {p2b_json_text_at(ctx, record, "key"), text_field(ctx, record, "value"), P2B_PARAMETER,
                            p2b_json_truth(ctx, p2b_json_get(ctx, record, "requires_grad")), read_holding(ctx, record)};
    const char *kind = p2b_json_text_at(ctx, record, "kind");
    json_object *sources = p2b_json_optional(record, "sources");
    for (size_t i = 0; sources && i < p2b_json_length(ctx, sources); i++)
        P2B_PUSH(ctx, note.sources, p2b_json_text(ctx, json_object_array_get_idx(sources, i)));
    if (p2b_json_optional(record, "encoding"))
        note.encoding = read_encoding(ctx, p2b_json_optional(record, "encoding"));
    note.value = note.value ? note.value : note.key;
    for (; !p2b_same_text(kind, p2b_weight_kind_names[note.kind]); note.kind++)
        if (note.kind == P2B_TENSOR_CONSTANT)
            p2b_fail(ctx, P2B_INVALID, "the weight `%s` is of the unknown kind `%s`", note.key, kind);
    return p2b_duplicate(ctx, &note, 1, sizeof note);
}

static void read_weights(p2b_context *ctx, p2b_notes *notes, p2b_span weights, p2b_span positions)
{
    for (p2b_json_cursor item = p2b_json_elements(ctx, weights); p2b_json_next(&item);)
        P2B_PUSH(ctx, notes->weights, read_weight(ctx, p2b_json_parse(ctx, item.value)));
    p2b_json_cursor position = p2b_json_elements(ctx, positions);
    for (size_t i = 0; i < notes->weights.count && p2b_json_next(&position); i++)
        notes->weights.at[i]->position = p2b_json_integer(ctx, p2b_json_parse(ctx, position.value));
}

static p2b_port_notes read_ports(p2b_context *ctx, p2b_span list)
{
    p2b_port_notes ports = {0};
    for (p2b_json_cursor item = p2b_json_elements(ctx, list); p2b_json_next(&item);) {
        json_object *record = p2b_json_parse(ctx, item.value);
        p2b_port_note port = {text_field(ctx, record, "name"),
                              text_field(ctx, record, "value"),
                              text_field(ctx, record, "number"),
                              text_field(ctx, record, "text"),
                              text_field(ctx, record, "updates_weight"),
                              integer_field(ctx, record, "updates_input", -1),
                              read_holding(ctx, record)};
        P2B_PUSH(ctx, ports, p2b_duplicate(ctx, &port, 1, sizeof port));
    }
    return ports;
}

static void read_sizes(p2b_context *ctx, p2b_notes *notes, p2b_span sizes, p2b_span numbers, p2b_span ranges)
{
    notes->sizes = p2b_span_pairs(ctx, sizes);
    for (p2b_json_cursor item = p2b_json_elements(ctx, numbers); p2b_json_next(&item);) {
        json_object *record = p2b_json_parse(ctx, item.value);
        const char *value = p2b_json_text_at(ctx, record, "value");
        if (!p2b_map_get(notes->numbers, value))
            p2b_map_put(notes->numbers, value, P2B_NEW(ctx, p2b_strings, 1));
        p2b_strings *read = p2b_map_get(notes->numbers, value);
        P2B_PUSH(ctx, *read, text_field(ctx, record, "number"));
    }
    for (p2b_json_cursor item = p2b_json_elements(ctx, ranges); p2b_json_next(&item);) {
        json_object *record = p2b_json_parse(ctx, item.value);
        p2b_range_note range = {p2b_json_text_at(ctx, record, "size"), integer_field(ctx, record, "min", INT64_MIN),
                                integer_field(ctx, record, "max", INT64_MAX), integer_field(ctx, record, "example", 0)};
        range.max = is_set(ctx, record, "implied_max") ? INT64_MAX : range.max;
        if (range.min > range.max)
            p2b_fail(ctx, P2B_INVALID, "the range of %s is empty", range.size);
        P2B_PUSH(ctx, notes->ranges, p2b_duplicate(ctx, &range, 1, sizeof range));
    }
}

static void read_all(void *data)
{
    const reader *r = data;
    p2b_context *ctx = r->ctx;
    p2b_notes *notes = r->notes;
    p2b_span version, weights, positions, inputs, outputs, sizes, numbers, ranges, checks, guards, input_tree,
        output_tree, names, precision;
    if (!p2b_is_utf8(r->text.start))
        p2b_fail(ctx, P2B_INVALID, "it is not UTF-8");
    P2B_JSON_FIELDS(ctx, r->text, {"version", &version});
    if (p2b_json_integer(ctx, p2b_json_parse(ctx, version)) != P2B_METADATA_VERSION)
        p2b_fail(ctx, P2B_UNSUPPORTED, "it is from a later pt2bridge");
    P2B_JSON_FIELDS(ctx, r->text, {"weights", &weights}, {"positions", &positions, true}, {"inputs", &inputs},
                    {"outputs", &outputs}, {"sizes", &sizes}, {"numbers", &numbers}, {"ranges", &ranges},
                    {"checks", &checks, true}, {"guards", &guards}, {"input_tree", &input_tree},
                    {"output_tree", &output_tree}, {"argument_names", &names}, {"precision", &precision, true});
    notes->precision = precision.start ? p2b_dtype_named(p2b_span_text(ctx, precision)) : P2B_NO_DTYPE;
    read_weights(ctx, notes, weights, positions);
    notes->inputs = read_ports(ctx, inputs);
    notes->outputs = read_ports(ctx, outputs);
    read_sizes(ctx, notes, sizes, numbers, ranges);
    notes->checks = p2b_span_texts(ctx, checks);
    notes->guards = p2b_span_texts(ctx, guards);
    notes->argument_names = p2b_span_texts(ctx, names);
    notes->input_tree = text_or_null(ctx, p2b_json_parse(ctx, input_tree));
    notes->output_tree = text_or_null(ctx, p2b_json_parse(ctx, output_tree));
}

const p2b_notes *p2b_read_notes(p2b_context *ctx, const char *metadata)
{
    p2b_notes *notes = P2B_NEW(ctx, p2b_notes, 1);
    *notes = (p2b_notes){metadata != NULL, .sizes = p2b_map_new(ctx), .numbers = p2b_map_new(ctx)};
    if (!metadata)
        return notes;
    p2b_status status = p2b_guard(ctx, read_all, &(reader){ctx, p2b_span_of(metadata), notes});
    if (status != P2B_OK)
        p2b_fail(ctx, status,
                 "cannot read the model's metadata `" P2B_METADATA_KEY
                 "`: %s. Remove that entry to import the graph alone",
                 ctx->message);
    return notes;
}
