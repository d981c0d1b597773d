/* Follows each input through the operators that keep its values, to see whether it is an index, a mask or a size, and
 * what it is compared with. */
#include <math.h>
#include <string.h>

#include "bridge/verify/verification.h"
#include "bridge/weights/compare.h"

/* Operators of both dialects, by what they do with an argument. */
#define JOINING "Concat Where cat stack where Identity"
#define MOVING                                                                                                      \
    "Cast CastLike Reshape Squeeze Unsqueeze Flatten Slice Transpose Expand Tile Split Pad Gather GatherElements "  \
    "GatherND "                                                                                                     \
    "_to_copy clone repeat tile flip roll pad constant_pad_nd index index_select gather masked_fill slice_scatter " \
    "select_scatter"
#define MASK_USERS "Not And Or logical_not logical_and logical_or bitwise_not bitwise_and bitwise_or"
#define CLAMPING "Clip Min Max clamp clamp_min clamp_max hardtanh minimum maximum"
#define ROUNDING "Round Floor Ceil round floor ceil trunc"
#define REDUCING "ReduceMax ReduceMin ReduceMean ReduceSum amax amin mean sum Abs abs"
#define EQUATING "Equal eq ne isin"
#define ORDERING "Less LessOrEqual Greater GreaterOrEqual lt le gt ge bucketize"

enum {
    MOST_THRESHOLDS = 16,
    MOST_NUMBERS = 4096,
    MOST_ODD_IDS = 4,
};

/* A value that is `scale` times an input's elements, plus `shift`. */
typedef struct {
    p2b_input_use *use;
    double scale, shift;
    bool is_reduced;
} origin;

typedef struct {
    const p2b_model *model;
    p2b_map *origins;
    int side;
} search;

bool p2b_moves_elements(const p2b_node *node)
{
    return node->op->view || p2b_passed_on_by(node) || p2b_has_word(JOINING " " MOVING, node->op->name);
}

p2b_reals p2b_constant_numbers(const p2b_model *model, const p2b_value *value)
{
    p2b_reals numbers = {0};
    for (int step = 0; step < 3 && value && value->producer && value->producer->argument_count &&
                       (value->producer->op->view || p2b_has_word("Cast CastLike clone", value->producer->op->name));
         step++)
        value = value->producer->arguments[0];
    if (p2b_is_kind(value, P2B_KEYWORD))
        value = value->items[0];
    if (p2b_is_kind(value, P2B_SCALAR) && p2b_is_static(value->scalar))
        P2B_PUSH(model->ctx, numbers, value->scalar->number.real);
    const p2b_tensor *x = p2b_is_kind(value, P2B_TENSOR) ? value->tensor : NULL;
    if (!x || x->count > MOST_NUMBERS || x->packing || !p2b_has_elements(x->dtype) || p2b_lacks_data(x))
        return numbers;
    const void *elements = p2b_tensor_gather(model->ctx, model->streamer, x);
    for (int64_t i = 0; i < x->count; i++)
        P2B_PUSH(model->ctx, numbers, p2b_load(x->dtype, elements, i).real);
    return numbers;
}

static const origin *origin_of(const search *s, const p2b_value *value)
{
    return value ? p2b_map_get_for(s->origins, value) : NULL;
}

static void note_rows(const search *s, const p2b_value *indices, p2b_sym *rows, const p2b_tensor *weight)
{
    const origin *from = origin_of(s, indices);
    bool is_guess = false; /* only A's sizes are given values */
    if (!from || from->scale != 1 || from->is_reduced || fabs(from->shift) > 0x1p31 ||
        (s->side && !p2b_is_static(rows)))
        return;
    p2b_table *least = &from->use->tables[s->side];
    double room = p2b_example(rows, &is_guess) - from->shift;
    if (room > 0 && (!least->rows || room < p2b_example(least->rows, &is_guess) - (double)least->shift))
        *least = (p2b_table){rows, (int64_t)from->shift, weight};
}

static void note_table(const search *s, const p2b_value *indices, const p2b_value *table, int64_t axis)
{
    if (p2b_is_kind(table, P2B_TENSOR) && axis >= -p2b_rank(table) && axis < p2b_rank(table))
        note_rows(s, indices, table->sizes.at[axis < 0 ? axis + p2b_rank(table) : axis], axis ? NULL : table->tensor);
}

static int64_t integer_or_zero(const p2b_value *value)
{
    return p2b_is_kind(value, P2B_SCALAR) ? value->scalar->number.integer : 0;
}

