/* This processor's kernels give the bytes of the scalar ones. */
#include <math.h>
#include <string.h>

#include "bridge/base/random.h"
#include "bridge/kernels/kernels.h"
#include "tests/unit/support.h"

enum {
    COUNT = 1 << 16,
    SIDE = 150,
};

typedef struct {
    uint8_t bytes[4 * COUNT + 4 * SIDE * SIDE];
    float scales[COUNT / 8];
    uint8_t zeros[COUNT / 8];
    p2b_loss loss;
    bool is_fine;
} outcome;

static outcome outcomes[2];
static float reals[COUNT];
static uint16_t halves[COUNT];

/* Runs `statement` with each set as `k`, and its own zeroed outcome as `o`. */
#define ASSERT_SAME(statement)                                                                  \
    do {                                                                                        \
        memset(outcomes, 0, sizeof outcomes);                                                   \
        for (outcome *o = outcomes; o < outcomes + 2; o++) {                                    \
            const p2b_kernels *k = o == outcomes ? &p2b_scalar_kernels : p2b_fastest_kernels(); \
            statement;                                                                          \
        }                                                                                       \
        assert_memory_equal(outcomes, outcomes + 1, sizeof *outcomes);                          \
    } while (0)

TEST(narrowing_agrees_at_every_tie_and_beside_it)
{
    static const uint32_t LOW_BITS[] = {0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xefff, 0xf000};
    for (size_t i = 0; i < P2B_COUNT(LOW_BITS); i++) {
        for (uint32_t high = 0; high < COUNT; high++)
            memcpy(reals + high, &(uint32_t){high << 16 | LOW_BITS[i]}, sizeof *reals);
        ASSERT_SAME(o->is_fine = k->to_half((void *)o->bytes, reals + 1, COUNT - 2));
        ASSERT_SAME(o->is_fine = k->to_bfloat16((void *)o->bytes, reals + 1, COUNT - 2));
    }
}

TEST(only_a_finite_number_that_becomes_infinite_is_an_overflow)
{
    float x[9] = {INFINITY, NAN, -65519.99F};
    ASSERT_SAME(assert_true(k->to_half((void *)o->bytes, x, 9)));
    x[3] = -65520;
    ASSERT_SAME(assert_false(k->to_half((void *)o->bytes, x, 9)));
    ASSERT_SAME(assert_true(k->to_bfloat16((void *)o->bytes, x, 9)));
    x[3] = 3.4e38F;
    ASSERT_SAME(assert_false(k->to_bfloat16((void *)o->bytes, x, 9)));
}

TEST(widening_agrees_on_every_number)
{
    for (int i = 0; i < COUNT; i++)
        halves[i] = (uint16_t)i;
    ASSERT_SAME(k->from_half((void *)o->bytes, halves + 1, COUNT - 1));
    ASSERT_SAME(k->from_bfloat16((void *)o->bytes, halves + 1, COUNT - 1));
}

static void draw(uint64_t seed, double scale)
{
    for (int i = 0; i < COUNT; i++) {
        double x = (double)(p2b_random_bits(&seed) % 2001) / 1000 - 1;
        reals[i] = (float)(scale * (i / 256 % 3 ? x * x * x : i / 256 % 2 ? fabs(x) : 0));
    }
}

TEST(transposing_agrees_at_any_size)
{
    static const int64_t SIZES[] = {1, 15, 16, 33, 64, SIDE - 3};
    draw(1, 1);
    for (int64_t width = 1; width <= 4; width *= 2)
        for (size_t i = 0; i < P2B_COUNT(SIZES); i++)
            for (size_t j = 0; j < P2B_COUNT(SIZES); j++)
                ASSERT_SAME(
                    k->transpose((char *)o->bytes, SIDE, (char *)(reals + 256), SIDE - 1, SIZES[i], SIZES[j], width));
}

static void quantize(const p2b_kernels *k, p2b_coding coding, outcome *o)
{
    int64_t blocks = COUNT / coding.length;
    assert_true(k->fit(reals, blocks, coding, o->scales, o->zeros));
    k->encode(reals, blocks, coding, o->scales, o->zeros, o->bytes, &o->loss);
    if (coding.bits == 4)
        k->pack(o->bytes + COUNT, o->bytes, COUNT / 2 - 3);
}

TEST(quantizing_agrees_at_any_scale)
{
    static const p2b_coding CODINGS[] = {{16, 4, true},        {32, 4, true}, {32, 4},
                                         {32, 4, false, true}, {128, 8},      {1000, 8}};
    static const double SCALES[] = {1e-42, 1e-29, 0.02, 1, 1e38};
    for (size_t i = 0; i < P2B_COUNT(SCALES); i++) {
        draw(i, SCALES[i]);
        for (size_t j = 0; j < P2B_COUNT(CODINGS); j++)
            ASSERT_SAME(quantize(k, CODINGS[j], o));
    }
    reals[9] = NAN;
    ASSERT_SAME(assert_false(k->fit(reals, 1, CODINGS[0], o->scales, o->zeros)));
}

RUN_TESTS(CASE(narrowing_agrees_at_every_tie_and_beside_it),
          CASE(only_a_finite_number_that_becomes_infinite_is_an_overflow), CASE(widening_agrees_on_every_number),
          CASE(transposing_agrees_at_any_size), CASE(quantizing_agrees_at_any_scale))
