"""What `export` returns."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ._library import Loan, Setting, call
from .errors import DifferentError, UsageError

if TYPE_CHECKING:
    import onnx
    import torch


class OnnxProgram:
    """A traced model and its settings. It holds no second copy of the weights, and converts anew for each file."""

    def __init__(self, exported_program: "torch.export.ExportedProgram") -> None:
        self.exported_program = exported_program
        self._folder = Path(tempfile.mkdtemp(prefix="pt2bridge-"))
        self._archive = self._folder / "program.pt2"
        self._settings: list[Setting] = []
        self._loans: Sequence[Loan] = ()
        self._session: Any = None
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def _convert(self, target: str | os.PathLike[str] | None, *settings: Setting) -> str:
        __tracebackhide__ = True
        differs, text = call("export", [self._archive, target], [*self._settings, *settings], self._loans)
        if differs:
            raise DifferentError(text)
        return text

    def _write(self, destination: str | os.PathLike[str] | IO[bytes], *settings: Setting) -> str:
        __tracebackhide__ = True
        if isinstance(destination, str | os.PathLike):
            return self._convert(destination, *settings)
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            report = self._convert(Path(folder) / "model.onnx", *settings, ("weights", "inline"))
            with open(Path(folder) / "model.onnx", "rb") as file:
                shutil.copyfileobj(file, destination)
        return report

    def save(
        self,
        destination: str | os.PathLike[str] | IO[bytes],
        *,
        include_initializers: bool = True,
        keep_initializers_as_inputs: bool = False,
        external_data: bool | None = None,
    ) -> None:
        """With `external_data`, or in a model of 2 GiB, the weights go into `destination` + ".data"."""
        __tracebackhide__ = True
        if not include_initializers or keep_initializers_as_inputs:
            name = "keep_initializers_as_inputs=True" if include_initializers else "include_initializers=False"
            raise UsageError(f"{name} is not supported: the weights are always initializers, and never inputs")
        self._write(destination, *self._placement(external_data))

    def _placement(self, external_data: bool | None) -> list[Setting]:
        if external_data is None or any(name == "weights" for name, _ in self._settings):
            return []
        fits = sum({x.data_ptr(): x.nbytes for x in self.exported_program.state_dict.values()}.values()) < 2_000_000_000
        return [("weights", "file")] if external_data else [("weights", "inline")] if fits else []

    @property
    def model_proto(self) -> "onnx.ModelProto":
        import onnx

        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            self._convert(Path(folder) / "model.onnx")
            return onnx.load(Path(folder) / "model.onnx")

    @property
    def model(self) -> Any:
        """A copy as an `onnx_ir.Model`. Changing it does not change what is saved."""
        import onnx_ir

        return onnx_ir.from_proto(self.model_proto)

    def optimize(self) -> None:
        self._settings.append(("optimize", 1))
        self._session = None

    def __call__(self, *args: Any, **kwargs: Any) -> "list[torch.Tensor]":
        """Runs the model in ONNX Runtime, on the module's own arguments."""
        import onnxruntime
        import torch

        from ._shapes import tensors_in

        if self._session is None:
            (self._folder / "running.onnx").unlink(missing_ok=True)
            self._convert(self._folder / "running.onnx")
            self._session = onnxruntime.InferenceSession(self._folder / "running.onnx")
        keywords = self.exported_program.call_spec.in_spec.child(1).context
        arrays = [tensor.numpy(force=True) for tensor in tensors_in(args, {key: kwargs[key] for key in keywords})]
        feed = {port.name: array for port, array in zip(self._session.get_inputs(), arrays, strict=True)}
        return [torch.from_numpy(output) for output in self._session.run(None, feed)]
