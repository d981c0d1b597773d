/* The local variables of `forward`. A name is used again once its tensor is dead, which frees that tensor, and a
 * short expression with one reader is written where it is read. */
#include <string.h>

#include "bridge/base/names.h"
#include "bridge/formats/python/writer.h"

enum {
    LONGEST_INLINED = 44
};

static const char RESERVED[] =
    "False None True and as assert async await break class continue def del elif else except finally for from global "
    "if import in is lambda nonlocal not or pass raise return try while with yield "
    "self torch nn F math device min max float int round range zip complex l O I _";

typedef struct {
    p2b_code code;
    p2b_values reads; /* of an expression that waits for its reader */
    bool is_waiting;
    const p2b_block *block; /* set if the name may be used again */
    int remaining;
} binding;

p2b_draft *p2b_draft_new(p2b_context *ctx)
{
    p2b_draft *draft = P2B_NEW(ctx, p2b_draft, 1);
    p2b_map **maps[] = {&draft->taken,        &draft->free_names, &draft->bindings,
                        &draft->size_sources, &draft->needed,     &draft->read_in};
    for (size_t i = 0; i < P2B_COUNT(maps); i++)
        *maps[i] = p2b_map_new(ctx);
    P2B_EACH (const char *, word, p2b_split(ctx, RESERVED, ' '))
        p2b_claim_name(ctx, draft->taken, word);
    return draft;
}

void p2b_statement(const p2b_python *py, const char *text)
{
    p2b_append(py->ctx, &py->draft->text, "%*s%s\n", 4 * py->draft->block->depth, "", text);
}

static p2b_strings *free_names_like(const p2b_python *py, const char *name)
{
    size_t length = strlen(name), stem = length;
    while (stem && strchr("0123456789", name[stem - 1]))
        stem--;
    void **slot =
        p2b_map_slot(py->draft->free_names, name, stem && stem < length && name[stem - 1] == '_' ? stem - 1 : length);
    return *slot = *slot ? *slot : P2B_NEW(py->ctx, p2b_strings, 1);
}

const char *p2b_new_variable(const p2b_python *py, const char *base)
{
    p2b_strings *names = free_names_like(py, base);
    return names->count ? names->at[--names->count] : p2b_unique_name(py->ctx, py->draft->taken, base);
}

static void release(const p2b_python *py, const char *name)
{
    p2b_strings *names = free_names_like(py, name);
    P2B_PUSH(py->ctx, *names, name);
}

static p2b_code list_code(const p2b_python *py, p2b_value *list)
{
    p2b_strings items = {0};
    P2B_EACH (p2b_value *, item, p2b_items(&list))
        P2B_PUSH(py->ctx, items, p2b_value_code(py, item).text);
    return (p2b_code){p2b_format(py->ctx, "[%s]", p2b_comma_list(py->ctx, items)), PY_ATOM};
}

p2b_code p2b_value_code(const p2b_python *py, p2b_value *value)
{
    p2b_draft *draft = py->draft;
    if (!value)
        return (p2b_code){"None", PY_ATOM};
    if (value->kind == P2B_SCALAR)
        return p2b_size_code(py, value->scalar);
    if (value->kind == P2B_TEXT)
        return (p2b_code){p2b_python_string(py->ctx, value->text), PY_ATOM};
    if (value->kind == P2B_LIST)
        return list_code(py, value);
    const binding *bound = p2b_map_get_for(draft->bindings, value);
    if (!bound && !p2b_map_get_for(py->parts, value))
        p2b_fail(py->ctx, P2B_UNSUPPORTED, "the source has no way to write a value of this model");
    if (!bound)
        return (p2b_code){p2b_access(py->ctx, p2b_map_get_for(py->parts, value)), PY_ATOM};
    p2b_map_put_for(draft->read_in, value, draft->block->graph);
    P2B_EACH (p2b_value *, read, (bound->is_waiting ? bound->reads : (p2b_values){&value, 1}))
        P2B_PUSH(py->ctx, draft->reads, read);
    return bound->code;
}

const char *p2b_finish_reads(const p2b_python *py)
{
    p2b_draft *draft = py->draft;
    const char *first = NULL;
    for (size_t i = draft->reads.count; i--;) {
        binding *bound = p2b_map_get_for(draft->bindings, draft->reads.at[i]);
        if (!--bound->remaining && bound->block == draft->block)
            release(py, first = bound->code.text);
    }
    draft->reads = (p2b_values){0};
    return first;
}

bool p2b_is_wanted(const p2b_python *py, const p2b_value *value)
{
    return value->kind == P2B_SCALAR || value->uses || !py->rehearsal || p2b_map_get_for(py->rehearsal->needed, value);
}

void p2b_bind_variable(const p2b_python *py, p2b_value *value, const char *name, bool is_reusable)
{
    binding bound = {{name, PY_ATOM}, .block = is_reusable ? py->draft->block : NULL, .remaining = value->uses};
    if (value->kind == P2B_SCALAR) {
        p2b_name_number(py, value->scalar, name);
        return;
    }
    p2b_map_put_for(py->draft->bindings, value, p2b_duplicate(py->ctx, &bound, 1, sizeof bound));
    p2b_note_python_sizes(py, value);
    p2b_read_python_sizes(py, value, name);
}

/* Random numbers must be drawn in the archive's order. */
static bool may_wait(const p2b_python *py, const p2b_value *tensor, p2b_code code)
{
    return tensor->uses == 1 && strlen(code.text) <= LONGEST_INLINED && py->rehearsal &&
           p2b_map_get_for(py->rehearsal->read_in, tensor) == py->draft->block->graph &&
           !p2b_has_word("rand randn bernoulli", tensor->producer->op->name);
}

void p2b_define_tensor(const p2b_python *py, p2b_value *tensor, p2b_code code, const char *base)
{
    p2b_draft *draft = py->draft;
    if (!p2b_note_python_sizes(py, tensor) && may_wait(py, tensor, code)) {
        binding waiting = {code, draft->reads, true};
        p2b_map_put_for(draft->bindings, tensor, p2b_duplicate(py->ctx, &waiting, 1, sizeof waiting));
        draft->reads = (p2b_values){0};
        return;
    }
    const char *freed = p2b_finish_reads(py);
    const char *name = !p2b_is_wanted(py, tensor)            ? "_"
                       : freed && tensor->producer->op->view ? p2b_new_variable(py, freed)
                                                             : p2b_new_variable(py, freed ? "x" : base);
    p2b_statement(py, p2b_format(py->ctx, "%s = %s", name, code.text));
    p2b_bind_variable(py, tensor, name, true);
}
