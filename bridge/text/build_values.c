/* The sizes, types, names and literals of a text. */
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/onnx/read_tensor.h"
#include "bridge/formats/pt2/vocabulary.h"
#include "bridge/ir/sym_text.h"
#include "bridge/text/builder.h"
#include "bridge/weights/stream.h"

static p2b_sym *named_size(const p2b_text_scope *s, const char *name)
{
    return p2b_symbol(s->ctx, p2b_format(s->ctx, P2B_DIM_PREFIX "%s", name), P2B_INT64, 0, INT64_MAX);
}

p2b_sym *p2b_expression_of(const p2b_text_scope *s, const p2b_term *term)
{
    const char *around = s->source->at;
    s->source->at = term->at;
    p2b_sym *size = p2b_sym_parse_printed(s->ctx, term->text ? term->text : "");
    s->source->at = around;
    if (p2b_has_plain_symbols(size, true))
        return size;
    if (!s->is_onnx || !size->name)
        FAIL(s, term, "a size may use only symbols such as s0 or u1");
    return named_size(s, size->name);
}

/* In an ONNX file, all but a number and `*` is a name. */
static p2b_sym *size_of(const p2b_text_scope *s, const p2b_term *size)
{
    char *end;
    if (s->is_onnx && !size->text)
        FAIL(s, size, "expected a size, its name or *");
    if (s->is_onnx && size->kind == P2B_TERM_SIZE && p2b_same_text(size->text, "*"))
        return p2b_fresh_symbol(s->ctx, P2B_INT64, 0, INT64_MAX);
    if (!s->is_onnx || (!s->module->is_as_saved && size->kind == P2B_TERM_SIZE))
        return p2b_expression_of(s, size);
    int64_t number = strtoll(size->text, &end, 10);
    return size->kind == P2B_TERM_SIZE && !*end ? p2b_int(s->ctx, number) : named_size(s, size->text);
}

static p2b_sizes sizes_of(const p2b_text_scope *s, const p2b_term *list)
{
    p2b_sym *found[P2B_MAX_RANK];
    p2b_sizes sizes = {found, 0};
    P2B_EACH (p2b_term *, item, list->items) {
        if (item->keyword && (p2b_is_saved_onnx(s) || !p2b_has_word("strides offset device", item->keyword)))
            FAIL(s, item, "a type has no `%s`", item->keyword);
        if (item->keyword)
            continue;
        p2b_sym *size = size_of(s, item);
        if (sizes.count == P2B_MAX_RANK || size->dtype != P2B_INT64 || (size->max < 0 && !p2b_is_saved_onnx(s)))
            FAIL(s, item, "expected at most %d integers that are not negative", P2B_MAX_RANK);
        sizes.at[sizes.count++] = size;
    }
    return p2b_sizes_part(s->ctx, sizes, 0, sizes.count);
}

p2b_value *p2b_device_of(const p2b_text_scope *s, const p2b_term *name)
{
    const char *text = name->text ? name->text : "", *rest = text + strspn(text, "abcdefghijklmnopqrstuvwxyz");
    if (rest == text || (*rest && (*rest != ':' || !rest[1] || rest[1 + strspn(rest + 1, "0123456789")])))
        FAIL(s, name, "expected a device, such as \"cpu\" or \"cuda:0\"");
    return p2b_word(s->ctx, "device", &(p2b_value *){p2b_text(s->ctx, text)}, 1);
}

static const p2b_layout *layout_of(const p2b_text_scope *s, const p2b_term *type, p2b_sizes sizes)
{
    const p2b_term *strides = p2b_find_term(type->items, "strides"), *offset = p2b_find_term(type->items, "offset"),
                   *device = p2b_find_term(type->items, "device");
    if (s->is_onnx && !strides && !offset && !device)
        return NULL;
    p2b_layout layout = {strides ? sizes_of(s, strides) : p2b_dense_strides(s->ctx, sizes),
                         offset ? p2b_expression_of(s, offset) : p2b_int(s->ctx, 0),
                         device ? p2b_device_of(s, device)->items[0]->text : "cpu"};
    if (layout.strides.count != sizes.count || layout.offset->dtype != P2B_INT64 || layout.offset->max < 0)
        FAIL(s, type, "the strides or the offset do not fit the sizes");
    return p2b_duplicate(s->ctx, &layout, 1, sizeof layout);
}

