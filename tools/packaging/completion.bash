# Completes pt2bridge's commands, flags and choices, as its own help lists them. Anything else is a file.

_pt2bridge() {
    local tool=$1 word=$2 previous=$3 choices=
    if ((COMP_CWORD == 1)); then
        choices="$("$tool" --help | sed -n 's/^  \([a-z]*\)   *.*/\1/p') --help --version"
    else
        local help
        help=$("$tool" "${COMP_WORDS[1]}" --help 2>/dev/null)
        if [[ $word == -* ]]; then
            choices="$(sed -n 's/^  \(-o, \)\{0,1\}\(--[a-z-]*\).*/\2/p' <<<"$help" | sort) --help"
        else
            choices=$(awk -v flag="$previous" '$1 == flag && $2 ~ /[|]/ { print $2 }' <<<"$help" | tr '|' ' ')
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _pt2bridge pt2bridge
