#include "bridge/base/names.h"

#include "bridge/base/text.h"

/* Each name keeps the last suffix that was tried with it, so that many equal names cost linear time. */
bool p2b_claim_name(p2b_context *ctx, p2b_map *names, const char *name)
{
    if (p2b_map_get(names, name))
        return false;
    p2b_map_put(names, name, P2B_NEW(ctx, size_t, 1));
    return true;
}

const char *p2b_unique_name(p2b_context *ctx, p2b_map *names, const char *base)
{
    const char *name = base;
    while (!p2b_claim_name(ctx, names, name))
        name = p2b_format(ctx, "%s_%zu", base, ++*(size_t *)p2b_map_get(names, base));
    return name;
}
