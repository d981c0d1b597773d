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
