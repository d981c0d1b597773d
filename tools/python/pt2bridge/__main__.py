"""The `pt2bridge` command of a wheel."""

import os
import signal
import subprocess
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
    variables = {**os.environ, "PT2BRIDGE_PYTHON": os.environ.get("PT2BRIDGE_PYTHON") or sys.executable}
    if sys.platform == "win32":  # where a process cannot become another
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command gets Ctrl-C too, and cleans up
        status = subprocess.call([f"{tool}.exe", *sys.argv[1:]], env=variables)
        sys.exit(status - (status >> 31 << 32))  # as a signed number, which is all that `exit` takes
    os.execve(tool, ["pt2bridge", *sys.argv[1:]], variables)


if __name__ == "__main__":
    main()
