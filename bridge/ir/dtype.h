/* Element types, and single elements in memory. */
#ifndef P2B_DTYPE_H
#define P2B_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The numbers are ONNX's. */
typedef enum {
    P2B_NO_DTYPE = 0,
    P2B_FLOAT = 1,
    P2B_UINT8 = 2,
    P2B_INT8 = 3,
    P2B_UINT16 = 4,
    P2B_INT16 = 5,
    P2B_INT32 = 6,
    P2B_INT64 = 7,
    P2B_BOOL = 9,
    P2B_HALF = 10,
    P2B_DOUBLE = 11,
    P2B_UINT32 = 12,
    P2B_UINT64 = 13,
    P2B_COMPLEX64 = 14,
    P2B_COMPLEX128 = 15,
    P2B_BFLOAT16 = 16,
    P2B_FLOAT8_E4M3FN = 17,
    P2B_FLOAT8_E4M3FNUZ = 18,
    P2B_FLOAT8_E5M2 = 19,
    P2B_FLOAT8_E5M2FNUZ = 20,
    P2B_FLOAT8_E8M0FNU = 24, /* only in archives: ONNX Runtime loads no model that uses it */
    P2B_DTYPE_COUNT
} p2b_dtype;

/* A float8_e8m0fnu is a power of two, whose bits are its exponent plus the bias. */
enum {
    P2B_E8M0_BIAS = 127,
    P2B_E8M0_NAN = 255
};

/* In the order in which PyTorch promotes them. */
typedef enum {
    P2B_NO_CATEGORY,
    P2B_TRUTH,
    P2B_INTEGER,
    P2B_REAL,
    P2B_COMPLEX,
} p2b_category;

typedef struct {
    const char *name;
    p2b_category category;
    size_t size;
    bool is_signed;
    int archive_number;
    double largest, epsilon; /* of the real types */
} p2b_dtype_facts;

extern const p2b_dtype_facts p2b_dtypes[P2B_DTYPE_COUNT];

/* P2B_NO_DTYPE for a number that has no ONNX type. */
p2b_dtype p2b_dtype_from_archive(int64_t number);
/* P2B_NO_DTYPE for another word than a name such as float32. */
p2b_dtype p2b_dtype_named(const char *name);

bool p2b_is_real(p2b_dtype dtype);
bool p2b_is_half(p2b_dtype dtype); /* float16 or bfloat16 */
bool p2b_is_float8(p2b_dtype dtype);
/* Whether PyTorch makes NaN or infinity of a number too large for this float8. In e4m3fn it saturates, as Cast does. */
bool p2b_float8_overflows(p2b_dtype dtype);
/* Of the two parts of a complex number. Any other dtype stays. */
p2b_dtype p2b_part_dtype(p2b_dtype dtype);
/* What an exported model holds in its place: pairs for complex numbers, and the bits of float8_e8m0fnu. */
p2b_dtype p2b_held_dtype(p2b_dtype dtype);
/* The range of an integer type, as far as int64 reaches. */
int64_t p2b_lowest_integer(p2b_dtype dtype);
int64_t p2b_highest_integer(p2b_dtype dtype);

/* One element. Both fields hold it, each as well as it can. */
typedef struct {
    int64_t integer;
    double real;
} p2b_number;

p2b_number p2b_integer_number(int64_t value);
p2b_number p2b_real_number(double value);

/* Elements of all types but float8 and complex. Storing converts as PyTorch does: integers wrap, reals round. */
bool p2b_has_elements(p2b_dtype dtype);
p2b_number p2b_load(p2b_dtype dtype, const void *elements, int64_t index);
void p2b_store(p2b_dtype dtype, void *elements, int64_t index, p2b_number number);
p2b_number p2b_convert(p2b_dtype dtype, p2b_number number);

#endif
