# shellcheck shell=bash
# Completion for quantlens-cli. It asks the program, so it cannot fall behind it.
_quantlens_cli() {
    local program=$1 current=$2 previous=$3 words=
    case $previous in
    --format | --assume) words=$("$program" formats | sed '1d; s/ .*//') ;;
    --recipe) words="auto $("$program" recipes | sed '1d; s/ .*//')" ;;
    --gpu) words=$("$program" cards | sed '1d; s/  .*//; s/ //g') ;;
    --cast-kept) words="bf16 fp16 fp32" ;;
    --scales) words="standard mseclip search" ;;
    --rounding) words="nearest calibrated" ;;
    --markers) words="tensors header both" ;;
    --names) words="comfyui source" ;;
    --part) words="diffusion vae text-encoder" ;;
    --device) words="auto cpu cuda" ;;
    *)
        if ((COMP_CWORD == 1)); then
            words=$("$program" --help | sed -n '/^Subcommands/I,$s/^  \([a-z-]\+\) .*/\1/p')
        elif [[ $current == -* ]]; then
            words=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE -- '--[a-z0-9-]+' | sort -u)
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _quantlens_cli quantlens-cli
