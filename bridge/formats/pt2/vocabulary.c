#include "bridge/formats/pt2/vocabulary.h"

#include <string.h>

static const char PYTHON_FUNCTIONS[] =
    "_operator.add _operator.sub _operator.mul _operator.floordiv _operator.truediv _operator.mod _operator.pow "
    "_operator.neg _operator.pos _operator.eq _operator.ne _operator.lt _operator.le _operator.gt _operator.ge "
    "_operator.and_ _operator.or_ _operator.lshift _operator.rshift math.trunc torch.sym_int torch.sym_float "
    "torch.sym_max torch.sym_min torch.sym_not torch.sym_ite torch.sym_sqrt torch._sym_sqrt";

/* Their numbers start at 1. */
static const char *const ENUMS[][2] = {
    {"as_layout", "sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc mkldnn strided"},
    {"as_memory_format", "contiguous_format channels_last channels_last_3d preserve_format"},
};

bool p2b_has_plain_symbols(p2b_sym *sym, bool may_be_fresh)
{
    for (size_t i = 0; i < sym->count; i++)
        if (!p2b_has_plain_symbols(sym->operands[i], may_be_fresh))
            return false;
    if (!sym->name || (may_be_fresh && sym->role == P2B_FRESH))
        return true;
    size_t letters = strcspn(sym->name, "0123456789"), digits = strspn(sym->name + letters, "0123456789");
    return digits && !sym->name[letters + digits] &&
           p2b_has_word("s u zf zuf", p2b_substring(sym->ctx, sym->name, letters));
}

void p2b_declare_symbol(const p2b_module *module, const char *name, p2b_range range)
{
    if (!strchr("su", *name) || !*name || name[1 + strspn(name + 1, "0123456789")])
        return;
    /* PyTorch assumes that an input size is at least 2, but runs at 1 and 0. So must we. */
    if (*name == 's' && range.min <= P2B_UNENFORCED_LOWER_BOUND)
        range.min = range.min < 0 ? range.min : 0;
    if (module->is_as_saved)
        range = (p2b_range){NULL, *name == 's' ? 1 : INT64_MIN, INT64_MAX};
    p2b_symbol(module->ctx, name, P2B_INT64, range.min, range.max);
}

const char *p2b_number_kind(p2b_dtype dtype)
{
    return dtype == P2B_DOUBLE ? "float" : dtype == P2B_BOOL ? "bool" : "int";
}

bool p2b_is_python_function(const char *name)
{
    return !strchr(name, ' ') && p2b_has_word(PYTHON_FUNCTIONS, name);
}

const char *p2b_enum_word(p2b_context *ctx, const char *variant, int64_t number)
{
    if (p2b_same_text(variant, "as_scalar_type"))
        return p2b_dtype_from_archive(number) ? p2b_dtypes[p2b_dtype_from_archive(number)].name : NULL;
    p2b_strings words = p2b_split(ctx, ENUMS[!p2b_same_text(variant, ENUMS[0][0])][1], ' ');
    return number > 0 && number <= (int64_t)words.count ? words.at[number - 1] : NULL;
}

const char *p2b_enum_variant(p2b_context *ctx, const char *word, int *number)
{
    if (p2b_dtype_named(word)) {
        *number = p2b_dtypes[p2b_dtype_named(word)].archive_number;
        return "as_scalar_type";
    }
    for (size_t i = 0; i < P2B_COUNT(ENUMS); i++) {
        p2b_strings words = p2b_split(ctx, ENUMS[i][1], ' ');
        for (*number = 1; *number <= (int)words.count; ++*number)
            if (p2b_same_text(word, words.at[*number - 1]))
                return ENUMS[i][0];
    }
    return NULL;
}
