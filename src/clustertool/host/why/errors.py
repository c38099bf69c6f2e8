"""Read a log's tracebacks and other errors, following each speaker through the lines of the others."""

import re
from typing import Dict, List, Optional, Tuple

from ..state.codes import Cause
from . import rules, speakers
from .findings import Error, Findings, Place
from .speakers import Speaker

_CLASS = r"(?:\w{1,60}\.){0,9}(?:\w{1,120}Error|BadZipFile|\w{0,80}Exception|KeyboardInterrupt)"
_RAISED = re.compile(rf"\s*{_CLASS}(?::|\s*$)")
_RAISED_LATER = rf"(?<![\w.]){_CLASS}(?:: |$)"
_ANY_CLASS = r"(?:\w+\.)+\w+(?:: |$)|[A-Z]\w*[a-z][A-Z]\w+(?:: |$)"
_NATIVE = ("what():", "terminated with exception: ")
_SURVIVED = (
    "Exception ignored",
    "Exception in thread",
    "Logging error",
    "in atexit",
    "on exit barrier",
    "never retrieved",
)
GOES_ON = r"(?i)\b(retry|skipp|fall(ing|s)? ?back|continuing|ignor(ing|ed)|will try|trying again|disabling|optional)"
_LAUNCHER = ("distributed/run.py", "distributed/launch", "elastic/agent", "deepspeed/launcher", "accelerate/commands")
_LAUNCHERS_OWN = r"\b(torchrun|deepspeed|accelerate( <command> \S+ launch)?): (error: |command not|not found|No such)"
_LAUNCHERS_OWN += r"|specification for 'torch\.distributed"
_BOX = "\u2502\u256d\u2570"
# These are often handled on purpose: by trying something else, or by doing without.
_REPLACED: Tuple[Cause, ...] = ("missing-module", "missing-library", "missing-file", "version-mismatch")
OPTIONAL: Tuple[Cause, ...] = (*_REPLACED, "no-internet", "permission-denied", "corrupt-data")
VICTIMS: Tuple[Cause, ...] = ("peer-died", "collective-timeout", "rendezvous-timeout")
_VAGUE: Tuple[Cause, ...] = ("user-exception", "unknown")


class _Traceback:
    def __init__(self, is_survived: bool, is_certain: bool, is_boxed: bool) -> None:
        self.is_survived, self.is_certain, self.is_boxed = is_survived, is_certain, is_boxed
        self.is_launchers = False
        self.frame = self.last_code = ""
        self.latest = 0
        self.rank: Optional[int] = None  # Whose it is, if the speaker only passes it on.
        self.margin = 0  # The width of what a logger puts before each of its lines.
        self.frames: List[str] = []  # The last few, each as "path function".

    def trail(self) -> str:
        """Where the exception came from: the last line of code, and then the last frames."""
        return " ".join([self.last_code.strip(), *self.frames]).lower()

    def package(self) -> str:
        found = re.search(r"-packages/(\w+)", self.frames[-1]) if self.frames else None
        return found[1] if found else ""

    def is_code(self, text: str) -> bool:
        return text[:2].isspace() or text[:1] in _BOX or (self.margin > 0 and text[self.margin :][:4] == "    ")


class _Voice:
    """What one speaker is in the middle of."""

    def __init__(self) -> None:
        self.traceback: Optional[_Traceback] = None
        self.error: Optional[Error] = None
        self.lines_since = 0
        self.link = ""  # How the next exception is tied to `error`.
        self.is_wrapped = False
        self.excused = -100  # Where it said that the next traceback is not fatal.
        self.announced: Tuple[int, Optional[int]] = (-100, None)  # Where it said which rank has failed, and which.


