# Sourced by the other scripts, from the top folder: installs what is missing, and nothing else.

BUILD_PACKAGES=(build-essential cmake pkg-config libprotobuf-c-dev protobuf-c-compiler libzip-dev libjson-c-dev
    libisal-dev python3-pip)

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_packages() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian. Assuming that the equivalents of these are installed: $*" >&2
        return
    fi
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# The address that apt takes Debian's packages from, with a slash at its end.
debian_mirror() {
    local list=(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian')
    [[ -n $("${list[@]}") ]] || as_root apt-get update -qq >&2
    "${list[@]}" | grep '^http' | sed -n 1p | grep . ||
        { echo "apt has no mirror of Debian that HTTP reaches." >&2 && return 1; }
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

# Sets $release_python to one that has the compiler and the other tools of a release.
find_release_python() {
    local folder=$PWD/build-release/tools pins=tools/release/requirements.txt
    release_python=$folder/bin/python
    cmp --silent $pins "$folder/made-from" && return
    install_packages python3-venv
    python3 -m venv --clear "$folder"
    "$release_python" -m pip install --quiet --require-hashes --requirement $pins
    cp $pins "$folder/made-from"
}
