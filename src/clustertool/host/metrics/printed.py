"""The metrics in a line of a job's output. docs/metrics.md has the rules, with examples."""

import functools
import json
import re
from typing import Dict, List, Optional, Pattern

from .reports import Pairs, Report, counter, flat, number, of_row

_GROUPED = r"[1-9]\d{0,2}(?:[,_']\d{3})+(?!\d|,\d)"  # As in 1,234.5. But "5,loss=1" and "1,2,3" are no thousands.
_WHOLE = rf"(?:{_GROUPED}|\d+)"
_FRACTION = rf"{_WHOLE}/(?!0){_WHOLE}(?![\d.])"
_WITH_A_COMMA = r"(?:0,\d+|\d+,(?:\d\d?|\d{4,}))(?![\d=:]|[.,]\d)"  # As in 0,25.
_DECIMAL = rf"(?:{_WITH_A_COMMA}|{_WHOLE}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+|[kKMGB]\b)?"
_NUMBER = rf"({_FRACTION}|[-+]?(?:{_DECIMAL}|(?i:nan|inf(?:inity)?)\b))(?:(?<=[nf])\.0)?"  # Lightning: nan.0
_POWERS = {"k": "e3", "K": "e3", "M": "e6", "G": "e9", "B": "e9"}

_SPLIT = r"train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|eval(?:uation)?|dev"
_RANGE = r"@[\d.]+:[\d.]+(?= ?[=:])"  # As in "mAP@0.5:0.95".
# The word before a name, as in "D loss". Units, levels and small words say nothing of it.
_QUALIFIER = rf"(?!(?i:{_SPLIT}|best|info|debug|[mu]?s|[kmg]i?b|and|with|the|at|of) )[^\W\d_]{{1,20}} "
_HEADING = r"(?i:(epoch|(?:global_)?step|iter(?:ation)?))[ :#\[]+(\d+)(?!\w|[.:]\d)"  # As in "Epoch 3/10".
_BLANK = r"(?:(?<=[lL]oss)|(?<=[aA]cc)|(?<=ccuracy)|(?<=ppl)) (?=-?\d+\.\d|nan|inf)"  # As in "step 9: loss 1.1".
_NAME = rf"(?i:(?:best|top-?\d+) (?:(?:{_SPLIT}) )?)?[^\W\d](?:{_RANGE}|[\w/@]|[.-](?=\w)){{0,99}}"
_QUOTED_NAME = r"""(?<=['"])[^\W\d][^'"=:,\\]{0,99}(?=['"])"""
_WRAPPER = r"(?:(?:tf\.)?[tT]ensor|[aA]rray|np\.\w+|Decimal)\(\[?(?=[^,]*(?:\)|, ?[a-z]))"
# What follows makes it part of a time, a date, an address, a path or a progress bar.
_UNIT = r" (?:[mu]?s|secs?|seconds?|mins?|minutes?|h|hours?)\b(?![\w/.-]* ?[=:])"
_NOT_ALONE = rf"[\w/]|[-.:]\w|,\d\d\d(?![\d=:])|%\|| \[\d\d:|{_UNIT}"
_TOKEN = re.compile(
    r"(?<![\w/`=\\])(?<!\w[.-])(?<!--)(?:"
    rf"""({_QUALIFIER})?({_NAME}|{_QUOTED_NAME})(['"]?[ \t]*[=:][ \t]*|{_BLANK})(?:{_WRAPPER})?['"]?{_NUMBER}"""
    rf"(?:[KMGT]i?B|dB|x|[a-z]+/s)?(?!{_NOT_ALONE})"
    rf"|{_HEADING}|(?i:({_SPLIT}))(?![\w/=]|[.-]\w))"
)
_PHASE = re.compile(rf"""(?:split|phase|mode|stage)['"]? ?[=:] ?['"]?((?i:{_SPLIT}))\b""")
_HAS_SPLIT = re.compile(rf"(?i)(?:{_SPLIT}|best)(?![a-z])")
_NO_METRIC = re.compile(
    r"(?i:(?:.*[_.-])?(?:port|pid|timestamp)|(?:(?:local|global|node)_)?rank|exit_?code|errno|signal|lineno|v_num"
    r"|localhost|cuda|info|debug|warn(?:ing)?|note|wandb|.*\.(?:py|sh|cc|cpp|cu|h|log|txt|com|org|local))"
    r"|ETA|ERROR|(?:AMD|CT|CUDA|HYDRA|NCCL|OMP|(?:PY)?TORCH|SLURM|TF|WANDB)_.*"
)
# Settings, models, and what libraries say of themselves.
_NO_REPORT = re.compile(
    r"\s*(?:Namespace\(|\([\w-]+\): (?:\d+ x )?\w+\(|[GTIH]PU available: |Modules in \w+ mode: |Total (?:FLOPs|estim)"
    r"|(?:Total|Trainable|Non-trainable) params: |Error executing job with overrides|\S*-packages/\S+\.py:\d+: "
    r"|(?:\[rank\d+\]:)?\[?[WEF]\d{3,4} \d\d:|slurmstepd\S*: |srun: |\S+ \[\d+\] .{0,60}NCCL (?:INFO|WARN) )"
)
_PATH = re.compile(r"""(?<![^\s'"=(])(?:[.~]{0,2}/|\w{1,20}://)[\w.][^\s'"]*""")
_BAR = re.compile(r"\| *(\d+)/\d+ \[")
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CLOCK = 1e9  # A "time" this large counts from 1970.

