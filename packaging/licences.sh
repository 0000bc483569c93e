# shellcheck shell=bash
# Puts the manual, the ComfyUI node and the licences of what is linked in beside the programs.

# credit FOLDER SOURCE-PACKAGE VERSION COPYRIGHT-FILE
credit() {
    cp "$4" "$1/licences/$2.txt"
    grep -qxF "    $2=$3" "$1/licences/SOURCES.txt" || echo "    $2=$3" >>"$1/licences/SOURCES.txt"
}

# credit_installed FOLDER PACKAGE...
credit_installed() {
    local package source version
    for package in "${@:2}"; do
        read -r source version < <(dpkg-query -W -f='${source:Package} ${source:Version}\n' "$package")
        credit "$1" "$source" "$version" "/usr/share/doc/$package/copyright"
    done
}

# credit_built FOLDER PREFIX...: all that install_from_source has put there.
credit_built() {
    local prefix record
    for prefix in "${@:2}"; do
        for record in "$prefix"/built-from/*; do
            credit "$1" "${record##*/}" "$(<"$record/version")" "$record/copyright"
        done
    done
}

# With the libraries that are only headers, which every package has.
copy_documents() {
    local folder=$1
    mkdir -p "$folder/licences"
    cp -r README.md LICENSE docs app/comfyui/quantlens_calibration "$folder"
    # Debian's notices refer to these.
    cp /usr/share/common-licenses/{Apache-2.0,GPL-2,GPL-3,LGPL-2.1,LGPL-3,MPL-2.0} "$folder/licences"
    cat >"$folder/licences/SOURCES.txt" <<END
Quantlens $(project_version) was built from commit $(git describe --always --abbrev=12 --dirty=', with changes,') of its source,
which is offered where you got this package. There, ./dev builds it again, with
changed libraries if you wish.

The programs hold code from the Debian source packages below. The notices of each
are in this folder. "apt-get source NAME=VERSION" fetches one, and
https://snapshot.debian.org keeps every version.

END
    credit_installed "$folder" libprotozero-dev libcli11-dev nlohmann-json3-dev
}
