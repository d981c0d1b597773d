#!/usr/bin/env python3
"""Stands in for the Python of `verify`, and returns the first input, so that only pt2bridge's own work is timed."""

import json
import sys
import zipfile

for line in sys.stdin:
    request = json.loads(line)
    with zipfile.ZipFile(request["inputs"]) as inputs, zipfile.ZipFile(request["outputs"], "w") as outputs:
        outputs.writestr("output_0.npy", inputs.read("input_0.npy"))
    print(json.dumps({"count": 1}), flush=True)
