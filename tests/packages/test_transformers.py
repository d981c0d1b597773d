"""`pt2bridge.transformers.export` on small random models, with the runtimes that load its folders."""

import json
import os
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import onnxruntime_genai as genai
import pytest
import torch
import transformers

pytestmark = pytest.mark.filterwarnings("ignore:the model has no tokenizer")
SMALL = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
SPECIAL = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 95, "initializer_range": 0.2}
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
WINDOWED = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
DECODERS = {
    "llama": GROUPED | {"tie_word_embeddings": True},
    "qwen3": GROUPED,
    "gemma3_text": GROUPED | WINDOWED | {"tie_word_embeddings": False},
    "mixtral": {"num_local_experts": 4, "num_key_value_heads": 4},  # optimum does not know that it may have fewer
    "phi": {},
    "gpt2": {},
    "gpt_neox": {},  # which the builder of onnxruntime-genai does not know
}
PROMPTS = {"input_ids": [[0, 0, 0, 7, 8, 9], [3, 1, 4, 1, 5, 9]], "attention_mask": [[0, 0, 0, 1, 1, 1], [1] * 6]}
GREEDY = {"max_new_tokens": 10, "min_new_tokens": 10, "do_sample": False}


def made(kind, automatic=transformers.AutoModelForCausalLM, **settings):
    config = transformers.AutoConfig.for_model(kind, **SMALL | SPECIAL | DECODERS.get(kind, {}) | settings)
    return automatic.from_config(config).eval()


def tensors(inputs):
    return {name: torch.tensor(x) for name, x in inputs.items()}


