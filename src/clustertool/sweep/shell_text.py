"""What a user's bash text is made of: its commands, and whether it is whole."""

import re
from typing import NamedTuple

from ..host.job import bash

_SEPARATORS = (";", "\n", "&", "&&", "||", "|", "|&")
_BLOCKS = {"if": "fi", "{": "}", **dict.fromkeys(("for", "while", "until", "select"), "done")}
_LEADS = ("then", "else", "elif", "do", "!", "time")
_SETS_UP = re.compile(
    r"(cd|pushd|popd|export|set|unset|shopt|ulimit|umask|alias|declare|trap|wait|module|ml|deactivate)( .*)?"
    r"|(conda|mamba|micromamba|source) (de)?activate( .*)?|(source|\.) \S*(activate|rc|profile|env|env\.sh|conda\.sh)",
    re.DOTALL,
)
_PREPARES = ("source", ".", "eval", "mkdir", "echo", "printf", "sleep", "cp", "rm", "ln", "touch", "true", "nvidia-smi")


class Simple(NamedTuple):
    """One command's words as they are written, with all that is in quotes or brackets, and the mark that ends it."""

    words: list[str]
    end: str

    def sets_up(self) -> bool:
        """Whether it changes only its own shell."""
        words = [word for word in self.words if not re.match(r"\w+\+?=", word)]
        return not words or bool(_SETS_UP.fullmatch(" ".join(words)))


def is_comment(tokens: list[bash.Token], at: int) -> bool:
    return tokens[at].text[:1] == "#" and not tokens[at].within and (not at or tokens[at - 1].text[0] in " \t\n;&|")


def commands(text: str) -> list[Simple]:
    found, words, tokens = [], [""], bash.tokens(text)
    for at, (token, within) in enumerate(tokens):
        if not token or (not within and token in _SEPARATORS):
            found += [Simple([word for word in words if word], token)] if any(words) else []
            words = [""]
        elif not within and token.isspace():
            words.append("")
        elif token != "\\\n" and not is_comment(tokens, at):
            words[-1] += token
    return found


def unfinished(text: str) -> str | None:
    """What it leaves open, or closes without having opened it."""
    tokens, found = bash.tokens(text), commands(text)
    if within := tokens[-1].within:
        return "a here-document has no end" if within[0][0] == "<" else f"{within[0]} is not closed"
    if bash.Token(")", ()) in tokens:
        return ") closes nothing"
    if found and found[-1].end in ("&&", "||", "|", "|&"):
        return f"nothing follows {found[-1].end}"
    blocks: list[str] = []
    for command in found:
        for word in command.words[2 * (command.words[0] == "function") :]:
            if word in _BLOCKS or word.endswith("(){"):
                blocks.append(word if word in _BLOCKS else "{")
            elif word in _BLOCKS.values() and (not blocks or _BLOCKS[blocks.pop()] != word):
                return f"`{word}` closes nothing"
            elif word not in _LEADS and not word.endswith("()"):
                break
    return f"`{blocks[0]}` has no `{_BLOCKS[blocks[0]]}`" if blocks else None


def cannot_append(text: str) -> str | None:
    """Why words that are put after this text would not surely reach its program."""
    text = text.rstrip()
    tokens, found = bash.tokens(text), commands(text)
    if problem := unfinished(text):
        return f"in it, {problem}"
    if not found or is_comment(tokens, len(tokens) - 2):
        return "it ends in a comment"
    if any(token.text.startswith("<<") and token.text != "<<<" and not token.within for token in tokens):
        return "it has a here-document"
    *earlier, last = found
    if last.end or last.words[0] in _BLOCKS.values() or last.words[-1] == "\\" or re.match(r"\(|case\s", last.words[0]):
        return f"it ends in `{tokens[-2].text}`"
    if any(one.end[0] == "|" != one.end[1:] or not (one.sets_up() or one.words[0] in _PREPARES) for one in earlier):
        return f"it has several commands, and only the last, `{last.words[0][:40]}`, would get them"
    return None
