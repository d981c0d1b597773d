#include <math.h>

#include "bridge/base/limits.h"
#include "bridge/containers/json.h"
#include "bridge/containers/json_write.h"
#include "tests/unit/support.h"

static p2b_span span(const char *text)
{
    return (p2b_span){text, text + strlen(text)};
}

static json_object *parse(const char *text)
{
    return p2b_json_parse(ctx, span(text));
}

static const char *elements_of(const char *text)
{
    p2b_buffer joined = {0};
    p2b_append(ctx, &joined, "|");
    for (p2b_json_cursor cursor = p2b_json_elements(ctx, span(text)); p2b_json_next(&cursor);)
        p2b_append(ctx, &joined, "%.*s|", (int)p2b_span_size(cursor.value), cursor.value.start);
    return joined.at;
}

TEST(splits_arrays_without_being_misled_by_strings)
{
    assert_string_equal(elements_of("[1,\r\n\t{\"a\": [\"]}\"]} , \"\\\\\",\"\\\",\"]"),
                        "|1|{\"a\": [\"]}\"]}|\"\\\\\"|\"\\\",\"|");
    assert_string_equal(elements_of("[ ]"), "|");
    assert_string_equal(elements_of("null"), "|");
}

TEST(rejects_every_cut_of_an_array)
{
    static const char WHOLE[] = "[{\"a\": \"b\\\"\"}, [12], true]";
    for (size_t length = 1; length < strlen(WHOLE); length++)
        assert_fails(P2B_INVALID, "bad JSON", elements_of(p2b_substring(ctx, WHOLE, length)));
}

TEST(finds_fields_at_the_top_level_only)
{
    p2b_span object = span("{\"inner\": {\"b\": 1, \"c\": 2}, \"b\": \"caf\\u00e9\"}"), b, c;
    P2B_JSON_FIELDS(ctx, object, {"b", &b}, {"c", &c, true});
    assert_string_equal(p2b_span_text(ctx, b), "caf\xc3\xa9");
    assert_null(c.start);
    assert_fails(P2B_INVALID, "missing", P2B_JSON_FIELDS(ctx, object, {"c", &c}));
}

TEST(getters_do_not_convert)
{
    assert_fails(P2B_INVALID, "expected int", p2b_json_integer(ctx, parse("\"12\"")));
    assert_fails(P2B_INVALID, "expected int", p2b_json_integer(ctx, parse("1.5")));
    assert_fails(P2B_INVALID, "expected boolean", p2b_json_truth(ctx, parse("1")));
    assert_fails(P2B_INVALID, "expected array", p2b_json_length(ctx, parse("{}")));
    assert_fails(P2B_INVALID, "zero byte", p2b_json_text(ctx, parse("\"a\\u0000b\"")));
    const char *key;
    assert_fails(P2B_INVALID, "one key", p2b_json_variant(ctx, parse("{\"a\": 1, \"b\": 2}"), &key));
}

TEST(integers_are_exact_or_rejected)
{
    assert_int_equal(p2b_json_integer(ctx, parse("9223372036854775806")), INT64_MAX - 1);
    assert_int_equal(p2b_json_integer(ctx, parse("9223372036854775807")), INT64_MAX);
    assert_fails(P2B_INVALID, "past the limit", p2b_json_integer(ctx, parse("9223372036854775808")));
}

TEST(limits_the_depth)
{
    p2b_buffer deep = {0};
    for (int i = 0; i < 4 * P2B_MAX_JSON_DEPTH; i++)
        p2b_append(ctx, &deep, "%c", i < 2 * P2B_MAX_JSON_DEPTH ? '[' : ']');
    assert_fails(P2B_INVALID, "nested past the limit", elements_of(deep.at));
    assert_fails(P2B_INVALID, "bad JSON", parse(deep.at));
}

#define WRITTEN(...) p2b_json_joined(ctx, p2b_json_new(ctx, __VA_ARGS__)).at

TEST(only_a_string_may_hold_letters_beyond_ascii)
{
    assert_string_equal(p2b_json_text(ctx, p2b_json_get(ctx, parse("{\"é\": \"a模\\n🙂\"}"), "é")), "a模\n🙂");
    static const char *const WRONG[] = {"{}é", "[é]", "1é", "[\"é\",]", "\"\xc3\"", "\"\\é\"", "\"é"};
    for (size_t i = 0; i < P2B_COUNT(WRONG); i++)
        assert_fails(P2B_INVALID, "JSON", parse(WRONG[i]));
}

TEST(reads_what_it_writes)
{
    static const double REALS[] = {0.1, -1e-300, 1.0 / 3, 1e22, INFINITY, -INFINITY};
    static const char AWKWARD[] = "\"\\/\n\x01\xc3\xa9";
    for (size_t i = 0; i < P2B_COUNT(REALS); i++)
        assert_true(p2b_json_real(ctx, parse(WRITTEN("%f", REALS[i]))) == REALS[i]);
    assert_true(isnan(p2b_json_real(ctx, parse(WRITTEN("%f", NAN)))));
    assert_string_equal(p2b_span_text(ctx, span(WRITTEN("%s", AWKWARD))), AWKWARD);
}

TEST(the_writer_places_commas_and_escapes_strings)
{
    const char *absent = NULL;
    p2b_json nothing = {0},
             *json = p2b_json_new(ctx, "{a:[%d %p %zu] %s:{b:'c' d:''}", -1, &nothing, (size_t)2, "\"\xff\xc2\x9b");
    p2b_json_add(ctx, json, "e:[%i %s %lli %lli", 0, absent, (long long)INT64_MAX, 3LL);
    p2b_json_add(ctx, json, "%llu %.*s null]}", (unsigned long long)UINT64_MAX, 2, "{} and more");
    assert_string_equal(p2b_json_joined(ctx, json).at, "{\"a\":[-1,2],\"\\\"\\ufffd\\u009b\":{\"b\":\"c\",\"d\":\"\"},"
                                                       "\"e\":[false,null,null,3,18446744073709551615,{},null]}");
}

TEST(a_long_document_is_not_copied_for_each_level_around_it)
{
    p2b_json *json = P2B_NEW(ctx, p2b_json, 1);
    for (int i = 0; i < 100000; i++)
        p2b_json_add(ctx, json, "%d", 1000000 + i);
    const char *innermost = p2b_json_joined(ctx, json).at;
    size_t before = ctx->size;
    for (int level = 0; level < 16; level++)
        json = p2b_json_new(ctx, "[%p]", json);
    assert_true(ctx->size - before < 2 * strlen(innermost));
    assert_int_equal(p2b_json_size(json), strlen(innermost) + 32);
    assert_memory_equal(p2b_json_joined(ctx, json).at + 16, innermost, strlen(innermost));
}

RUN_TESTS(CASE(splits_arrays_without_being_misled_by_strings), CASE(rejects_every_cut_of_an_array),
          CASE(finds_fields_at_the_top_level_only), CASE(getters_do_not_convert), CASE(integers_are_exact_or_rejected),
          CASE(limits_the_depth), CASE(only_a_string_may_hold_letters_beyond_ascii), CASE(reads_what_it_writes),
          CASE(the_writer_places_commas_and_escapes_strings),
          CASE(a_long_document_is_not_copied_for_each_level_around_it))
