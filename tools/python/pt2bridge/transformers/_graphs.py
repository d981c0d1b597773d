"""The graphs of each kind of model, with the names of optimum and onnxruntime-genai."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import statically_known_true
from transformers import cache_utils, masking_utils

from ..errors import UnsupportedError
from ._attention import cached_attention

Tensors = dict[str, Tensor]
Example = tuple[Tensor, dict[int, str]]
BATCH, LENGTH, PAST, ENCODED = "batch_size", "sequence_length", "past_sequence_length", "encoder_sequence_length"
TOTAL = "total_sequence_length"
SIZES = {BATCH: 2, LENGTH: 3, PAST: 4, TOTAL: 7, ENCODED: 5}
KINDS = ("key", "value")
GROUPED = "pt2bridge"
HEAD_UNIT = 8  # GroupQueryAttention takes heads of a multiple of this size


@dataclass
class Graph:
    file: str
    inputs: dict[str, Example]
    run: Callable[[Tensors], Tensors]


class Ungroupable(Exception):
    pass


def _example(dtype: torch.dtype, *sizes: int | str) -> Example:
    tensor = torch.ones([SIZES[size] if isinstance(size, str) else size for size in sizes], dtype=dtype)
    return tensor, {axis: size for axis, size in enumerate(sizes) if isinstance(size, str)}


def _tokens(length: str = LENGTH) -> Example:
    return _example(torch.int64, BATCH, length)


def _takes(model: Any, name: str) -> bool:
    return name in inspect.signature(model.forward).parameters


@contextmanager
def _plain_experts(model: Any) -> Iterator[None]:
    """Outside a trace, transformers calls grouped_mm, which takes fake tensors only in bfloat16."""
    is_grouped = getattr(getattr(model, "config", None), "_experts_implementation", None) == "grouped_mm"
    if is_grouped:
        model.set_experts_implementation("batched_mm")
    try:
        yield
    finally:
        if is_grouped:
            model.set_experts_implementation("grouped_mm")


def _dry_run(model: Any, **inputs: Any) -> Any:
    """Gives sizes, and reads no weight."""
    with torch.no_grad(), _plain_experts(model), FakeTensorMode(allow_non_fake_inputs=True) as mode:
        return model(**{name: mode.from_tensor(x) if isinstance(x, Tensor) else x for name, x in inputs.items()})


def _cache_inputs(cache: Any, length: str, side: str = "") -> list[dict[str, Example]]:
    """By layer."""
    if not all(isinstance(layer, cache_utils.DynamicLayer) and layer.keys is not None for layer in cache.layers):
        raise UnsupportedError("the model's cache holds more than keys and values, as a recurrent layer's does", [])
    return [
        {
            f"past_key_values.{index}.{side}{kind}": _example(x.dtype, BATCH, x.shape[1], length, x.shape[3])
            for kind, x in zip(KINDS, (layer.keys, layer.values), strict=True)
        }
        for index, layer in enumerate(cache.layers)
    ]


def _cache_of(inputs: Tensors, side: str = "") -> Any:
    """Every layer keeps all its entries. A sliding window is then only the mask's matter."""
    cache = transformers.DynamicCache()
    while f"past_key_values.{len(cache.layers)}.{side}key" in inputs:
        layer = cache_utils.DynamicLayer()
        keys, values = (inputs[f"past_key_values.{len(cache.layers)}.{side}{kind}"] for kind in KINDS)
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
        cache.layers.append(layer)
    return cache


def _presents(**caches: Any) -> Tensors:
    """The keywords are what goes before `key` and `value`."""
    return {
        f"present.{index}.{side}{kind}": x
        for index, layers in enumerate(zip(*(cache.layers for cache in caches.values()), strict=True))
        for side, layer in zip(caches, layers, strict=True)
        for kind, x in zip(KINDS, (layer.keys, layer.values), strict=True)
    }


