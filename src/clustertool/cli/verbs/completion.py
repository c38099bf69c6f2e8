import argparse
import os
import re
import sys
from argparse import Namespace

from ...errors import UsageError, suggestion
from .. import flags
from ..console import print_json

EXAMPLE = "ct completion fish > ~/.config/fish/completions/ct.fish"
API = None

# At a TAB, each script sends the line up to the cursor on stdin, since it may hold secrets. The answer is "words",
# "files" or "folders", and then a line for each word.
_SCRIPTS = {
    "bash": r"""# In ~/.bashrc: eval "$(ct completion bash)"
_ct() {
    local kind word
    COMPREPLY=()
    {
        read -r kind
        while IFS= read -r word; do COMPREPLY+=("$2$word"); done
    } < <(printf %s "${COMP_LINE:0:COMP_POINT}" | command ct completion bash --answer 2>/dev/null)
    case $kind in
        files) compopt -o default 2>/dev/null ;;
        folders) compopt -o dirnames 2>/dev/null ;;
    esac
    return 0
}
complete -F _ct ct
""",
    "zsh": r"""#compdef ct
# In ~/.zshrc, after compinit: eval "$(ct completion zsh)"
_ct() {
    local -a answer
    answer=("${(@f)$(print -rn -- "${(j: :)words[1,CURRENT-1]} $QIPREFIX$PREFIX" |
        command ct completion zsh --answer 2>/dev/null)}")
    local kind=$answer[1]
    shift answer
    case $kind in
        files) compset -P 1 '-*='; _files ;;
        folders) compset -P 1 '-*='; _files -/ ;;
        *) _describe ct answer ;;
    esac
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    _ct "$@"
else
    (( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }
    compdef _ct ct
fi
""",
    "fish": r"""# ct completion fish > ~/.config/fish/completions/ct.fish
function __ct_complete
    set -l answer (printf %s (commandline -cp | string collect) | command ct completion fish --answer 2>/dev/null)
    switch "$answer[1]"
        case files
            complete -C "__ct_any_command "(commandline -ct)
        case folders
            __fish_complete_directories (commandline -ct)
        case words
            set -e answer[1]
            string join \n -- $answer
    end
end
complete -c ct -e
complete -c ct -f -a '(__ct_complete)'
""",
}


def configure(parser: flags.Parser) -> None:
    parser.add_argument("shell", metavar="|".join(_SCRIPTS), help="your shell. The script says where it belongs")
    parser.switch("--answer", help=argparse.SUPPRESS)


def run(args: Namespace) -> int:
    if args.shell not in _SCRIPTS:
        raise UsageError(f'ct has no completion for "{args.shell}". {suggestion(args.shell, _SCRIPTS)}')
    flags.note_unused(args, ("hosts", "slurm"), "`ct completion`")
    if args.answer:
        sys.stdout.buffer.write(os.fsencode(answer(args.shell, os.fsdecode(sys.stdin.buffer.read()))))
    elif args.json:
        print_json({"shell": args.shell, "script": _SCRIPTS[args.shell]})
    else:
        sys.stdout.write(_SCRIPTS[args.shell])
    return 0


def answer(shell: str, line: str) -> str:
    from ..completer import offer

    words, quote = split(line, shell)
    found = offer(words[1:-1], words[-1])
    if isinstance(found, str):
        return found + "\n"
    fitting = {word: text for word, text in found.items() if word.startswith(words[-1]) and word.isprintable()}
    if shell == "bash":
        lines = [_quoted(word[len(words[-1]) :], quote) for word in fitting]
        if line.endswith("\\") and split(line[:-1], shell)[0] == words:  # The last TAB got no further than this.
            lines = [one[1:] for one in lines if one.startswith("\\")]
    elif shell == "zsh":
        lines = [re.sub(r"[\\:]", r"\\\g<0>", word) + f":{text}" * bool(text) for word, text in fitting.items()]
    else:
        lines = [f"{word}\t{text}" for word, text in fitting.items()]
    return "".join(f"{one}\n" for one in ["words", *lines])


def split(line: str, shell: str) -> tuple[list[str], str]:
    """The words, of which the last may be empty, and the quote that is still open. Nothing is expanded."""
    escapable = {'"': '"\\$`', "'": "'\\" if shell == "fish" else ""}
    words, quote, has_begun = [""], "", False
    letters = iter(line.replace("\\\n", ""))
    for letter in letters:
        if letter.isspace() and letter.isascii() and not quote:
            words += [""] * has_begun
            has_begun = False
            continue
        has_begun = True
        if letter == "\\" and escapable.get(quote) != "":
            following = next(letters, "")
            words[-1] += following if not quote or following in escapable[quote] else letter + following
        elif letter == quote or (letter in "'\"" and not quote):
            quote = "" if quote else letter
        else:
            words[-1] += letter
    return words, quote


def _quoted(rest: str, quote: str) -> str:
    """bash inserts what it is given, as it is. So it gets the rest of each word, to follow what was typed."""
    if not quote:
        return re.sub(r"[^\w.,/=:@%+\-\x80-\U0010ffff]", r"\\\g<0>", rest)
    in_double = re.sub(r'["\\$`]', r"\\\g<0>", rest).replace("!", '"\\!"')
    quoted = in_double if quote == '"' else rest.replace("'", "'\\''")
    return quoted + quote * quoted.endswith(quote)  # Readline takes a last quote for the closing one.
