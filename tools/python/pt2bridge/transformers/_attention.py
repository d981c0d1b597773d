"""A decoder's attention and the joining of its cache as one operator, which export writes as GroupQueryAttention."""

import torch
from torch import Tensor

Results = tuple[Tensor, Tensor, Tensor]


@torch.library.custom_op("pt2bridge::cached_attention", mutates_args=())
def cached_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_key: Tensor,
    past_value: Tensor,
    mask: Tensor,
    scale: float,
    softcap: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Causal attention with an additive mask, whose last size tells how much of the past is in use.

    Returns the result with the heads third, and all keys and values.
    """
    length, total = mask.shape[2:]
    keys, values = (torch.cat([x[:, :, : total - length], y], 2) for x, y in ((past_key, key), (past_value, value)))
    groups = query.shape[1] // key.shape[1]
    scores = query @ keys.repeat_interleave(groups, 1).transpose(2, 3) * scale
    scores = softcap * torch.tanh(scores / softcap) if softcap else scores
    is_later = torch.ones(length, total, dtype=torch.bool).triu(total - length + 1)
    shares = (scores + mask).masked_fill(is_later, -torch.inf).softmax(-1)
    return (shares @ values.repeat_interleave(groups, 1)).transpose(1, 2).contiguous(), keys, values


@cached_attention.register_fake
def _(
    query: Tensor, key: Tensor, value: Tensor, past_key: Tensor, past_value: Tensor, mask: Tensor, *_: float
) -> Results:
    sizes = *key.shape[:2], mask.shape[3], key.shape[3]
    return query.new_empty(query.transpose(1, 2).shape), key.new_empty(sizes), value.new_empty(sizes)
