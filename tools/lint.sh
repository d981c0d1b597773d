#!/usr/bin/env bash
# Runs the formatters' checks and the linters on all code, and the type checkers on all but the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh

PYTHON_LINTERS=(ruff==0.17.8 mypy==2.5.0)

install_packages "${BUILD_PACKAGES[@]}" libcmocka-dev clang-format clang-tidy
find_python
# Kept apart, since $PT2BRIDGE_PYTHON is not ours to change.
linters=$PWD/build-lint/python-$(cksum <<<"$python ${PYTHON_LINTERS[*]}" | cut -d ' ' -f 1)
[[ -d $linters ]] || "$python" -m pip install --quiet --target "$linters" "${PYTHON_LINTERS[@]}"

failed=()
check() {
    echo "== $1"
    "${@:2}" || failed+=("$1")
}

c_files() {
    find bridge exporters proto tests tools importers -name "$1" -print0
}

check_format() {
    c_files '*.[ch]' | xargs -0 clang-format --dry-run --Werror
}

# The unit tests are configured for clang-tidy's sake, and not built.
compile() {
    cmake -S . -B build-lint --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF -DPT2BRIDGE_WERROR=ON \
        -DPT2BRIDGE_TESTS=ON -DPT2BRIDGE_ONNX_PROTO="$onnx_proto" &&
        cmake --build build-lint --target pt2bridge --parallel "$(nproc)"
}

# The analyzer's default budget for a function is ten times this, and takes many minutes on the recursive ones.
tidy() {
    c_files '*.c' | xargs -0 -n 1 -P "$(nproc)" clang-tidy -p build-lint --quiet --extra-arg=-fno-caret-diagnostics \
        --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=20000}
}

check clang-format check_format
check ruff "$linters/bin/ruff" check --quiet
check "ruff format" "$linters/bin/ruff" format --quiet --diff
check mypy env PYTHONPATH="$linters" "$python" -m mypy tools examples bridge
check compiler compile
check clang-tidy tidy

if ((${#failed[@]})); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
echo "All checks passed in $SECONDS s."
