#!/usr/bin/env bash
# Runs the unit tests, the end-to-end tests and the acceptance suites, all under ASan and UBSan, and one test under
# ThreadSanitizer. --packages tests each way of installing and the manual instead, --platforms the releases under
# emulation, and --published the models from Hugging Face.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh

# Each suite, and its cases in a run without --full. tests/acceptance/expected/ names those that need not pass.
SUITES='
export-models        ^(squeezenet1_1|lstm|bert|llama)$
export-core-aten     ^(gpt2|mobilenet_v3_small)$
export-pitfalls      .
export-corners       .
export-traps         .
export-reports       .
export-versions      .
export-ops           none
optimize-ops         none
target-onnxruntime   ^(llama)$
target-openvino      ^(lstm|bert)$
target-opencv        ^(mobilenet_v3_small|bert)$
target-tract         ^(lstm|llama)$
import-models        ^(squeezenet1_1-traced|lstm-traced|bert-dynamo)$
import-pitfalls      .
import-traps         .
import-reports       .
import-published     .
import-ops           none
source-models        ^(resnet18-traced|lstm-traced|bert-dynamo)$
source-pitfalls      .
source-reports       .
source-published     .
source-ops           none
source-round-trip    ^(lstm|bert)$
round-trip-models    ^(lstm|bert)$
round-trip-pitfalls  none
round-trip-traps     .
round-trip-ops       none
verify-export        ^lstm$
verify-import        ^lstm-traced$
'

case "$*" in
'') full= ;;
--full) full=--full ;;
--packages | --published)
    install_packages "${BUILD_PACKAGES[@]}" file git groff-base
    find_python
    build build
    exec "$python" -m pytest --quiet --capture=no "tests/${1#--}"
    ;;
--platforms | '--platforms --full')
    install_packages binutils gcc libc6-dev libc6-arm64-cross qemu-user wine wine64
    tools/release.sh
    for platform in build-release/*/build.ninja; do
        cmake --build "${platform%/*}" -- --quiet # the unit tests
    done
    find_python
    exec "$python" -m pytest --quiet tests/platforms "${@:2}"
    ;;
*)
    echo "Usage: tools/test.sh [--full | --packages | --platforms [--full] | --published]" >&2
    echo "Uses \$PT2BRIDGE_PYTHON if it is set, and otherwise installs PyTorch in .venv." >&2
    exit 2
    ;;
esac

install_packages "${BUILD_PACKAGES[@]}" libcmocka-dev time chromium
find_python
build build-test -DCMAKE_BUILD_TYPE=Debug -DPT2BRIDGE_TESTS=ON -DPT2BRIDGE_SANITIZE=ON \
    -DPT2BRIDGE_ONNX_PROTO="$onnx_proto"
export PT2BRIDGE_TOOL=$PWD/build-test/pt2bridge

# Unoptimised and without debug information, since that builds quickest.
cmake -S . -B build-threads --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-fsanitize=thread -DPT2BRIDGE_TESTS=ON -DPT2BRIDGE_ONNX_PROTO="$onnx_proto"
cmake --build build-threads --target test_threads --parallel "$(nproc)"
[[ -z $full ]] || export PT2BRIDGE_FULL=1

failed=()
(cd build-threads && ctest --output-on-failure -R test_threads) || failed+=(threads)
(cd build-test && ctest --output-on-failure) || failed+=(unit)
# pytest takes one core, so the suites run beside it.
"$python" -m pytest --quiet $full >build-test/pytest.log 2>&1 &
pytest=$!
while read -r -u 3 suite cases; do
    [[ -z $full ]] || cases=.
    [[ -n $suite && $cases != none ]] || continue
    "$python" tests/acceptance/judge.py "$suite" --tool "$PT2BRIDGE_TOOL" --only "$cases" || failed+=("$suite")
done 3<<<"$SUITES"
programs=(--seed 1000 --count 150)
[[ -z $full ]] || programs=(--count 2000)
"$python" tests/acceptance/compose.py --tool "$PT2BRIDGE_TOOL" "${programs[@]}" || failed+=(compose)
[[ -z $full ]] || "$python" tests/acceptance/compose.py --tool "$PT2BRIDGE_TOOL" "${programs[@]}" --flags=--optimize ||
    failed+=(compose-optimize)
wait "$pytest" || failed+=(end-to-end)
cat build-test/pytest.log

if ((${#failed[@]})); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
echo "All tests passed in $SECONDS s."
