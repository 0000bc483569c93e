# shellcheck shell=bash
# Builds Qt's base module and QCustomPlot as static libraries, from Debian's sources. Source it after static-libraries.sh.

# The system's Qt has the same version, and lends its tools.
host_qt=(-DQT_HOST_PATH=/usr "-DQT_HOST_PATH_CMAKE_DIR=/usr/lib/$(uname -m)-linux-gnu/cmake")

# qt_options PRESET
qt_options() {
    printf '%s\n' "${host_qt[@]}" -DINPUT_opengl=no -DFEATURE_{sql,network,dbus,xml,concurrent,vulkan,icu,zstd,jpeg,gif}=OFF \
        -DFEATURE_system_{zlib,pcre2,png,harfbuzz,doubleconversion,libb2,textmarkdownreader}=OFF
    if [[ $1 == windows ]]; then
        # Debian's source lacks the headers for pen tablets.
        printf '%s\n' -DCMAKE_FIND_ROOT_PATH=/usr/x86_64-w64-mingw32 -DFEATURE_{pkg_config,tabletevent}=OFF
    else
        printf '%s\n' -DQT_FORCE_FIND_TOOLS=ON -DFEATURE_{xcb,fontconfig}=ON -DINPUT_openssl=no \
            -DFEATURE_{glib,cups,gtk3,testlib,linuxfb,evdev,libudev,libinput,mtdev,tslib,kms,xcb_sm}=OFF
    fi
}

# static_qt PRESET: sets qt_prefix, and qt_lookup to the options that make CMake find what is there.
# The build is long, so its result is kept outside the checkout, under a name that changes with its options.
static_qt() {
    local preset=$1 options key
    need build window cross
    mapfile -t options < <(qt_options "$preset")
    key=$({ dpkg-query -W qt6-base-dev libqcustomplot-dev && echo "${options[@]}"; } | sha256sum | cut -c1-12)
    qt_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/quantlens/qt-$preset-$key
    qt_lookup=("-DQt6_DIR=$qt_prefix/lib/cmake/Qt6" "${host_qt[@]}")

    install_from_source "$preset" qt6-base "$qt_prefix" "${options[@]}"
    install_from_source "$preset" qcustomplot "$qt_prefix" "-DCMAKE_FIND_ROOT_PATH=$qt_prefix" "-DCMAKE_PREFIX_PATH=$qt_prefix" "${qt_lookup[@]}"
}
