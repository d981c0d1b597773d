#include "bridge/formats/pt2/reader.h"

#include "bridge/base/limits.h"
#include "bridge/base/text.h"
#include "bridge/ir/sym_text.h"

enum {
    STRIDED_LAYOUT = 7
};

static bool is_large(json_object *number)
{
    return json_object_is_type(number, json_type_int) && json_object_get_uint64(number) > INT64_MAX;
}

p2b_sym *p2b_read_literal(p2b_context *ctx, const char *variant, json_object *payload)
{
    if (p2b_same_text(variant, "as_int") && is_large(payload))
        return p2b_large_integer(ctx, json_object_get_uint64(payload));
    return p2b_same_text(variant, "as_int")     ? p2b_int(ctx, p2b_json_integer(ctx, payload))
           : p2b_same_text(variant, "as_float") ? p2b_real(ctx, p2b_json_real(ctx, payload))
           : p2b_same_text(variant, "as_bool")  ? p2b_bool(ctx, p2b_json_truth(ctx, payload))
                                                : NULL;
}

p2b_sym *p2b_read_expression(p2b_type_reader *reader, const char *text)
{
    p2b_sym *sym = p2b_map_get(reader->expressions, text);
    if (sym)
        return sym;
    p2b_map_put(reader->expressions, text, sym = p2b_sym_parse(reader->ctx, text));
    if (reader->is_as_saved && !p2b_has_plain_symbols(sym, false))
        p2b_fail(reader->ctx, P2B_UNSUPPORTED, "a size expression has a function that the text form lacks");
    return sym;
}

static p2b_sym *read_scalar(p2b_type_reader *reader, json_object *record)
{
    p2b_context *ctx = reader->ctx;
    const char *variant;
    json_object *payload = p2b_json_variant(ctx, record, &variant);
    p2b_sym *sym = p2b_same_text(variant, "as_int") ? p2b_int(ctx, p2b_json_integer(ctx, payload))
                                                    : p2b_read_literal(ctx, variant, payload);
    if (sym)
        return sym;
    sym = p2b_read_expression(reader, p2b_json_text_at(ctx, payload, "expr_str"));
    json_object *example = p2b_json_optional(p2b_json_optional(payload, "hint"), "as_int");
    if (example && !is_large(example))
        p2b_note_example(sym, p2b_json_integer(ctx, example));
    return sym;
}

static p2b_sym *read_size(p2b_type_reader *reader, json_object *record)
{
    return p2b_sym_to_int(P2B_SYM_TRUNC, read_scalar(reader, record));
}

static p2b_sizes read_sizes(p2b_type_reader *reader, json_object *list)
{
    p2b_sizes sizes = p2b_sizes_new(reader->ctx, (int)p2b_json_length(reader->ctx, list));
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = read_size(reader, json_object_array_get_idx(list, (size_t)i));
    return sizes;
}

const char *p2b_read_device(p2b_context *ctx, json_object *device)
{
    json_object *type = p2b_json_optional(device, "type"), *index = p2b_json_optional(device, "index");
    return p2b_format(ctx, index ? "%s:%d" : "%s", type ? p2b_json_text(ctx, type) : "", json_object_get_int(index));
}

static p2b_value *read_tensor_type(p2b_type_reader *reader, json_object *record)
{
    p2b_context *ctx = reader->ctx;
    p2b_dtype dtype = p2b_dtype_from_archive(p2b_json_integer(ctx, p2b_json_get(ctx, record, "dtype")));
    bool is_strided = p2b_json_integer(ctx, p2b_json_get(ctx, record, "layout")) == STRIDED_LAYOUT;
    p2b_value *type =
        p2b_typed(ctx, is_strided ? dtype : P2B_NO_DTYPE, read_sizes(reader, p2b_json_get(ctx, record, "sizes")));
    p2b_layout layout = {read_sizes(reader, p2b_json_get(ctx, record, "strides")),
                         read_size(reader, p2b_json_get(ctx, record, "storage_offset")),
                         p2b_read_device(ctx, p2b_json_optional(record, "device"))};
    if (is_strided && layout.strides.count != type->sizes.count)
        p2b_fail(ctx, P2B_INVALID, "a tensor has %d sizes and %d strides", type->sizes.count, layout.strides.count);
    if (reader->is_as_saved && !type->dtype)
        p2b_fail(ctx, P2B_UNSUPPORTED, "a tensor is sparse, or has a dtype that the text form lacks");
    type->layout = is_strided ? p2b_duplicate(ctx, &layout, 1, sizeof layout) : NULL;

    int64_t fixed[P2B_MAX_RANK];
    for (int axis = 0; axis < type->sizes.count; axis++)
        fixed[axis] = p2b_is_static(type->sizes.at[axis]) ? type->sizes.at[axis]->min : 1;
    p2b_count_elements(ctx, dtype ? dtype : P2B_UINT8, type->sizes.count, fixed);
    return type;
}

p2b_value *p2b_read_tensor_type(p2b_type_reader *reader, p2b_span record)
{
    void **known = p2b_map_slot(reader->records, record.start, p2b_span_size(record));
    if (!*known)
        *known = read_tensor_type(reader, p2b_json_parse(reader->ctx, record));
    return p2b_duplicate(reader->ctx, *known, 1, sizeof(p2b_value));
}

p2b_value *p2b_read_scalar_type(p2b_type_reader *reader, p2b_span record)
{
    return p2b_scalar(reader->ctx, read_scalar(reader, p2b_json_parse(reader->ctx, record)));
}
