/* What every unit test starts from: an open context `ctx`, and an empty current folder. */
#ifndef P2B_TEST_SUPPORT_H
#define P2B_TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "bridge/base/output.h"
#include "bridge/base/text.h"

extern p2b_context *ctx;

int set_up(void **state);
int tear_down(void **state);

#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define RUN_TESTS(...)                                    \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

/* The statement must call p2b_fail with this status, and with `words` in its message. */
#define assert_fails(expected, words, ...)       \
    do {                                         \
        jmp_buf here, *outer = ctx->guard;       \
        ctx->status = P2B_OK;                    \
        ctx->guard = &here;                      \
        if (!setjmp(here)) {                     \
            __VA_ARGS__;                         \
        }                                        \
        ctx->guard = outer;                      \
        assert_int_equal(ctx->status, expected); \
        assert_contains(ctx->message, words);    \
    } while (0)

#define assert_contains(text, words) assert_string_equal(strstr(text, words) ? (words) : (text), words)

/* From `low` to `high` inclusive. Each test gets the same sequence. */
int64_t random_between(int64_t low, int64_t high);

void write_bytes(const char *path, const void *bytes, size_t size);
void write_file(const char *path, const char *text);
p2b_buffer read_file(const char *path);
/* In the current folder, hidden ones included. */
size_t count_files(void);
size_t count_descriptors(void);
/* Not yet committed. */
p2b_output *draft(const char *path, const char *text);
/* 0 if there is no such file. */
uint32_t checksum_of(const char *path);

#endif
