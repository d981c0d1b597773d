#!/usr/bin/env bash
# Fuzzes the parsers under ASan and UBSan: tests/fuzz/run.sh [SECONDS [TARGET...]]
# Each target runs for SECONDS (600), or until its first finding. Corpora, logs and findings stay in build-fuzz/.
# Seeds come from the committed models, and from the acceptance cache and pytest's latest files if those exist.
# pytest leaves its files behind if it runs with `-o tmp_path_retention_policy=all`.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tools/install.sh

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(archive checkpoint expression npz onnx pickle rules text)
work=$PWD/build-fuzz

install_packages "${BUILD_PACKAGES[@]}" clang libclang-rt-dev llvm
CC=clang build "$work" -DCMAKE_BUILD_TYPE=Debug -DPT2BRIDGE_SANITIZE=ON -DPT2BRIDGE_FUZZ=ON
if [[ ! -d $work/corpora ]]; then
    python3 tests/fuzz/seeds.py "$work/pt2bridge" "$work/seeds" examples tests/acceptance/archives \
        "${TMPDIR:-/tmp}/pytest-of-$(id -un)" ~/.cache/pt2bridge-acceptance
    mv "$work/seeds" "$work/corpora"
fi

scratch=$(mktemp -d -p /dev/shm) # every run writes files
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$work/findings"
status=0
for target in "${targets[@]}"; do
    # Freed memory that ASan holds back would count against the limit.
    TMPDIR=$scratch ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=2 "$work/tests/fuzz/fuzz_$target" \
        -max_total_time="$seconds" -timeout=10 -rss_limit_mb=1024 -max_len=32768 -len_control=0 -mutate_depth=2 \
        -artifact_prefix="$work/findings/$target-" "$work/corpora/$target" 2>"$work/$target.log" || status=1
    grep -E 'DONE|SUMMARY|Assertion|Test unit written' "$work/$target.log" | sed "s/^/$target: /"
done
exit $status
