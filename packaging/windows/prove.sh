#!/usr/bin/env bash
# Runs the tests and both packages under Wine. It needs a display.
# prove.sh PACKAGES-WITHOUT-ENDING [CHECKPOINT]
set -euo pipefail
packages=$1
linux_cli=$PWD/build/release/bin/quantlens-cli

export WINEPREFIX=$PWD/build/windows/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' LC_ALL=C.UTF-8
rm -rf "$WINEPREFIX"
scratch=$(mktemp -d)
mkdir "$WINEPREFIX"
trap 'wineserver -k; rm -rf "$scratch"' EXIT
openbox 2>/dev/null &
wineserver -p
wineboot --init 2>/dev/null
winecfg -v win10
# The share that Windows gives every drive.
mkdir -p "$WINEPREFIX/dosdevices/unc/localhost"
ln -s "$WINEPREFIX/drive_c" "$WINEPREFIX/dosdevices/unc/localhost/c\$"
ctest --test-dir build/windows --output-on-failure --no-tests=error

# wait_until COMMAND...
wait_until() {
    local deadline=$((SECONDS + 60))
    while ((SECONDS < deadline)); do
        "$@" >/dev/null && return 0
        sleep 0.1
    done
    echo "Waited in vain for: $*" >&2
    return 1
}

milliseconds_of() {
    local start
    rm -f timed.safetensors
    start=$(date +%s%N)
    "$@" timed.safetensors >/dev/null 2>&1 || return
    echo $((($(date +%s%N) - start) / 1000000))
}

# Every file and registry key of the user's, but for the temporary files.
traces() {
    (cd "$WINEPREFIX/drive_c" && find users -name Temp -prune -o -type f -print -o -ipath '*quantlens*' -print | sort)
    wine reg query 'HKCU\Software' /s | grep -iE 'quantlens|safetensors|gguf|\.sft' | sort || true
}

cd "$scratch"
python3 -m zipfile -e "$packages.zip" "any folder"
cli=$(echo "$PWD/any folder"/*/quantlens-cli.exe)

echo "== A source over 4 GB, under a name outside any code page, replacing an earlier output"
wine "$cli" demo "мои модели 模型" --blocks 12
large="мои модели 模型/benchmark_bf16.safetensors"
echo earlier >出力.safetensors
wine "$cli" convert "$large" 出力.safetensors --force --exclude 'layers\.([1-9]|1[01])\.'
"$linux_cli" convert "$large" linux.safetensors --exclude 'layers\.([1-9]|1[01])\.' >/dev/null
cmp 出力.safetensors linux.safetensors
(($(stat -c %s 出力.safetensors) > 2 ** 32))
rm 出力.safetensors linux.safetensors

for _ in {1..5}; do
    milliseconds_of wine "$cli" convert "$large" >>under-wine
    milliseconds_of "$linux_cli" convert "$large" >>on-linux
done
under_wine=$(sort -n under-wine | sed -n 3p)
on_linux=$(sort -n on-linux | sed -n 3p)
echo "== int8 ConvRot of that file, as medians of five: $under_wine ms under Wine and $on_linux ms on Linux; the aim is at most 1.5 times"

echo "== Ctrl-C in the middle of a job"
# Job control keeps the shell from making its background job deaf to the signal.
set -m
wine "$cli" convert "$large" stopped/output.safetensors --mseclip &
job=$!
set +m
wait_until compgen -G 'stopped/.*-partial'
kill -INT "$job"
status=0
wait "$job" || status=$?
[[ $status == 2 && ! -e stopped ]]

echo "== The installer leaves a folder alone that is in use"
mkdir "$WINEPREFIX/drive_c/ComfyUI"
echo theirs >"$WINEPREFIX/drive_c/ComfyUI/README.md"
if wine "$packages-setup.exe" /S '/D=C:\ComfyUI'; then exit 1; fi
[[ $(cat "$WINEPREFIX"/drive_c/ComfyUI/*) == theirs ]]

echo "== A silent install, twice, beside a program that already opens GGUF"
wine reg add 'HKCU\Software\Classes\.gguf' /ve /d Another.Program /f >/dev/null
traces >before
wine "$packages-setup.exe" /S
wine "$packages-setup.exe" /S
installed=$(find "$WINEPREFIX/drive_c/users" -type d -path '*/Programs/Quantlens')
diff -r --exclude 'uninstall-*' "$installed" "any folder"/*/
[[ $(traces) == *"Start Menu/Programs/Quantlens.lnk"* ]]
[[ $(wine reg query 'HKCU\Software\Classes\.gguf' /s) == *Another.Program*Quantlens.Checkpoint* ]]

echo "== The installed window converts a file"
mkdir -p "модель 模型 🙂" linux
"$linux_cli" demo linux >/dev/null
cp "${2:-linux/demo_bf16.safetensors}" "модель 模型 🙂/模型.safetensors"
"$linux_cli" convert "модель 模型 🙂/模型.safetensors" linux.safetensors >/dev/null
wine "$installed/quantlens.exe" "модель 模型 🙂/模型.safetensors" &
# A search also fails if some window closes during it.
press_convert() {
    xdotool search --onlyvisible --name safetensors windowactivate --sync && xdotool key ctrl+2 sleep 1 key alt+c sleep 2
    compgen -G "модель 模型 🙂/模型_*.safetensors"
}
wait_until press_convert
cmp "модель 模型 🙂"/模型_*.safetensors linux.safetensors
xdotool key ctrl+q
wait $!

echo "== An uninstall leaves the settings and the user's own file, and nothing else"
touch "$installed/mine.safetensors"
wine "$installed/uninstall-quantlens.exe" /S
wait_until test ! -e "$installed/uninstall-quantlens.exe"
rm "$installed/mine.safetensors"
rmdir "$installed" 2>/dev/null || [[ ! -e $installed ]]
wine reg delete 'HKCU\Software\quantlens' /f >/dev/null
traces | diff before -
