#include "bridge/options.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"

typedef struct {
    p2b_context *ctx;
    const p2b_option *option;
    const char *value;
    p2b_options *options;
    void *field; /* for a setter that serves any row */
} setting;

static void expect(const setting *s, bool holds, const char *form)
{
    if (!holds)
        p2b_fail(s->ctx, P2B_USAGE, "--%s takes %s, not `%s`", s->option->name, form, s->value);
}

/* Without the spaces that people type after a comma. */
static const char *trimmed(const setting *s, const char *start, const char *end)
{
    while (start < end && *start == ' ')
        start++;
    while (start < end && end[-1] == ' ')
        end--;
    return p2b_substring(s->ctx, start, (size_t)(end - start));
}

static int64_t read_integer(const setting *s, const char *text, const char *form)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    expect(s, end != text && !end[strspn(end, " ")] && !errno, form);
    return number;
}

static void set_names(const setting *s)
{
    p2b_strings names = p2b_split(s->ctx, s->value, ',');
    for (size_t i = 0; i < names.count; i++) {
        names.at[i] = trimmed(s, names.at[i], strchr(names.at[i], 0));
        expect(s, *names.at[i], "names between commas");
    }
    *(p2b_strings *)s->field = names;
}

static void set_opset(const setting *s)
{
    const char *form = p2b_format(s->ctx, "a number from %d to %d", P2B_OLDEST_OPSET, P2B_NEWEST_OPSET);
    int64_t opset = read_integer(s, s->value, form);
    expect(s, opset >= P2B_OLDEST_OPSET && opset <= P2B_NEWEST_OPSET, form);
    s->options->opset = (int)opset;
}

static void set_fold_limit(const setting *s)
{
    const char *form = p2b_format(s->ctx, "a number of bytes from 0 to %d", P2B_MAX_FOLD_LIMIT);
    int64_t limit = read_integer(s, s->value, form);
    expect(s, limit >= 0 && limit <= P2B_MAX_FOLD_LIMIT, form);
    s->options->fold_limit = limit;
}

static void set_block_size(const setting *s)
{
    static const char FORM[] = "16, 32, 64, 128 or 256";
    expect(s, p2b_has_word("16 32 64 128 256", s->value), FORM);
    s->options->block_size = (int)read_integer(s, s->value, FORM);
}

static void set_threads(const setting *s)
{
    const char *form = p2b_format(s->ctx, "a number from 1 to %d", P2B_MAX_THREADS);
    int64_t threads = read_integer(s, s->value, form);
    expect(s, threads >= 1 && threads <= P2B_MAX_THREADS, form);
    s->options->threads = (int)threads;
}

static void set_choice(const setting *s)
{
    p2b_strings choices = p2b_split(s->ctx, s->option->value, '|');
    p2b_buffer form = {0};
    unsigned chosen = 0;
    for (unsigned i = 0; i < choices.count; i++) {
        p2b_append(s->ctx, &form, "%s%s", !i ? "" : i + 1 < choices.count ? ", " : " or ", choices.at[i]);
        chosen = p2b_same_text(s->value, choices.at[i]) ? i + 1 : chosen;
    }
    expect(s, chosen, form.at);
    *(unsigned *)s->field = chosen;
}

static void add_dim_name(const setting *s)
{
    static const char FORM[] = "INPUT:AXIS=NAME, such as x:0=batch";
    const char *equals = strrchr(s->value, '=');
    const char *colon = NULL;
    for (const char *at = s->value; equals && at < equals; at++)
        colon = *at == ':' ? at : colon;
    expect(s, colon, FORM);
    p2b_dim_name dim = {trimmed(s, s->value, colon), trimmed(s, equals + 1, strchr(equals, 0)),
                        read_integer(s, trimmed(s, colon + 1, equals), FORM)};
    expect(s, *dim.input && *dim.name, FORM);
    P2B_PUSH(s->ctx, s->options->dim_names, dim);
}

static void add_dim(const setting *s)
{
    static const char FORM[] = "NAME=N or NAME=MIN..MAX, such as batch=1..64";
    const char *equals = strrchr(s->value, '='), *end = strchr(s->value, 0);
    expect(s, equals, FORM);
    const char *dots = strstr(equals, "..");
    const char *low = trimmed(s, equals + 1, dots ? dots : end), *high = dots ? trimmed(s, dots + 2, end) : low;
    p2b_dim_range dim = {trimmed(s, s->value, equals), dots && !*low ? 0 : read_integer(s, low, FORM),
                         dots && !*high ? INT64_MAX : read_integer(s, high, FORM)};
    expect(s, *dim.name && dim.min >= 0 && dim.min <= dim.max, FORM);
    P2B_PUSH(s->ctx, s->options->dims, dim);
}

