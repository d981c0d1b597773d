#include "bridge/containers/crc.h"

#include <isa-l/crc.h>

/* Polynomials over two elements, with x^0 in the top bit. */
static const uint32_t MODULUS = 0xedb88320, ONE = 1U << 31, ONE_BYTE = ONE >> 8;

static uint32_t product(uint32_t a, uint32_t b)
{
    uint32_t sum = 0;
    for (; a; a <<= 1, b = b >> 1 ^ (MODULUS & -(b & 1)))
        sum ^= b & -(a >> 31);
    return sum;
}

/* What moves a sum past so many bytes. */
static uint32_t factor_for(int64_t bytes)
{
    uint32_t factor = ONE;
    for (uint32_t square = ONE_BYTE; bytes; bytes >>= 1, square = product(square, square))
        factor = bytes & 1 ? product(factor, square) : factor;
    return factor;
}

void p2b_hand_in_crc(p2b_crc_run *run)
{
    if (!run->entry)
        return;
    __atomic_fetch_xor(&run->entry->crc_of_pieces, product(run->sum, factor_for(run->entry->size - run->end)),
                       __ATOMIC_RELAXED);
    __atomic_fetch_add(&run->entry->bytes_of_pieces, run->bytes, __ATOMIC_RELAXED);
    run->entry = NULL;
}

/* The rows of a tile are equally far apart, so the last factor is kept. */
void p2b_add_to_crc(p2b_crc_run *run, p2b_zip_entry *entry, int64_t offset, const void *bytes, size_t size)
{
    if (entry != run->entry || offset < run->end) {
        p2b_hand_in_crc(run);
        *run = (p2b_crc_run){entry, 0, run->gap_factor, offset, 0, run->gap};
    }
    int64_t gap = offset - run->end;
    if (gap) {
        run->gap_factor = gap == run->gap ? run->gap_factor : factor_for(gap);
        run->gap = gap;
        run->sum = product(run->sum, run->gap_factor);
    }
    run->sum = ~crc32_gzip_refl(~run->sum, bytes, size);
    run->end = offset + (int64_t)size;
    run->bytes += (int64_t)size;
}

bool p2b_pieces_match(const p2b_zip_entry *entry)
{
    return entry->bytes_of_pieces == entry->size &&
           ~(entry->crc_of_pieces ^ product(UINT32_MAX, factor_for(entry->size))) == entry->crc;
}
