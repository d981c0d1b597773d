# Sourced by the other scripts, from the top folder: installs what is missing, and nothing else.

BUILD_PACKAGES=(build-essential cmake pkg-config libprotobuf-c-dev protobuf-c-compiler libzip-dev libjson-c-dev
    libisal-dev python3-pip)

install_packages() {
    local package missing=() sudo=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian. Assuming that the equivalents of these are installed: $*" >&2
        return
    fi
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# build FOLDER [CMAKE FLAGS]
build() {
    cmake -S . -B "$@" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF
    cmake --build "$1" --parallel "$(nproc)"
}

# Sets $python to one that has PyTorch and ONNX Runtime, and $onnx_proto to its ONNX definitions.
find_python() {
    python=${PT2BRIDGE_PYTHON:-$PWD/.venv/bin/python}
    [[ -n ${PT2BRIDGE_PYTHON:-} ]] || make_environment
    onnx_proto=$("$python" -c 'import onnx; print(onnx.__path__[0])')/onnx.proto
}

make_environment() {
    local wanted
    wanted=$(cat tests/environment.yml tests/requirements.txt tests/acceptance/runtimes.txt | cksum)
    [[ $(cat .venv/made-from 2>/dev/null) != "$wanted" ]] || return 0
    echo "Installing PyTorch and ONNX Runtime in .venv" >&2
    rm -rf .venv
    if command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$PWD/.venv" --file tests/environment.yml
    else
        install_packages python3-venv
        python3 -m venv .venv
        .venv/bin/python -m pip install --quiet --requirement tests/requirements.txt
    fi
    .venv/bin/python -m pip install --quiet --no-deps --requirement tests/acceptance/runtimes.txt
    echo "$wanted" >.venv/made-from # last, so that an interrupted installation starts again
}