class Errors:
    def __init__(self, log: Findings) -> None:
        self._log = log
        self._voices: Dict[Speaker, _Voice] = {}
        self._native: Optional[Speaker] = None  # Who last began a message from C++.
        self._is_last_error = False

    def interrupt(self, speaker: Speaker) -> None:
        """A launcher spoke. Its own traceback only relays another process's failure."""
        voice = self._voices.get(speaker)
        if voice and voice.traceback and not (voice.traceback.frame and not voice.traceback.is_launchers):
            del self._voices[speaker]
        elif voice:
            voice.error = None

    def read(self, place: Place, speaker: Speaker, text: str, is_uncaught: bool, quoted: Optional[Speaker]) -> None:
        if len(self._voices) > 20_000:
            self._voices.clear()
        speaker = self._author(speaker, text)
        voice = self._voices.get(speaker) or self._voices.setdefault(speaker, _Voice())
        if voice.traceback and place.order - voice.traceback.latest > 400:
            voice.traceback = None
        if self._read_traceback(voice, place, text, is_uncaught):
            return
        message = _exception(text, voice.traceback)
        if message is not None:
            self._raise(voice, place, quoted or speakers.refine(speaker, text), message)
        elif voice.traceback and voice.traceback.is_code(text):
            voice.traceback.latest = place.order
            if text.strip(" ^~"):
                voice.traceback.last_code = text
        elif not self._continue(voice, place, text):
            self._mention(voice, place, speaker, text)

    def _author(self, speaker: Speaker, text: str) -> Speaker:
        """C++ puts the rank before the first line of a message only, and NCCL gives its reason on the fourth."""
        native, was_last_error = self._native, self._is_last_error
        self._is_last_error = text.startswith("Last error:")
        is_continued = was_last_error or self._is_last_error or text.startswith("nccl")
        if native and is_continued and speaker == native._replace(rank=None):
            return native
        self._native = speaker if _NATIVE[1] in text else None
        return speaker

    def _read_traceback(self, voice: _Voice, place: Place, text: str, is_uncaught: bool) -> bool:
        if "Traceback (most recent call" in text:
            before = text.partition("Traceback (most")[0]
            is_logged = "]" in before and bool(re.match(r"W\d{4} |.*\bWARN", before)) and "it/s" not in before
            is_survived = is_logged or place.order - voice.excused <= 3
            # When a distributed checkpoint fails, every rank repeats the tracebacks of those that failed.
            owner = re.search(r"\(RANK (\d{1,6})\)", text) if "(RANK" in text else None
            if "Original" in before or owner:
                voice.link = "original"
            if voice.link and voice.error:
                is_survived = voice.error.is_hint
            voice.traceback = _Traceback(is_survived, is_uncaught and not is_survived, "\u2500" in text)
            voice.traceback.latest, voice.traceback.rank = place.order, int(owner[1]) if owner else None
            if not owner and place.order - voice.announced[0] <= 2:
                voice.traceback.rank = voice.announced[1]
        elif "Traceback of TorchScript" in text:
            voice.link = "original"
        elif 'File "' in text and not _RAISED.match(text):
            frame = re.search(r'File "([^"]{1,500})", line (\d+)(?:, in (\S+))?', text)
            if not frame:
                return False
            # A syntax error has no heading, and a log may begin anywhere.
            traceback = voice.traceback or _Traceback(False, is_uncaught, False)
            voice.traceback, traceback.latest = traceback, place.order
            traceback.margin = frame.start() - 2 if text[: frame.start()].strip() else 0
            traceback.is_survived |= "in _run_finalizers" in text  # multiprocessing prints these, and goes on.
            path = frame[1].replace("\\", "/")
            traceback.frames = [*traceback.frames[-7:], f"{path.replace(' ', '_')} {frame[3]}"]
            if any(map(path.__contains__, _LAUNCHER)):
                traceback.is_launchers = True
            elif not any(map(path.__contains__, ("-packages/", "/lib/python", "<", "/bin/"))):
                traceback.frame = re.sub(r".*/jobs/\d+/work/", "", f"{path}:{frame[2]}")
        elif "was the direct cause of" in text or "During handling of the above" in text:
            voice.link = "cause" if "direct" in text else "context"
        elif any(map(text.__contains__, _SURVIVED)):
            voice.excused = place.order
        else:
            return False
        return True

    def _raise(self, voice: _Voice, place: Place, speaker: Speaker, message: str) -> None:
        traceback, earlier, link = voice.traceback, voice.error, voice.link
        is_quoted = earlier is not None and not voice.lines_since and earlier.message.endswith(":")
        if (is_quoted or message.startswith("nccl")) and not traceback and self._continue(voice, place, message):
            return
        code = f" {traceback.last_code}" if traceback and "SemLock" in traceback.last_code else ""
        rule = rules.match(message + code, traceback.trail() if traceback else "")
        if traceback and traceback.rank is not None:
            speaker = Speaker(rank=traceback.rank)
        is_native = any(map(place.text.__contains__, _NATIVE))
        error = Error(self._log, place, speaker, rule or (rules.NATIVE if is_native else rules.OTHER), message)
        error.is_certain = is_native or bool(rule and rule.is_fatal)
        if traceback:
            error.is_hint, error.is_certain = traceback.is_survived, traceback.is_certain or error.is_certain
            error.is_launchers, error.frame = traceback.is_launchers, traceback.frame
            error.package = traceback.package()
        error.is_hint |= error.cause == "env-setup" and not error.is_certain  # The script goes on without.
        if link and earlier:
            error.is_launchers |= earlier.is_launchers
            if link != "original" and _is_behind(earlier, error, link):
                error.rule, error.message, error.frame = earlier.rule, earlier.message, earlier.frame
                error.package, error.more = earlier.package, [earlier.place, *earlier.more][:3]
            error.frame = error.frame or earlier.frame
            if earlier in self._log.errors[-200:]:
                self._log.errors.remove(earlier)
        voice.is_wrapped = bool(traceback and traceback.is_boxed)
        voice.traceback, voice.error, voice.lines_since, voice.link = None, error, 0, ""
        self._log.errors.append(error)

    def _continue(self, voice: _Voice, place: Place, text: str) -> bool:
        """Whether the line went on with an exception's message, and told its cause."""
        error = voice.error
        voice.lines_since += 1
        if not error or voice.lines_since > 4 or place.progress > error.place.progress:
            return False
        if voice.lines_since == 1 and not error.is_certain and re.match(rf"{GOES_ON}", text.lstrip()):
            error.is_hint = True
        if voice.is_wrapped:
            text = error.message = f"{error.message.rstrip()} {text.strip()}"
        rule = rules.match(text)
        if not rule and voice.lines_since == 1 and error.message.endswith("Error:"):  # It began with a line break.
            rule = rules.match(f"{error.message} {text}")
            text = f"{error.message} {text}" if rule is not error.rule else text
        if not rule or rule.cause == "user-exception" or (_is_log_line(text) and not voice.is_wrapped):
            return False
        is_open = error.message.rstrip().endswith((":", "Error")) and not (rule.is_raised and error.cause not in _VAGUE)
        if voice.is_wrapped or is_open or error.cause == "unknown" or rule.cause in error.rule.explained_by:
            if rule.cause != "unknown" or error.cause == "user-exception":
                error.rule, error.message = rule, text.strip()
                error.more = [*error.more[-2:], place]
            return True
        return text.startswith("nccl")

    def _mention(self, voice: _Voice, place: Place, speaker: Speaker, text: str) -> None:
        if "ank" in text and speaker.rank is None and re.search(r"(?i)error|exception|fail|crash", text):
            voice.announced = place.order, speakers.refine(speaker, text).rank
        rule = None if "NCCL INFO" in text else rules.match_line(text.strip())
        if rule and (rule.is_fatal or rule.cause != "user-exception"):
            error = Error(self._log, place, speakers.refine(speaker, text), rule, text.strip(_BOX + " "))
            error.is_hint, error.is_certain = not rule.is_fatal, rule.is_fatal
            error.is_launchers = rule.cause in ("bad-arguments", *OPTIONAL) and bool(re.search(_LAUNCHERS_OWN, text))
            if rule.is_fatal and error.message.endswith(":"):  # Its reason follows.
                voice.error, voice.lines_since = error, 0
            self._log.errors.append(error)


