/* What import takes, from the tables. */
#include "importers/driver/rule.h"
#include "importers/import.h"

static const p2b_import_rule *const FAMILIES[] = {
#define P2B_IMPORT_FAMILY(name) p2b_##name##_imports,
#include "importers/driver/families.def"
};

p2b_supports p2b_imported_operators(p2b_context *ctx)
{
    p2b_supports rows = {0};
    P2B_PUSH(ctx, rows, ((p2b_support){"Constant", "no strings or sparse tensors"})); /* the reader takes it */
    for (size_t i = 0; i < P2B_COUNT(FAMILIES); i++)
        for (const p2b_import_rule *rule = FAMILIES[i]; rule->name; rule++)
            P2B_PUSH(ctx, rows, ((p2b_support){rule->name, rule->limits}));
    return rows;
}
