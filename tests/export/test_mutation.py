"""Writes to buffers and inputs come out as extra outputs. operator_families.WRITES has those to other tensors."""

import pytest
import support
import torch

both_forms = pytest.mark.parametrize("core_aten", [False, True], ids=["training", "core"])


class Cache(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.randn(2, 6, 3))
        self.register_buffer("steps", torch.tensor(2))

    def forward(self, x, positions):
        before = self.keys[0].clone()
        self.keys.index_copy_(1, positions, x)
        self.keys[1, :, ::2] *= 2
        self.steps += 1
        return before, self.keys.sum(1) * self.steps


@both_forms
def test_a_cache_is_read_before_and_after_its_writes(core_aten):
    support.assert_same_answers(Cache(), (torch.randn(2, 2, 3), torch.tensor([4, 1])), core_aten=core_aten)


@both_forms
def test_batch_norm_in_training_updates_its_statistics(core_aten):
    support.assert_same_answers(torch.nn.BatchNorm1d(3, momentum=0.3), (torch.randn(4, 3, 5),), core_aten=core_aten)


@both_forms
@pytest.mark.parametrize("transposed", [False, True])
def test_an_input_is_written_only_where_reshape_shares_its_memory(core_aten, transposed):
    def program(x):
        x.reshape(-1).add_(1)
        x[1].mul_(2)
        return x + 1

    x = torch.randn(3, 4)
    support.assert_same_answers(program, (x.T if transposed else x,), core_aten=core_aten)


def test_a_write_under_no_grad_and_autocast_is_seen_outside():
    def program(x):
        y = x.clone()
        with torch.no_grad():
            y[0] += 1
        with torch.autocast("cpu", torch.bfloat16):
            y[1:] = (x @ x)[1:]
        return y

    support.assert_same_answers(program, (torch.randn(3, 3),), tolerance=2e-2)


def test_a_write_through_an_unclear_alias_is_refused():
    def program(x):
        y = x.clone()
        torch.einsum("ij->ji", y).add_(1)
        return y

    assert "shares memory" in support.refusal(program, (torch.randn(2, 3),))


SHARING = {
    "expand": lambda y: y[0].expand(3, 4)[1].add_(1),
    "expand_filled": lambda y: y[:, :1].expand(-1, 3).fill_(2),
    "unfold": lambda y: y.unfold(1, 2, 1)[:, 0].add_(1),
    "unfold_twice": lambda y: y.unfold(1, 3, 1).unfold(2, 2, 1)[:, 0, 1].mul_(3),
    "as_strided": lambda y: y.as_strided((2, 2), (1, 1))[0].add_(1),
    "meshgrid": lambda y: torch.meshgrid(y[0], y[:, 1], indexing="ij")[0][:, 0].add_(1),
    "contiguous": lambda y: y[:, :2].contiguous().mul_(3),
    "contiguous_read_later": lambda y: (y[:, :2].contiguous(), y.add_(1))[0],
    "flatten": lambda y: y.T.flatten().mul_(3),
    "reshape_with_gaps": lambda y: y[:, :3:2].reshape(-1).add_(1),
    "ravel_with_gaps": lambda y: y[:, 1].ravel().add_(1),
    "two_copies": lambda y: (y.T.contiguous(), y[:, 1:].contiguous().neg_())[0],
    "to_channels_last": lambda y: y[None, None].to(memory_format=torch.channels_last).add_(1),
    "to_contiguous": lambda y: y.T.to(memory_format=torch.contiguous_format).add_(1),
    "sum_to_size": lambda y: (y.sum_to_size(y.shape).add_(1), y.sum_to_size(1, 4).mul_(3))[1],
    "sum_to_size_read_later": lambda y: (y.sum_to_size(1, 4), y.add_(1))[0],
    "conj_physical": lambda y: y.conj_physical().add_(1),
    "cartesian_prod": lambda y: torch.cartesian_prod(y[0]).add_(1),
}
ROWS = ({0: torch.export.Dim.DYNAMIC},)


def test_writes_reach_what_shares_memory_at_each_size():
    def program(x):
        bases = [x * 2 for _ in SHARING]
        return bases, [function(y) * 1 for y, function in zip(bases, SHARING.values(), strict=True)]

    inputs, others = (torch.randn(3, 4),), [(torch.randn(1, 4),), (torch.randn(5, 4),)]
    support.assert_same_answers(program, inputs, dynamic_shapes=ROWS, other_inputs=others)


def test_a_write_to_elements_that_share_memory_is_refused():
    assert "share memory" in support.refusal(lambda x: (x * 2).unfold(0, 3, 1).add_(1), (torch.randn(5),))


def test_a_copy_whose_source_is_not_read_again_costs_nothing():
    exported = support.export(lambda x: (x + 1)[:, :2].contiguous().relu_(), (torch.randn(3, 4),), dynamic_shapes=ROWS)
    assert "Where" not in exported.operators


def test_an_input_that_is_written_only_at_size_one_has_its_output():
    def program(x):
        return x[:, :2].contiguous().neg_()

    exported = support.assert_same_answers(
        program, (torch.randn(3, 4),), dynamic_shapes=ROWS, other_inputs=[(torch.randn(1, 4),)]
    )
    assert [output.name for output in exported.model.graph.output][1:] == ["args_0_updated"]


@pytest.mark.parametrize("core_aten", [False, True])
def test_a_copy_into_state_or_an_input_casts_and_broadcasts(core_aten):
    class Recorder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rounded", torch.zeros(3, dtype=torch.int32))
            self.register_buffer("rows", torch.zeros(2, 3))

        def forward(self, x, y):
            self.rounded.copy_(x * 9)
            self.rows.copy_(x)
            y.copy_(x + 1)
            return x * 2

    inputs = torch.randn(3), torch.zeros(4, 3, dtype=torch.float16)
    support.assert_same_answers(Recorder(), inputs, core_aten=core_aten)
