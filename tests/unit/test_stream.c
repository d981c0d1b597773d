/* Pins what streaming needs of protobuf-c, which does not promise it. */
#include <onnx.pb-c.h>

#include "proto/stream.h"
#include "tests/unit/support.h"

enum {
    WEIGHT_SIZE = 1 << 20
};

typedef struct {
    const uint8_t *marker;
    size_t marker_size, total_size, pieces, piece_limit;
} tally;

static bool count_piece(void *receiver, const uint8_t *bytes, size_t size)
{
    tally *seen = receiver;
    seen->marker_size += bytes == seen->marker ? size : 0;
    seen->total_size += size;
    return ++seen->pieces != seen->piece_limit;
}

TEST(a_nested_bytes_field_is_handed_over_unread)
{
    uint8_t unreadable[1]; /* so much would run off the stack */
    Onnx__TensorProto weight = ONNX__TENSOR_PROTO__INIT, *weights = &weight;
    Onnx__GraphProto graph = ONNX__GRAPH_PROTO__INIT;
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    weight.has_raw_data = true;
    weight.raw_data = (ProtobufCBinaryData){WEIGHT_SIZE, unreadable};
    graph.n_initializer = 1;
    graph.initializer = &weights;
    model.graph = &graph;

    tally seen = {unreadable};
    assert_true(p2b_pack_pieces(&model.base, count_piece, &seen));
    assert_int_equal(seen.marker_size, WEIGHT_SIZE);
    assert_int_equal(seen.total_size, onnx__model_proto__get_packed_size(&model));
}

TEST(no_piece_follows_a_refused_one)
{
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    model.producer_name = "name";
    model.producer_version = "version";
    tally seen = {.piece_limit = 1};
    assert_false(p2b_pack_pieces(&model.base, count_piece, &seen));
    assert_int_equal(seen.pieces, 1);
}

RUN_TESTS(CASE(a_nested_bytes_field_is_handed_over_unread), CASE(no_piece_follows_a_refused_one))