def _exception(text: str, traceback: Optional[_Traceback]) -> Optional[str]:
    """The exception that a line reports, from its class on."""
    for mark in _NATIVE:
        if mark in text:
            return text.partition(mark)[2].strip()
    if "Error" in text or "Exception" in text or "Interrupt" in text or "BadZip" in text:
        bare = text.lstrip(" |") if traceback else text  # An exception group draws a line before its members.
        if _RAISED.match(bare):
            return bare.strip()
        # After a logger's prefix or a progress bar, but not in a line of code.
        later = re.search(_RAISED_LATER, text) if traceback and not traceback.is_code(text) else None
        if later:
            return text[later.start() :].strip()
    return text.strip() if traceback and re.match(_ANY_CLASS, text[:300]) else None


def _is_log_line(text: str) -> bool:
    return "NCCL INFO" in text or "NCCL WARN" in text or "arning" in text or text.startswith(("[W", "srun", "slurm"))


def _is_behind(earlier: Error, later: Error, link: str) -> bool:
    """Whether the first of two chained exceptions is the better account of the failure."""
    if earlier.cause in _REPLACED:
        is_rewording = link == "cause" or later.message.startswith("ImportError")
        return later.cause in _VAGUE and is_rewording
    if earlier.cause in _VAGUE:
        is_aftermath = later.cause == "peer-died" or later.cause == "collective-timeout"
        return (link == "context" and is_aftermath) or (earlier.cause == "unknown" and later.rule is rules.OTHER)
    return not earlier.rule.may_follow or later.cause in _VAGUE + VICTIMS
