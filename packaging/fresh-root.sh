#!/usr/bin/env bash
# Proves, in fresh Debian roots: the portable archives, the .deb, the README's two commands from a
# clone without CUDA, and cmake --install with that clone deleted.
set -euo pipefail
source packaging/setup.sh

((EUID == 0)) || exec sudo "$0" "$@"
# Mounts made in a namespace of our own vanish with it, however this script ends.
[[ ${1:-} == --inside ]] || exec unshare --mount "$0" --inside "$@"

need root
compgen -G 'build/packages/*.deb' >/dev/null || packaging/package.sh
# shellcheck disable=SC2016
read -r mirror own_suite < <(apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Origin: Debian' 'Label: Debian' | sort -k2)

# in_fresh_root SUITE SCRIPT: on a copy of that base system, with the packages and the repository under /given.
in_fresh_root() {
    local base=build/fresh-root/$1 root=build/fresh-root/work
    if [[ ! -f $base/ready ]]; then
        mkdir -p "$base"
        debootstrap --variant=minbase --include=git "$1" "$base" "$mirror" >/dev/null
        touch "$base/ready"
    fi
    rm -rf --one-file-system $root
    cp -a "$base" $root
    cp /etc/hosts $root/etc/
    mkdir $root/given
    # Behind a proxy, pip must trust what this machine trusts.
    cp /etc/ssl/certs/ca-certificates.crt $root/given
    cp build/packages/*.deb build/packages/*-linux-*.tar.gz $root/given
    git clone --quiet --bare --no-hardlinks . $root/given/quantlens.git
    mount -t proc proc $root/proc
    # Some tests give the command line a terminal.
    mount -t devpts -o newinstance,ptmxmode=666 devpts $root/dev/pts
    env -i HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive PIP_CERT=/given/ca-certificates.crt \
        chroot $root bash -euo pipefail -c "$2"
    umount $root/proc $root/dev/pts
    rm -rf --one-file-system $root
}

# shellcheck disable=SC2016
try_cli='try_cli() {
    "$@" demo /tmp/$$ && "$@" convert /tmp/$$/demo_bf16.safetensors --force
    "$@" compare /tmp/$$/demo_{bf16,int8_convrot}.safetensors --tolerance 0.03 | tail -n 2
    "$@" devices
}
try_window() {
    apt-get install -y -qq --no-install-recommends xvfb xauth xdotool >/dev/null
    xvfb-run -a bash -ec "$1 /tmp/$$/demo_bf16.safetensors & timeout 30 xdotool search --sync --name demo_bf16; kill \$!"
    echo "The window opened the file."
}'

# shellcheck disable=SC2016
in_fresh_root trixie "$try_cli"'
    echo "== The archive with the window, on another release and without Qt"
    tar -C /opt -xf /given/quantlens-[0-9]*.tar.gz
    try_cli /opt/quantlens-*/quantlens-cli
    apt-get install -y -qq --no-install-recommends libfontconfig1 libx11-xcb1 libxcb1 fonts-dejavu-core >/dev/null
    /opt/quantlens-*/quantlens --version
    try_window /opt/quantlens-*/quantlens
    [[ $(dpkg-query -W) != *libqt* ]]'

# shellcheck disable=SC2016
in_fresh_root "$own_suite" "$try_cli"'
    echo "== The archive, without root or any package"
    tar -C /opt -xf /given/quantlens-cli-*.tar.gz
    try_cli setpriv --reuid=65534 --regid=65534 --clear-groups /opt/quantlens-cli-*/quantlens-cli
    echo "== The .deb"
    apt-get install -y -qq --no-install-recommends /given/*.deb >/dev/null
    try_cli quantlens-cli
    try_window quantlens'

# shellcheck disable=SC2016
in_fresh_root "$own_suite" "$try_cli"'
    echo "== The README, from a clone"
    git clone --quiet file:///given/quantlens.git /checkout
    cd /checkout
    ./dev run | sed -n "/^Installing/p; /^There is no display/,\$p"
    ./dev test >/tmp/test.log || { cat /tmp/test.log; exit 1; }
    tail -n 8 /tmp/test.log
    echo "== cmake --install, with the checkout gone"
    cmake --install build/release >/dev/null
    cd / && rm -r /checkout
    try_cli /usr/local/bin/quantlens-cli
    /usr/local/bin/quantlens --version'
