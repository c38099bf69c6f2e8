"""What counts as a secret: for `doctor`, for the files that stay on the laptop, and for what `fetch` writes down."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator

HIDDEN = "[secret]"

_SERVICE = r"(hf|huggingface|hub|auth|access|api|bearer|refresh|session|github|gh|gitlab|wandb|comet|neptune|slack|bot)"
_WORDS = r"(SECRET|PASSW(OR)?D|API[_-]?KEY|(ACCESS|SECRET|PRIVATE)[_-]KEY)"
# A variable may have the word anywhere. A flag or a key such as secret_size may not. Most tokens are a model's.
_NAME = rf"[A-Z\d_]*({_WORDS}[A-Z\d_]*|TOKEN|_PASS)|.*(?i:{_WORDS})|(?i:(.*[_.-])?{_SERVICE}[_-]?token([_-].*)?)"
_HARMLESS_NAME = r"(?i).*_(file|path|dir)|(.*_)?(pad|eos|bos|unk|sep|cls|mask|start|end|stop)_token"
_HARMLESS_VALUE = r"(?i)\$[({]?\w+[)}]?|\$\(.*|[`~].*|true|false|null|none|[\d.]{1,4}"
_RANDOM = r"(?=.*\d)(?=.*[a-zA-Z])[\w=+-]{16,}"
# Whatever follows these keys in a config, however broken it is.
_KEYS = r'"(apikey|password|otp_secret)"(?!\s*:\s*"")|"notify"[\s\S]*"(url|command|email)"(?!\s*:\s*"")'
_ADDRESS = r"""https?://[^\s"'\\]+|(?<="email")\s*:\s*"([^"]+)"""  # Where "notify" has come before.
_SETTING = (
    r"""(?=(?<![\w.-])(?:(?P<name>[\w.-]{1,80})(?:=|"\s*:\s*(?="))|--(?P<flag>[\w.-]{1,80}) +(?!-))"""
    r"""(?:\\?"(?P<double>[^"\\\n]+)|'(?P<single>[^'\n]+)|(?P<bare>[^\s"'\\;&]+)))"""
)
_SHAPES = (
    r"\b(hf_[A-Za-z\d]{30,}|sk-[\w-]{30,}|gh[pousr]_\w{30,})|://[^/\s:@]+:([^/\s@$]+)@|wandb login (\w{40,})"
    r"|\b(?:Bearer|Basic) ([\w.~+/=-]{16,})"
    r"|//(?:hooks\.slack\.com|discord(?:app)?\.com/api/webhooks|ntfy\.sh)/([\w/-]+)"
)
_SHORTEST = 8
_DOUBTFUL_VARIABLE = r"([A-Z\d_]*_)?(KEY|PASS(PHRASE)?|PW|CRED(ENTIAL)?|AUTH|COOKIE|PAT|DSN|WEBHOOK(_URL)?)S?"


def is_secret(name: str, value: str) -> bool:
    if not value or re.fullmatch(_HARMLESS_NAME, name) or re.fullmatch(_HARMLESS_VALUE, value):
        return False
    return bool(
        re.fullmatch(_NAME, name) or (re.search(r"(?i)token(?!iz)|[_.-]key$", name) and re.fullmatch(_RANDOM, value))
    )


def may_be_secret(name: str, value: str) -> bool:
    """For showing a value, where doubt is reason enough not to."""
    if re.fullmatch(_HARMLESS_NAME, name) or re.fullmatch(_HARMLESS_VALUE, value) or not value:
        return False
    is_random = name.isupper() and re.fullmatch(_RANDOM, value) and re.search(r"[A-Za-z\d]{20}", value)
    return bool(is_random or "PRIVATE KEY-----" in value or re.fullmatch(_DOUBTFUL_VARIABLE, name)) or is_secret(
        name, value
    )


def in_text(text: str, judge: Callable[[str, str], bool] = is_secret) -> list[str]:
    """The secrets in bash, in JSON or on a command line."""
    return [text[start:end] for start, end in _spans(text, judge)]


def in_file(path: str) -> list[str]:
    text = _text(path)
    return in_text(text) + [one[1] or one[0] for one in re.finditer(_ADDRESS, text.partition('"notify"')[2])]


def is_in_config(path: str) -> bool:
    """One that is commented out or broken gives its secret away just the same."""
    text = _text(path)
    return bool(re.search(_KEYS, text) or in_text(text))


def hide(text: str, known: Iterable[str]) -> str:
    """A known secret that is very short may be an ordinary word here."""
    for start, end in sorted(_spans(text), reverse=True):
        text = text[:start] + HIDDEN + text[end:]
    return _without(text, known)


def hide_in_file(line: str, known: Iterable[str], is_python: bool) -> str:
    """Files also have `name = value` and `name: value`. In Python, only a string or a comment can hold one."""
    joined = re.sub(r"""["']?\]?((: str)? {0,40}=(?!=) *|: +)""", "=", line)
    literal = "\n".join(re.findall(r""""[^"]*"?|'[^']*'?|#.*""", line)) if is_python else line
    judge = is_secret if is_python else may_be_secret
    for found in sorted({*in_text(line, judge), *in_text(joined, judge)}, key=len, reverse=True):
        line = line.replace(found, HIDDEN) if found in literal else line
    return _without(line, known)


def _without(text: str, known: Iterable[str]) -> str:
    for secret in known:
        text = text.replace(secret, HIDDEN) if len(secret) >= _SHORTEST else text
    return text


def _spans(text: str, judge: Callable[[str, str], bool] = is_secret) -> Iterator[tuple[int, int]]:
    spans = [match.span(match.lastindex or 0) for match in re.finditer(_SHAPES, text)]
    for match in re.finditer(_SETTING, text):
        if match.lastgroup and judge(match["name"] or match["flag"], match[match.lastgroup]):
            spans.append(match.span(match.lastgroup))
    reached = 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= reached:
            yield start, end
            reached = end


def _text(path: str) -> str:
    with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        return (file.read(1 << 20) or b"").replace(b"\0", b"").decode(errors="replace")  # UTF-16 has zeros.
    return ""