static void note_indexing(const search *s, const p2b_node *node)
{
    p2b_value **arguments = node->arguments;
    const char *name = node->op->name;
    if (node->argument_count < 2)
        return;
    if (p2b_has_word("Gather GatherElements ScatterElements Scatter " P2B_MICROSOFT_DOMAIN ".GatherBlockQuantized",
                     name))
        note_table(s, arguments[1], arguments[0], integer_or_zero(p2b_attribute(node, "axis")));
    if (p2b_is_aten(node->op) && p2b_after(name, "embedding"))
        note_table(s, arguments[1], arguments[0], 0);
    if (p2b_is_aten(node->op) &&
        p2b_has_word("index_select gather scatter scatter_add scatter_reduce scatter_value index_add index_copy", name))
        note_table(s, arguments[2], arguments[0], integer_or_zero(arguments[1]));
    if (node->op->id == ATEN_index || node->op->id == ATEN_index_put)
        P2B_EACH (p2b_value *, indices, p2b_items(&arguments[1]))
            note_table(s, indices, arguments[0], (int64_t)indices_index);
    p2b_reals depth =
        p2b_has_word("OneHot one_hot", name) ? p2b_constant_numbers(s->model, arguments[1]) : (p2b_reals){0};
    if (depth.count == 1 && depth.at[0] >= 1 && depth.at[0] < 0x1p31)
        note_rows(s, arguments[0], p2b_int(s->model->ctx, (int64_t)depth.at[0]), NULL);
}

static void add_threshold(p2b_context *ctx, const origin *from, double number, bool is_equality)
{
    p2b_input_use *use = from->use;
    double own = (number - from->shift) / from->scale;
    for (size_t i = 0; i < use->thresholds.count; i++)
        if (use->thresholds.at[i] == own)
            return;
    if (!(fabs(own) < 0x1p30) || use->thresholds.count == MOST_THRESHOLDS)
        return;
    use->is_selector |= is_equality && !use->thresholds.count;
    P2B_PUSH(ctx, use->thresholds, own);
}

/* An input that is equated with 0, 1, 2 and so on is made one-hot. */
static void note_thresholds(const search *s, const p2b_node *node, const p2b_value *compared)
{
    const origin *from = origin_of(s, compared);
    bool is_equality = p2b_has_word(EQUATING, node->op->name);
    from->use->steers |= from->is_reduced;
    for (size_t i = 0; i < node->argument_count; i++) {
        p2b_reals numbers = p2b_constant_numbers(s->model, node->arguments[i]);
        if (is_equality && numbers.count > MOST_THRESHOLDS &&
            numbers.at[numbers.count - 1] == (double)numbers.count - 1)
            note_rows(s, compared, p2b_int(s->model->ctx, (int64_t)numbers.count), NULL);
        else
            for (size_t j = 0; j < numbers.count; j++)
                add_threshold(s->model->ctx, from, numbers.at[j], is_equality);
    }
}

/* After `item`, an archive compares in its expressions. */
static void note_comparisons(const search *s, p2b_sym *condition, int depth)
{
    bool is_comparison = condition->kind == P2B_SYM_EQUAL || condition->kind == P2B_SYM_LESS;
    for (size_t i = 0; !is_comparison && depth && i < condition->count; i++)
        note_comparisons(s, condition->operands[i], depth - 1);
    if (!is_comparison || condition->count != 2 || condition->operands[0]->dtype != P2B_INT64)
        return;
    int64_t scale = 0, shift = 0;
    p2b_sym *symbol = p2b_sym_linear(p2b_sym_sub(condition->operands[0], condition->operands[1]), &scale, &shift);
    const origin *from = symbol ? p2b_map_get_for(s->origins, symbol) : NULL;
    if (from && scale)
        add_threshold(s->model->ctx, from, -(double)shift / (double)scale, condition->kind == P2B_SYM_EQUAL);
}

/* Of the arguments, the one that is closest to an input. */
static const p2b_value *followed_argument(const search *s, const p2b_node *node, size_t count)
{
    const p2b_value *found = NULL;
    for (size_t i = 0; i < count && i < node->argument_count; i++)
        P2B_EACH (p2b_value *, argument, p2b_items(&node->arguments[i]))
            if (origin_of(s, argument) && (!found || (origin_of(s, found)->shift && !origin_of(s, argument)->shift)))
                found = argument;
    return found;
}

/* False unless the node's other operand is one number. */
static bool follow_arithmetic(const search *s, const p2b_node *node, origin *from)
{
    const char *name = node->op->name;
    bool is_first = origin_of(s, node->arguments[0]);
    if (node->argument_count < 2 ||
        !p2b_has_word(is_first ? "Add add Mul mul Sub sub Div div" : "Add add Mul mul", name))
        return false;
    p2b_reals other = p2b_constant_numbers(s->model, node->arguments[is_first]);
    if (other.count != 1 || !isfinite(other.at[0]))
        return false;
    double factor = p2b_has_word("Mul mul", name) ? other.at[0] : p2b_has_word("Div div", name) ? 1 / other.at[0] : 1;
    from->scale *= factor;
    from->shift = from->shift * factor + other.at[0] * (p2b_has_word("Add add", name) - p2b_has_word("Sub sub", name));
    return isnormal(from->scale) && isfinite(from->shift);
}

