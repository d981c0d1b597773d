"""The files that optimum-onnx and onnxruntime-genai read beside a model."""

import json
import warnings
from pathlib import Path
from typing import Any

import transformers
from transformers.utils.hub import cached_file

from ..errors import ConversionWarning
from ._graphs import Graph

# Copied as they are, since another version of transformers may read the folder.
PROCESSING_FILES = (
    "tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json chat_template.jinja "
    "preprocessor_config.json processor_config.json normalizer.json"
)
SEARCH_SETTINGS = ("do_sample", "repetition_penalty", "temperature", "top_k", "top_p")
USUAL_CONTEXT = 2048


def _copy_processing(name: str, folder: Path, trust_remote_code: bool) -> None:
    found = {
        file: cached_file(name, file, _raise_exceptions_for_missing_entries=False) for file in PROCESSING_FILES.split()
    }
    if bool(found["tokenizer.json"]) != bool(found["tokenizer_config.json"]):  # transformers makes the other one
        transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code).save_pretrained(folder)
    for file, path in found.items():
        if path and not (folder / file).exists():
            (folder / file).write_bytes(Path(path).read_bytes())


def write_configs(model: Any, tokenizer: Any, folder: Path, trust_remote_code: bool) -> None:
    model.config.save_pretrained(folder)
    if model.can_generate():
        (folder / "generation_config.json").write_text(model.generation_config.to_json_string())
    if tokenizer is not None:
        tokenizer.save_pretrained(folder)
    elif model.name_or_path:
        _copy_processing(model.name_or_path, folder, trust_remote_code)
    if not (folder / "tokenizer_config.json").exists():
        warnings.warn("the model has no tokenizer; give one as tokenizer=", ConversionWarning, stacklevel=3)


def write_genai_config(model: Any, graph: Graph, shares_buffers: bool, folder: Path) -> None:
    """The runtime's type for any plain decoder is `llama`; its `gpt2` has another layout of the cache."""
    config, generation = model.config.get_text_config(), model.generation_config
    shapes = [x.shape for name, (x, _) in graph.inputs.items() if name.startswith("past_key_values")]
    if len(set(shapes)) > 1:
        message = "there is no genai_config.json, since onnxruntime-genai needs one shape for all keys and values"
        warnings.warn(message, ConversionWarning, stacklevel=3)
        return
    ends = generation.eos_token_id if isinstance(generation.eos_token_id, list) else [generation.eos_token_id or 0]
    context = getattr(config, "max_position_embeddings", USUAL_CONTEXT)
    inputs = {name: name for name in graph.inputs if not name.startswith("past_key_values")}
    decoder = {
        "filename": graph.file,
        "session_options": {"provider_options": []},
        "head_size": shapes[0][3],
        "hidden_size": config.hidden_size,
        "num_attention_heads": config.num_attention_heads,
        "num_hidden_layers": len(shapes) // 2,
        "num_key_value_heads": shapes[0][1],
        "inputs": inputs | {"past_key_names": "past_key_values.%d.key", "past_value_names": "past_key_values.%d.value"},
        "outputs": {
            "logits": "logits",
            "present_key_names": "present.%d.key",
            "present_value_names": "present.%d.value",
        },
    }
    description = {
        "type": "llama",
        "bos_token_id": ends[0] if generation.bos_token_id is None else generation.bos_token_id,
        "eos_token_id": ends,
        "pad_token_id": ends[0] if generation.pad_token_id is None else generation.pad_token_id,
        "context_length": context,
        "vocab_size": config.vocab_size,
        "decoder": decoder,
    }
    search = {name: getattr(generation, name) for name in SEARCH_SETTINGS if getattr(generation, name) is not None}
    search |= {"max_length": context, "past_present_share_buffer": shares_buffers}
    (folder / "genai_config.json").write_text(json.dumps({"model": description, "search": search}, indent=2) + "\n")
