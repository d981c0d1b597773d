/* Changes the values in bracketed text: JSON, the text form, size expressions and .npy headers. */
#include <ctype.h>
#include <string.h>

#include "tests/fuzz/mutate.h"

enum {
    LONGEST_VALUE = 1024
};

static slice input_of(const mutation *m)
{
    return (slice){m->at, m->size};
}

static bool is_one_of(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

/* From `start` to the next comma, line end or closer outside its own brackets and strings. */
static slice value_at(slice text, const char *start)
{
    const char *at = start, *end = text.at + text.size;
    bool is_quoted = false;
    for (int depth = 0; at < end; at++) {
        if (is_quoted && *at == '\\' && at + 1 < end)
            at++;
        else if (*at == '"')
            is_quoted = !is_quoted;
        else if (!is_quoted && !depth && (is_one_of(*at, ",\n)]}") || (*at == ' ' && at + 1 < end && at[1] == '=')))
            break;
        else if (!is_quoted)
            depth += is_one_of(*at, "([{") - is_one_of(*at, ")]}");
    }
    return (slice){start, (size_t)(at - start)};
}

/* `at` is NULL if the anchor is nowhere. */
static slice pick_value(mutation *m, slice text, const char *anchor)
{
    const char *chosen = NULL, *at = text.at, *end = text.at + text.size;
    for (size_t seen = 0; (at = memmem(at, (size_t)(end - at), anchor, strlen(anchor)));) {
        at += strlen(anchor);
        chosen = pick(m, ++seen) ? chosen : at;
    }
    return chosen ? value_at(text, chosen) : (slice){0};
}

/* One of the items in the value's first brackets. */
static slice pick_item(mutation *m, slice value)
{
    const char *at = value.at, *end = value.at + value.size;
    slice chosen = {0};
    while (at < end && !is_one_of(*at, "([{"))
        at++;
    for (size_t seen = 0; at < end && (!seen || *at == ',');) {
        slice item = value_at(value, at + 1);
        chosen = pick(m, ++seen) ? chosen : item;
        at = item.at + item.size;
    }
    return chosen;
}

static slice fill_in(mutation *m, const char *values, char *out)
{
    static const char *const reals[] = {"0.0",   "-0.0",  "0.5",    "-1.5",   "1.0",  "2.5",
                                        "1e-30", "1e+10", "9.3e18", "-1e300", "1e300"};
    const char *chosen = values;
    size_t size = 0, seen = 1;
    for (const char *at = values; (at = strchr(at, '|'));) {
        at++;
        chosen = pick(m, ++seen) ? chosen : at;
    }
    for (; *chosen && *chosen != '|'; chosen++)
        size += (size_t)(*chosen == '#'   ? sprintf(out + size, "%lld", (long long)pick_integer(m))
                         : *chosen == '~' ? sprintf(out + size, "%s", reals[pick(m, P2B_COUNT(reals))])
                                          : sprintf(out + size, "%c", *chosen));
    return (slice){out, size};
}

/* A lie that is told everywhere gets past the checks that compare one mention with another. */
static bool replace_everywhere(mutation *m, const char *anchor, slice value, slice replacement)
{
    char old[LONGEST_VALUE], new[LONGEST_VALUE];
    if (value.size > sizeof old || replacement.size > sizeof new)
        return replace(m, value, replacement);
    memcpy(old, value.at, value.size);
    memcpy(new, replacement.at, replacement.size);
    for (const char *at = m->at; (at = memmem(at, (size_t)(m->at + m->size - at), anchor, strlen(anchor)));) {
        slice found = value_at(input_of(m), at += strlen(anchor));
        if (found.size == value.size && !memcmp(at, old, value.size) &&
            replace(m, found, (slice){new, replacement.size}))
            at += replacement.size;
    }
    return true;
}

static slice pick_number(mutation *m, slice value)
{
    slice chosen = {0};
    for (size_t at = 0, seen = 0, end; at < value.size; at = end + 1) {
        for (end = at; end < value.size && (isalnum((unsigned char)value.at[end]) || is_one_of(value.at[end], "-_.%"));)
            end++;
        if (end > at && is_one_of(value.at[at], "-0123456789") && !pick(m, ++seen))
            chosen = (slice){value.at + at, end - at};
    }
    return chosen;
}

static bool change_number(mutation *m, slice value)
{
    char text[LONGEST_VALUE];
    slice number = pick_number(m, value);
    return number.at && replace(m, number, fill_in(m, memchr(number.at, '.', number.size) ? "~" : "#", text));
}

static bool remove_item(mutation *m, slice item)
{
    bool is_later = item.at[-1] == ',', has_next = item.at + item.size < m->at + m->size && item.at[item.size] == ',';
    return replace(m, (slice){item.at - is_later, item.size + (is_later || has_next)}, (slice){""});
}

static bool insert_item(mutation *m, slice before, slice item)
{
    slice gap = {before.at};
    size_t copies = pick(m, 16) ? 1 : 58 + pick(m, 6); /* up to the largest rank */
    bool fits = item.size && replace(m, gap, item);
    for (size_t i = !before.size; fits && i < copies; i++)
        fits = replace(m, (slice){gap.at + item.size}, (slice){",", 1}) &&
               (i + 1 == copies || replace(m, (slice){gap.at + item.size + 1}, (slice){gap.at, item.size}));
    return item.size;
}

static bool change_value(mutation *m, const place *where, slice value)
{
    char text[LONGEST_VALUE];
    slice other = pick_value(m, m->donor, where->anchor), item = pick_item(m, value);
    switch (pick(m, 8)) {
    case 0:
    case 1:
        if (pick(m, 2) || value.size > sizeof text / 2)
            return change_number(m, value);
        mutation copy = {memcpy(text, value.at, value.size), value.size, sizeof text, .random = m->random};
        return change_number(&copy, input_of(&copy)) && replace_everywhere(m, where->anchor, value, input_of(&copy));
    case 2:
        return item.size && remove_item(m, item);
    case 3:
        return item.at && insert_item(m, item, pick(m, 2) || !other.at ? item : pick_item(m, other));
    default:
        other = where->values && pick(m, 3) ? fill_in(m, where->values, text) : other;
        return other.at && (pick(m, 2) ? replace(m, value, other) : replace_everywhere(m, where->anchor, value, other));
    }
}

static size_t length_of(slice list)
{
    size_t length = 0;
    for (const char *at = list.at; at + 2 < list.at + list.size && (!length || *at == ','); length++)
        at += 1 + value_at(list, at + 1).size;
    return length;
}

static slice next_value(const mutation *m, const char *from, const char *anchor)
{
    const char *found = memmem(from, (size_t)(m->at + m->size - from), anchor, strlen(anchor));
    return found ? value_at(input_of(m), found + strlen(anchor)) : (slice){0};
}

void match_lengths(mutation *m, const char *leader, const char *follower)
{
    for (slice first = {m->at}; (first = next_value(m, first.at, leader)).at;) {
        slice second = next_value(m, first.at + first.size, follower);
        if (second.at && length_of(first) != length_of(second))
            replace(m, second, first);
    }
}

bool mutate_text(mutation *m, const place *places, size_t count)
{
    for (int attempt = 0; attempt < 16; attempt++) {
        const place *where = &places[pick(m, count)];
        slice value = pick_value(m, input_of(m), where->anchor);
        if (value.at && change_value(m, where, value))
            return true;
    }
    return change_number(m, input_of(m));
}
