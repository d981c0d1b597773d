"""Arguments and results in classes, as transformers has them, which verify's Python has never heard of."""

from dataclasses import dataclass
from typing import NamedTuple

import pytest
import support
import torch
from torch.export import Dim
from torch.utils import _pytree as pytree
from verifying import verify

pytestmark = pytest.mark.usefixtures("warm_python")


@dataclass
class Cache:
    keys: list[torch.Tensor]
    Extras: dict[str, torch.Tensor]


class Result(NamedTuple):
    logits: torch.Tensor
    cache: Cache


torch.export.register_dataclass(Cache, serialized_type_name="elsewhere.Cache")
pytree._register_namedtuple(Result, serialized_type_name="elsewhere.Result")


class Step(torch.nn.Module):
    def __init__(self, operator):
        super().__init__()
        self.operator = operator

    def forward(self, x, cache):
        keys = cache.keys[0]
        if keys.shape[0] % 4 == 0 and cache.Extras["a.b"].shape[0] % 2 == 0:
            keys = torch.cat([keys, self.operator(x)])
        return Result(keys.sum(), Cache([keys], {"a.b": cache.Extras["a.b"] + 1}))


def saved_step(operator):
    cache = Cache([torch.randn(8)], {"a.b": torch.randn(6)})
    shapes = {"x": None, "cache": [[{0: Dim.AUTO}], {"a.b": {0: Dim.AUTO}}]}
    return support.save(Step(operator), (torch.randn(3),), kwargs={"cache": cache}, dynamic_shapes=shapes)


def test_classes_need_not_exist_and_the_guards_on_their_fields_hold():
    archive = saved_step(torch.tanh)
    report = verify(archive, support.convert(archive).path)
    assert report["equivalent"]
    names = ("cache_keys_0", "cache_extras_a_b")
    sizes = {tuple(run["inputs"][name][0] for name in names) for run in report["runs"]}
    assert len(sizes) > 1
    assert all(keys % 4 == 0 and extras % 2 == 0 for keys, extras in sizes)
    assert verify(archive, saved_step(torch.sin))["first_divergence"]["node"] == "cat"


def test_a_class_around_the_results_alone():
    archive = support.save(lambda x: Result(x.sin(), Cache([x.cos()], {})), (torch.randn(3),))
    assert verify(archive, support.convert(archive).path)["equivalent"]