static const ProtobufCEnumValue *onnx_element(const char *word)
{
    return protobuf_c_enum_descriptor_get_value_by_name(&onnx__tensor_proto__data_type__descriptor, word);
}

static p2b_value *saved_onnx_type(const p2b_text_scope *s, const p2b_term *type)
{
    const char *word = type->text;
    while (p2b_after(word, "Sequence.") || p2b_after(word, "Optional."))
        word = strchr(word, '.') + 1;
    const ProtobufCEnumValue *known = onnx_element(word);
    p2b_dtype dtype = known ? p2b_dtype_from_onnx(known->value) : p2b_dtype_of_word(word);
    if (word - type->text > P2B_MAX_TEXT_DEPTH)
        FAIL(s, type, "the wrappers of this type are past the limit of %d characters", P2B_MAX_TEXT_DEPTH);
    if (!known && !dtype && !p2b_same_text(word, "Tensor"))
        FAIL(s, type, "`%s` is no type of ONNX", word);
    p2b_value *value = p2b_typed(s->ctx, dtype, type->kind == P2B_TERM_CALL ? sizes_of(s, type) : (p2b_sizes){0});
    p2b_layout spelling = {.containers = p2b_substring(s->ctx, type->text, (size_t)(word - type->text)),
                           .element = known && !dtype ? word : NULL};
    value->layout = word > type->text || spelling.element ? p2b_duplicate(s->ctx, &spelling, 1, sizeof spelling) : NULL;
    return value;
}

p2b_value *p2b_type_of_term(const p2b_text_scope *s, const p2b_term *type)
{
    if (p2b_is_saved_onnx(s))
        return saved_onnx_type(s, type);
    if (p2b_has_word("int float bool", type->text)) {
        if (type->items.count != 1)
            FAIL(s, type, "expected the number's expression, as in int(s0)");
        p2b_value *number = p2b_scalar(s->ctx, p2b_expression_of(s, type->items.at[0]));
        if (s->module->is_as_saved)
            number->dtype = *type->text == 'i' ? P2B_INT64 : *type->text == 'f' ? P2B_DOUBLE : P2B_BOOL;
        return number;
    }
    p2b_dtype dtype = p2b_dtype_of_word(type->text);
    if (s->is_onnx ? !dtype && !p2b_same_text(type->text, "Tensor") : !dtype || type->kind != P2B_TERM_CALL)
        FAIL(s, type, "expected a type with its sizes, such as Float(s0, 8)");
    p2b_value *tensor = p2b_typed(s->ctx, dtype, type->kind == P2B_TERM_CALL ? sizes_of(s, type) : (p2b_sizes){0});
    tensor->layout = layout_of(s, type, tensor->sizes);
    return tensor;
}

