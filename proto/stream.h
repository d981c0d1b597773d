/* Packs a message whose large bytes fields are not in memory. */
#ifndef P2B_STREAM_H
#define P2B_STREAM_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* Gets each piece of the packed message, or returns false to get no more. protobuf-c never reads a bytes field, so its
 * pointer may be a marker that `take` knows, with the true length. */
typedef bool p2b_piece_taker(void *receiver, const uint8_t *bytes, size_t size);

/* False if `take` stopped it. */
bool p2b_pack_pieces(const ProtobufCMessage *message, p2b_piece_taker *take, void *receiver);

#endif
