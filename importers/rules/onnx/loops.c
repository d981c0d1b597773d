/* A loop becomes `scan` if it is known how often it runs, and `while_loop` if not. A short one that carries a
 * sequence is spelled out. */
#include "importers/rules/onnx/loops.h"

enum {
    FEW_ROUNDS = 16,
    MOST_SPELLED_ROUNDS = 1024,
    MOST_RESERVED_ROWS = 4096, /* for the results of a loop that may stop early */
};

/* PyTorch traces a subgraph only if no result is an operand or a view of one, and strides stay from round to round. */
static p2b_value *fresh(p2b_call *c, p2b_value *x)
{
    return p2b_copy(c, p2b_rank(x) > 1 ? ATEN(c, contiguous, x) : x);
}

void p2b_close_with_copies(p2b_call *c, p2b_graph *outer, p2b_values results)
{
    p2b_values copies = {0};
    P2B_EACH (p2b_value *, result, results) {
        if (result->kind != P2B_TENSOR)
            p2b_refuse(c, "an empty optional passes through it, and its course depends on data");
        P2B_PUSH(c->ctx, copies, fresh(c, result));
    }
    c->builder->graph->outputs = copies;
    p2b_place(c->ctx, p2b_list(c->ctx, copies.at, copies.count));
    c->builder->graph = outer;
}

p2b_value *p2b_common_type(p2b_call *c, const p2b_value *a, const p2b_value *b)
{
    p2b_require(c, a->kind == b->kind && a->dtype == b->dtype,
                "a result has different types in its branches or rounds");
    if (p2b_rank(a) != p2b_rank(b))
        return NULL;
    p2b_sizes sizes = p2b_sizes_new(c->ctx, p2b_rank(a));
    for (int axis = 0; axis < sizes.count; axis++)
        sizes.at[axis] = a->sizes.at[axis] == b->sizes.at[axis] ? a->sizes.at[axis] : p2b_unknown_size(c, INT64_MAX);
    return p2b_typed(c->ctx, a->dtype, sizes);
}

static p2b_round run_step(p2b_call *c, const p2b_loop *loop, p2b_round given)
{
    given.number = loop->is_rest ? ATEN(c, add, given.number, 1) : given.number;
    p2b_round next = loop->step(c, loop->data, given);
    P2B_EACH (p2b_value *, slice, next.slices)
        p2b_require(c, slice->kind == P2B_TENSOR, "only tensors can be stacked");
    return next;
}

/* NULL if only a run tells. */
static p2b_sym *known_truth(p2b_call *c, p2b_value *condition)
{
    return condition ? p2b_static_element(c, condition) : p2b_bool(c->ctx, true);
}

static bool always_holds(p2b_call *c, p2b_value *condition)
{
    return known_truth(c, condition) && p2b_is(known_truth(c, condition), true);
}

p2b_sym *p2b_read_truth(p2b_call *c, p2b_value *x)
{
    p2b_sym *known = p2b_checked_element(c, x, 0);
    return known ? known : p2b_sym_not(p2b_sym_not(p2b_read_elements(c, x).at[0]));
}

p2b_sym *p2b_has_rounds(p2b_call *c, const p2b_loop *loop)
{
    p2b_sym *starts = loop->starts ? p2b_read_truth(c, loop->starts) : p2b_bool(c->ctx, true);
    return loop->count ? p2b_sym_and(starts, p2b_sym_less(p2b_int(c->ctx, 0), loop->count)) : starts;
}

/* None if only a run tells how many rounds there are, or there are too many. */
static p2b_values spell_out(p2b_call *c, const p2b_loop *loop)
{
    p2b_round last = {loop->initial, .goes_on = loop->starts};
    p2b_values *columns = NULL;
    for (int64_t number = 0; !loop->count || !p2b_is(loop->count, (double)number); number++) {
        if (!known_truth(c, last.goes_on) || (loop->count && loop->count->min <= number) ||
            number == MOST_SPELLED_ROUNDS)
            return (p2b_values){0};
        if (!always_holds(c, last.goes_on))
            break;
        p2b_round given = {last.carried, .number = p2b_cast(c, P2B_VALUE(c, number), P2B_INT64)};
        P2B_EACH (p2b_value *, scanned, loop->scanned)
            P2B_PUSH(c->ctx, given.slices, ATEN(c, select, scanned, 0, number));
        last = run_step(c, loop, given);
        columns = columns ? columns : P2B_NEW(c->ctx, p2b_values, last.slices.count);
        P2B_EACH (p2b_value *, slice, last.slices)
            P2B_PUSH(c->ctx, columns[slice_index], slice);
    }
    p2b_values results = p2b_values_join(c, last.carried, (p2b_values){0});
    for (size_t i = 0; columns && i < last.slices.count; i++)
        P2B_PUSH(c->ctx, results, p2b_stack(c, p2b_list(c->ctx, columns[i].at, columns[i].count), 0));
    return results;
}

