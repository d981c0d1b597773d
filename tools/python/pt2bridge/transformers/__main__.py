"""The command `pt2bridge transformers`."""

import argparse
import sys
import warnings

from .. import errors
from .._library import DIFFERENT, FAILURES, SWITCH, SYSTEM, UNSUPPORTED, options_of
from . import export
from ._loading import TASKS

PASSED_ON = "quantize target precision keep-io-types block-size keep-float opset assume-valid-inputs threads"
EXIT_CODES = {kind: code for code, kind in FAILURES.items()} | {
    errors.UnsupportedError: UNSUPPORTED,
    errors.DifferentError: DIFFERENT,
}


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print("pt2bridge: warning:", str(message).removeprefix("warning: "), file=sys.stderr)


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("pt2bridge transformers", description=sys.modules[export.__module__].__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER")
    parser.add_argument("--task", choices=TASKS, help="Default: that of the class that the model was saved from")
    parser.add_argument("--trust-remote-code", action="store_true", help="Run the model's own Python code")
    for option in options_of("export"):
        if (name := option.name.decode()) in PASSED_ON.split():
            kind = "store_true" if option.kind == SWITCH else "append" if name == "keep-float" else "store"
            parser.add_argument(f"--{name}", action=kind, default=argparse.SUPPRESS, help=option.help.decode())
    flags = vars(parser.parse_args(words))
    warnings.showwarning = _show_warning
    try:
        print(export(flags.pop("model"), flags.pop("output"), **flags), end="")
    except (errors.Error, OSError, ValueError) as error:
        print(f"pt2bridge: {error}", file=sys.stderr)
        return EXIT_CODES.get(type(error), SYSTEM if isinstance(error, OSError) else 2)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
