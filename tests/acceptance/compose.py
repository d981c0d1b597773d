#!/usr/bin/env python
"""Random programs of everyday operators, through export, ONNX Runtime and import, against eager PyTorch.

    compose.py --tool build/pt2bridge --seed 0 --count 200

Program i depends only on seed + i, so `--seed S --count 1` repeats a failure. Each one is shrunk and printed.
The exit status is 1 if a result is wrong or invalid, or the tool crashes. Refusals are only counted.
With `--flags="--target tract"` or the like, that runtime is the judge.

A size counts only if PyTorch's own reloaded archive reproduces eager mode there. Inputs are small multiples
of 1/2, and steps such as `>` or `floor` never read a rounded value, so rounding cannot explain a difference.
"""

import argparse
import collections
import contextlib
import dataclasses
import io
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # forking is only safe without a thread pool
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import torch
from composed_programs import SIZES, EagerTorch, generate
from runtimes import RUNTIMES
from torch.export import Dim


class Verdict(Exception):
    """Arguments: the outcome, the stage and the detail."""


def answers(module, inputs, mutated):
    """The results, and then the new values of the mutated tensors. The module's state is put back."""
    inputs = {name: x.clone() for name, x in inputs.items()}
    buffers = {name: x.clone() for name, x in module.named_buffers()}
    try:
        with torch.no_grad():
            results = [y.clone() for y in module(*inputs.values())]
        now = inputs | dict(module.named_buffers())
        return results + [now[name].clone() for name in mutated]
    finally:
        for name, x in module.named_buffers():
            x.copy_(buffers[name])