def in_optimum(optimum, *jobs):
    script, environment = Path(__file__).with_name("with_optimum.py"), os.environ | {"PYTHONPATH": optimum}
    done = subprocess.run(
        [sys.executable, script], input=json.dumps(jobs), env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def in_genai(folder, prompts, length):
    model = genai.Model(folder)
    settings = genai.GeneratorParams(model)
    settings.set_search_options(do_sample=False, min_length=length, max_length=length, batch_size=len(prompts))
    generator = genai.Generator(model, settings)
    generator.append_tokens(prompts)
    while not generator.is_done():
        generator.generate_next_token()
    return [generator.get_sequence(row).tolist() for row in range(len(prompts))]


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("kind", DECODERS)
def test_decoders_generate_the_same_tokens(pt2bridge, optimum, kind):
    model = made(kind)
    model.save_pretrained("saved")
    expected = model.generate(**tensors(PROMPTS), **GREEDY).tolist()
    assert len(set(expected[1][6:])) > 2
    folders = {"plain": None, "grouped": "onnxruntime"}
    for folder, target in folders.items():
        pt2bridge.transformers.export("saved", folder, target=target)
        assert operators(f"{folder}/model.onnx").count("GroupQueryAttention") == (2 if target else 0)
        if kind != "gemma3_text":  # onnxruntime-genai pads on the right, which a window counts
            generated = in_genai(folder, [[7, 8, 9, 0, 0, 0], PROMPTS["input_ids"][1]], 16)
            assert [row[6:] for row in generated] == [row[6:] for row in expected]
        assert in_genai(folder, PROMPTS["input_ids"][1:], 16) == expected[1:]
    jobs = [("ORTModelForCausalLM", folder, PROMPTS | GREEDY) for folder in folders]
    assert in_optimum(optimum, *jobs) == [expected] * 2


def test_the_names_of_ports_and_sizes(pt2bridge):
    pt2bridge.transformers.export(made("llama", num_hidden_layers=1), "out")
    session = onnxruntime.InferenceSession("out/model.onnx")
    tokens, total = ["batch_size", "sequence_length"], "total_sequence_length"
    assert {port.name: port.shape for port in session.get_inputs() + session.get_outputs()} == {
        "input_ids": tokens,
        "attention_mask": ["batch_size", total],
        "position_ids": tokens,
        **{f"past_key_values.0.{kind}": ["batch_size", 2, "past_sequence_length", 16] for kind in ("key", "value")},
        "logits": [*tokens, 96],
        **{f"present.0.{kind}": ["batch_size", 2, total, 16] for kind in ("key", "value")},
    }


@pytest.mark.parametrize("short", ["past_key_values.2.key", "past_key_values.3.value"])
def test_a_cache_that_is_too_short_fails(pt2bridge, short):
    pt2bridge.transformers.export(made("llama", num_hidden_layers=4), "out", target="onnxruntime")
    session = onnxruntime.InferenceSession("out/model.onnx")
    feed = {port.name: torch.zeros(1, 2, 3, 16).numpy() for port in session.get_inputs()}
    feed |= {"input_ids": [[5]], "attention_mask": [[1] * 4], "position_ids": [[3]]}
    assert session.run(None, feed)[1].shape == (1, 2, 4, 16)
    with pytest.raises(Exception, match=r"checks|past_value"):
        session.run(None, feed | {short: feed[short][:, :, :2]})


def test_the_command_streams_shards_and_quantises_a_tied_head(pt2bridge):
    model = made("llama").bfloat16()
    model.save_pretrained("saved", max_shard_size="40KB")
    words = ["transformers", "saved", "-o", "out", "--quantize", "int8", "--target", "onnxruntime"]
    subprocess.run([sys.executable, "-m", "pt2bridge", *words], check=True)
    graph = onnx.load("out/model.onnx").graph
    assert operators("out/model.onnx").count("MatMul") == 1  # for the rotary angles
    assert [x.name for x in graph.initializer if x.name.endswith("_quantized") and "layers" not in x.name] == [
        "model.embed_tokens.weight_quantized"
    ]
    prompt = PROMPTS["input_ids"][1:]
    assert in_genai("out", prompt, 7) == model.float().generate(torch.tensor(prompt), max_new_tokens=1).tolist()


def test_encoders(pt2bridge, optimum):
    classifier = made("bert", transformers.AutoModelForSequenceClassification, num_labels=3)
    classifier.save_pretrained("saved")
    pt2bridge.transformers.export("saved", "classes")
    pt2bridge.transformers.export("saved", "features", task="feature-extraction", target="onnxruntime")
    inputs = PROMPTS | {"token_type_ids": [[0, 0, 0, 0, 1, 1]] * 2}
    jobs = (
        ("ORTModelForSequenceClassification", "classes", inputs),
        ("ORTModelForFeatureExtraction", "features", inputs),
    )
    for got, model in zip(in_optimum(optimum, *jobs), (classifier, classifier.bert), strict=True):
        torch.testing.assert_close(torch.tensor(got), model(**tensors(inputs))[0], rtol=1e-4, atol=1e-4)
    with pytest.raises(pt2bridge.UsageError, match="qa_outputs"):
        pt2bridge.transformers.export("saved", "answers", task="question-answering")


def test_t5_and_whisper(pt2bridge, optimum):
    t5 = made("t5", transformers.AutoModelForSeq2SeqLM, d_ff=32, num_decoder_layers=2, decoder_start_token_id=0)
    sizes = {"decoder_layers": 2, "decoder_attention_heads": 4, "max_source_positions": 1500, "num_mel_bins": 4}
    settings = {"decoder_start_token_id": 1, "begin_suppress_tokens": None, "init_std": 0.2}
    whisper = made("whisper", transformers.AutoModelForSpeechSeq2Seq, **sizes, **settings)
    jobs, expected = [], []
    for name, model, kind, inputs in [
        ("t5", t5, "ORTModelForSeq2SeqLM", PROMPTS),
        ("whisper", whisper, "ORTModelForSpeechSeq2Seq", {"input_features": torch.randn(2, 4, 3000).tolist()}),
    ]:
        model.save_pretrained(f"saved-{name}")
        pt2bridge.transformers.export(f"saved-{name}", name)
        files = {path.stem for path in Path(name).glob("*.onnx")}
        assert files == {"encoder_model", "decoder_model", "decoder_with_past_model"}
        jobs.append((kind, name, inputs | GREEDY))
        expected.append(model.generate(**tensors(inputs), **GREEDY).tolist())
    assert in_optimum(optimum, *jobs) == expected


def test_a_model_s_own_code_runs_only_on_request(pt2bridge, monkeypatch):
    made("llama").save_pretrained("saved")
    Path("saved/own.py").write_text(
        "import pathlib, transformers\n"
        f"pathlib.Path({os.path.abspath('ran')!r}).touch()\n"
        "class OwnConfig(transformers.LlamaConfig):\n    model_type = 'own'\n"
        "class OwnModel(transformers.LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    config = json.loads(Path("saved/config.json").read_text())
    config |= {"model_type": "own", "architectures": ["OwnModel"], "auto_map": classes}
    Path("saved/config.json").write_text(json.dumps(config))
    monkeypatch.setenv("HF_MODULES_CACHE", os.path.abspath("modules"))
    words = [sys.executable, "-m", "pt2bridge", "transformers", "saved", "-o", "out"]
    refused = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (refused.returncode, "trust_remote_code" in refused.stderr, os.listdir()) == (2, True, ["saved"])
    subprocess.run([*words, "--trust-remote-code"], check=True)
    assert Path("ran").exists()
    assert Path("out/model.onnx").exists()


def test_a_recurrent_cache_is_refused(pt2bridge):
    with pytest.raises(pt2bridge.UnsupportedError, match="cache"):
        pt2bridge.transformers.export(made("mamba"), "out")
    assert not list(Path().glob("out/*"))
