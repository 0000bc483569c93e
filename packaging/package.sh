#!/usr/bin/env bash
# Builds the .deb and the portable archives, with and without the window, and validates them.
set -euo pipefail
source packaging/setup.sh
source packaging/static-libraries.sh
source packaging/static-qt.sh
source packaging/licences.sh
umask 022

need build window package
need_nvcc
version=$(project_version)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p build/packages
rm -f build/packages/quantlens_*.deb build/packages/quantlens-*-linux-*

configure release
build release quantlens quantlens-cli
root=$stage/debian/quantlens
cmake --install build/release --prefix "$root/usr" --strip >/dev/null
strip --remove-section=.comment "$root"/usr/bin/*
documents=$root/usr/share/doc/quantlens
rm "$documents/LICENSE"
cp packaging/linux/copyright "$documents"
maintainer="${DEBFULLNAME:-Quantlens maintainers} <${DEBEMAIL:-$(git log -1 --format=%ce)}>"
printf 'quantlens (%s) stable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n' "$version" "$version" "$maintainer" \
    "$(git log -1 --format=%cD)" | tee "$stage/debian/changelog" | gzip -9n >"$documents/changelog.gz"
gzip -9n "$root"/usr/share/man/man1/*.1
sed "s|@MAINTAINER@|$maintainer|" packaging/linux/control >"$stage/debian/control"
mkdir "$root/DEBIAN"
(
    cd "$stage"
    dpkg-shlibdeps "$root"/usr/bin/*
    dpkg-gencontrol "-P$root"
    cd "$root" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums
)
deb=build/packages/quantlens_${version}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group --build "$root" "$deb"

lintian --allow-root --fail-on error,warning "$deb"
desktop-file-validate "$root"/usr/share/applications/*.desktop
appstreamcli validate --no-net "$root"/usr/share/metainfo/*.xml
XDG_DATA_HOME=$root/usr/share update-mime-database "$root/usr/share/mime"

static_qt portable
configure_static portable "$qt_prefix" "${qt_lookup[@]}" -DQUANTLENS_WINDOW=ON
build portable quantlens quantlens-cli

# That of Red Hat 9; Ubuntu 22.04, which rented GPU machines often have, has 2.35.
oldest_glibc=2.34

# pack NAME
pack() {
    local file needed
    while read -r file; do
        needed=$(objdump -T "$file" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
        if dpkg --compare-versions "$needed" gt $oldest_glibc; then
            echo "${file##*/} needs glibc $needed, for: $(objdump -T "$file" | grep -F "GLIBC_$needed" | awk '{print $NF}' | xargs)" >&2
            exit 1
        fi
    done < <(find "$stage/$1" -type f \( -name 'quantlens' -o -name 'quantlens-cli' -o -name '*.so.*' \))
    tar -C "$stage" --owner=0 --group=0 -czf "build/packages/$1.tar.gz" "$1"
}

name=quantlens-cli-$version-linux-$(uname -m)
folder=$stage/$name
mkdir "$folder"
strip -o "$folder/quantlens-cli" build/portable/bin/quantlens-cli
copy_documents "$folder"
credit_built "$folder" build/portable/prefix
credit_installed "$folder" libpcre2-dev libminizip-dev libyaml-cpp-dev zlib1g-dev libssl-dev libstdc++6
pack "$name"

name=quantlens-$version-linux-$(uname -m)
mv "$folder" "$stage/$name"
folder=$stage/$name
strip -o "$folder/quantlens" build/portable/bin/quantlens
credit_built "$folder" "$qt_prefix"
if ldd "$folder/quantlens" | grep libQ; then
    echo "The window needs the system's Qt." >&2
    exit 1
fi
# Every desktop has X11's and the fonts' own libraries, but many lack these helpers.
mkdir "$folder/lib"
for library in $(ldd "$folder/quantlens" | grep -oP '=> \K\S+/lib(xcb-|xkbcommon)\S+'); do
    cp -L "$library" "$folder/lib"
    credit_installed "$folder" "$(dpkg-query -S "*/${library##*/}" | head -n 1 | cut -d: -f1)"
done
pack "$name"
ls -l build/packages
