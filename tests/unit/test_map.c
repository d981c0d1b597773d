#include "bridge/base/names.h"
#include "tests/unit/support.h"

TEST(keeps_values_and_slots_while_it_grows)
{
    static char values[5000];
    p2b_map *map = p2b_map_new(ctx);
    void **first = p2b_map_slot(map, "first", strlen("first"));
    assert_null(*first);
    for (size_t i = 0; i < sizeof values; i++)
        p2b_map_put(map, p2b_format(ctx, "key%zu", i), &values[i]);
    for (size_t i = 0; i < sizeof values; i++)
        assert_ptr_equal(p2b_map_get(map, p2b_format(ctx, "key%zu", i)), &values[i]);
    assert_null(p2b_map_get(map, "key"));
    assert_ptr_equal(p2b_map_slot(map, "first", strlen("first")), first);
}

TEST(a_map_takes_over_no_keys_with_the_cells_that_another_has_outgrown)
{
    static char objects[1000];
    p2b_map *first = p2b_map_new(ctx), *second = p2b_map_new(ctx);
    for (size_t i = 0; i < sizeof objects; i++)
        p2b_map_put_for(i < 900 ? first : second, &objects[i], objects);
    for (size_t i = 0; i < sizeof objects; i++) {
        assert_ptr_equal(p2b_map_get_for(first, &objects[i]), i < 900 ? objects : NULL);
        assert_ptr_equal(p2b_map_get_for(second, &objects[i]), i < 900 ? NULL : objects);
    }
}

TEST(keys_are_copied_bytes)
{
    p2b_map *map = p2b_map_new(ctx);
    char key[] = {'a', 0, 'b'};
    *p2b_map_slot(map, key, sizeof key) = key;
    key[2] = 'c';
    assert_ptr_equal(p2b_map_find(map, "a\0b", 3), key);
    assert_null(p2b_map_find(map, key, sizeof key));
    assert_null(p2b_map_get(map, "a"));
    p2b_map_put(map, "", "old");
    p2b_map_put(map, "", "new");
    assert_string_equal(p2b_map_get(map, ""), "new");
}

TEST(objects_are_told_apart_by_identity)
{
    p2b_map *map = p2b_map_new(ctx);
    static char twins[5000];
    assert_null(p2b_map_get_for(map, twins));
    for (size_t i = 0; i < sizeof twins; i += 2)
        p2b_map_put_for(map, &twins[i], &twins[i + 1]);
    p2b_map_put_for(map, twins, NULL);
    p2b_map_put_for(map, NULL, "nothing");
    for (size_t i = 0; i < sizeof twins; i++)
        assert_ptr_equal(p2b_map_get_for(map, &twins[i]), i && i % 2 == 0 ? &twins[i + 1] : NULL);
    assert_string_equal(p2b_map_get_for(map, NULL), "nothing");
}

TEST(objects_at_the_same_place_in_many_regions_are_told_apart)
{
    enum {
        APART = 16 << 10,
        COUNT = 200
    };
    static char memory[COUNT][APART];
    p2b_map *map = p2b_map_new(ctx);
    for (size_t i = 0; i < COUNT / 2; i++)
        p2b_map_put_for(map, memory[i], memory[i] + 1);
    for (size_t i = 0; i < COUNT; i++)
        assert_ptr_equal(p2b_map_get_for(map, memory[i]), i < COUNT / 2 ? memory[i] + 1 : NULL);
}

TEST(names_with_one_stem_are_told_apart)
{
    static const char *const NAMES[] = {"", "0", "9", "x", "x0", "x9", "x/", "x:", "x00", "x09", "x90", "x0x"};
    p2b_map *map = p2b_map_new(ctx);
    for (size_t i = 0; i < P2B_COUNT(NAMES); i++) {
        assert_null(p2b_map_get(map, NAMES[i]));
        p2b_map_put(map, NAMES[i], NAMES[i]);
    }
    for (size_t i = 0; i < P2B_COUNT(NAMES); i++)
        assert_ptr_equal(p2b_map_get(map, NAMES[i]), NAMES[i]);
    assert_null(p2b_map_get(map, "x5"));
}

TEST(unique_names_pass_over_claimed_ones)
{
    p2b_map *names = p2b_map_new(ctx);
    assert_true(p2b_claim_name(ctx, names, "x_1"));
    assert_false(p2b_claim_name(ctx, names, "x_1"));
    assert_string_equal(p2b_unique_name(ctx, names, "x"), "x");
    assert_string_equal(p2b_unique_name(ctx, names, "x"), "x_2");
    assert_string_equal(p2b_unique_name(ctx, names, "x_2"), "x_2_1");
}

RUN_TESTS(CASE(keeps_values_and_slots_while_it_grows),
          CASE(a_map_takes_over_no_keys_with_the_cells_that_another_has_outgrown), CASE(keys_are_copied_bytes),
          CASE(objects_are_told_apart_by_identity), CASE(objects_at_the_same_place_in_many_regions_are_told_apart),
          CASE(names_with_one_stem_are_told_apart), CASE(unique_names_pass_over_claimed_ones))
