"""A model of transformers that can be traced, and where its weights are."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open
from transformers.initialization import no_init_weights
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import cached_file, get_checkpoint_shard_files

from ..errors import UsageError

TASKS = {
    "text-generation": "AutoModelForCausalLM",
    "text2text-generation": "AutoModelForSeq2SeqLM",
    "automatic-speech-recognition": "AutoModelForSpeechSeq2Seq",
    "text-classification": "AutoModelForSequenceClassification",
    "token-classification": "AutoModelForTokenClassification",
    "question-answering": "AutoModelForQuestionAnswering",
    "fill-mask": "AutoModelForMaskedLM",
    "feature-extraction": "AutoModel",
}
OLDER_NAMES = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}


@dataclass
class Source:
    model: Any
    checkpoint: str | None = None  # or the model holds its weights
    stored_keys: dict[str, str] = field(default_factory=dict)


def _class_for(config: Any, task: str | None) -> Any:
    """Without a task, the class that the checkpoint was saved from."""
    if task and task not in TASKS:
        raise UsageError(f"task is one of {', '.join(TASKS)}, not {task!r}")
    saved = (config.architectures or [""])[0]
    for automatic, code in getattr(config, "auto_map", {}).items():
        if not task and not hasattr(transformers, saved) and str(code).endswith(f".{saved}"):
            return getattr(transformers, automatic)
    return getattr(transformers, TASKS[task] if task else saved, transformers.AutoModel)


def _without_weights(kind: Any, config: Any, trust_remote_code: bool) -> Any:
    """Parameters get pages that nothing ever touches. Buffers are real, since no checkpoint has them all."""

    def to_meta(_module: Any, _name: str, parameter: torch.nn.Parameter) -> Any:
        return None if parameter.is_meta else torch.nn.Parameter(parameter.to("meta"), parameter.requires_grad)

    with torch.nn.modules.module.register_module_parameter_registration_hook(to_meta), no_init_weights():
        if issubclass(kind, transformers.PreTrainedModel):
            model = kind._from_config(config, dtype=torch.float32)
        else:
            model = kind.from_config(config, dtype=torch.float32, trust_remote_code=trust_remote_code)
    model.tie_weights()
    untouched = {
        id(x): torch.nn.Parameter(torch.empty_like(x, device="cpu"), x.requires_grad) for x in model.parameters()
    }
    for module in model.modules():
        module._parameters.update({name: untouched[id(x)] for name, x in module._parameters.items() if x is not None})
    return model


def _stored_shapes(name: str) -> tuple[str | None, dict[str, list[int]]]:
    """Downloads the checkpoint if it is on the hub, and reads its headers."""
    path = cached_file(name, SAFE_WEIGHTS_NAME, _raise_exceptions_for_missing_entries=False)
    files = [path] if path else []
    if not path and (path := cached_file(name, SAFE_WEIGHTS_INDEX_NAME, _raise_exceptions_for_missing_entries=False)):
        shards = set(json.loads(Path(path).read_bytes())["weight_map"].values())
        if any(Path(shard).name != shard for shard in shards):
            raise UsageError(f"{path} names a shard outside its folder")
        files = get_checkpoint_shard_files(name, path)[0]
    shapes = {}
    for file in files:
        with safe_open(file, "numpy") as shard:
            shapes.update({key: shard.get_slice(key).get_shape() for key in shard.keys()})  # noqa: SIM118 - no dict
    return path, shapes


def _match_keys(model: Any, shapes: dict[str, list[int]]) -> dict[str, str] | None:
    """None if transformers has to convert some weight as it loads it."""
    state, prefix = model.state_dict(keep_vars=True), f"{model.base_model_prefix}."
    found: dict[int, str] = {}
    for key, tensor in state.items():
        spellings = [key, prefix + key, key.removeprefix(prefix)]
        spellings += [name.replace(new, old) for name in spellings for new, old in OLDER_NAMES.items()]
        for name in (name for name in spellings if shapes.get(name) == list(tensor.shape)):
            if found.setdefault(id(tensor), name) != name and name == key:
                return None  # tied in the model, and stored twice: transformers compares the two
            break
    return {key: found[id(x)] for key, x in state.items()} if all(id(x) in found for x in state.values()) else None


def load(name: str, task: str | None, trust_remote_code: bool) -> Source:
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
    if getattr(config, "quantization_config", None):
        raise UsageError(f"{name} is quantised already; export the float model with quantize=")
    kind = _class_for(config, task)
    model = _without_weights(kind, config, trust_remote_code)
    checkpoint, shapes = _stored_shapes(name)
    if keys := _match_keys(model, shapes):
        if model.can_generate() and cached_file(
            name, "generation_config.json", _raise_exceptions_for_missing_entries=False
        ):
            model.generation_config = transformers.GenerationConfig.from_pretrained(name)
        return Source(model.eval(), checkpoint, keys)
    model, outcome = kind.from_pretrained(
        name, dtype=torch.float32, trust_remote_code=trust_remote_code, output_loading_info=True
    )
    if missing := sorted(key for key in outcome["missing_keys"] if "pooler." not in key):
        raise UsageError(f"{name} has no weights for {', '.join(missing)}; choose another task")
    return Source(model)
