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

# install_from_source PRESET PACKAGE PREFIX CMAKE-OPTION...
install_from_source() {
    local preset=$1 package=$2 prefix=$3 toolchain=()
    local folder=build/$preset/libraries/$package record=$prefix/built-from/$package
    [[ -f $record/copyright ]] && return 0
    echo "Building $package"
    compgen -G "build/sources/$package-*/" >/dev/null || fetch_source "$package"
    [[ $preset == portable ]] || toolchain=(--toolchain "$PWD/packaging/cmake/$preset.cmake")
    local sources project
    sources=$(echo "$PWD"/build/sources/"$package"-*/)
    project=$sources
    [[ ! -d packaging/cmake/$package ]] || project=packaging/cmake/$package
    cmake --fresh -S "$project" "-DSOURCES=$sources" --no-warn-unused-cli -B "$folder" -G Ninja --log-level=ERROR -Wno-dev "${toolchain[@]}" \
        -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF -DCMAKE_INSTALL_LIBDIR=lib "-DCMAKE_INSTALL_PREFIX=$prefix" "${@:4}"
    cmake --build "$folder" --parallel "$(nproc)" --target install >"$folder/log" || {
        tail -n 40 "$folder/log" >&2
        return 1
    }
    # The packages name the exact source, which may be gone from this folder by then.
    mkdir -p "$record"
    dpkg-parsechangelog -l "$sources/debian/changelog" -S Version >"$record/version"
    cp "$sources/debian/copyright" "$record"
}

# static_library PRESET PACKAGE CMAKE-OPTION...
static_library() {
    install_from_source "$1" "$2" "$PWD/build/$1/prefix" "${@:3}"
}

# configure_static PRESET [QT-PREFIX CMAKE-OPTION...]: against static libraries made for its platform.
configure_static() {
    local preset=$1 prefix=$PWD/build/$1/prefix
    need build test cross
    static_library "$preset" highway -DBUILD_TESTING=OFF -DHWY_ENABLE_TESTS=OFF -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF
    static_library "$preset" fmtlib -DFMT_TEST=OFF -DFMT_DOC=OFF
    if [[ $preset == portable ]]; then
        configure portable "-DCMAKE_PREFIX_PATH=$prefix;${2:-}" "${@:3}"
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
    configure "$preset" "-DCMAKE_FIND_ROOT_PATH=$prefix;$prefix/debian;${2:-}" -DCMAKE_PREFIX_PATH=/ "${@:3}"
}

# Leaves the program in build/portable/bin.
build_portable() {
    need_nvcc
    configure_static portable
    build portable quantlens-cli
}