static void follow_node(const search *s, const p2b_node *node, const p2b_value *argument)
{
    const char *name = node->op->name;
    origin from = *origin_of(s, argument);
    p2b_values results = p2b_items((p2b_value **)&node->result);
    bool moves = p2b_moves_elements(node) && (p2b_has_word(JOINING, name) || followed_argument(s, node, 1));
    bool is_to_bool = (p2b_is_aten(node->op) ? results.count && results.at[0] && results.at[0]->dtype == P2B_BOOL
                                             : integer_or_zero(p2b_attribute(node, "to")) == P2B_BOOL);
    if (p2b_has_word(EQUATING " " ORDERING " " CLAMPING, name))
        note_thresholds(s, node, argument);
    if (node->op->id == ATEN_item && p2b_is_kind(node->result, P2B_SCALAR)) {
        from.use->number = from.use->number || from.shift || from.scale != 1 ? from.use->number : node->result->scalar;
        p2b_map_put_for(s->origins, node->result->scalar, origin_of(s, argument));
    }
    if (!from.shift && !from.is_reduced && (p2b_has_word(MASK_USERS, name) || (moves && is_to_bool)))
        from.use->is_mask = true;
    from.is_reduced |= p2b_has_word(REDUCING, name);
    if (moves || p2b_has_word(REDUCING " " CLAMPING " " ROUNDING, name) || follow_arithmetic(s, node, &from))
        P2B_EACH (p2b_value *, result, results)
            p2b_map_put_for(s->origins, result, p2b_duplicate(s->model->ctx, &from, 1, sizeof from));
}

static void follow(const search *s, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        const p2b_value *argument = followed_argument(s, node, node->argument_count);
        p2b_values results = p2b_items(&node->result);
        note_indexing(s, node);
        if (argument)
            follow_node(s, node, argument);
        if (node->op->id == ATEN_cond && p2b_is_kind(node->arguments[0], P2B_SCALAR))
            note_comparisons(s, node->arguments[0]->scalar, 4);
        for (size_t i = 0; i < node->argument_count; i++) {
            const p2b_graph *body = p2b_graph_argument(node, i);
            p2b_values operands = body && node->op->id == ATEN_cond
                                      ? p2b_items(&node->arguments[node->argument_count - 1])
                                      : (p2b_values){0};
            for (size_t j = 0; j < operands.count && j < body->inputs.count; j++)
                p2b_map_put_for(s->origins, body->inputs.at[j], origin_of(s, operands.at[j]));
            if (body)
                follow(s, body);
            for (size_t j = 0; body && !p2b_is_aten(node->op) && j < body->outputs.count && j < results.count; j++)
                p2b_map_put_for(s->origins, results.at[j], origin_of(s, body->outputs.at[j]));
        }
    }
}

/* No number of runs would meet one wrong row of a large vocabulary by chance. */
static void find_odd_ids(const p2b_verification *v, p2b_input_use *use)
{
    const p2b_tensor *a = use->tables[0].weight, *b = use->tables[1].weight;
    if (!a || !b || a->dtype != b->dtype || !p2b_same_sizes(a, b) || !a->count || a->packing || b->packing ||
        p2b_lacks_data(a) || p2b_lacks_data(b))
        return;
    int64_t rows[MOST_ODD_IDS];
    size_t count = p2b_find_differences(p2b_comparer_new(v->ctx), a, b, a->count / a->sizes[0], rows, MOST_ODD_IDS);
    for (size_t i = 0; i < count; i++)
        P2B_PUSH(v->ctx, use->odd_ids, (double)(rows[i] - use->tables[0].shift));
}

static void search_model(p2b_verification *v, const p2b_model *model, int side)
{
    search s = {model, p2b_map_new(v->ctx), side};
    for (size_t i = 0; i < v->a->inputs.count; i++) {
        const p2b_port *input = model->inputs.at[side ? v->input_partners[i] : i];
        p2b_map_put_for(s.origins, input->value, p2b_duplicate(v->ctx, &(origin){&v->uses[i], 1}, 1, sizeof(origin)));
    }
    follow(&s, model->module->graph);
}

static bool is_named_for(const p2b_verification *v, size_t input, const char *word)
{
    return strstr(p2b_lower_case(v->ctx, v->a->inputs.at[input]->name), word) ||
           (v->input_partners && strstr(p2b_lower_case(v->ctx, v->b->inputs.at[v->input_partners[input]]->name), word));
}

void p2b_find_input_uses(p2b_verification *v)
{
    v->uses = P2B_NEW(v->ctx, p2b_input_use, v->a->inputs.count);
    if (v->a->module)
        search_model(v, v->a, 0);
    if (v->input_partners)
        search_model(v, v->b, 1);
    P2B_EACH (p2b_port *, input, v->a->inputs) {
        p2b_input_use *use = &v->uses[input_index];
        bool is_integer = p2b_dtypes[input->dtype].category == P2B_INTEGER, is_single = input->sizes.at;
        for (int axis = 0; axis < input->sizes.count; axis++)
            is_single &= p2b_is(input->sizes.at[axis], 1);
        use->is_mask = (use->is_mask && is_integer) || input->dtype == P2B_BOOL || is_named_for(v, input_index, "mask");
        use->is_length = is_integer && input->sizes.count <= 1 && is_named_for(v, input_index, "len");
        use->steers |= is_single;
        use->is_selector &= is_single;
        find_odd_ids(v, use);
    }
}
