"""Loads folders in optimum. Takes a JSON list of a class, a folder and inputs for each, and prints what they give."""

import json
import sys

import optimum.onnxruntime
import torch

results = []
for kind, folder, inputs in json.load(sys.stdin):
    model = getattr(optimum.onnxruntime, kind).from_pretrained(folder)
    tensors = {name: torch.tensor(x) if isinstance(x, list) else x for name, x in inputs.items()}
    results.append((model.generate(**tensors) if "max_new_tokens" in inputs else model(**tensors)[0]).tolist())
print(json.dumps(results))