_RANK = rb"(?:\[\w+\]: ?|\d+: )?"  # As torchrun and srun label a line.
_STACK = rb".*(?:\n" + _RANK + rb"(?:  |\t|\xe2\x94\x82|\xe2\x95\xb0).*)*(?:\n" + _RANK + rb"[\w.]*[A-Z]\w*: .*)?"
_COMPLAINTS = {
    b"Traceback ": rb"Traceback (?:\x1b\[[0-9;]*m)*\(most recent call " + _STACK,
    b'  File "': rb'  File "[^"\n]*", line \d+' + _STACK,
    b"Warning: ": rb"Warning: (?<=[a-z]Warning: )[^\r\n]*(?:\r?\n  \S.*\(.*)?",
}


def without_complaints(text: bytes) -> bytes:
    """Tracebacks and Python's warnings become spaces. They quote code, and arguments."""
    for cue, pattern in _COMPLAINTS.items():
        if cue in text:
            text = re.sub(pattern, lambda match: b" " * len(match.group()), text)
    return text


def read(raw: bytes, wanted: Optional[str]) -> Optional[Report]:
    """`wanted` is the metric that a sweep names. Any text may be that name, and it counts wherever it stands."""
    line = _text(raw)
    report = (_json(line) if line.startswith('{"') else None) or _pairs(line)
    named = _named(line, wanted) if wanted and wanted in line else []
    if named:
        forms = [form for form in ("".join(key) for key, _ in report.pairs) if f" {form}".endswith(f" {wanted}")]
        pairs = [*(pair for pair in report.pairs if pair[0] != named[0][0]), *named]
        report = report._replace(pairs=pairs, forms=[form for form in forms if not (forms[1:] and _is_best(form))])
    if not report.pairs and report.step is None and report.epoch is None:
        return None
    return report._replace(is_redrawn=True) if raw.endswith(b"\r") else report


def read_named(raw: bytes, wanted: Optional[str]) -> Optional[Report]:
    """What `read` gives of that metric, but sooner."""
    if not wanted or cue(wanted) not in raw:
        return None
    pairs = _named(_text(raw), wanted)
    report = None if pairs or "." not in wanted or not raw.startswith(b'{"') else _json(_text(raw))
    pairs += [pair for pair in report.pairs if pair[0] == ("", wanted)] if report else []
    return Report(pairs) if pairs else None


