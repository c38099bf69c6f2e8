"""Read one log, once, into its findings."""

import re
from typing import Optional

from . import sieve, speakers
from .errors import Errors
from .findings import Findings, Place
from .finish import Finish
from .launchers import Launchers
from .reading import Log

_MOST = 6000
_LOSS = r"(?i)(?<!best.)(?<!min.)loss['\"]?[ :=]{1,4}(?:tensor\(|['\"])?(?:(nan|-?inf)\b|-?\d)"


def scan(findings: Findings, path: str, last_bytes: Optional[int]) -> None:
    log, launchers, errors, finish = Log(path, last_bytes), Launchers(findings), Errors(findings), Finish()
    order = 0
    for line in sieve.sift(log.blocks()):
        findings.progress = line.progress
        for part in speakers.split(line.text):
            order += 1
            speaker, text, is_uncaught = speakers.identify(part)
            if not text.strip():
                continue
            findings.last = place = Place(
                findings.name, line.number if log.is_whole else None, part, order, line.progress
            )
            if speaker is not speakers.NOBODY and len(findings.members) < _MOST:
                findings.members.add(speaker)
            if launchers.read(place, speaker, text):
                errors.interrupt(speaker)
            else:
                errors.read(place, speaker, text, is_uncaught, launchers.quotes(place, speaker))
                finish.read(place, text)
                loss = re.search(_LOSS, text[:1000]) if "oss" in text else None
                if loss:
                    findings.nans = [*findings.nans[-2:], place] if loss[1] else []
        # Memory must not grow with the log. The first failures and the last are those that matter.
        for found in (findings.errors, findings.deaths):
            if len(found) > _MOST:
                del found[_MOST // 3 : _MOST // 2]
    findings.finish = finish.place(findings.progress)
