"""The host's functions, as the laptop names them: `session.call(calls.control.stop, ...)`.

The type checker and an editor see the functions themselves. At run time each is just its name, so none is imported.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..host.calls import amending as amending
    from ..host.calls import attaching as attaching
    from ..host.calls import cleanup as cleanup
    from ..host.calls import control as control
    from ..host.calls import curves as curves
    from ..host.calls import files as files
    from ..host.calls import gangs as gangs
    from ..host.calls import gathering as gathering
    from ..host.calls import hardware as hardware
    from ..host.calls import health as health
    from ..host.calls import insight as insight
    from ..host.calls import intake as intake
    from ..host.calls import learning as learning
    from ..host.calls import mirror as mirror
    from ..host.calls import moves as moves
    from ..host.calls import origin as origin
    from ..host.calls import outputs as outputs
    from ..host.calls import phantoms as phantoms
    from ..host.calls import report as report
    from ..host.calls import retrying as retrying
    from ..host.calls import slurm as slurm
    from ..host.calls import software as software
    from ..host.calls import steering as steering
    from ..host.calls import tools as tools
    from ..host.calls import wandb_runs as wandb_runs
else:

    class _Module(str):
        def __getattribute__(self, function: str) -> str:
            return self + "." + function

    def __getattr__(module: str) -> _Module:
        if module.startswith("_"):
            raise AttributeError(module)
        return _Module(module)
