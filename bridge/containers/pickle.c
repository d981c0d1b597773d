#include "bridge/containers/pickle.h"

#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/map.h"
#include "bridge/base/text.h"

#define CONSTRUCTORS                                                                                                  \
    "collections.OrderedDict torch._utils._rebuild_tensor_v2 torch._utils._rebuild_tensor_v3 "                        \
    "torch._utils._rebuild_parameter torch._utils._rebuild_parameter_with_state torch._tensor._rebuild_from_type_v2 " \
    "torch.Tensor torch.nn.parameter.Parameter torch.storage.UntypedStorage"

/* By the number that an archive gives the dtype. */
static const char *const DTYPES[] = {
    [1] = "torch.ByteStorage",
    [2] = "torch.CharStorage",
    [3] = "torch.ShortStorage",
    [4] = "torch.IntStorage",
    [5] = "torch.LongStorage",
    [6] = "torch.HalfStorage",
    [7] = "torch.FloatStorage",
    [8] = "torch.DoubleStorage",
    [10] = "torch.ComplexFloatStorage",
    [11] = "torch.ComplexDoubleStorage",
    [12] = "torch.BoolStorage",
    [13] = "torch.BFloat16Storage",
    [28] = "torch.uint16",
    [29] = "torch.float8_e4m3fn",
    [30] = "torch.float8_e5m2",
    [31] = "torch.float8_e4m3fnuz",
    [32] = "torch.float8_e5m2fnuz",
    [34] = "torch.uint32",
    [35] = "torch.uint64",
};

typedef struct {
    p2b_context *ctx;
    const uint8_t *at, *end;
    P2B_VECTOR(p2b_pickled *) stack;
    P2B_VECTOR(size_t) marks;
    p2b_map *memo;
    uint64_t memo_size;
    bool takes_subclasses;
} machine;

static void demand(const machine *m, bool holds, const char *problem)
{
    if (!holds)
        p2b_fail(m->ctx, P2B_INVALID, "its pickle is damaged: %s", problem);
}

static const uint8_t *take(machine *m, uint64_t size)
{
    demand(m, size <= (uint64_t)(m->end - m->at), "it is cut short");
    m->at += size;
    return m->at - size;
}

static uint64_t take_number(machine *m, size_t width)
{
    uint64_t number = 0;
    memcpy(&number, take(m, width), width);
    return number;
}

static const char *take_line(machine *m)
{
    const uint8_t *end = memchr(m->at, '\n', (size_t)(m->end - m->at));
    demand(m, end, "it is cut short");
    size_t length = (size_t)(end - m->at);
    return p2b_substring(m->ctx, (const char *)take(m, length + 1), length);
}

static void push(machine *m, p2b_pickled value)
{
    P2B_PUSH(m->ctx, m->stack, p2b_duplicate(m->ctx, &value, 1, sizeof value));
}

static size_t floor_of(const machine *m)
{
    return m->marks.count ? m->marks.at[m->marks.count - 1] : 0;
}

static p2b_pickled *top(const machine *m)
{
    demand(m, m->stack.count > floor_of(m), "a value is missing");
    return m->stack.at[m->stack.count - 1];
}

/* A tuple of the last `count` values, or with SIZE_MAX, of those since the mark. */
static p2b_pickled pop(machine *m, size_t count)
{
    demand(m, count == SIZE_MAX ? m->marks.count > 0 : m->stack.count - floor_of(m) >= count, "a value is missing");
    count = count == SIZE_MAX ? m->stack.count - m->marks.at[--m->marks.count] : count;
    m->stack.count -= count;
    p2b_pickled **items =
        count ? p2b_duplicate(m->ctx, m->stack.at + m->stack.count, count, sizeof(p2b_pickled *)) : NULL;
    return (p2b_pickled){P2B_PICKLED_TUPLE, .items = {items, count, count}};
}

static const p2b_pickled *item(const machine *m, const p2b_pickled *tuple, size_t index, p2b_pickled_kind kind)
{
    demand(m, tuple->kind == P2B_PICKLED_TUPLE && index < tuple->items.count && tuple->items.at[index]->kind == kind,
           "a constructor has the wrong arguments");
    return tuple->items.at[index];
}

static void push_text(machine *m, size_t width)
{
    uint64_t length = take_number(m, width);
    const char *text = (const char *)take(m, length);
    demand(m, !memchr(text, 0, length), "a name holds a zero byte");
    push(m, (p2b_pickled){P2B_PICKLED_TEXT, .text = p2b_substring(m->ctx, text, length)});
}