/* A step in a graph of its own, which has no inputs and outputs yet. */
typedef struct {
    const p2b_loop *loop;
    p2b_graph *outer, *graph;
    size_t outer_symbols;
    bool may_scan, changes_rank;
    bool *is_vague; /* by carried value */
    p2b_round given, next;
} body;

/* The same types, with new symbols for their loose sizes, since each graph has its own. */
static p2b_values renewed(p2b_call *c, p2b_values types, p2b_values initial)
{
    p2b_values copies = {0};
    P2B_EACH (p2b_value *, type, types)
        P2B_PUSH(c->ctx, copies, p2b_common_type(c, type, initial.at[type_index]));
    return copies;
}

static void translate_step(p2b_call *c, body *b, p2b_values types)
{
    b->graph = p2b_open_body(c);
    b->given = (p2b_round){renewed(c, types, b->loop->initial),
                           .number = p2b_typed(c->ctx, P2B_INT64, p2b_sizes_new(c->ctx, 0))};
    P2B_EACH (p2b_value *, given, b->given.carried)
        if (b->is_vague[given_index])
            p2b_mark_vague(c, given);
    P2B_EACH (p2b_value *, scanned, b->loop->scanned)
        P2B_PUSH(c->ctx, b->given.slices,
                 b->may_scan ? p2b_typed(c->ctx, scanned->dtype, p2b_sizes_remove(c->ctx, scanned->sizes, 0))
                             : ATEN(c, select, ATEN(c, index_select, scanned, 0, b->given.number), 0, 0));
    b->next = run_step(c, b->loop, b->given);
}

/* Holds a value of one element at the highest rank that it has. Tells if the step must be translated again for that. */
static bool settle_single(p2b_call *c, body *b, size_t index)
{
    p2b_value **given = &b->given.carried.at[index], **next = &b->next.carried.at[index],
              **first = &b->loop->initial.at[index];
    if (!p2b_share_vaguely(c, *given, *next) && !p2b_share_vaguely(c, *first, *next))
        return false;
    bool is_new = !b->is_vague[index], grows = p2b_rank(*next) > p2b_rank(*given);
    if (grows && !is_new) /* in every round */
        return false;
    b->is_vague[index] = true;
    if (grows) {
        c->builder->graph = b->outer;
        *given = *first = p2b_reshaped(c, *first, (*next)->sizes);
        c->builder->graph = b->graph;
    }
    *next = p2b_reshaped(c, *next, (*given)->sizes);
    return is_new;
}

/* Gives `types` an unknown size wherever a round changes one, and tells if there was a new one. */
static bool loosen(p2b_call *c, body *b, p2b_values *types)
{
    bool has_changed = b->next.is_unsettled;
    *types = (p2b_values){0};
    for (size_t i = 0; i < b->given.carried.count; i++)
        has_changed |= settle_single(c, b, i);
    P2B_EACH (p2b_value *, given, b->given.carried) {
        p2b_value *common = p2b_common_type(c, given, b->next.carried.at[given_index]);
        if ((b->changes_rank = !common))
            return false;
        for (int axis = 0; axis < p2b_rank(given); axis++)
            has_changed |= given->sizes.at[axis] == b->loop->initial.at[given_index]->sizes.at[axis] &&
                           given->sizes.at[axis] != common->sizes.at[axis];
        P2B_PUSH(c->ctx, *types, common);
    }
    return has_changed;
}

static bool is_outer(const body *b, p2b_sym *size)
{
    return p2b_is_older(size, b->outer_symbols);
}

static bool have_outer_sizes(const body *b, p2b_values values)
{
    P2B_EACH (p2b_value *, value, values)
        for (int axis = 0; axis < p2b_rank(value); axis++)
            if (!is_outer(b, value->sizes.at[axis]))
                return false;
    return true;
}

static p2b_value *list_of(p2b_call *c, p2b_values values)
{
    return p2b_list(c->ctx, values.at, values.count);
}

