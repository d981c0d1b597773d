#include "bridge/text/overloads.h"

#include <string.h>

/* TorchScript gives an enum as its number. */
static bool fits(const char *type, bool is_list, const p2b_term *term)
{
    if (term->kind == P2B_TERM_NONE)
        return is_list ? p2b_ends_with(type, "?") : type[strcspn(type, "?[")] == '?';
    if (is_list) {
        P2B_EACH (p2b_term *, item, term->items)
            if (!fits(type, false, item))
                return false;
        return term->kind == P2B_TERM_LIST;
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
    if (p2b_after(type, "Scalar"))
        return strchr("IFB", holds) || term->kind == P2B_TERM_CALL;
    return p2b_after(type, "Tensor")  ? holds == 'T'
           : p2b_after(type, "int")   ? holds == 'I'
           : p2b_after(type, "float") ? holds == 'I' || holds == 'F'
                                      : p2b_after(type, "bool") && holds == 'B';
}

static bool takes(const p2b_schema *schema, p2b_terms arguments)
{
    size_t taken = 0;
    for (size_t i = 0; i < schema->count; i++) {
        const p2b_parameter *parameter = &schema->at[i];
        const p2b_term *given = i < arguments.count && !arguments.at[i]->keyword
                                    ? arguments.at[i]
                                    : p2b_find_term(arguments, parameter->name);
        if (given ? !fits(parameter->type, parameter->is_list, given) : !parameter->has_default)
            return false;
        taken += given != NULL;
    }
    return taken == arguments.count;
}

const p2b_schema *p2b_find_overload(p2b_context *ctx, const char *name, const char *overload, p2b_terms arguments)
{
    const p2b_schema *schema;
    if (overload)
        return p2b_overload_named(ctx, name, overload);
    for (size_t i = 0; (schema = p2b_overload_at(ctx, name, i)) && !takes(schema, arguments);)
        i++;
    return schema;
}
