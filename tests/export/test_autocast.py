"""Autocast leaves no casts in an archive, so export adds them. test_calls.py has the regions themselves."""

import pytest
import support
import torch
import torch.nn.functional as F


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_each_kind_of_operator_gets_the_dtypes_that_autocast_gave(dtype):
    def program(x):
        with torch.autocast("cpu", dtype):
            low = x @ x
            lowered = (
                torch.einsum("ij,kj->ik", low, x), torch.einsum("ij,kj->ik", x, x), torch.inner(x, x),
                torch.tensordot(x, x, 1), torch.linalg.matrix_power(x, 3), torch.linalg.multi_dot([x, x, x]),
                F.scaled_dot_product_attention(x[None], low[None], x[None]),
            )  # fmt: skip
            raised = (
                torch.fft.rfft(low), torch.polar(low, x), torch.view_as_complex(low.view(4, 2, 2)), low.prod(),
                torch.linalg.matrix_rank(low * torch.tensor([1, 1, 1, 1e-3], dtype=dtype)), F.mse_loss(low, x),
            )  # fmt: skip
            return lowered, raised, torch.einsum("ij->ji", x), low * x[0, 0], torch.cat([low, x])

    support.assert_same_answers(program, (torch.eye(4) + torch.randint(3, (4, 4)) / 8,), tolerance=0.03)


def test_an_operator_whose_record_is_untrue_is_refused():
    def program(x, enabled):
        with torch.autocast("cpu"), torch.autocast("cpu", enabled=enabled):
            return torch.linalg.pinv(x)

    assert "turn autocast off" in support.refusal(program, (torch.eye(3), True))
    support.assert_same_answers(program, (torch.eye(3), False))
