#include <math.h>

#include "bridge/ir/dtype.h"
#include "tests/unit/support.h"

static uint16_t bits_of(p2b_dtype half, double value)
{
    uint16_t bits;
    p2b_store(half, &bits, 0, p2b_real_number(value));
    return bits;
}

static double value_of(p2b_dtype half, unsigned bits)
{
    return p2b_load(half, &(uint16_t){(uint16_t)bits}, 0).real;
}

TEST(halves_have_the_standard_bits)
{
    assert_int_equal(bits_of(P2B_HALF, 1), 0x3c00);
    assert_int_equal(bits_of(P2B_HALF, -0.0), 0x8000);
    assert_int_equal(bits_of(P2B_HALF, 0x1p-24), 1);
    assert_int_equal(bits_of(P2B_HALF, 65519), 0x7bff);
    assert_int_equal(bits_of(P2B_HALF, 65520), 0x7c00);
    assert_int_equal(bits_of(P2B_BFLOAT16, 1), 0x3f80);
    assert_int_equal(bits_of(P2B_BFLOAT16, -1e300), 0xff80);
    assert_true(isnan(value_of(P2B_HALF, bits_of(P2B_HALF, NAN))));
    assert_true(isnan(value_of(P2B_BFLOAT16, bits_of(P2B_BFLOAT16, NAN))));
}

static void check_every_finite(p2b_dtype half)
{
    unsigned bits = 0;
    for (; isfinite(value_of(half, bits + 1)); bits++) {
        double value = value_of(half, bits), next = value_of(half, bits + 1);
        assert_int_equal(bits_of(half, -value), bits | 0x8000);
        assert_int_equal(bits_of(half, (value + next) / 2), bits + bits % 2);
        assert_int_equal(bits_of(half, (value + 3 * next) / 4), bits + 1);
    }
    assert_true(value_of(half, bits) == p2b_dtypes[half].largest);
}

TEST(halves_round_to_the_nearest_and_ties_to_even)
{
    check_every_finite(P2B_HALF);
    check_every_finite(P2B_BFLOAT16);
}

TEST(integers_wrap_and_reals_are_cut)
{
    assert_int_equal(p2b_convert(P2B_UINT8, p2b_integer_number(-1)).integer, 255);
    assert_int_equal(p2b_convert(P2B_INT8, p2b_integer_number(200)).integer, -56);
    assert_int_equal(p2b_convert(P2B_INT32, p2b_real_number(-2.9)).integer, -2);
    assert_int_equal(p2b_convert(P2B_INT64, p2b_integer_number(INT64_MAX - 1)).integer, INT64_MAX - 1);
    assert_int_equal(p2b_convert(P2B_BOOL, p2b_real_number(0.25)).integer, 1);
    assert_int_equal(p2b_convert(P2B_BOOL, p2b_integer_number(256)).integer, 1);
    assert_true(p2b_convert(P2B_FLOAT, p2b_real_number(0.1)).real == (double)0.1F);
}

TEST(storing_leaves_the_neighbours_alone)
{
    int16_t elements[] = {1, 2, 3};
    p2b_store(P2B_INT16, elements, 1, p2b_integer_number(-1));
    assert_memory_equal(elements, ((int16_t[]){1, -1, 3}), sizeof elements);
}

TEST(knows_ranges_and_archive_numbers)
{
    assert_int_equal(p2b_lowest_integer(P2B_INT16), INT16_MIN);
    assert_int_equal(p2b_highest_integer(P2B_UINT32), UINT32_MAX);
    assert_int_equal(p2b_highest_integer(P2B_UINT64), INT64_MAX);
    assert_int_equal(p2b_dtype_from_archive(7), P2B_FLOAT);
    assert_int_equal(p2b_dtype_from_archive(0), P2B_NO_DTYPE);
    assert_int_equal(p2b_dtype_from_archive(1000), P2B_NO_DTYPE);
}

RUN_TESTS(CASE(halves_have_the_standard_bits), CASE(halves_round_to_the_nearest_and_ties_to_even),
          CASE(integers_wrap_and_reals_are_cut), CASE(storing_leaves_the_neighbours_alone),
          CASE(knows_ranges_and_archive_numbers))