/* `scan` takes no empty axis, so it makes one round on zeros in that case. */
static p2b_value *with_spare_round(p2b_call *c, p2b_value *scanned, p2b_sym *count)
{
    p2b_sym *rounds = p2b_sym_max(count, p2b_int(c->ctx, 1));
    if (rounds == count)
        return scanned;
    return p2b_with_sizes(c, p2b_padded(c, scanned, 0, p2b_int(c->ctx, 0), p2b_sym_sub(rounds, count)),
                          p2b_sizes_with(c->ctx, scanned->sizes, 0, rounds));
}

static p2b_values without_spare_round(p2b_call *c, const p2b_loop *loop, p2b_values results)
{
    if (loop->count->min > 0)
        return results;
    p2b_value *has_rounds = ATEN(c, gt, p2b_cast(c, P2B_VALUE(c, loop->count), P2B_INT64), 0);
    p2b_values kept = {0};
    P2B_EACH (p2b_value *, result, results)
        P2B_PUSH(c->ctx, kept,
                 result_index < loop->initial.count ? ATEN(c, where, has_rounds, result, loop->initial.at[result_index])
                                                    : ATEN(c, slice, result, 0, 0, loop->count));
    return kept;
}

static p2b_values as_scan(p2b_call *c, const body *b)
{
    const p2b_loop *loop = b->loop;
    p2b_value *number = b->given.number;
    p2b_values initial = {0}, scanned = {0}, types = renewed(c, b->given.carried, loop->initial);
    b->graph->inputs =
        p2b_values_join(c, b->given.carried, loop->scanned.count ? b->given.slices : (p2b_values){&number, 1});
    p2b_close_with_copies(c, b->outer, p2b_values_join(c, b->next.carried, b->next.slices));
    P2B_EACH (p2b_value *, value, loop->initial)
        P2B_PUSH(c->ctx, initial, fresh(c, value));
    P2B_EACH (p2b_value *, value, loop->scanned)
        P2B_PUSH(c->ctx, scanned, with_spare_round(c, value, loop->count));
    P2B_EACH (p2b_value *, slice, b->next.slices) {
        p2b_sizes sizes = p2b_sizes_insert(c->ctx, slice->sizes, 0, p2b_sym_max(loop->count, p2b_int(c->ctx, 1)));
        for (int axis = 1; axis < sizes.count; axis++)
            sizes.at[axis] = is_outer(b, sizes.at[axis]) ? sizes.at[axis] : p2b_unknown_size(c, INT64_MAX);
        P2B_PUSH(c->ctx, types, p2b_typed(c->ctx, slice->dtype, sizes));
    }
    p2b_value *results = ATEN_AS(c, list_of(c, types), scan, b->graph, list_of(c, initial),
                                 scanned.count ? list_of(c, scanned) : LIST(c, p2b_iota(c, loop->count)));
    return without_spare_round(c, loop, p2b_values_join(c, p2b_items(&results), (p2b_values){0}));
}

/* What a while_loop carries starts with the number of rounds so far, and whether it goes on. */
enum {
    NUMBER,
    GOES_ON,
    COUNTERS
};

typedef struct {
    p2b_values initial, inputs, outputs;
} carriage;

static p2b_value *carry(p2b_call *c, carriage *all, p2b_value *initial, p2b_value *input)
{
    P2B_PUSH(c->ctx, all->initial, initial);
    P2B_PUSH(c->ctx, all->inputs, input ? input : p2b_type_of(c->ctx, initial));
    return all->inputs.at[all->inputs.count - 1];
}

/* With a known count and shape, a slice goes into its row. Otherwise its elements pile up, beside its shape. */
static void carry_slice(p2b_call *c, const body *b, carriage *all, p2b_value *slice, bool has_rows)
{
    p2b_context *ctx = c->ctx;
    c->builder->graph = b->outer;
    p2b_value *empty =
        ATEN(c, zeros, has_rows ? p2b_sizes_insert(ctx, slice->sizes, 0, b->loop->count) : p2b_repeated(c, 1, 0),
             slice->dtype);
    p2b_value *no_shape = ATEN(c, zeros, LIST(c, p2b_rank(slice)), P2B_INT64);
    c->builder->graph = b->graph;
    if (has_rows) {
        P2B_PUSH(ctx, all->outputs,
                 ATEN(c, index_copy, carry(c, all, empty, NULL), 0, ATEN(c, unsqueeze, b->given.number, 0),
                      ATEN(c, unsqueeze, slice, 0)));
        return;
    }
    p2b_sym *length = p2b_unknown_size(c, INT64_MAX);
    p2b_value *pile =
        carry(c, all, empty, p2b_typed(ctx, slice->dtype, p2b_sizes_insert(ctx, (p2b_sizes){0}, 0, length)));
    P2B_PUSH(ctx, all->outputs, ATEN(c, cat, LIST(c, pile, ATEN(c, flatten, slice))));
    carry(c, all, no_shape, NULL);
    P2B_PUSH(ctx, all->outputs, p2b_shape_of(c, slice));
}