@functools.lru_cache(None)
def cue(name: str) -> bytes:
    """What a line must hold to report it, also in nested JSON."""
    return name.rpartition(".")[2].encode(errors="replace")


def _text(raw: bytes) -> str:
    line = raw.decode(errors="replace")
    return _ESCAPE.sub("", line) if "\x1b" in line else line


def _named(line: str, name: str) -> Pairs:
    """The best so far counts only where the line has no other."""
    found = _pattern(name, f"{name} " in line and bool(re.search(_HEADING, line))).findall(line)
    texts = [text for best, text in found if not best] or [text for _, text in found]
    return [(("", name), _value(text)) for text in texts]


def _is_best(form: str) -> bool:
    return form.lower().startswith("best ")


def _phase(line: str) -> str:
    match = _PHASE.search(line)
    return match.group(1) + " " if match else ""


def _json(line: str) -> Optional[Report]:
    try:
        row = flat(json.loads(line))
    except (ValueError, RecursionError):
        return None
    numbers = ((name, None if isinstance(value, bool) else number(value)) for name, value in row.items())
    metrics = {name: value for name, value in numbers if value is not None and _is_metric(name, value)}
    return of_row(metrics, _phase(line))


def _pairs(line: str) -> Report:
    pairs: Pairs = []
    doubtful: Pairs = []  # "correct:91" looks like "gpu1:2222".
    counts: Dict[Optional[str], float] = {}
    prefix, is_tight, bar = _phase(line), False, _BAR.search(line)
    tokens = [] if _NO_REPORT.match(line) else _TOKEN.findall(_PATH.sub(" ", line) if "/" in line else line)
    for qualifier, name, sign, text, heading, count, split in tokens:
        if split:
            prefix = split + " "
        elif heading:
            counts.setdefault(counter(heading), float(count))
        elif counter(name):
            counts[counter(name)] = value = _value(text.partition("/")[0])
            pairs.append((("", name), value))
        elif counts or sign != " ":
            value = _value(text)
            if _is_metric(name, value):
                before = (prefix if prefix and not _HAS_SPLIT.match(name) else "") + qualifier
                pair = (before or ("bar " if bar else ""), name), value
                is_doubtful = sign == ":" and text.isdecimal()
                is_tight = is_tight or (sign == ":" and not is_doubtful)
                (doubtful if is_doubtful else pairs).append(pair)
    step = float(bar.group(1)) if bar and pairs and not counts else counts.get("step")
    return Report(pairs + doubtful if is_tight else pairs, step, counts.get("epoch"))


def _is_metric(name: str, value: float) -> bool:
    return _may_be_metric(name) and not (value > _CLOCK and name.lower().endswith(("time", "ts", "_at", "created")))


@functools.lru_cache(4096)
def _may_be_metric(name: str) -> bool:
    return not _NO_METRIC.fullmatch(name)


@functools.lru_cache(None)
def _pattern(name: str, may_lack_sign: bool) -> Pattern[str]:
    # "loss" is neither "val_loss" nor "train/loss". Quotes and a tensor's repr may surround the two halves.
    head = rf"(?<![\w/])(?<!\w[.-])((?i:best) )?{re.escape(name)}" + r"(?!:[\d.]+ ?[=:])" * ("@" in name)
    sign = r"""['"]?[ \t]*[=:][ \t]*""" + f"|{_BLANK}" * may_lack_sign
    return re.compile(rf"""{head}(?:{sign})(?:[\w.]+\()?['"]?{_NUMBER}""", re.ASCII)


def _value(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        parts: List[str] = text.split("/")  # As in "accuracy: 9123/10000".
        if len(parts) == 2:
            return _value(parts[0]) / (_value(parts[1]) or 1)
    text = text.replace(",", ".") if re.match("[-+]?" + _WITH_A_COMMA, text) else re.sub("[,_']", "", text)
    return float(text[:-1] + _POWERS.get(text[-1:], text[-1:]))
