"""A runner for `pt2bridge verify --runner`, on the onnx package's reference evaluator.

verify starts every runner with ORT_DISABLE_TELEMETRY=1, so a copy of this that imports ONNX Runtime sends nothing.
"""

import json
import sys
from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator

model = ReferenceEvaluator(sys.argv[-1])
for line in sys.stdin:
    request = json.loads(line)
    arrays = np.load(request["inputs"])
    feed = {name: arrays[f"input_{index}"] for index, name in enumerate(request["input_names"])}
    try:
        results = model.run(request.get("values"), feed)
    except Exception as error:  # noqa: BLE001 - whatever stops the model is the answer
        print(json.dumps({"error": str(error)}), flush=True)
        continue
    named: dict[str, Any] = {f"output_{index}": result for index, result in enumerate(results)}
    np.savez(request["outputs"], **named)
    print(json.dumps({"count": len(named)}), flush=True)
