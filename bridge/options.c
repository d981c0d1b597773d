#include "bridge/options.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"

typedef struct {
    p2b_context *ctx;
    p2b_options *options;
    const char *option, *value;
} setting;

static void expect(const setting *s, bool holds, const char *form)
{
    if (!holds)
        p2b_fail(s->ctx, P2B_USAGE, "--%s takes %s, not `%s`", s->option, form, s->value);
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

static p2b_strings read_names(const setting *s)
{
    p2b_strings names = p2b_split(s->ctx, s->value, ',');
    for (size_t i = 0; i < names.count; i++) {
        names.at[i] = trimmed(s, names.at[i], strchr(names.at[i], 0));
        expect(s, *names.at[i], "names between commas");
    }
    return names;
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

static void set_weights(const setting *s)
{
    p2b_weights_place place = p2b_same_text(s->value, "inline")    ? P2B_WEIGHTS_INLINE
                              : p2b_same_text(s->value, "file")    ? P2B_WEIGHTS_FILE
                              : p2b_same_text(s->value, "archive") ? P2B_WEIGHTS_ARCHIVE
                                                                   : P2B_WEIGHTS_BY_SIZE;
    expect(s, place != P2B_WEIGHTS_BY_SIZE, "inline, file or archive");
    s->options->weights = place;
}

static void set_input_names(const setting *s)
{
    s->options->input_names = read_names(s);
}

static void set_output_names(const setting *s)
{
    s->options->output_names = read_names(s);
}

static void add_dim_name(const setting *s)
{
    static const char FORM[] = "INPUT:AXIS=NAME, such as x:0=batch";
    const char *equals = strrchr(s->value, '=');
    const char *colon = equals ? memrchr(s->value, ':', (size_t)(equals - s->value)) : NULL;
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
    p2b_options *all = s->options;
    *(p2b_same_text(s->option, "verify")                ? &all->verifies
      : p2b_same_text(s->option, "tensors")             ? &all->prints_tensors
      : p2b_same_text(s->option, "assume-valid-inputs") ? &all->assumes_valid_inputs
      : p2b_same_text(s->option, "keys-only")           ? &all->keys_only
                                                        : &all->draws_random) = *s->value == '1';
}

static void set_seed(const setting *s)
{
    s->options->seed = read_integer(s, s->value, "an integer");
}

static double read_amount(const setting *s, const char *text, const char *form)
{
    char *end;
    double amount = p2b_read_real(s->ctx, text, &end);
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
        *s->option == 'r', equals ? trimmed(s, s->value, equals) : NULL,
        read_amount(s, equals ? equals + 1 : s->value, "a number that is not negative, or OUTPUT=number")};
    P2B_PUSH(s->ctx, s->options->tolerances, flag);
}

static void set_text(const setting *s)
{
    p2b_options *options = s->options;
    const char *text = p2b_format(s->ctx, "%s", s->value), *name = s->option;
    expect(s, *text, "a name");
    if (p2b_same_text(name, "preload"))
        P2B_PUSH(s->ctx, options->preloads, text);
    else
        *(p2b_same_text(name, "inputs")   ? &options->inputs
          : p2b_same_text(name, "rules")  ? &options->rules
          : p2b_same_text(name, "record") ? &options->record
          : p2b_same_text(name, "json")   ? &options->json_report
          : p2b_same_text(name, "junit")  ? &options->junit_report
          : p2b_same_text(name, "python") ? &options->python
                                          : &options->runner) = text;
}

static void set_format(const setting *s)
{
    expect(s, !strchr(s->value, ' ') && p2b_has_word("text json markdown", s->value), "text, json or markdown");
    s->options->format = *s->value == 't' ? P2B_AS_TEXT : *s->value == 'j' ? P2B_AS_JSON : P2B_AS_MARKDOWN;
}

static const struct {
    const char *name;
    void (*set)(const setting *s);
} OPTIONS[] = {
    {"opset", set_opset},
    {"rules", set_text},
    {"fold-limit", set_fold_limit},
    {"weights", set_weights},
    {"input-names", set_input_names},
    {"output-names", set_output_names},
    {"dim-name", add_dim_name},
    {"dim", add_dim},
    {"shape", add_shape},
    {"assume-valid-inputs", set_switch},
    {"verify", set_switch},
    {"keys-only", set_switch},
    {"tensors", set_switch},
    {"random-tensors", set_switch},
    {"seed", set_seed},
    {"timeout", set_timeout},
    {"rtol", add_tolerance},
    {"atol", add_tolerance},
    {"inputs", set_text},
    {"record", set_text},
    {"json", set_text},
    {"junit", set_text},
    {"python", set_text},
    {"runner", set_text},
    {"preload", set_text},
    {"format", set_format},
};

void p2b_set_option(p2b_context *ctx, p2b_options *options, const char *option, const char *value)
{
    for (size_t i = 0; i < P2B_COUNT(OPTIONS); i++)
        if (p2b_same_text(option, OPTIONS[i].name)) {
            OPTIONS[i].set(&(setting){ctx, options, option, value});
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
