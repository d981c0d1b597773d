#include "bridge/containers/rope.h"
#include "tests/unit/support.h"

typedef struct {
    p2b_context *ctx;
    p2b_buffer text;
} collector;

static void collect(void *receiver, const void *bytes, size_t size)
{
    collector *into = receiver;
    p2b_append_bytes(into->ctx, &into->text, bytes, size);
}

static void assert_reads(p2b_rope rope, const char *expected)
{
    collector whole = {ctx};
    p2b_produce_rope(ctx, &rope, (p2b_sink){collect, &whole});
    assert_int_equal(rope.size, strlen(expected));
    assert_int_equal(whole.text.count, strlen(expected));
    assert_memory_equal(whole.text.at, expected, whole.text.count);
}

TEST(commas_stand_only_between_items)
{
    p2b_rope list = {0}, first = {0}, second = {0};
    P2B_ROPE_ITEM(ctx, &first, "a", "b");
    P2B_ROPE_ITEM(ctx, &first, "c");
    P2B_ROPE_ITEM(ctx, &second, "d");
    p2b_rope_splice_items(ctx, &list, first);
    p2b_rope_splice_items(ctx, &list, (p2b_rope){0});
    p2b_rope_splice_items(ctx, &list, second);
    P2B_ROPE_ITEM(ctx, &list, "e");
    assert_reads(list, "ab,c,d,e");
}

TEST(short_and_long_parts_keep_their_order)
{
    p2b_rope rope = {0};
    p2b_buffer expected = {0};
    for (int width = 1; width < 100000; width += 1 + width / 4) {
        const char *part = p2b_format(ctx, "%*d", width, width);
        P2B_ROPE_ADD(ctx, &rope, part, "");
        p2b_append(ctx, &expected, "%s", part);
    }
    assert_reads(rope, expected.at);
}

RUN_TESTS(CASE(commas_stand_only_between_items), CASE(short_and_long_parts_keep_their_order))
