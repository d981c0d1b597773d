"""The benchmark's steps that need ONNX Runtime and not PyTorch: `load` MODEL, and its converters `float16`,
`int8` and `int4` IN OUT.
"""

import logging
import os
import sys
import warnings
from collections.abc import Callable

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it loads

import onnxruntime


def load(source: str) -> None:
    onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])


# Each imports its own converter, so that the others' time does not include that.


def float16(source: str, target: str) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(source), target)


def int8(source: str, target: str) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target)


def int4(source: str, target: str) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(source, block_size=32)
    quantizer.process()
    quantizer.model.save_model_to_file(target)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    steps: dict[str, Callable[..., None]] = {"load": load, "float16": float16, "int8": int8, "int4": int4}
    steps[sys.argv[1]](*sys.argv[2:])
