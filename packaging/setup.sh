# shellcheck shell=bash
# What ./dev and the scripts beside this one share. Source it from the root of the checkout.

# The same sources then hit the cache from any checkout.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
export PYTHONDONTWRITEBYTECODE=1

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need GROUP...: installs the missing packages of those groups in dependencies.txt.
need() {
    local group package what missing=() described=()
    while read -r group package what; do
        [[ " $* " == *" $group "* ]] || continue
        [[ -z $what ]] || described+=("$what")
        [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done <packaging/dependencies.txt
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "This system has no apt. If the build fails, install these with its own package manager:"
        printf '  %s\n' "${described[@]}"
        return 0
    fi
    echo "Installing: ${missing[*]}"
    as_root apt-get update -qq || echo "Some package lists could not be updated; trying with those there are."
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" </dev/null
}

configure() {
    local launcher=
    command -v ccache >/dev/null && launcher=ccache
    cmake --preset "$1" --log-level=WARNING "-DCMAKE_CXX_COMPILER_LAUNCHER=$launcher" "${@:2}"
}

# build PRESET TARGET...
build() {
    [[ -f build/$1/build.ninja ]] || configure "$1"
    cmake --build "build/$1" --target "${@:2}"
}

# python_environment NAME REQUIREMENTS [PYTHON [OPTION...]]: keeps build/NAME up to date with that file.
python_environment() {
    cmp -s "$2" "build/$1/requirements.txt" && return 0
    "${3:-python3}" -m venv "${@:4}" "build/$1"
    "build/$1/bin/pip" install --quiet --upgrade -r "$2"
    cp "$2" "build/$1/requirements.txt"
}

# Puts nvcc on the path, from NVIDIA's own wheels if the machine has no CUDA toolkit.
need_nvcc() {
    PATH=$PATH:/usr/local/cuda/bin
    [[ $(nvcc --list-gpu-code 2>/dev/null) == *sm_120* ]] && return 0
    need python
    python_environment cuda packaging/cuda-requirements.txt
    PATH=$(dirname "$(find "$PWD/build/cuda" -name nvcc -type f)"):$PATH
}

# ggml is only a yardstick for tests and benchmarks. Debian 12 lacks it, so it comes from conda-forge's llama.cpp.
need_ggml() {
    [[ -e ${GGML_LIBRARY:-build/ggml/lib/libggml-base.so} ]] && return 0
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba, or set GGML_LIBRARY to the libggml-base.so of a llama.cpp." >&2
        return 1
    fi
    micromamba create --yes --quiet --prefix "$PWD/build/ggml" --channel conda-forge --no-deps 'llama.cpp=*=cpu*'
}

project_version() {
    sed -n 's/^project(quantlens VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt
}
