#!/usr/bin/env bash
# Runs the formatters' checks and the linters on all code, and the type checkers on all but the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh

PYTHON_LINTERS=(ruff==0.17.8 mypy==2.5.0)

install_packages "${BUILD_PACKAGES[@]}" libcmocka-dev clang-format clang-tidy
find_python
find_release_python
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

# Takes files on standard input, and the flags that say how they are compiled.
# The analyzer's default budget for a function is ten times this, and takes many minutes on the recursive ones.
tidy() {
    xargs -0 -I FILE -P "$(nproc)" clang-tidy FILE --quiet --extra-arg=-fno-caret-diagnostics \
        --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=20000} "$@"
}

tidy_for_linux() {
    c_files '*.c' | grep -zvE '/(windows|macos)/' | tidy -p build-lint
}

# tidy_for FOLDER TARGET HEADERS...: with that system's headers, from the compiler of a release.
tidy_for() {
    local headers headers_flags=()
    headers=$("$release_python" -c 'import ziglang; print(ziglang.__path__[0])')/lib/libc/include
    for name in "${@:3}"; do
        headers_flags+=(-isystem "$headers/$name")
    done
    # The system's own folder comes last, for cmocka.h and fnmatch.h.
    c_files '*.c' | grep -z "/$1/" | tidy -- -std=c11 -I. --target="$2" -nostdlibinc "${headers_flags[@]}" \
        -idirafter /usr/include
}

check clang-format check_format
check ruff "$linters/bin/ruff" check --quiet
check "ruff format" "$linters/bin/ruff" format --quiet --diff
check mypy env PYTHONPATH="$linters" "$python" -m mypy tools examples bridge
check compiler compile
check clang-tidy tidy_for_linux
check "clang-tidy for Windows" tidy_for windows x86_64-w64-mingw32 any-windows-any
check "clang-tidy for macOS" tidy_for macos arm64-apple-macos11 any-darwin-any

if ((${#failed[@]})); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
echo "All checks passed in $SECONDS s."