def difference(actual, expected):
    if len(actual) != len(expected):
        return f"{len(actual)} results, expected {len(expected)}"
    for index, (got, want) in enumerate(zip(actual, expected, strict=False)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"result {index} is {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
        is_close = torch.isclose(got, want, 1e-3, 2e-3, equal_nan=True) if want.is_floating_point() else got == want
        if not is_close.all():
            return f"result {index} has {got[~is_close][:4].tolist()}, expected {want[~is_close][:4].tolist()}"
    return None


def in_child(job):
    """Runs job in a fork, so that a runtime's crash or hang costs one program."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(120)
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(job(), pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        data = pipe.read()
    status = os.waitpid(child, 0)[1]
    return pickle.loads(data) if data else ("invalid", f"the runtime died with status {status}")


def open_unoptimized(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, {x.name: y for x, y in zip(session.get_inputs(), inputs, strict=True)})


def onnx_problem(path, runs, state, opener):
    """An outcome and a detail, or None."""
    sizes = "load"
    try:
        onnx.checker.check_model(path, full_check=True)
        run, names = opener(path), [output.name for output in onnx.load(path).graph.output]
        for sizes, inputs, expected in runs:
            outputs = run([x.numpy() for x in inputs.values()])
            got = dict(zip(names, (torch.from_numpy(np.array(y)) for y in outputs), strict=False))
            results = [y for name, y in got.items() if not name.endswith("_updated")]
            results += [got.get(f"{name}_updated", x) for name, x in (inputs | state).items()]
            if problem := difference(results, expected):
                return "wrong", f"{sizes}: {problem}"
    except Exception as error:  # noqa: BLE001 - each layer has its own errors
        return "invalid", f"{sizes}: {error}"
    return None


def judge_elsewhere(runtime, model, runs, state):
    """A runtime's error counts as a refusal. None is given an empty tensor or NaN, which they do not keep to."""
    runs = [run for run in runs if all(x.numel() and not x.isnan().any() for x in (*run[1].values(), *run[2]))]
    outcome, detail = in_child(lambda: onnx_problem(model, runs, state, RUNTIMES[runtime])) or ("pass", len(runs))
    return "refused" if outcome == "invalid" else outcome, runtime, detail


def convert(tool, verb, source, target, flags=()):
    done = subprocess.run(
        [tool, verb, source, "-o", target, *flags], capture_output=True, text=True, timeout=120, check=False
    )
    if done.returncode:
        raise Verdict("refused" if done.returncode == 3 else "crashed", verb, f"exit {done.returncode}: {done.stderr}")


def trusted_runs(program, archive):
    """Saves the archive. Returns its buffers, and the sizes, inputs and answers on which PyTorch agrees with itself."""
    dims = [
        {axis: Dim.AUTO for axis, size in enumerate(spec[1].split()) if size in "nm"} for spec in program.named("input")
    ]
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # a failed export prints its graph
            exported = torch.export.export(program.module(), program.inputs(SIZES[0]), dynamic_shapes=dims)
            torch.export.save(exported.run_decompositions() if program.decomposed else exported, archive)
            reloaded, traced = torch.export.load(archive).module(), exported.module()
    except Exception as error:  # noqa: BLE001
        raise Verdict("dropped", "torch", f"{type(error).__name__}: {error}") from None
    eager, runs = program.module(), []
    type(eager).forward.__globals__["torch"] = EagerTorch()
    state = dict(eager.named_buffers())
    for sizes in SIZES:
        inputs = dict(zip((spec[0] for spec in program.named("input")), program.inputs(sizes), strict=False))
        with contextlib.suppress(Exception):
            expected = answers(eager, inputs, inputs | state)
            if not any(difference(answers(module, inputs, inputs | state), expected) for module in (reloaded, traced)):
                runs.append((sizes, inputs, expected))
    if not runs:
        raise Verdict("dropped", "torch", "PyTorch disagrees with itself")
    return state, runs


def judge(program, tool, folder, last_stage="import"):
    """Returns the outcome, the stage and the detail."""
    archive, model, back = (str(folder / name) for name in ("model.pt2", "model.onnx", "back.pt2"))
    try:
        state, runs = trusted_runs(program, archive)
        convert(tool, "export", archive, model, program.flags)
        if runtime := next((name for name in ("openvino", "opencv", "tract") if name in program.flags), None):
            return judge_elsewhere(runtime, model, runs, state)
        if problem := in_child(lambda: onnx_problem(model, runs, state, RUNTIMES["onnxruntime"])):
            plain = in_child(lambda: onnx_problem(model, runs, state, open_unoptimized))
            raise Verdict((plain or problem)[0], "export" if plain else "optimizer", (plain or problem)[1])
        if last_stage == "import":
            convert(tool, "import", model, back)
            sizes = "load"
            try:
                module = torch.export.load(back).module()
                if {"--optimize", "--target"} & set(program.flags):  # these drop or fold a buffer that never changes
                    for name in state.keys() - dict(module.named_buffers()).keys():
                        module.register_buffer(name, state[name].clone())
                for sizes, inputs, expected in runs:
                    if problem := difference(answers(module, inputs, inputs | state), expected):
                        return "wrong", "import", f"{sizes}: {problem}"
            except Exception as error:  # noqa: BLE001
                return "invalid", "import", f"{sizes}: {type(error).__name__}: {error}"
    except Verdict as verdict:
        return verdict.args
    return "pass", "", len(runs)


# Shrinking failures


def pruned(program):
    """Without the statements and tensors that nothing reads."""
    needed, kept = set(program.outputs), []
    for statement in reversed(program.statements):
        defined = re.match(r"(v\d+) = ", statement)
        if not defined or defined[1] in needed:
            kept.insert(0, statement)
            needed |= set(re.findall(r"\bv\d+\b", statement))
    tensors = tuple(spec for spec in program.tensors if spec[0] in needed or spec[0] == "v0")
    return dataclasses.replace(program, tensors=tensors, statements=tuple(kept))


def smaller(program):
    replace, statements = dataclasses.replace, program.statements
    yield replace(program, decomposed=False, flags=())
    formulas = tuple(statement for statement in statements if re.match(r"v\d+ = ", statement))
    yield replace(program, statements=formulas)
    half = len(program.outputs) // 2
    if half:
        yield from (replace(program, outputs=part) for part in (program.outputs[:half], program.outputs[half:]))
    for index, statement in reversed(list(enumerate(statements))):
        rest = statements[:index] + statements[index + 1 :]
        if statement not in formulas:
            yield replace(program, statements=rest)
        elif len(names := re.findall(r"\bv\d+\b", statement)) > 1:  # its readers read its first operand
            rename = lambda texts: tuple(re.sub(rf"\b{names[0]}\b", names[1], text) for text in texts)  # noqa: E731
            yield replace(program, statements=rename(rest), outputs=rename(program.outputs))


def shrink(program, verdict, tool, folder, seconds):
    deadline, tried, progress = time.monotonic() + seconds, {program}, True
    while progress:
        progress = False
        for candidate in map(pruned, smaller(program)):
            if candidate in tried or time.monotonic() > deadline:
                continue
            tried.add(candidate)
            if (found := judge(candidate, tool, folder, verdict[1]))[:2] == verdict[:2]:
                program, verdict, progress = candidate, found, True
                break
    return program, verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--flags", default="", help="more flags for export, as in --flags=--optimize")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no program after this time")
    parser.add_argument("--shrink", type=float, default=30, metavar="SECONDS", help="time for shrinking one failure")
    parser.add_argument("--verbose", action="store_true", help="also list what PyTorch could not export")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    tool, counts, sizes, deadline = args.tool.resolve(), collections.Counter(), 0, time.monotonic() + args.seconds
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(args.seed, args.seed + args.count):
            if time.monotonic() > deadline:
                break
            torch._dynamo.reset()
            program = generate(seed)
            program = dataclasses.replace(program, flags=(*program.flags, *args.flags.split()))
            verdict = judge(program, tool, Path(scratch))
            counts[verdict[0]] += 1
            is_fault = verdict[0] in ("wrong", "invalid", "crashed")
            if is_fault:
                program, verdict = shrink(program, verdict, tool, Path(scratch), args.shrink)
            if verdict[0] == "pass":
                sizes += verdict[2]
            elif verdict[0] != "dropped" or args.verbose:
                print(f"{verdict[0]}\t{verdict[1]}\tseed {seed}\t{' '.join(verdict[2].split())[:400]}", flush=True)
            if is_fault:
                print(program, end="\n\n", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()) + f"; {sizes} sizes agreed")
    return int(not counts["pass"] or any(counts[outcome] for outcome in ("wrong", "invalid", "crashed")))


if __name__ == "__main__":
    sys.exit(main())
