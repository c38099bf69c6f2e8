"""Where notifications go."""

from typing import cast

from ..errors import UsageError
from ..host.state.schema import Notify
from .load import Config


def channels(config: Config) -> Notify:
    """An empty value turns off what an earlier file has set."""
    keys = config.values.get("notify", {})
    return cast(Notify, {name: value for name, value in keys.items() if isinstance(value, str) and value.strip()})


def require(config: Config, asker: str = "--notify") -> Notify:
    if found := channels(config):
        return found
    fix = 'Add "notify": {"url": "https://..."} to ~/.cluster.json, or "command" or "email" in place of "url"'
    raise UsageError(f"{asker} has nowhere to send to. {fix}")