static p2b_value *unpiled(p2b_call *c, const body *b, p2b_value *rounds, p2b_value *const *pile, const p2b_value *slice)
{
    p2b_sizes sizes = p2b_sizes_join(c->ctx, p2b_read_sizes(c, rounds), slice->sizes);
    for (int axis = 1; axis < sizes.count; axis++)
        if (!is_outer(b, sizes.at[axis]))
            sizes.at[axis] = p2b_read_sizes(c, ATEN(c, select, pile[1], 0, axis - 1)).at[0];
    return ATEN(c, reshape, pile[0], sizes);
}

static p2b_graph *condition_graph(p2b_call *c, p2b_values types, p2b_sym *count)
{
    p2b_graph *outer = c->builder->graph, *graph = p2b_open_body(c);
    graph->inputs = types;
    p2b_value *goes_on = types.at[GOES_ON];
    goes_on = count ? ATEN(c, logical_and, goes_on, ATEN(c, lt, types.at[NUMBER], count)) : goes_on;
    p2b_close_with_copies(c, outer, (p2b_values){&goes_on, 1});
    return graph;
}

static p2b_values as_while_loop(p2b_call *c, const body *b, bool runs_whole)
{
    const p2b_loop *loop = b->loop;
    bool has_rows =
        runs_whole || (loop->count && loop->count->max <= MOST_RESERVED_ROWS && have_outer_sizes(b, b->next.slices));
    carriage all = {0};
    c->builder->graph = b->outer;
    carry(c, &all, p2b_cast(c, P2B_VALUE(c, 0), P2B_INT64), b->given.number);
    p2b_value *starts = loop->starts ? p2b_as_number(c, loop->starts) : P2B_VALUE(c, 1);
    carry(c, &all, starts->kind == P2B_TENSOR ? fresh(c, starts) : p2b_cast(c, starts, P2B_BOOL), NULL);
    P2B_EACH (p2b_value *, value, loop->initial)
        carry(c, &all, fresh(c, value), b->given.carried.at[value_index]);
    c->builder->graph = b->graph;
    P2B_PUSH(c->ctx, all.outputs, ATEN(c, add, b->given.number, 1));
    P2B_PUSH(c->ctx, all.outputs, b->next.goes_on ? b->next.goes_on : all.inputs.at[GOES_ON]);
    all.outputs = p2b_values_join(c, all.outputs, b->next.carried);
    P2B_EACH (p2b_value *, slice, b->next.slices)
        carry_slice(c, b, &all, slice, has_rows);
    b->graph->inputs = all.inputs;
    p2b_close_with_copies(c, b->outer, all.outputs);
    p2b_graph *test = condition_graph(c, renewed(c, all.inputs, all.initial), loop->count);
    p2b_value *types = list_of(c, renewed(c, all.inputs, all.initial));
    p2b_value **last = ATEN_AS(c, types, while_loop, test, b->graph, list_of(c, all.initial))->items;
    p2b_values results = p2b_values_join(c, (p2b_values){last + COUNTERS, loop->initial.count}, (p2b_values){0});
    p2b_value **stacks = last + COUNTERS + loop->initial.count;
    P2B_EACH (p2b_value *, slice, b->next.slices)
        P2B_PUSH(c->ctx, results,
                 !has_rows    ? unpiled(c, b, last[NUMBER], stacks + 2 * slice_index, slice)
                 : runs_whole ? stacks[slice_index]
                              : ATEN(c, index_select, stacks[slice_index], 0,
                                     p2b_iota(c, p2b_read_sizes(c, last[NUMBER]).at[0])));
    return results;
}

