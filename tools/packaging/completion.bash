# Completes pt2bridge's commands and flags, as its own help lists them. Anything else is a file.

_pt2bridge() {
    local tool=$1 word=$2 previous=$3 choices=
    if ((COMP_CWORD == 1)); then
        choices="$("$tool" --help | sed -n 's/^  \([a-z]*\)   *.*/\1/p') --help --version"
    elif [[ $previous == --weights ]]; then
        choices="inline file archive"
    elif [[ $word == -* ]]; then
        choices="$("$tool" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -o -e '--[a-z][a-z-]*' | sort -u) --help"
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _pt2bridge pt2bridge
