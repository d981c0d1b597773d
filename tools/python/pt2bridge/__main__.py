"""The `pt2bridge` command of a wheel."""

import os
import sys


def main() -> None:
    """Starts the native command, whose `verify` then finds the packages of this environment."""
    tool = os.path.join(os.path.dirname(__file__), "native", "pt2bridge")
    python = os.environ.get("PT2BRIDGE_PYTHON") or sys.executable
    os.execve(tool, ["pt2bridge", *sys.argv[1:]], {**os.environ, "PT2BRIDGE_PYTHON": python})


if __name__ == "__main__":
    main()
