"""Put a notice into words, and into the JSON that chat services and commands get."""

import json
from typing import Any, Dict, List

from ..job import postmortem
from ..search import tally
from ..state import plan
from ..state.batch import Batch
from ..state.codes import ENDED
from ..state.schema import Row
from .outbox import Notice

Event = Dict[str, Any]

_WIDTH = 440  # Of a line. Four fit in Discord's 2,000 characters.
_NO_PREVIEWS = 4  # Among Discord's flags.


def of(batch: Batch, notice: Notice, host: str) -> Event:
    """`host` is the one that sends it."""
    work, here = f"{_line(batch.request['name'], 100)} ({batch.id})", "+".join(one["name"] for one in batch.members())
    event: Event = {"event": notice["event"], "id": batch.id, "name": batch.request["name"], "host": host}
    event["partial"] = notice["is_partial"]
    if notice["event"] == "ended":
        headline = f"The share of {work} on {here} has ended" if notice["is_partial"] else f"{work} has ended"
        lines = _ended(batch, notice["tally"], event, headline)
    elif notice["event"] == "failed":
        lines = _failed(batch, batch.ledger.row_at(notice["job"], notice["turn"]), event, work)
    elif notice["event"] == "stalled":
        lines = _stalled(batch, batch.ledger.row_at(notice["job"], notice["turn"]), notice["turn"], event)
    else:
        event.update(host=notice["host"], reason=notice["reason"])
        lines = [f"{notice['host']} starts no more of {work}", f"It is {notice['reason']}"]
    if notice["is_partial"]:
        lines.append(f"This is of {here} alone, which does not hear the other hosts. See `ct ps {batch.id}`")
    return dress(event, lines)


def test(host: str) -> Event:
    event = {"event": "test", "id": None, "name": None, "host": host}
    return dress(event, [f"A test from {host}", "`ct doctor --notify` sent it."])


def dress(event: Event, lines: List[str]) -> Event:
    """One body suits all: Slack shows `text`, Discord `content`, and ntfy, as post.py asks, `title` and `message`."""
    lines = [_line(line) for line in lines if line]
    message = "\n".join(lines)
    fenced = message.replace("``", "`\u200b`\u200b").encode("utf-16-le")[:3960].decode("utf-16-le", "ignore")
    return {
        **json.loads(json.dumps(event), parse_constant=str),
        "title": lines[0],
        "message": message,
        "text": message.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"),
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "content": f"```\n{fenced}\n```",
        "allowed_mentions": {"parse": []},
        "flags": _NO_PREVIEWS,
    }


def _ended(batch: Batch, ends: tally.Tally, event: Event, headline: str) -> List[str]:
    counts = {state: ends["counts"].get(state, 0) for state in ENDED}
    event.update(total=batch.request["count"], counts=counts, stopped_early=ends["early"], best=None)
    shown = [*{**counts, "stopped": counts["stopped"] - ends["early"]}.items(), ("stopped early", ends["early"])]
    is_sweep, metric = batch.request["is_sweep"], batch.request["metric"]
    lines = [f"{headline}: " + ", ".join(f"{count:,} " * is_sweep + state for state, count in shown if count)]
    if ends["best"] and metric:
        loss, job = ends["best"]
        value = -loss if metric["goal"] == "maximize" else loss
        row = batch.ledger.rows.get(job)
        params = (row.get("params") if row else None) or plan.values(batch.request, job)
        event["best"] = {"id": batch.job_id(job), "metric": metric["name"], "value": value, "params": params}
        values = " ".join(f"{name}={one}" for name, one in params.items())
        lines.append(f"Best: {batch.job_id(job)}, with {metric['name']} {value:.6g}" + f" at {values}" * bool(values))
    return lines


def _failed(batch: Batch, row: Row, event: Event, work: str) -> List[str]:
    why, job = postmortem.explain_end(batch, row), batch.job_id(row["job"])
    event.update(host=row.get("host", event["host"]), job=job, state=row["state"], exit_code=row.get("exit_code"))
    event.update(cause=why["cause"], summary=why["summary"], fix=why["fix"])
    subject = f"{job}, of {work}," if batch.request["is_sweep"] else work
    place = f" on {row.get('node', row['host'])}" if "host" in row else ""
    headline = f"{subject} {'was lost' if row['state'] == 'lost' else 'has failed'}{place}"
    return [headline, f"{why['cause']}: {why['summary']}", why["fix"] and f"Fix: {why['fix']}"]


def _stalled(batch: Batch, row: Row, turn: int, event: Event) -> List[str]:
    """A row of a later turn is that of its next attempt."""
    why = postmortem.explain_stall(batch, row["job"], row["attempt"] - (row["turn"] > turn))
    job = batch.job_id(row["job"])
    event.update(job=job, summary=why["summary"], rank=why["rank"], is_ended=batch.request["guard"]["fails_on_stall"])
    after = "ct has ended it" if event["is_ended"] else f"It goes on holding its GPUs. `ct stop {job}` ends it"
    return [f"{_line(batch.request['name'], 100)} ({job}) has stalled", why["summary"], f"{after}. See `ct why {job}`"]


def _line(text: str, width: int = _WIDTH) -> str:
    text = "".join(one if one.isprintable() else " " for one in text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."