p2b_value *p2b_fill(const p2b_text_scope *s, p2b_value *type, const p2b_term *literal, bool is_weight)
{
    p2b_context *ctx = s->ctx;
    int64_t *sizes = P2B_NEW(ctx, int64_t, (size_t)type->sizes.count);
    if (type->kind != P2B_TENSOR || !p2b_sizes_static(type->sizes, sizes))
        FAIL(s, literal, "a tensor needs its type with fixed sizes, as in {1, 2} : Long(2)");
    const p2b_layout *spelling = p2b_is_saved_onnx(s) ? type->layout : NULL;
    p2b_packing packing =
        p2b_packing_from_onnx(spelling && !*spelling->containers ? onnx_element(spelling->element)->value : 0);
    if (!packing.bits && (spelling || !type->dtype))
        P2B_FAIL_AT(s->source, literal->at, P2B_UNSUPPORTED, "the text form has no tensors of this type");
    p2b_dtype dtype = packing.bits ? P2B_UINT8 : type->dtype;
    int64_t count = p2b_count_elements(ctx, dtype, type->sizes.count, sizes);
    p2b_tensor *tensor = p2b_literal_tensor(s->source, literal, dtype, type->sizes,
                                            packing.bits ? (count * packing.bits + 7) / 8 : count);
    if (packing.bits) {
        packing.rank = type->sizes.count;
        packing.sizes = sizes;
        tensor->packing = p2b_duplicate(ctx, &packing, 1, sizeof packing);
    } else {
        tensor->rank = type->sizes.count;
        tensor->sizes = sizes;
    }
    if (!is_weight && !s->module->is_as_saved && tensor->kind == P2B_IN_FILE) { /* passes read a constant's elements */
        tensor->elements = (void *)p2b_tensor_load(ctx, tensor);
        tensor->kind = P2B_IN_MEMORY;
    }
    type->tensor = tensor;
    return type;
}

p2b_value *p2b_define(const p2b_text_scope *s, const p2b_term *definition)
{
    if (definition->kind == P2B_TERM_NONE)
        return NULL;
    if (definition->kind == P2B_TERM_LIST) {
        p2b_value *list = p2b_list(s->ctx, NULL, definition->items.count);
        P2B_EACH (p2b_term *, item, definition->items) {
            if (item->kind == P2B_TERM_LIST)
                FAIL(s, item, "expected a name with its type");
            list->items[item_index] = p2b_define(s, item);
        }
        return list;
    }
    if (p2b_map_get(s->values, definition->text))
        FAIL(s, definition, "%%%s is defined twice", definition->text);
    p2b_value *value = p2b_type_of_term(s, definition->type);
    value->name = definition->text;
    p2b_map_put(s->values, value->name, value);
    return value;
}

static p2b_value *look_up(const p2b_text_scope *s, const p2b_term *use)
{
    if (use->kind != P2B_TERM_VALUE)
        FAIL(s, use, "expected a name, such as %%x");
    for (const p2b_text_scope *scope = s; scope; scope = scope->outer)
        if (p2b_map_get(scope->values, use->text))
            return p2b_map_get(scope->values, use->text);
    FAIL(s, use, "%%%s is not defined here", use->text);
}

/* An archive's list of tensors may hold None, or numbers that have names. */
static p2b_value *list_of(const p2b_text_scope *s, const p2b_term *term, p2b_term_reader *item_of)
{
    p2b_value *list = p2b_list(s->ctx, NULL, term->items.count);
    size_t texts = 0, numbers = 0, named = 0;
    P2B_EACH (p2b_term *, written, term->items) {
        p2b_value *item = list->items[written_index] = item_of(s, written);
        texts += p2b_is_kind(item, P2B_TEXT);
        numbers += p2b_is_kind(item, P2B_SCALAR);
        named +=
            !s->is_onnx &&
            (!item || (item->kind == P2B_TENSOR && (item->name || written->kind == P2B_TERM_TENSOR)) ||
             (item->kind == P2B_SCALAR && (item->name || !p2b_is_static(item->scalar) || !s->module->is_as_saved)));
    }
    if (texts != list->count && numbers != list->count && named != list->count)
        FAIL(s, term, "a list must hold %snumbers or strings alone", s->is_onnx ? "" : "tensors, ");
    return list;
}

static p2b_value *literal_of(const p2b_text_scope *s, const p2b_term *literal)
{
    if (!literal->type)
        FAIL(s, literal, "a tensor needs its type, as in {1, 2} : Long(2)");
    return p2b_fill(s, p2b_type_of_term(s, literal->type), literal, false);
}

static bool is_call(const p2b_term *term, const char *words, size_t count)
{
    return term->kind == P2B_TERM_CALL && p2b_has_word(words, term->text) && term->items.count == count;
}

