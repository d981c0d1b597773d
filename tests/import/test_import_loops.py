"""Loop, Scan and sequences against ONNX Runtime."""

import random

import importing
import pytest
import support
import torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_a_counted_loop_stacks_its_rounds():
    text = """g (int64 n, float[b, 2] x) => (float[] last, float[] all, int64[] numbers) {
        last, all, numbers = Loop(n, , x) <body = step (int64 i, bool go, float[b, 2] y) =>
                (bool on, float[b, 2] z, float[b, 2] seen, int64 number) {
            on = Identity(go)
            z = Add(y, x)
            seen = Neg(z)
            number = Identity(i)
        }>
    }"""
    imported = importing.assert_same_answers(text, [[torch.tensor(n), torch.randn(b, 2)] for n, b in [(3, 4), (1, 1)]])
    assert imported.run(torch.tensor(0), torch.randn(3, 2))[1].shape == (0, 3, 2)


def test_a_loop_that_stops_by_itself_stacks_what_only_a_run_can_size():
    text = """g (float[k] x, float limit) => (float[] last, float[] all) {
        start = Constant<value = float {0}>()
        most = Constant<value = int64 {9223372036854775807}>()
        first = Less(start, limit)
        last, all = Loop(most, first, start) <body = step (int64 i, bool go, float y) =>
                (bool on, float z, float[m] seen) {
            one = Constant<value = float {1}>()
            z = Add(y, one)
            on = Less(z, limit)
            large = Greater(x, start)
            picked = Compress(x, large)
            seen = Mul(picked, z)
        }>
    }"""
    importing.assert_same_answers(text, [[torch.randn(k), torch.tensor(limit)] for k, limit in [(7, 3.5), (4, 0.5)]])


SCAN = """g (float[3] start, float[3, t] x, float[t, 3] y) => (float[] last, float[] all) {
    last, all = Scan(start, x, y) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = step (float[3] state, float[3] a, float[3] b) => (float[3] next, float[3] seen) {
        product = Mul(state, a)
        next = Add(product, b)
        seen = Tanh(next)
    }>
}"""


def test_scan_takes_any_axis_and_direction():
    feeds = [[torch.randn(3), torch.randn(3, t), torch.randn(t, 3)] for t in (5, 1)]
    importing.assert_same_answers(SCAN, feeds).program.run_decompositions()


def test_scan_over_a_length_that_depends_on_data():
    text = """g (float[k] x) => (float[] last, float[] all) {
        zero = Constant<value = float {0}>()
        large = Greater(x, zero)
        picked = Compress(x, large)
        last, all = Scan(zero, picked) <num_scan_inputs = 1, body = step (float s, float a) => (float t, float u) {
            t = Add(s, a)
            u = Neg(t)
        }>
    }"""
    imported = importing.assert_same_answers(text, [[torch.randn(9)]])
    assert imported.run(-torch.ones(3))[1].shape == (0,)


SEQUENCES = """g (float[b, 2] x, int64 at, int64 given) => (float[] joined, float[] one) {
    fixed = Constant<value = int64 {3}>()
    empty = SequenceEmpty()
    items = Loop(ROUNDS, , empty) <body = step (int64 i, bool go, seq(float[b, 2]) before) =>
            (bool on, seq(float[b, 2]) after) {
        on = Identity(go)
        factor = Cast<to = 1>(i)
        item = Mul(x, factor)
        after = SequenceInsert(before, item)
    }>
    wrapped = Optional(items)
    unwrapped = OptionalGetElement(wrapped)
    mapped = SequenceMap(unwrapped, x) <body = each (float[b, 2] p, float[b, 2] q) => (float[b, 2] r) { r = Sub(p, q) }>
    joined = ConcatFromSequence<axis = -1, new_axis = 1>(mapped)
    one = SequenceAt(mapped, at)
}"""


def test_a_sequence_passes_through_a_fixed_number_of_rounds():
    feeds = [[torch.randn(b, 2), torch.tensor(at), torch.tensor(3)] for b, at in [(4, 0), (1, -1)]]
    importing.assert_same_answers(SEQUENCES.replace("ROUNDS", "fixed"), feeds)
    assert "only a run tells the length" in importing.refusal(SEQUENCES.replace("ROUNDS", "given"))


def test_edits_anywhere_leave_the_older_sequences_as_they_were():
    draw, lengths, lines = random.Random(0), [1], ["s0 = SequenceConstruct(x)"]
    for i in range(1, 300):
        old = draw.randrange(max(i - 3, 0), i)
        inserts = lengths[old] == 1 or draw.random() < 0.7
        lengths.append(lengths[old] + (1 if inserts else -1))
        lines += [
            f"at{i} = Constant<value = int64 {{{draw.randrange(-lengths[old], lengths[old] + inserts)}}}>()",
            f"number{i} = Constant<value = float[1] {{{i}}}>()",
            f"s{i} = SequenceInsert(s{old}, number{i}, at{i})" if inserts else f"s{i} = SequenceErase(s{old}, at{i})",
            f"all{i} = ConcatFromSequence<axis = 0>(s{i})",
        ]
    parts = ", ".join(f"all{i}" for i in range(1, 300))
    text = f"g (float[n] x) => (float[] y) {{ {' '.join(lines)} y = Concat<axis = 0>({parts}) }}"
    importing.assert_same_answers(text, [[torch.randn(2)]])


def test_a_sequence_may_be_long():
    chain = " ".join(f"s{i + 1} = SequenceInsert(s{i}, x)" for i in range(5000))
    last = "y = ConcatFromSequence<axis = 0>(s5000)"
    imported = importing.convert(f"g (float[n] x) => (float[] y) {{ s0 = SequenceConstruct(x) {chain} {last} }}")
    x = torch.randn(2)
    assert torch.equal(imported.run(x)[0], x.repeat(5001))


@pytest.mark.full
def test_sequences_are_not_joined_without_end():
    joins = " ".join(f"y{i} = ConcatFromSequence<axis = 0>(s)" for i in range(1025))
    text = f"g (float[2] x) => (float[] y0) {{ s = SequenceConstruct({', '.join('x' * 4096)}) {joins} }}"
    assert "limit of 4194304 tensors" in importing.failure(support.INVALID, text)