static void add_shape(const setting *s)
{
    static const char FORM[] = "INPUT=SIZES, such as image=batch,3,224,224";
    const char *equals = strrchr(s->value, '=');
    expect(s, equals, FORM);
    p2b_input_shape shape = {trimmed(s, s->value, equals)};
    const char *colon = strchr(equals, ':');
    shape.dtype = colon ? p2b_dtype_named(trimmed(s, equals + 1, colon)) : P2B_NO_DTYPE;
    expect(s, !colon || shape.dtype, "INPUT=DTYPE:SIZES, such as tokens=int64:2,8");
    p2b_strings sizes = p2b_split(s->ctx, trimmed(s, (colon ? colon : equals) + 1, strchr(equals, 0)), ',');
    expect(s, *shape.input && sizes.count <= P2B_MAX_RANK, FORM);
    for (size_t i = 0; i < sizes.count; i++) {
        const char *text = trimmed(s, sizes.at[i], strchr(sizes.at[i], 0));
        text = p2b_has_word("-1 None *", text) ? P2B_ANY_SIZE : text;
        p2b_dim_range size =
            strchr("+-0123456789", *text) ? (p2b_dim_range){NULL, read_integer(s, text, FORM)} : (p2b_dim_range){text};
        expect(s, size.min >= 0 && !strpbrk(text, "[]()"), FORM);
        P2B_PUSH(s->ctx, shape.sizes, size);
    }
    P2B_PUSH(s->ctx, s->options->shapes, shape);
}

static void set_switch(const setting *s)
{
    expect(s, p2b_same_text(s->value, "1") || p2b_same_text(s->value, "0"), "1 or 0");
    *(bool *)s->field = *s->value == '1';
}

static void set_integer(const setting *s)
{
    *(int64_t *)s->field = read_integer(s, s->value, "an integer");
}

static void add_state_key(const setting *s)
{
    const char *equals = strchr(s->value, '=');
    expect(s, equals, "KEY=STORED, such as head.weight=lm_head.weight");
    P2B_PUSH(s->ctx, s->options->state_keys,
             ((p2b_state_key){trimmed(s, s->value, equals), trimmed(s, equals + 1, strchr(equals, 0))}));
}

static double read_amount(const setting *s, const char *text, const char *form)
{
    char *end;
    double amount = strtod(text, &end);
    expect(s, end != text && !end[strspn(end, " ")] && amount >= 0 && isfinite(amount), form);
    return amount;
}

static void set_timeout(const setting *s)
{
    double seconds = read_amount(s, s->value, "a positive number of seconds");
    expect(s, seconds > 0, "a positive number of seconds");
    s->options->timeout = seconds;
}

static void add_tolerance(const setting *s)
{
    const char *equals = strrchr(s->value, '=');
    p2b_tolerance_flag flag = {
        *s->option->name == 'r', equals ? trimmed(s, s->value, equals) : NULL,
        read_amount(s, equals ? equals + 1 : s->value, "a number that is not negative, or OUTPUT=number")};
    P2B_PUSH(s->ctx, s->options->tolerances, flag);
}

static const char *read_text(const setting *s)
{
    expect(s, *s->value, "a name");
    return p2b_format(s->ctx, "%s", s->value);
}

static void set_text(const setting *s)
{
    *(const char **)s->field = read_text(s);
}

static void add_text(const setting *s)
{
    P2B_PUSH(s->ctx, *(p2b_strings *)s->field, read_text(s));
}

static const struct {
    p2b_option option;
    const char *commands;
    void (*set)(const setting *s);
    size_t offset;
} ROWS[] = {
#define FLAG(name, value, commands, kind, set, field, help) \
    {{name, value, help, P2B_OPTION_##kind}, commands, set, offsetof(p2b_options, field)},
#include "bridge/options.def"
};

const p2b_option *p2b_option_of(const char *command, size_t index)
{
    for (size_t i = 0; command && i < P2B_COUNT(ROWS); i++)
        if (p2b_has_word(ROWS[i].commands, command) && !index--)
            return &ROWS[i].option;
    return NULL;
}

void p2b_set_option(p2b_context *ctx, p2b_options *options, const char *option, const char *value)
{
    for (size_t i = 0; i < P2B_COUNT(ROWS); i++)
        if (ROWS[i].set && p2b_same_text(option, ROWS[i].option.name)) {
            ROWS[i].set(&(setting){ctx, &ROWS[i].option, value, options, (char *)options + ROWS[i].offset});
            return;
        }
    p2b_fail(ctx, P2B_USAGE, "there is no option --%s", option);
}

void p2b_require_dtype(p2b_context *ctx, const p2b_input_shape *flag, p2b_dtype stated)
{
    if (flag->dtype && stated && flag->dtype != stated)
        p2b_fail(ctx, P2B_USAGE, "--shape %s: the model states %s for this input", flag->input,
                 p2b_dtypes[stated].name);
}