class GroupedLayer(cache_utils.DynamicLayer):
    """Leaves the joining to the attention. Its tensors may be buffers, so the mask tells the length of the past."""

    def __init__(self, keys: Tensor, values: Tensor, past: Any, waiting: list[Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.lazy_initialization(keys, values)
        self.keys, self.values, self.past, self.waiting, self.is_joined = keys, values, past, waiting, False

    def get_seq_length(self) -> Any:
        return self.past

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        self.waiting[:] = self, key_states, value_states
        return key_states, value_states


@contextmanager
def _grouped_attention(model: Any, waiting: list[Any]) -> Iterator[None]:
    def attend(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **options: Any) -> Any:
        layer, *new = waiting or [None, None, None]
        waiting.clear()
        is_causal = getattr(module, "is_causal", False) and options.get("is_causal") is not False
        has_more = any(
            isinstance(x, Tensor)
            for name, x in options.items()
            if "position_ids" not in name and name != "cache_position"
        )
        fits = not query.shape[3] % HEAD_UNIT and value.shape[3] == query.shape[3]
        if new[0] is not key or new[1] is not value or layer.is_joined or not is_causal or has_more or not fits:
            raise Ungroupable
        scale, cap = options.get("scaling") or query.shape[3] ** -0.5, options.get("softcap") or 0
        y, layer.keys, layer.values = cached_attention(query, key, value, layer.keys, layer.values, mask, scale, cap)
        layer.is_joined = True
        return y, None

    transformers.AttentionInterface.register(GROUPED, attend)
    masking_utils.AttentionMaskInterface.register(GROUPED, masking_utils.eager_mask)
    before = model.config._attn_implementation
    model.config._attn_implementation = GROUPED
    try:
        yield
    finally:
        model.config._attn_implementation = before


def decoder(model: Any, is_grouped: bool) -> Graph:
    """One graph for the prompt and for each later token."""
    inputs = {"input_ids": _tokens(), "attention_mask": _tokens(TOTAL)}
    inputs |= {"position_ids": _tokens()} if _takes(model, "position_ids") else {}
    cache = getattr(_dry_run(model, input_ids=_tokens()[0], use_cache=True), "past_key_values", None)
    if not getattr(cache, "layers", None):
        raise UnsupportedError("the model returns no cache of keys and values", [])
    inputs |= {name: example for layer in _cache_inputs(cache, PAST) for name, example in layer.items()}

    def call(given: Tensors, cache: Any) -> Tensors:
        tokens = {name: x for name, x in given.items() if not name.startswith("past_key_values")}
        return {"logits": model(**tokens, past_key_values=cache, use_cache=True).logits} | _presents(**{"": cache})

    def run(given: Tensors) -> Tensors:
        past = given["past_key_values.0.key"].shape[2]
        torch._check(given["attention_mask"].shape[1] == past + given["input_ids"].shape[1])
        return call(given, _cache_of(given))

    def run_grouped(given: Tensors) -> Tensors:
        cache, past = _cache_of(given), given["attention_mask"].shape[1] - given["input_ids"].shape[1]
        waiting: list[Any] = []
        cache.layers = [GroupedLayer(layer.keys, layer.values, past, waiting) for layer in cache.layers]
        if not model._supports_attention_backend:
            raise Ungroupable
        with _grouped_attention(model, waiting):
            outputs = call(given, cache)
        needs_a_past = statically_known_true(past != 0)  # the model asked, and the example has one
        if needs_a_past or not all(layer.is_joined for layer in cache.layers):
            raise Ungroupable
        return outputs

    return Graph("model.onnx", inputs, run_grouped if is_grouped else run)


def _main_inputs(model: Any, length: str) -> dict[str, Example]:
    config, name = model.config, model.main_input_name
    if name == "input_ids":
        return {name: _tokens(length), "attention_mask": _tokens(length)}
    if name == "input_features" and hasattr(config, "max_source_positions"):  # Whisper's frames are halved
        return {name: _example(model.dtype, BATCH, config.num_mel_bins, 2 * config.max_source_positions)}
    raise UnsupportedError(f"the model's input is `{name}`; give pt2bridge.export an example of it", [])


def encoder(model: Any) -> Graph:
    inputs = _main_inputs(model, LENGTH)
    if _takes(model, "token_type_ids") and getattr(model.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = _tokens()
    options = {"use_cache": False} if _takes(model, "use_cache") else {}

    def run(given: Tensors) -> Tensors:
        outputs = model(**given, **options, return_dict=True)
        return {name: x for name, x in outputs.items() if isinstance(x, Tensor) and name != "pooler_output"}

    return Graph("model.onnx", inputs, run)


def encoder_and_decoders(model: Any) -> list[Graph]:
    """The first token's decoder makes the keys and values of the encoder's states, and the other one reads them."""
    sources = _main_inputs(model, ENCODED)
    dry = _dry_run(
        model, **{name: x for name, (x, _) in sources.items()}, decoder_input_ids=_tokens()[0], use_cache=True
    )
    _, length, width = dry.encoder_last_hidden_state.shape
    first = {"input_ids": _tokens()}
    first["encoder_hidden_states"] = _example(
        model.dtype, BATCH, ENCODED if "attention_mask" in sources else length, width
    )
    first |= {"encoder_attention_mask": _tokens(ENCODED)} if "attention_mask" in sources else {}
    later = {name: example for name, example in first.items() if name != "encoder_hidden_states"}
    own, cross = dry.past_key_values.self_attention_cache, dry.past_key_values.cross_attention_cache
    crossed = _cache_inputs(cross, ENCODED if "attention_mask" in sources else length, "encoder.")
    for layers in zip(_cache_inputs(own, PAST, "decoder."), crossed, strict=True):
        later |= layers[0] | layers[1]

    def encode(given: Tensors) -> Tensors:
        return {"last_hidden_state": model.get_encoder()(**given, return_dict=True).last_hidden_state}

    def decode(given: Tensors) -> Tensors:
        own, cross = _cache_of(given, "decoder."), _cache_of(given, "encoder.")
        states, made = given.get("encoder_hidden_states"), {"decoder.": own, "encoder.": cross}
        if states is None:  # only its sizes are read
            keys = made.pop("encoder.").layers[0].keys
            states = keys.new_zeros(keys.shape[0], keys.shape[2], width)
        logits = model(
            encoder_outputs=(states,),
            attention_mask=given.get("encoder_attention_mask"),
            decoder_input_ids=given["input_ids"],
            past_key_values=transformers.EncoderDecoderCache(own, cross),
            use_cache=True,
        ).logits
        return {"logits": logits} | _presents(**made)

    return [
        Graph("encoder_model.onnx", sources, encode),
        Graph("decoder_model.onnx", first, decode),
        Graph("decoder_with_past_model.onnx", later, decode),
    ]
