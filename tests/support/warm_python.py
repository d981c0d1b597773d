"""Stands in for `python -c SCRIPT`, and saves each verify the seconds that importing PyTorch takes.

`serve SOCKET` imports the real libraries once. `SOCKET -c SCRIPT ...` has a fork of that process run the script.
"""

import json
import os
import signal
import socket
import sys
import traceback


def run_script(connection):
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 3)
    folder, script, *arguments = json.loads(connection.makefile().readline())
    for target, descriptor in enumerate(descriptors):
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.chdir(folder)
    sys.argv = ["-c", *arguments]
    try:
        exec(script, {"__name__": "__main__"})
    except BaseException:  # noqa: BLE001 - as the interpreter would report it
        traceback.print_exc()
    sys.stderr.flush()
    os._exit(0)


def serve(path):
    os.environ["OMP_NUM_THREADS"] = "1"  # a thread pool does not survive a fork
    import io

    import onnx  # noqa: F401
    import onnxruntime  # noqa: F401
    import torch

    archive = io.BytesIO()
    torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.ones(2),)), archive)
    torch.export.load(archive).module()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server(path, family=socket.AF_UNIX) as server:
        print("ready", flush=True)
        while True:
            with server.accept()[0] as connection:
                if not os.fork():
                    run_script(connection)


def ask(path, script, *arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        socket.send_fds(connection, [b"-"], [0, 1, 2])
        connection.sendall(json.dumps([os.getcwd(), script, *arguments]).encode() + b"\n")
        connection.recv(1)  # until the fork ends


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(sys.argv[2])
    else:
        ask(sys.argv[1], *sys.argv[3:])