/* A value often starts as a scalar or a stand-in, and has its true rank from the first round on. */
static p2b_values with_first_round_apart(p2b_call *c, const p2b_loop *loop)
{
    if (loop->is_rest)
        p2b_refuse(c, "the rank of a value changes from round to round");
    p2b_add_assertion(c, p2b_has_rounds(c, loop), "without a round, a result of a Loop would have another rank");
    p2b_loop rest = {loop->step, loop->data,
                     .count = loop->count ? p2b_sym_max(p2b_sym_plus(loop->count, -1), p2b_int(c->ctx, 0)) : NULL,
                     .is_rest = true};
    p2b_round given = {loop->initial, .number = p2b_cast(c, P2B_VALUE(c, 0), P2B_INT64)};
    P2B_EACH (p2b_value *, scanned, loop->scanned) {
        P2B_PUSH(c->ctx, given.slices, ATEN(c, select, scanned, 0, 0));
        P2B_PUSH(c->ctx, rest.scanned, ATEN(c, slice, scanned, 0, 1));
    }
    p2b_round first = run_step(c, loop, given);
    rest.initial = first.carried;
    rest.starts = first.goes_on;
    p2b_values results = p2b_values_join(c, p2b_repeat(c, &rest), (p2b_values){0});
    P2B_EACH (p2b_value *, slice, first.slices) {
        p2b_value **stack = &results.at[first.carried.count + slice_index];
        p2b_value *others = p2b_reshaped(c, *stack, p2b_sizes_insert(c->ctx, slice->sizes, 0, (*stack)->sizes.at[0]));
        *stack = ATEN(c, cat, LIST(c, ATEN(c, unsqueeze, slice, 0), others));
    }
    return results;
}

static p2b_values as_subgraph(p2b_call *c, const p2b_loop *given)
{
    p2b_loop own = *given, *loop = &own;
    own.initial = p2b_values_join(c, given->initial, (p2b_values){0});
    body b = {loop, c->builder->graph, .outer_symbols = c->ctx->fresh_symbols,
              .may_scan =
                  loop->scanned.count && p2b_is(p2b_if_filled(c, p2b_sym_less(p2b_int(c->ctx, 0), loop->count)), true),
              .is_vague = P2B_NEW(c->ctx, bool, own.initial.count)};
    p2b_values types = loop->initial;
    do
        translate_step(c, &b, types);
    while (loosen(c, &b, &types));
    if (b.changes_rank) {
        c->builder->graph = b.outer;
        return with_first_round_apart(c, given);
    }
    if (b.may_scan && loop->count->min < 1 && !have_outer_sizes(&b, b.given.carried)) {
        b.may_scan = false; /* a spare round that changes a size cannot be undone */
        translate_step(c, &b, types);
        loosen(c, &b, &types);
    }
    bool has_rows = loop->count && always_holds(c, loop->starts) && always_holds(c, b.next.goes_on) &&
                    have_outer_sizes(&b, b.next.slices);
    b.may_scan |= has_rows && b.next.slices.count && loop->count->min > 0 && have_outer_sizes(&b, b.given.carried);
    p2b_values results = b.may_scan ? as_scan(c, &b) : as_while_loop(c, &b, has_rows);
    for (size_t i = 0; i < own.initial.count; i++)
        if (b.is_vague[i])
            p2b_mark_vague(c, results.at[i]);
    return results;
}

typedef struct {
    p2b_call *c;
    const p2b_loop *loop;
    bool is_fixed;
} rehearsal;

static void rehearse(void *data)
{
    rehearsal *r = data;
    r->is_fixed = spell_out(r->c, r->loop).at;
}

/* Tries it in a graph that is then dropped. */
static bool has_fixed_rounds(p2b_call *c, const p2b_loop *loop)
{
    rehearsal r = {c, loop};
    p2b_graph *outer = c->builder->graph;
    p2b_open_body(c);
    const char *failure = p2b_failure_of(c, rehearse, &r);
    c->builder->graph = outer;
    return r.is_fixed || failure;
}

p2b_values p2b_repeat(p2b_call *c, const p2b_loop *loop)
{
    bool has_sequence = false;
    P2B_EACH (p2b_value *, value, loop->initial)
        has_sequence |= value->kind != P2B_TENSOR;
    if (has_sequence
            ? has_fixed_rounds(c, loop)
            : loop->is_cheap && p2b_is_static(loop->count) && loop->count->min > 0 && loop->count->min <= FEW_ROUNDS)
        return spell_out(c, loop);
    return has_sequence ? p2b_repeat_with_sequences(c, loop) : as_subgraph(c, loop);
}
