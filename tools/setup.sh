#!/usr/bin/env bash
# Installs what the build needs, builds build/pt2bridge, and converts a sample archive. Needs no PyTorch.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh

install_packages "${BUILD_PACKAGES[@]}"
build build
build/pt2bridge export examples/tiny.pt2 -o build/tiny.onnx
echo "Built build/pt2bridge, and converted examples/tiny.pt2 to build/tiny.onnx."
