/* A size expression: read, printed, evaluated, and written for an archive. */
#include "bridge/formats/pt2/writer.h"
#include "bridge/ir/sym_text.h"
#include "tests/fuzz/mutate.h"

#define OPERANDS                                                                                                       \
    "#|~|s0|s1|u0|zuf0|True|Integer(#)|Float(~)|Rational(#, #)|s0*#+#|(s0+#)//#|(u0-s1)%#|s0**#|u0/#|s0<#|Max(s0, #)|" \
    "Min(u0, #)|Mul(s0, s1, #)|Add(s0, u0, #)|Pow(s0, #)|FloorDiv(#, s1)|Mod(s0, u0)|ToFloat(s0)|TruncToInt(zuf0)"

bool mutate(mutation *m)
{
    static const place places[] = {{"(", OPERANDS}, {", ", OPERANDS}, {"+", OPERANDS}, {"*", OPERANDS}};
    return pick(m, 3) && mutate_text(m, places, P2B_COUNT(places));
}

static void read_expression(p2b_context *ctx, slice input)
{
    static const int64_t bounds[] = {INT64_MIN, -3, 0, 2, 1, 9, INT64_C(1) << 62, INT64_MAX};
    int choice = (unsigned char)*input.at;
    p2b_sym *size = p2b_symbol(ctx, "s0", P2B_INT64, 1, INT64_MAX);
    p2b_set_example(size, bounds[4 + (choice & 3)]);
    p2b_symbol(ctx, "s1", P2B_INT64, 2, 1024);
    p2b_symbol(ctx, "u0", P2B_INT64, bounds[choice >> 2 & 3], bounds[5 + (choice >> 4) % 3]);

    bool is_guess;
    int64_t scale, shift;
    p2b_sym *sym = p2b_sym_parse(ctx, p2b_substring(ctx, input.at + 1, input.size - 1));
    p2b_example(sym, &is_guess);
    p2b_sym_linear(sym, &scale, &shift);
    p2b_sym_parse(ctx, p2b_sym_print(sym, NULL));
    if (p2b_has_plain_symbols(sym, true))
        p2b_number_record(p2b_pt2_writer_new(&(p2b_module){ctx}), sym);

    p2b_map *replacements = p2b_map_new(ctx);
    p2b_map_put_for(replacements, size, p2b_int(ctx, bounds[4 + (choice & 3)]));
    p2b_sym_substitute(sym, replacements);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size)
        run_guarded(read_expression, (slice){(const char *)data, size});
    return 0;
}
