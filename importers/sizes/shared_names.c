/* Models give one name to sizes that differ, such as a height and a width, and runtimes let that pass. So a name makes
 * two sizes one symbol only if they belong to different inputs, and the graph combines them. A trial translation, in
 * which each has a symbol of its own, shows whether it does. */
#include "importers/driver/translation.h"

/* A symbol of the trial, in a set of those that were combined. */
typedef struct member {
    struct member *parent;
    p2b_sym *equation; /* the last that it was seen in */
    unsigned sides;    /* of that equation, a bit for each */
} member;

typedef P2B_VECTOR(member *) members;

static member *member_for(const p2b_translation *t, p2b_sym *symbol)
{
    member *found = p2b_map_get_for(t->combined, symbol);
    if (!found) {
        p2b_map_put_for(t->combined, symbol, found = P2B_NEW(t->ctx, member, 1));
        found->parent = found;
    }
    return found;
}

static member *root_of(member *one)
{
    while (one->parent != one)
        one = one->parent = one->parent->parent;
    return one;
}

static void find_members(const p2b_translation *t, p2b_sym *equation, p2b_sym *part, unsigned side, members *all)
{
    for (size_t i = 0; i < part->count; i++)
        find_members(t, equation, part->operands[i], side, all);
    if (!part->name)
        return;
    member *one = member_for(t, part);
    if (one->equation != equation) {
        *one = (member){one->parent, equation};
        P2B_PUSH(t->ctx, *all, one);
    }
    one->sides |= side;
}

/* A size on both sides, such as a common factor, is not what the equation is about. */
void p2b_note_combined(const p2b_translation *t, p2b_sym *equation)
{
    members all = {0};
    member *first = NULL;
    find_members(t, equation, equation->operands[0], 1, &all);
    find_members(t, equation, equation->operands[1], 2, &all);
    P2B_EACH (member *, one, all)
        if (one->sides != (1 | 2)) {
            first = first ? first : root_of(one);
            root_of(one)->parent = first;
        }
}

static const char *label_of(p2b_sym *declared)
{
    return declared->name ? p2b_after(declared->name, P2B_DIM_PREFIX) : NULL;
}

bool p2b_inputs_share_names(const p2b_translation *t)
{
    p2b_map *owners = p2b_map_new(t->ctx);
    P2B_EACH (p2b_value *, input, t->source->graph->inputs)
        for (int axis = 0; axis < p2b_rank(input); axis++) {
            p2b_sym *size = input->sizes.at[axis];
            const p2b_value *owner = p2b_map_get_for(owners, size);
            if (label_of(size) && owner && owner != input)
                return true;
            p2b_map_put_for(owners, size, input);
        }
    return false;
}

/* Sizes of one name are one symbol if this is the same for them. */
static const void *group_of(const p2b_translation *t, const p2b_translation *trial, size_t input, int axis)
{
    if (t->combined)
        return t->source->graph->inputs.at[input];
    return trial ? root_of(member_for(trial, trial->module->graph->inputs.at[input]->sizes.at[axis])) : NULL;
}

void p2b_separate_namesakes(p2b_translation *t, const p2b_translation *trial)
{
    p2b_map *symbols = p2b_map_new(t->ctx);
    P2B_EACH (p2b_value *, input, t->source->graph->inputs) {
        p2b_sizes declared = input->sizes;
        for (int axis = 0; axis < declared.count; axis++) {
            p2b_sym *size = declared.at[axis];
            if (!label_of(size))
                continue;
            intptr_t repeats = 0;
            for (int earlier = 0; earlier < axis; earlier++)
                repeats += declared.at[earlier] == size;
            intptr_t key[] = {(intptr_t)size, repeats, (intptr_t)group_of(t, trial, input_index, axis)};
            p2b_sym **own = (p2b_sym **)p2b_map_slot(symbols, key, sizeof key);
            if (!*own)
                *own = p2b_map_get_for(t->labels, size) ? p2b_fresh_symbol(t->ctx, P2B_INT64, 0, INT64_MAX) : size;
            p2b_map_put_for(t->labels, *own, label_of(size));
            input->sizes = p2b_sizes_with(t->ctx, input->sizes, axis, *own);
        }
    }
}
