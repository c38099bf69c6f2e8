"""Enough of bash's grammar to know which quotes and brackets are open at each place of a text."""

import re
from functools import lru_cache
from shlex import quote
from typing import List, Mapping, NamedTuple, Optional, Tuple

NAME = r"\w[\w./-]*"

_PLACE = rf"\$?\{{{NAME}\}}"
_IN_QUOTES = {
    "'": re.compile(rf"(?s){_PLACE}|[^'{{$]+|."),
    "$'": re.compile(rf"(?s){_PLACE}|\\.|[^'{{$\\]+|."),
    "<<'": re.compile(rf"(?s){_PLACE}|[^\n{{$]+|."),
}
_EXPANDED = rf"(?s){_PLACE}|\\.|\$\(\(?|\$\{{|\$\w+|\$[$#]|[\w./=:,+%@-]+|[ \t]+"
_IN_TEXT = re.compile(rf"{_EXPANDED}|.")
_IN_CODE = re.compile(rf"{_EXPANDED}|\$'|\(\(|<<<|&&|\|[|&]|[<>]&|&>|>\||.")
_COMMENT = re.compile(r"#.*")
_DOCUMENT = re.compile(r"""<<-?[ \t]*((?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()'"])+)""")
_CASE = re.compile(r"case\s+\S+\s+in\s")
_CLOSERS = {"(": ")", "((": ")", "${": "}", '"${': "}", "$'": "'", "'": "'", '"': '"', "`": "`", "case": "esac"}
_TEXTS = ('"', '"${', "<<")  # In these, only $ and ` start something.


class Token(NamedTuple):
    """`within` is what is open before it, the outermost first: a key of `_CLOSERS`, or a here-document."""

    text: str
    within: Tuple[str, ...]


@lru_cache(maxsize=8)
def tokens(text: str) -> List[Token]:
    """The last one is empty, and tells what the text leaves open."""
    found: List[Token] = []
    within: Tuple[str, ...] = ()
    documents: List[str] = []  # The words that end them.
    at = 0
    while at < len(text):
        inner = within[-1] if within else ""
        is_code = inner in ("", "(", "`", "case")
        starts_word = is_code and (not found or found[-1].text[0] in " \t\n;&|(" or found[-1].text == "$(")
        match = _COMMENT.match(text, at) if starts_word else None
        document = _DOCUMENT.match(text, at) if is_code else None
        match = match or document or _IN_QUOTES.get(inner, _IN_TEXT if inner in _TEXTS else _IN_CODE).match(text, at)
        assert match
        token = match[0]
        if token == "\n" and documents and (is_code or inner.startswith("<<")):
            end = re.compile(r"\n\t*" + re.escape(re.sub(r"['\"\\]", "", documents[0])) + r"(?![^\n])").match(text, at)
            after = within if is_code else within[:-1]
            if end:
                token, documents = end[0], documents[1:]
            else:
                after += ("<<'" if re.search(r"['\"\\]", documents[0]) else "<<",)
        elif token == _CLOSERS.get(inner) and (token != "esac" or starts_word):
            after = within[:-1]
        else:
            after = within + (("case",) if starts_word and _CASE.match(text, at) else _opened(token, inner))
        documents += [document[1]] if document else []
        found.append(Token(token, within))
        within, at = after, at + len(token)
    return [*found, Token("", within + ("<<",) * bool(documents))]


def fill(text: str, values: Mapping[str, str]) -> str:
    """`values` are by their place, such as {lr}. Bash reads each as just that text, whatever is open around it."""
    found = tokens(text)
    pieces = [token.text for token in found]
    for at, token in enumerate(found):
        if token.text in values:
            value = values[token.text]
            # Bare, it would lengthen a variable's name, be a stream's number, or part a list in braces.
            would_join = bool(re.fullmatch(r"\$\w+", pieces[at - 1]) or re.match("[<>]", pieces[at + 1]))
            would_join = would_join or ("," in value and "{" in pieces[:at]) or ("=" in value and not at)
            pieces[at] = _protected(value, token.within, would_join and "((" not in token.within)
    return "".join(pieces)


def script_in(argv: List[str]) -> Optional[int]:
    """Which word is the text of a `bash -c`."""
    for at, word in enumerate(argv):
        if re.fullmatch(r"(.*/)?python[\d.]*|.*\.(py|sh)", word):  # The rest is its own.
            break
        if re.fullmatch(r"(.*/)?(ba|da|z)?sh", word):
            flags = re.match(r"(?:(?:-\w*o \w+|--?[\w-]+) )*?-[a-z]*c[a-z]* ", " ".join(argv[at + 1 :]))
            return min(at + 1 + flags[0].count(" "), len(argv) - 1) if flags else None
    return None


def _opened(token: str, inner: str) -> Tuple[str, ...]:
    if inner in _IN_QUOTES:
        return ()
    if token in ("$((", "(("):
        return ("((", "((")
    if token == "${":
        return ('"${' if inner in _TEXTS else "${",)
    if token in ("$(", "`") or (token == '"' and inner != "<<"):
        return (token.lstrip("$"),)
    if inner in _TEXTS or token not in ("(", "'", "$'") or (token, inner) == ("(", "${"):
        return ()
    return ("((" if (token, inner) == ("(", "((") else token,)


def _protected(value: str, within: Tuple[str, ...], would_join: bool) -> str:
    inner = within[-1] if within else ""
    if inner == "'":
        value = value.replace("'", "'\\''")
    elif inner == "$'":  # Inside "$( ${ } )", bash reads what these give a second time.
        value = f"'{quote(value)}$'"
    elif inner == "<<":
        value = "${?:+}" * would_join + _escaped(value, "$`")
    elif inner == '"':
        value = '""' * would_join + _escaped(value, '$`"')
    elif inner == '"${' or (inner == "((" and quote(value) != value):  # Single quotes protect nothing there.
        value = '"' + _escaped(value, '$`"') + '"'
    elif inner != "<<'":
        value = f"'{value}'" if would_join and quote(value) == value else quote(value)
    for at in reversed(range(len(within))):
        if within[at] == "`":
            value = _escaped(value, '$`"' if within[at - 1 : at] == ('"',) else "$`")
    return value


def _escaped(value: str, special: str) -> str:
    return re.sub(rf"[\\{special}]", r"\\\g<0>", value)
