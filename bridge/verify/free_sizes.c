/* The dynamic sizes of A's inputs, with their ranges and examples. */
#include "bridge/verify/planner.h"

static void find_counterparts(const p2b_planner *p)
{
    const p2b_verification *v = p->v;
    p2b_map *by_symbol = p2b_map_new(v->ctx);
    P2B_EACH (p2b_sym *, symbol, v->a->symbols)
        p2b_map_put_for(by_symbol, symbol, &p->sizes[symbol_index]);
    P2B_EACH (p2b_port *, input, v->a->inputs)
        for (int axis = 0; axis < input->sizes.count; axis++) {
            p2b_free_size *size = p2b_map_get_for(by_symbol, input->sizes.at[axis]);
            if (!size)
                continue;
            if (p2b_same_text(p2b_size_label(v->a, input->sizes.at[axis]), "?")) /* so that --dim can name it */
                p2b_map_put_for(v->a->labels, input->sizes.at[axis], p2b_format(v->ctx, "%s:%d", input->name, axis));
            p2b_sizes theirs =
                v->b && v->input_partners ? v->b->inputs.at[v->input_partners[input_index]]->sizes : (p2b_sizes){0};
            size->theirs = !size->theirs && theirs.count == input->sizes.count ? theirs.at[axis] : size->theirs;
            size->is_leading |= axis == 0 && (input->sizes.count > 1 || v->uses[input_index].is_length);
            size->is_sound |= v->clues.cuts_frames && p2b_is_real(input->dtype) && input->sizes.count == 2 && axis == 1;
            size->is_last |= axis == input->sizes.count - 1;
        }
}

/* A flag may use the name that either model has for a size. */
static void apply_flags(const p2b_verification *v, p2b_free_size *size, bool *is_used)
{
    p2b_sym *theirs = size->theirs;
    for (size_t i = 0; i < v->options->dims.count; i++) {
        p2b_dim_range flag = v->options->dims.at[i];
        if (!p2b_same_text(flag.name, p2b_size_label(v->a, size->symbol)) &&
            !p2b_same_text(flag.name, size->symbol->name) &&
            !(theirs && theirs->name && p2b_same_text(flag.name, p2b_size_label(v->b, theirs))))
            continue;
        is_used[i] = true;
        if (flag.min > size->max || (flag.max < size->min && size->min > 1))
            p2b_fail(v->ctx, P2B_USAGE, "--dim %s: %s takes %s", flag.name, v->a->path,
                     p2b_describe_range(v->ctx, p2b_recorded_range(v->a, size->symbol)));
        size->is_max_given |= flag.max < size->max;
        size->max = flag.max < size->max ? flag.max : size->max;
        size->min = flag.min > size->min || !flag.max ? flag.min : size->min;
    }
}

void p2b_find_free_sizes(p2b_planner *p)
{
    p2b_verification *v = p->v;
    bool *is_used = P2B_NEW(v->ctx, bool, v->options->dims.count);
    p2b_buffer known = {0};
    p->sizes = P2B_NEW(v->ctx, p2b_free_size, p->count = v->a->symbols.count);
    find_counterparts(p);
    P2B_EACH (p2b_sym *, symbol, v->a->symbols) {
        p2b_range range = p2b_recorded_range(v->a, symbol);
        p2b_free_size *size = &p->sizes[symbol_index];
        p2b_sym *theirs = size->theirs;
        size->symbol = symbol;
        size->min = range.min > P2B_UNENFORCED_LOWER_BOUND ? range.min : 1;
        size->max = range.max;
        size->example = symbol->has_example                                        ? symbol->number.integer
                        : theirs && (p2b_is_static(theirs) || theirs->has_example) ? theirs->number.integer
                                                                                   : 0;
        apply_flags(v, size, is_used);
        p2b_append(v->ctx, &known, "%s`%s`", known.count ? ", " : "; it has ", p2b_size_label(v->a, symbol));
    }
    for (size_t i = 0; i < v->options->dims.count; i++)
        if (!is_used[i])
            p2b_fail(v->ctx, P2B_USAGE, "--dim %s: %s has no dynamic size of that name%s", v->options->dims.at[i].name,
                     v->a->path, known.count ? known.at : "");
}

void p2b_set_size(p2b_free_size *size, int64_t value)
{
    size->value = value < size->min ? size->min : value > size->max ? size->max : value;
    p2b_set_example(size->symbol, size->value);
}

void p2b_reset_sizes(p2b_planner *p)
{
    for (size_t i = 0; i < p->count; i++)
        p2b_set_size(&p->sizes[i], p->sizes[i].base);
}

const char *p2b_describe_sizes(const p2b_planner *p)
{
    p2b_buffer text = {0};
    for (size_t i = 0; i < p->count; i++)
        p2b_append(p->v->ctx, &text, "%s%s=%lld", i ? ", " : "", p2b_size_label(p->v->a, p->sizes[i].symbol),
                   (long long)p->sizes[i].value);
    return text.count ? text.at : "fixed sizes";
}

double p2b_input_elements(const p2b_planner *p)
{
    double total = 0;
    P2B_EACH (p2b_port *, input, p->v->a->inputs) {
        double count = 1;
        for (int axis = 0; axis < input->sizes.count; axis++)
            count *= p2b_example(input->sizes.at[axis], &(bool){false});
        total += count;
    }
    return total;
}
