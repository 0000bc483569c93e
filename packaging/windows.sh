#!/usr/bin/env bash
# Cross-builds both programs, packs the zip and the installer, and proves them under Wine.
# windows.sh [CHECKPOINT]: the installed window converts that file, or else a made-up one.
set -euo pipefail
source packaging/setup.sh
source packaging/static-libraries.sh
source packaging/static-qt.sh
source packaging/licences.sh

need windows desktop
need_nvcc
static_qt windows
configure_static windows "$qt_prefix" "${qt_lookup[@]}"
build windows quantlens quantlens-cli core_tests ui_tests
# Linux's output is the yardstick.
build release quantlens-cli

name=quantlens-$(project_version)-windows-x86_64
folder=$PWD/build/windows/$name
rm -rf "$folder" build/packages/quantlens-*-windows-*
mkdir -p "$folder" build/packages

own_libraries='advapi32|authz|bcrypt|comdlg32|d2d1|d3d11|d3d9|dwmapi|dwrite|dxgi|gdi32|imm32|kernel32|msvcrt|netapi32'
own_libraries+='|ole32|oleaut32|setupapi|shcore|shell32|shlwapi|user32|userenv|uxtheme|version|winmm|winspool|ws2_32|wtsapi32|api-ms-win-.*'
for program in quantlens.exe quantlens-cli.exe; do
    x86_64-w64-mingw32-strip -o "$folder/$program" "build/windows/bin/$program"
    imports=$(x86_64-w64-mingw32-objdump -p "$folder/$program" | grep 'DLL Name')
    if grep -viE ": ($own_libraries)\.(dll|drv)" <<<"$imports"; then
        echo "$program needs a DLL that Windows does not have." >&2
        exit 1
    fi
done
copy_documents "$folder"
credit_built "$folder" build/windows/prefix "$qt_prefix"
credit_installed "$folder" mingw-w64-common gcc-mingw-w64-base
# That package is only a recipe, which takes the C++ library from GCC's own source.
read -r source version < <(dpkg-query -W -f='${Built-Using}\n' g++-mingw-w64-x86-64-posix | tr -d '(=)')
credit "$folder" "$source" "$version" "/usr/share/doc/$source-base/copyright"

(cd build/windows && zip -qr - "$name") >"build/packages/$name.zip"
# shellcheck disable=SC2016
find "$folder" -mindepth 1 -depth \( -type d -printf RMDir -o -printf Delete \) -printf ' "$INSTDIR/%P"\n' | tr / "\\\\" >build/windows/removals.nsh
makensis -V2 -WX "-DVERSION=$(project_version)" "-DFOLDER=$folder" "-DREMOVALS=$PWD/build/windows/removals.nsh" \
    "-DOUTPUT=$PWD/build/packages/$name-setup.exe" packaging/windows/installer.nsi

xvfb-run -a -s '-screen 0 1600x1000x24' packaging/windows/prove.sh "$PWD/build/packages/$name" "$@"
ls -l build/packages/"$name"*