static void push_signed(machine *m, size_t width)
{
    demand(m, width <= sizeof(int64_t), "an integer is too large");
    uint64_t bits = take_number(m, width), sign = width ? UINT64_C(1) << (8 * width - 1) : 0;
    push(m, (p2b_pickled){P2B_PICKLED_INTEGER, (int64_t)((bits ^ sign) - sign)});
}

static bool is_constructor(const char *name)
{
    return !strchr(name, ' ') && p2b_has_word(CONSTRUCTORS, name);
}

static void push_name(machine *m, const char *module, const char *name)
{
    p2b_pickled known = {P2B_PICKLED_NAME, .text = p2b_format(m->ctx, "%s.%s", module, name)};
    for (size_t i = 0; i < P2B_COUNT(DTYPES); i++)
        known.integer = DTYPES[i] && p2b_same_text(DTYPES[i], known.text) ? (int64_t)i : known.integer;
    if (p2b_has_word("_rebuild_meta_tensor_no_storage _reconstruct_fake_tensor", name))
        p2b_fail(m->ctx, P2B_INVALID, "a weight has no data: it was a meta or fake tensor when the archive was saved");
    if (!known.integer && !is_constructor(known.text) && !m->takes_subclasses)
        p2b_fail(m->ctx, P2B_UNSUPPORTED, "its pickle asks for `%s`; only plain tensors are read, and nothing is run",
                 known.text);
    push(m, known);
}

static const p2b_pickled *integers(const machine *m, const p2b_pickled *arguments, size_t index)
{
    const p2b_pickled *tuple = item(m, arguments, index, P2B_PICKLED_TUPLE);
    if (tuple->items.count > P2B_MAX_RANK)
        p2b_fail(m->ctx, P2B_INVALID, "a tensor is past the limit of %d axes", P2B_MAX_RANK);
    for (size_t i = 0; i < tuple->items.count; i++)
        item(m, tuple, i, P2B_PICKLED_INTEGER);
    return tuple;
}

static p2b_pickled_tensor rebuild_tensor(const machine *m, const p2b_pickled *arguments, bool names_dtype)
{
    const p2b_pickled *storage = item(m, arguments, 0, P2B_PICKLED_STORAGE);
    size_t flags = 6 + names_dtype;
    if (arguments->items.count > flags && arguments->items.at[flags]->items.count)
        p2b_fail(m->ctx, P2B_UNSUPPORTED, "a weight is a lazily conjugated or negated view");
    return (p2b_pickled_tensor){storage->text,
                                (int)(names_dtype ? item(m, arguments, 6, P2B_PICKLED_NAME) : storage)->integer,
                                item(m, arguments, 1, P2B_PICKLED_INTEGER)->integer,
                                integers(m, arguments, 2),
                                integers(m, arguments, 3),
                                item(m, arguments, 4, P2B_PICKLED_INTEGER)->integer};
}

static p2b_pickled construct(const machine *m, const char *name, const p2b_pickled *arguments)
{
    p2b_pickled_tensor tensor;
    if (m->takes_subclasses && !is_constructor(name))
        return (p2b_pickled){P2B_PICKLED_OTHER};
    if (p2b_ends_with(name, "from_type_v2")) { /* a tensor with attributes */
        name = item(m, arguments, 0, P2B_PICKLED_NAME)->text;
        if (p2b_same_text(name, "torch._utils._rebuild_wrapper_subclass")) {
            p2b_pickled subclass = *item(m, arguments, 3, P2B_PICKLED_DICT);
            subclass.kind = P2B_PICKLED_SUBCLASS;
            return subclass;
        }
        arguments = item(m, arguments, 2, P2B_PICKLED_TUPLE);
    }
    if (p2b_ends_with(name, "OrderedDict") && !arguments->items.count)
        return (p2b_pickled){P2B_PICKLED_DICT};
    if (strstr(name, "_rebuild_parameter")) {
        tensor = *item(m, arguments, 0, P2B_PICKLED_TENSOR)->tensor;
        tensor.requires_grad = item(m, arguments, 1, P2B_PICKLED_INTEGER)->integer;
        tensor.is_parameter = true;
    } else {
        demand(m, strstr(name, "_rebuild_tensor"), "it calls something that is no constructor");
        tensor = rebuild_tensor(m, arguments, p2b_ends_with(name, "3"));
    }
    return (p2b_pickled){P2B_PICKLED_TENSOR, .tensor = p2b_duplicate(m->ctx, &tensor, 1, sizeof tensor)};
}

static void set_items(machine *m, p2b_pickled pairs)
{
    p2b_pickled *dict = top(m);
    demand(m, dict->kind == P2B_PICKLED_DICT && pairs.items.count % 2 == 0, "items do not fit their dict");
    for (size_t i = 0; i < pairs.items.count; i++)
        P2B_PUSH(m->ctx, dict->items, pairs.items.at[i]);
}

