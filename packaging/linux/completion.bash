# shellcheck shell=bash
# Completion for quantlens-cli, in bash and zsh. It asks the program, so it cannot fall behind it.
if [[ -n ${ZSH_VERSION-} ]]; then
    command -v compdef >/dev/null || { autoload -U compinit && compinit; }
    autoload -U bashcompinit && bashcompinit
fi

# The first column of one of the program's tables.
_quantlens_cli_names() {
    "$program" "$1" 2>/dev/null | sed '1d; /^$/d; s/  .*//'
}

_quantlens_cli_words() {
    case $1 in
    --format | --assume) _quantlens_cli_names formats ;;
    --recipe) echo auto && _quantlens_cli_names recipes ;;
    --preset | presets) _quantlens_cli_names presets ;;
    recipes) _quantlens_cli_names recipes ;;
    --gpu) _quantlens_cli_names cards | tr -d ' ' ;;
    --cast-kept) printf '%s\n' bf16 fp16 fp32 ;;
    --scales) printf '%s\n' standard mseclip search ;;
    --rounding) printf '%s\n' nearest calibrated ;;
    --markers) printf '%s\n' tensors header both ;;
    --names) printf '%s\n' comfyui source ;;
    --part) printf '%s\n' diffusion vae text-encoder ;;
    --device) printf '%s\n' auto cpu cuda ;;
    commands) "$program" --help | sed -n '/^Subcommands/I,/^Examples/s/^  \([a-z-]\+\) .*/\1/p' ;;
    flags) "$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed '/^Examples/,$d' | grep -oE -- '--[a-z0-9-]+' | sort -u ;;
    esac
}

_quantlens_cli() {
    local program=$1 current=$2 topic=$3 listed='' word
    # Bash makes three words of --format=fp8.
    [[ $topic != = ]] || topic=${COMP_WORDS[COMP_CWORD - 2]}
    current=${current#=}
    [[ $current != -* ]] || topic=flags
    ((COMP_CWORD != 1)) || topic=commands
    [[ $current != *,* ]] || listed=${current%,*},

    # A preset's name is never handed to compgen, which would expand it.
    COMPREPLY=()
    while IFS= read -r word; do
        [[ $listed$word != "$current"* ]] || COMPREPLY+=("$listed$(printf %q "$word")")
    done < <(_quantlens_cli_words "$topic")
}
complete -o default -F _quantlens_cli quantlens-cli
