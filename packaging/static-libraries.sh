# shellcheck shell=bash
# Builds the libraries that Debian ships only as shared ones, or only for this machine, from Debian's
# source packages. Source it after setup.sh.

# Runs apt-get with lists of its own, so that the system's sources stay as they are.
private_apt() {
    local state=$PWD/build/sources/apt
    local options=(-qq -o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=/dev/null -o "Dir::State::lists=$state/lists"
        -o "Dir::Cache=$state" -o APT::Architectures=arm64 -o APT::Sandbox::User=root)
    if [[ ! -f $state/ready ]]; then
        mkdir -p "$state/lists/partial"
        # shellcheck disable=SC2016
        apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Origin: Debian' | sort -u | while read -r place; do
            printf '%s [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s main\n' deb "$place" deb-src "$place"
        done >"$state/sources.list"
        apt-get "${options[@]}" update
        touch "$state/ready"
    fi
    (cd build/sources && apt-get "${options[@]}" "$@")
}

# Some mirrors lack the sources of security updates.
fetch_source() {
    private_apt source "$1" >/dev/null && return 0
    echo "Warning: building $1 from the last point release, which may lack a security fix." >&2
    # shellcheck source=/dev/null
    private_apt source "$1/$(source /etc/os-release && echo "$VERSION_CODENAME")" >/dev/null
}

# static_library PRESET PACKAGE CMAKE-OPTION...
static_library() {
    local preset=$1 package=$2 toolchain=()
    local folder=build/$preset/libraries/$package
    [[ -f $folder/install_manifest.txt ]] && return 0
    compgen -G "build/sources/$package-*/" >/dev/null || fetch_source "$package"
    [[ $preset == portable ]] || toolchain=(--toolchain "$PWD/packaging/cmake/$preset.cmake")
    local sources project
    sources=$(echo "$PWD"/build/sources/"$package"-*/)
    project=$sources
    [[ ! -d packaging/cmake/$package ]] || project=packaging/cmake/$package
    cmake -S "$project" "-DSOURCES=$sources" --no-warn-unused-cli -B "$folder" -G Ninja --log-level=ERROR -Wno-dev "${toolchain[@]}" -DCMAKE_BUILD_TYPE=Release \
        -DBUILD_SHARED_LIBS=OFF -DCMAKE_INSTALL_LIBDIR=lib "-DCMAKE_INSTALL_PREFIX=$PWD/build/$preset/prefix" "${@:3}"
    cmake --build "$folder" --target install >"$folder/log"
}

# Configures the preset against static libraries made for its platform.
configure_static() {
    local preset=$1 prefix=$PWD/build/$1/prefix
    need build test cross
    static_library "$preset" highway -DBUILD_TESTING=OFF -DHWY_ENABLE_TESTS=OFF -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF
    static_library "$preset" fmtlib -DFMT_TEST=OFF -DFMT_DOC=OFF
    if [[ $preset == portable ]]; then
        configure portable "-DCMAKE_PREFIX_PATH=$prefix"
        return
    fi
    static_library "$preset" pcre2 -DPCRE2_BUILD_TESTS=OFF -DPCRE2_BUILD_PCRE2GREP=OFF
    static_library "$preset" zlib
    static_library "$preset" yaml-cpp -DYAML_CPP_BUILD_TESTS=OFF -DYAML_CPP_BUILD_TOOLS=OFF -DYAML_BUILD_SHARED_LIBS=OFF
    # Libraries that are only headers serve every platform.
    dpkg-query -L nlohmann-json3-dev libcli11-dev libprotozero-dev doctest-dev | grep -E '/include/|\.cmake$' | while read -r file; do
        [[ ! -f $file ]] || install -Dpm644 "$file" "$prefix/${file#/usr/}"
    done
    # Some name the host's folder outright, whose C headers are not the target's.
    find "$prefix" -name '*.cmake' -exec sed -i "s|\"/usr\([/\"]\)|\"$prefix\1|" {} +
    configure "$preset" "-DCMAKE_FIND_ROOT_PATH=$prefix;$prefix/debian" -DCMAKE_PREFIX_PATH=/
}

# The licences of what is linked in go with the program.
copy_documents() {
    local folder=$1 package
    mkdir -p "$folder/licences"
    cp -r README.md LICENSE docs app/comfyui/quantlens_calibration "$folder"
    for package in libhwy-dev libfmt-dev libpcre2-dev libprotozero-dev libminizip-dev libyaml-cpp-dev zlib1g-dev libcli11-dev nlohmann-json3-dev libssl-dev; do
        cp "/usr/share/doc/$package/copyright" "$folder/licences/${package%-dev}.txt"
    done
    cp /usr/share/common-licenses/Apache-2.0 "$folder/licences"
}

# Leaves the program in build/portable/bin.
build_portable() {
    need_nvcc
    configure_static portable
    build portable quantlens-cli
}
