/* The CRC of a zip entry, from pieces that threads read in any order. A CRC is linear: it is the sum of its pieces',
 * each moved to where the piece ends. */
#ifndef P2B_CONTAINERS_CRC_H
#define P2B_CONTAINERS_CRC_H

#include "bridge/containers/zip.h"

/* One thread's pieces of one entry, since it last went back. Zero is none. */
typedef struct {
    p2b_zip_entry *entry;
    uint32_t sum, gap_factor;
    int64_t end, bytes, gap;
} p2b_crc_run;

void p2b_add_to_crc(p2b_crc_run *run, p2b_zip_entry *entry, int64_t offset, const void *bytes, size_t size);
void p2b_hand_in_crc(p2b_crc_run *run);
/* Whether the pieces that were handed in make up the entry, with the right CRC. */
bool p2b_pieces_match(const p2b_zip_entry *entry);

#endif
