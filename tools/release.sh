#!/usr/bin/env bash
# Builds a wheel and an archive of the command in dist/, for the given platforms or for all. It runs on Debian.
# --sources only fills build-release/sources, from which any system can then build.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh

PLATFORMS=(linux-x86_64 linux-aarch64 windows-x86_64 macos-arm64)
sources=$PWD/build-release/sources

# These are Debian's source archives, so the machine's own mirror serves them.
fetch_sources() {
    local mirror sum path
    while read -r sum path; do
        sha256sum --check --status 2>/dev/null <<<"$sum  $sources/$path" && continue
        [[ -n ${mirror:-} ]] || mirror=$(debian_mirror)
        curl --fail --silent --show-error --location --retry 3 --create-dirs --output "$sources/$path" \
            "${mirror}pool/main/$path"
        sha256sum --check --quiet <<<"$sum  $sources/$path"
    done <tools/release/sources.txt
}

generate_bindings() {
    [[ $sources/onnx.pb-c.c -nt tools/release/onnx.txt ]] && return
    rm -rf "$sources/onnx"
    "$release_python" -m pip download --quiet --no-deps --only-binary :all: --python-version 3.11 \
        --platform manylinux_2_28_x86_64 --dest "$sources/onnx" --requirement tools/release/onnx.txt
    unzip -q -j "$sources"/onnx/*.whl onnx/onnx.proto -d "$sources/onnx"
    protoc-c --proto_path="$sources/onnx" --c_out="$sources" onnx.proto
    rm -r "$sources/onnx"
}

build_for() {
    local folder=build-release/$1 wheel
    rm -rf "$folder/wheel"
    export PT2BRIDGE_PLATFORM=$1
    "$release_python" -m pip wheel . --quiet --no-build-isolation --no-deps --wheel-dir "$folder/wheel" \
        --config-settings build-dir="$folder"
    cmake --build "$folder" --target archive -- --quiet
    wheel=$(echo "$folder"/wheel/*.whl)
    if [[ $1 == linux-* ]]; then
        local tag=${wheel##*-}
        "$release_python" -m auditwheel show "$wheel" | tr '\n' ' ' | tr -s ' ' |
            grep -c "following platform tag: \"${tag%.whl}\"" >/dev/null ||
            { echo "auditwheel does not agree with the tag of $wheel" >&2 && exit 1; }
    fi
    cp "$wheel" "$folder"/archive/* dist
    echo "Built dist/${wheel##*/} and dist/$(ls "$folder/archive") after $SECONDS s."
}

for word; do
    if [[ " ${PLATFORMS[*]} " != *" $word "* && $* != --sources ]]; then
        echo "Usage: tools/release.sh [--sources | PLATFORM...]. The platforms: ${PLATFORMS[*]}" >&2
        exit 2
    fi
done
install_packages ca-certificates cmake curl nasm ninja-build protobuf-c-compiler unzip
find_release_python
fetch_sources
generate_bindings
[[ $* != --sources ]] || exit 0
(($#)) || set -- "${PLATFORMS[@]}"
mkdir -p dist
for platform; do
    build_for "$platform"
done
