"""Suite name: the folder that caches its cases, their recipes, and the check."""

import functools
import importlib
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import aten_ops
import checks
import numpy as np
import onnx
import onnx_ops
import torch
from corpus import Recipe, open_onnx, write_onnx, write_program

ARCHIVES = Path(__file__).parent / "archives"
PICKS = ((torch.float32, 0.3), (torch.float32, 0.8), (torch.int64, 0.55))


def _zoo(kind: str, models: str = "zoo", **options: Any) -> Callable[[], Mapping[str, Recipe]]:
    def make() -> Mapping[str, Recipe]:
        zoo = importlib.import_module("zoo")  # slow to import
        return getattr(zoo, kind)(importlib.import_module(models).MODELS, **options)

    return make


def export_pitfalls(module: str = "export_cases") -> dict[str, Recipe]:
    cases = importlib.import_module(module).CASES
    return {name: functools.partial(write_program, make=make) for name, make in cases.items()}


def _write_import_pitfall(folder: Path, make: Callable[[], Any]) -> None:
    model, feeds = make()
    onnx.save(model, folder / "model.onnx")
    run = open_onnx(folder / "model.onnx")
    sets = [[torch.tensor(feed[v.name]) for v in model.graph.input if v.name in feed] for feed in feeds]
    write_onnx(folder, model, [(inputs, run(inputs)) for inputs in sets])


def import_pitfalls(module: str = "import_cases") -> dict[str, Recipe]:
    """ONNX Runtime gives the right answers, except for a module's RECIPES, which bring their own."""
    source = importlib.import_module(module)
    recipes = {name: functools.partial(_write_import_pitfall, make=make) for name, make in source.CASES.items()}
    return recipes | getattr(source, "RECIPES", {})


def _copy_archive(folder: Path, archive: Path) -> None:
    shutil.copy(archive, folder / "model.pt2")
    arrays = np.load(archive.with_suffix(".npz"))
    inputs, outputs = ([torch.tensor(arrays[k]) for k in sorted(arrays) if k.startswith(p)] for p in ("in", "out"))
    torch.save([(inputs, outputs)], folder / "runs.pt")
    shutil.copy(archive.with_suffix(".keys"), folder / "model.keys")


def _old_archives() -> dict[str, Recipe]:
    return {
        f"{path.parent.name}-{path.stem}": functools.partial(_copy_archive, archive=path)
        for path in sorted(ARCHIVES.glob("*/*.pt2"))
    }


SUITES = {
    "export-models": ("models", _zoo("programs"), checks.export),
    "export-core-aten": ("core-aten", _zoo("programs", core_aten=True), checks.export),
    "export-wide": ("wide", _zoo("programs", "zoo_wide"), checks.export),
    "export-wide-core-aten": ("wide-core-aten", _zoo("programs", "zoo_wide", core_aten=True), checks.export),
    "export-ops": ("aten-ops", lambda: aten_ops.recipes(PICKS), checks.export),
    "export-pitfalls": ("export-pitfalls", export_pitfalls, checks.export),
    "export-corners": ("export-corners", lambda: export_pitfalls("export_corners"), checks.export_strictly),
    "export-reports": ("export-reports", lambda: export_pitfalls("export_reports"), checks.export),
    "export-traps": ("export-traps", lambda: export_pitfalls("export_traps"), checks.export),
    "export-versions": ("versions", _old_archives, checks.export_old),
    "import-models": ("foreign", _zoo("foreign"), checks.import_),
    "import-ops": ("onnx-ops", onnx_ops.recipes, checks.import_),
    "import-pitfalls": ("import-pitfalls", import_pitfalls, checks.import_),
    "import-reports": ("import-reports", lambda: import_pitfalls("import_reports"), checks.import_),
    "import-traps": ("import-traps", lambda: import_pitfalls("import_traps"), checks.import_),
    "import-published": ("import-published", lambda: import_pitfalls("import_published"), checks.import_and_use),
    "source-models": ("foreign", _zoo("foreign"), checks.train_as_source),
    "source-ops": ("onnx-ops", onnx_ops.recipes, checks.import_as_source),
    "source-pitfalls": ("import-pitfalls", import_pitfalls, checks.import_as_source),
    "source-reports": ("import-reports", lambda: import_pitfalls("import_reports"), checks.import_as_source),
    "source-published": ("import-published", lambda: import_pitfalls("import_published"), checks.import_as_source),
    "source-round-trip": ("models", _zoo("programs"), checks.round_trip_as_source),
    "verify-export": ("models", _zoo("programs"), checks.verified_export),
    "verify-import": ("foreign", _zoo("foreign"), checks.verified_import),
    "round-trip-models": ("models", _zoo("programs"), checks.round_trip),
    "round-trip-ops": ("aten-ops", lambda: aten_ops.recipes(PICKS), checks.round_trip),
    "round-trip-pitfalls": ("export-pitfalls", export_pitfalls, checks.round_trip),
    "round-trip-traps": ("export-traps", lambda: export_pitfalls("export_traps"), checks.round_trip),
    "optimize-ops": ("aten-ops", lambda: aten_ops.recipes(PICKS), checks.export_for("onnxruntime", "--optimize")),
}
for runtime in ("openvino", "opencv", "tract"):
    SUITES[f"on-{runtime}"] = ("models", _zoo("programs"), checks.export_for(runtime))
for target in ("onnxruntime", "openvino", "opencv", "tract", "tensorrt"):
    check = checks.export_for("onnxruntime" if target == "tensorrt" else target, f"--target {target}")
    SUITES[f"target-{target}"] = ("models", _zoo("programs"), check)
    SUITES[f"target-wide-{target}"] = ("wide", _zoo("programs", "zoo_wide"), check)
