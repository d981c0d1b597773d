# For GitHub Actions. One job has PyTorch and records the reference; the other checks an ONNX model against that.
# It takes model.pt2 and model.onnx from the repository, and a wheel of pt2bridge from its folder wheels/.
name: Check the model
on: [push, pull_request]

jobs:
  record:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: pip install wheels/pt2bridge-*.whl torch numpy
      - run: pt2bridge verify model.pt2 --record reference.npz
      - uses: actions/upload-artifact@v4
        with: { name: reference, path: reference.npz }

  check:
    needs: record
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: pip install wheels/pt2bridge-*.whl onnx onnxruntime
      - uses: actions/download-artifact@v4
        with: { name: reference }
      - run: pt2bridge verify reference.npz model.onnx --junit verify.xml --save-inputs failed.npz
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: evidence
          path: |
            verify.xml
            failed.npz
