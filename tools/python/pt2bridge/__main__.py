"""The `pt2bridge` command of a wheel."""

import os
import sys


def main() -> None:
    """Starts the native command, whose `verify` then finds the packages of this environment."""
    if sys.argv[1:2] == ["transformers"]:
        try:
            from .transformers.__main__ import main as export_model
        except ModuleNotFoundError as error:
            print(f"pt2bridge: {error}", file=sys.stderr)
            sys.exit(5)
        sys.exit(export_model(sys.argv[2:]))
    tool = os.path.join(os.path.dirname(__file__), "native", "pt2bridge")
    python = os.environ.get("PT2BRIDGE_PYTHON") or sys.executable
    os.execve(tool, ["pt2bridge", *sys.argv[1:]], {**os.environ, "PT2BRIDGE_PYTHON": python})


if __name__ == "__main__":
    main()