static void remember(machine *m, uint64_t index)
{
    *p2b_map_slot(m->memo, &index, sizeof index) = top(m);
    m->memo_size++;
}

static void recall(machine *m, uint64_t index)
{
    p2b_pickled *value = p2b_map_find(m->memo, &index, sizeof index);
    demand(m, value, "it refers to a value that it has not made");
    P2B_PUSH(m->ctx, m->stack, value);
}

static void step_on_stack(machine *m, uint8_t opcode)
{
    p2b_pickled taken;
    switch (opcode) {
    case 0x93: /* STACK_GLOBAL */
        taken = pop(m, 2);
        push_name(m, item(m, &taken, 0, P2B_PICKLED_TEXT)->text, item(m, &taken, 1, P2B_PICKLED_TEXT)->text);
        break;
    case 'R': /* REDUCE, NEWOBJ */
    case 0x81:
        taken = pop(m, 2);
        push(m, construct(m, item(m, &taken, 0, P2B_PICKLED_NAME)->text, item(m, &taken, 1, P2B_PICKLED_TUPLE)));
        break;
    case 'Q': /* BINPERSID */
        taken = *pop(m, 1).items.at[0];
        push(m, (p2b_pickled){P2B_PICKLED_STORAGE, item(m, &taken, 1, P2B_PICKLED_NAME)->integer,
                              item(m, &taken, 2, P2B_PICKLED_TEXT)->text});
        break;
    case 'b': /* BUILD, APPEND and APPENDS only fill attributes */
    case 'a':
    case 'e':
        pop(m, opcode == 'e' ? SIZE_MAX : 1);
        break;
    case ')': /* EMPTY_TUPLE, TUPLE1 to TUPLE3, TUPLE */
    case 0x85:
    case 0x86:
    case 0x87:
    case 't':
        push(m, pop(m, opcode == 't' ? SIZE_MAX : opcode == ')' ? 0 : opcode - 0x84U));
        break;
    case 's': /* SETITEM, SETITEMS */
    case 'u':
        set_items(m, pop(m, opcode == 's' ? 2 : SIZE_MAX));
        break;
    default:
        p2b_fail(m->ctx, P2B_UNSUPPORTED,
                 "its pickle has the opcode 0x%02x; only plain tensors are read, and nothing is run", opcode);
    }
}

static void step(machine *m, uint8_t opcode)
{
    const char *module;
    switch (opcode) {
    case 0x80: /* PROTO, FRAME */
    case 0x95:
        take(m, opcode == 0x80 ? 1 : 8);
        break;
    case '(':
        P2B_PUSH(m->ctx, m->marks, m->stack.count);
        break;
    case 'c': /* GLOBAL */
        module = take_line(m);
        push_name(m, module, take_line(m));
        break;
    case 'q': /* BINPUT, LONG_BINPUT, MEMOIZE */
    case 'r':
    case 0x94:
        remember(m, opcode == 0x94 ? m->memo_size : take_number(m, opcode == 'q' ? 1 : 4));
        break;
    case 'h': /* BINGET, LONG_BINGET */
    case 'j':
        recall(m, take_number(m, opcode == 'h' ? 1 : 4));
        break;
    case 'K': /* BININT1, BININT2, NEWTRUE, NEWFALSE */
    case 'M':
    case 0x88:
    case 0x89:
        push(m, (p2b_pickled){P2B_PICKLED_INTEGER,
                              opcode > 0x80 ? opcode == 0x88 : (int64_t)take_number(m, opcode == 'K' ? 1 : 2)});
        break;
    case 'J': /* BININT, LONG1 */
    case 0x8a:
        push_signed(m, opcode == 'J' ? 4 : take_number(m, 1));
        break;
    case 'X': /* BINUNICODE, SHORT_BINUNICODE */
    case 0x8c:
        push_text(m, opcode == 'X' ? 4 : 1);
        break;
    case '}': /* EMPTY_DICT, NONE, EMPTY_LIST, BINFLOAT */
    case 'N':
    case ']':
    case 'G':
        take(m, opcode == 'G' ? 8 : 0);
        push(m, (p2b_pickled){opcode == '}' ? P2B_PICKLED_DICT : P2B_PICKLED_OTHER});
        break;
    default:
        step_on_stack(m, opcode);
    }
}

const p2b_pickled *p2b_unpickle(p2b_context *ctx, const void *bytes, size_t size, bool takes_subclasses)
{
    machine m = {ctx, bytes, (const uint8_t *)bytes + size, .memo = p2b_map_new(ctx),
                 .takes_subclasses = takes_subclasses};
    for (uint8_t opcode; (opcode = *take(&m, 1)) != '.';)
        step(&m, opcode);
    return top(&m);
}
