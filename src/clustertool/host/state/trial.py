"""The files in a trial's home that tell its values."""

import json
import math
import os
from typing import Any

from . import records
from .schema import Command, Trial, Values

RECORD, JSON, YAML = FILES = "trial.json", "params.json", "params.yaml"


def read(home: str) -> Trial:
    return records.read_cache(os.path.join(home, RECORD), Trial) or {}


def write_values(home: str, command: Command, params: Values) -> None:
    os.makedirs(home, exist_ok=True)
    if "${args_json_file}" in command.get("template", []):
        with open(os.path.join(home, JSON), "w") as file:
            json.dump(params, file)
    with open(os.path.join(home, YAML), "w") as file:
        file.write(as_yaml({name: {"value": value} for name, value in params.items()}) + "\n")


def as_yaml(value: Any) -> str:
    """JSON will not do: to the wandb client, 3e-05 is text, and an emoji's two escapes are two characters."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"? {as_yaml(name)} : {as_yaml(one)}" for name, one in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    if isinstance(value, str):
        return (
            '"'
            + "".join(one if " " <= one <= "~" and one not in '"\\' else f"\\U{ord(one):08x}" for one in value)
            + '"'
        )
    if isinstance(value, float):
        return f"{value:.17e}" if math.isfinite(value) else str(value).replace("inf", ".inf").replace("nan", ".nan")
    return json.dumps(value)
