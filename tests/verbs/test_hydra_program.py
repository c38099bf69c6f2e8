"""`ct sweep` with a real Hydra program."""

import json
import sys

import pytest

pytest.importorskip("hydra")

PROGRAM = """import json, hydra, omegaconf
@hydra.main(version_base=None, config_path="conf", config_name="main")
def main(cfg):
    print(json.dumps(omegaconf.OmegaConf.to_container(cfg, resolve=True)))
main()
"""
AS_WRITTEN = {
    **{"none": None, "comma": "a,b", "equals": "x=1", "empty": "", "spaces": " a b ", "quotes": 'it\'s "so"'},
    **{"slashes": "\\\\host\\a\\", "accents": "café 😀", "zeros": "007", "small": 1e-05, "flag": False},
    **{"items": [1, None, "2", "true", "a\\b", [0.5]], "table": {"a b": {"c": "x,y"}}},
}
IN_HYDRAS_SYNTAX = {
    "quoted": ("'3.10'", "3.10"),
    "listed": ("[1,2]", [1, 2]),
    "nothing": ("null", None),
    "linked": ("${oc.env:PLACE},${comma}", "here,a,b"),
}


@pytest.mark.parametrize("macro", ["args_hydra", "args_append_hydra", "args_override_hydra"])
def test_a_hydra_program_gets_the_values_that_were_meant(local, macro):
    written = AS_WRITTEN | {name: text for name, (text, _) in IN_HYDRAS_SYNTAX.items()}
    meant = AS_WRITTEN | {name: value for name, (_, value) in IN_HYDRAS_SYNTAX.items()}
    meant |= {"large": float("inf"), "net": {"depth": 2, "norm": None, "kept": 1}}
    config = {"net": {"depth": 0, "norm": "batch", "kept": 1}}
    if macro == "args_hydra":  # The only one that can choose from a config group.
        config |= dict.fromkeys([*written, "large"], 0) | {"defaults": ["_self_", {"db": "a"}]}
        written, meant = written | {"db": "b"}, meant | {"db": {"name": "b"}}
    for name in "ab":
        local.write(f"conf/db/{name}.yaml", f"name: {name}")
    local.write("conf/main.yaml", json.dumps(config))
    local.write("train.py", PROGRAM)
    local.write(
        "s.yaml",
        f"program: train.py\nmethod: grid\ncommand: ['${{interpreter}}', '${{program}}', '${{{macro}}}']\nparameters:\n"
        "  large: {value: .inf}\n  net: {parameters: {depth: {value: 2}, norm: {value: null}}}\n"
        + "".join(f"  {name}: {json.dumps({'value': value})}\n" for name, value in written.items()),
    )
    local.configure(python=sys.executable)
    sweep = local.ct("sweep", "s.yaml", "--env", "PLACE=here", "--wait").stdout.split()[0]
    assert json.loads(local.ct("logs", f"{sweep}.1").stdout) == meant
