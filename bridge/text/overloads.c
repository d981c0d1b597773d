#include "bridge/text/overloads.h"

#include <string.h>

static const struct {
    const char *name, *overload, *parameters;
} SCHEMAS[] = {
#define SCHEMA(name, overload, parameters) {name, overload, parameters},
#include "bridge/ops/aten/schemas.def"
};

typedef P2B_VECTOR(p2b_overload *) overload_list;

struct p2b_overloads {
    p2b_context *ctx;
    p2b_map *by_name;
};

p2b_overloads *p2b_overloads_new(p2b_context *ctx)
{
    return p2b_duplicate(ctx, &(p2b_overloads){ctx, p2b_map_new(ctx)}, 1, sizeof(p2b_overloads));
}

static p2b_overload *read_schema(p2b_context *ctx, size_t row)
{
    p2b_overload *schema = p2b_duplicate(ctx, &(p2b_overload){SCHEMAS[row].overload}, 1, sizeof *schema);
    p2b_strings parameters = p2b_split(ctx, SCHEMAS[row].parameters, ',');
    P2B_EACH (const char *, parameter, parameters) {
        const char *name = strrchr(parameter, ' ') + 1;
        P2B_PUSH(ctx, schema->types, parameter);
        P2B_PUSH(ctx, schema->names, p2b_substring(ctx, name, strcspn(name, "=")));
        P2B_PUSH(ctx, schema->has_default, p2b_ends_with(name, "="));
    }
    return schema;
}

static overload_list overloads_of(p2b_overloads *all, const char *name)
{
    overload_list *known = p2b_map_get(all->by_name, name);
    if (known)
        return *known;
    p2b_map_put(all->by_name, name, known = P2B_NEW(all->ctx, overload_list, 1));
    for (size_t row = 0; row < P2B_COUNT(SCHEMAS); row++)
        if (p2b_same_text(SCHEMAS[row].name, name))
            P2B_PUSH(all->ctx, *known, read_schema(all->ctx, row));
    return *known;
}

bool p2b_knows_operator(p2b_overloads *all, const char *name)
{
    return overloads_of(all, name).count;
}

/* In a type, `?[` starts an optional and `[` a list. TorchScript gives an enum as its number. */
static bool fits(const char *type, const p2b_term *term)
{
    if (p2b_after(type, "?["))
        return term->kind == P2B_TERM_NONE || fits(type + 2, term);
    if (*type == '[' && term->kind == P2B_TERM_LIST) {
        P2B_EACH (p2b_term *, item, term->items)
            if (!fits(type + 1, item))
                return false;
        return true;
    }
    int holds = term->kind == P2B_TERM_VALUE        ? term->holds
                : term->kind != P2B_TERM_NUMBER     ? '-'
                : term->number->dtype == P2B_DOUBLE ? 'F'
                : term->number->dtype == P2B_BOOL   ? 'B'
                                                    : 'I';
    if (p2b_after(type, "ScalarType") || p2b_after(type, "Layout") || p2b_after(type, "MemoryFormat"))
        return holds == 'I' || term->kind == P2B_TERM_WORD;
    if (p2b_after(type, "str") || p2b_after(type, "Device"))
        return term->kind == P2B_TERM_STRING || (*type == 'D' && term->kind == P2B_TERM_CALL);
    if (p2b_after(type, "number"))
        return strchr("IFB", holds) || term->kind == P2B_TERM_CALL;
    return p2b_after(type, "Tensor")  ? holds == 'T'
           : p2b_after(type, "int")   ? holds == 'I'
           : p2b_after(type, "float") ? holds == 'I' || holds == 'F'
                                      : p2b_after(type, "bool") && holds == 'B';
}

static bool takes(const p2b_overload *schema, p2b_terms arguments)
{
    size_t taken = 0;
    for (size_t i = 0; i < schema->names.count; i++) {
        const p2b_term *given = i < arguments.count && !arguments.at[i]->keyword
                                    ? arguments.at[i]
                                    : p2b_find_term(arguments, schema->names.at[i]);
        if (given ? !fits(schema->types.at[i], given) : !schema->has_default.at[i])
            return false;
        taken += given != NULL;
    }
    return taken == arguments.count;
}

const p2b_overload *p2b_find_overload(p2b_overloads *all, const char *name, const char *overload, p2b_terms arguments)
{
    overload_list known = overloads_of(all, name);
    P2B_EACH (p2b_overload *, schema, known)
        if (overload ? p2b_same_text(overload, schema->overload) : takes(schema, arguments))
            return schema;
    return NULL;
}