p2b_value *p2b_value_of_term(const p2b_text_scope *s, const p2b_term *term)
{
    p2b_context *ctx = s->ctx;
    p2b_term **items = term->items.at;
    if (term->kind == P2B_TERM_NONE)
        return NULL;
    if (p2b_is_saved_onnx(s))
        return look_up(s, term);
    if (term->kind == P2B_TERM_NUMBER)
        return p2b_scalar(ctx, term->number);
    if (term->kind == P2B_TERM_STRING)
        return p2b_text(ctx, p2b_plain_string(s->source, term));
    if (term->kind == P2B_TERM_LIST)
        return list_of(s, term, p2b_value_of_term);
    if (term->kind == P2B_TERM_TENSOR) {
        p2b_value *constant = literal_of(s, term);
        if (s->module->is_as_saved) /* an archive has its tensors only as weights */
            p2b_add_weight(s,
                           (p2b_weight){p2b_format(ctx, "literal_%zu", s->module->weights.count), P2B_TENSOR_CONSTANT,
                                        false, constant},
                           term->at);
        return constant;
    }
    if (is_call(term, "device", 1))
        return p2b_device_of(s, items[0]);
    if (is_call(term, "int float bool", 1))
        return p2b_scalar(ctx, p2b_expression_of(s, items[0]));
    if (is_call(term, "complex", 2) && items[0]->number && items[1]->number)
        return p2b_complex_number(ctx, items[0]->number->number.real, items[1]->number->number.real);
    if (term->kind == P2B_TERM_WORD && !p2b_enum_variant(ctx, term->text, &(int){0}))
        FAIL(s, term, "`%s` is no dtype, layout, memory format or block", term->text);
    return term->kind == P2B_TERM_WORD ? p2b_word(ctx, term->text, NULL, 0) : look_up(s, term);
}

p2b_value *p2b_attribute_of_term(const p2b_text_scope *s, const p2b_term *term)
{
    p2b_context *ctx = s->ctx;
    p2b_term **items = term->items.at;
    if (term->number && term->number->dtype == P2B_UINT64)
        FAIL(s, term, "this integer does not fit 64 bits with a sign");
    if (term->number && term->number->dtype == P2B_DOUBLE)
        return p2b_scalar(ctx, p2b_real(ctx, p2b_convert(P2B_FLOAT, term->number->number).real));
    if (term->number)
        return p2b_scalar(ctx, term->number);
    if (term->kind == P2B_TERM_STRING)
        return s->module->is_as_saved ? p2b_bytes(ctx, term->text, term->length) : p2b_text(ctx, term->text);
    if (term->kind == P2B_TERM_TENSOR)
        return literal_of(s, term);
    if (is_call(term, "strings", 0))
        return s->module->is_as_saved ? p2b_word(ctx, "strings", &(p2b_value *){NULL}, 0) : p2b_list(ctx, NULL, 0);
    if (is_call(term, "reference", 2) && items[0]->kind == P2B_TERM_STRING && items[1]->number &&
        s->module->is_as_saved)
        return p2b_word(ctx, "reference",
                        (p2b_value *[]){p2b_text(ctx, items[0]->text), p2b_scalar(ctx, items[1]->number)}, 2);
    if (term->kind != P2B_TERM_LIST && !is_call(term, "floats strings", term->items.count))
        FAIL(s, term, "expected a number, a string, a list, a tensor or the next block");
    p2b_value *list = list_of(s, term, p2b_attribute_of_term);
    bool has_reals = term->kind == P2B_TERM_CALL && *term->text == 'f';
    for (size_t i = 0; i < list->count; i++)
        has_reals = items[i]->number && (has_reals || items[i]->number->dtype == P2B_DOUBLE);
    list->dtype = has_reals ? P2B_DOUBLE : P2B_NO_DTYPE;
    for (size_t i = 0; has_reals && i < list->count; i++)
        list->items[i] = p2b_scalar(ctx, p2b_sym_to_real(list->items[i]->scalar));
    return list;
}
