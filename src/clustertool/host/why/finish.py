"""Tell a log that ends from one that merely stops."""

import re
from typing import Optional, Tuple

from .findings import Place

_CUES: Tuple[str, ...] = (
    "finish",
    "complet",
    "done",
    "succe",
    "end",
    "stopp",
    "final",
    "best",
    "test",
    "time",
    "took",
    "sav",
    "exit",
)
_CUES += ("wandb", "metrics", "results")
_SURE = (
    r"\b(training|train|fine-?tuning|run|job|experiment|script|program)( \w+){0,2} (finished|completed?|done|ended)\b"
    r"|\b(finished|completed|done|end of) (with |the )?(training|fine-?tuning|run|job)\b(?! (epoch|step|for epoch))"
    r"|exits successfully|successfully finished|fit` stopped|train_runtime|training (time|took)"
    r"|wandb: (run summary|synced)|(?<!\()exit(ed with)? (code|status)[ :=]+0\b|state: completed|eval metrics \*"
)
_LIKELY = (
    r"(^|[]:|-] )\W*(all )?(done|finished|completed?|success)"
    r"(\W*$|[:,.!;(]| in | after | at | with | succ| all | \d+ (epochs|steps))"
    r"|\b(final|best|test)[ _/]\S*.{0,20}\d|\b(evaluation|testing|inference) (finished|completed?|done)|early stop"
    r"|rank \d+\W{1,3}(is )?(done|finished)\W*$|saved .*final|(wrote|saved) results|results (saved|written)"
    r"|sav(ed|ing) (the )?(final|model)|model saved|final \w+ saved|total time|destroy_process_group\(\) was not called"
)
_PARTIAL = r"\b(epoch|step|iter|iteration|fold|trial)[ :=\[]*\d|\b(load|download|tokeniz|prepar|build|init|compil)"
_RUNNING = r"(?<! at )\b(epoch|step|iter|iteration|batch)['\"]?[ :=\[]{1,8}\d|\d%\||\dit/s|\ds/it"
_CHATTER = ("nccl", "wandb", "warn", "[w", "100%")


class Finish:
    def __init__(self) -> None:
        self._place: Optional[Place] = None
        self._patience = 0  # How many other lines may still follow.
        self._has_failed = False  # W&B sums up a run that failed too.

    def read(self, place: Place, text: str) -> None:
        text = text[-400:].lower()
        if "w&b process to finish" in text:
            self._has_failed = "(failed" in text
        if (self._has_failed and "wandb:" in text) or (text.endswith("'") and "`" in text):  # Bash quotes a script.
            return
        if any(map(text.__contains__, _CUES)) and "nccl info" not in text:
            is_whole = not re.search(_PARTIAL, text) or bool(re.search(r"\b(best|final|after|stop|at step)", text))
            if re.search(_SURE, text) and (is_whole or "train_runtime" in text or re.match(r"\W*training", text)):
                self._place, self._patience = place, 1000
                return
            if is_whole and re.search(_LIKELY, text) and not re.search(r"best.*sav|new best|sav.*best", text):
                self._place, self._patience = place, max(2, self._patience)
                return
        if "/" in text and _is_last_round(text):
            self._place, self._patience = place, max(2, self._patience)
        elif self._place and not any(map(text.__contains__, _CHATTER)):
            self._patience -= 1
            if self._patience < 0 or re.search(_RUNNING, text):
                self._place, self._patience = None, 0

    def place(self, progress: int) -> Optional[Place]:
        return self._place if self._place and progress - self._place.progress < 200 else None


def _is_last_round(text: str) -> bool:
    """As in "epoch 10/10", unless the same line counts steps or per cent that are not yet full."""
    if not re.search(r"epoch[ :\[]*\d+ ?/" if "epoch" in text else r"(step|iter|iteration)[ :\[]*\d+ ?/", text):
        return False
    return all(done == total for done, total in re.findall(r"(\d+) ?/ *(\d+)", text))
