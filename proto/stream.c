#include "proto/stream.h"

typedef struct {
    ProtobufCBuffer buffer;
    p2b_piece_taker *take;
    void *receiver;
    bool goes_on;
} packing;

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    packing *p = (packing *)buffer;
    if (p->goes_on && size)
        p->goes_on = p->take(p->receiver, bytes, size);
}

bool p2b_pack_pieces(const ProtobufCMessage *message, p2b_piece_taker *take, void *receiver)
{
    packing p = {{append}, take, receiver, true};
    protobuf_c_message_pack_to_buffer(message, &p.buffer);
    return p.goes_on;
}
