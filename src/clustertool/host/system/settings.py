"""What the config says of one host, as the laptop sends it."""

from .shapes import Annotated, Dict, List, Literal, NotRequired, Optional, TypedDict


class Container(TypedDict):
    """An image as one host has it. `mounts` are the config's further folders."""

    runtime: Literal["apptainer", "singularity", "podman", "docker", "pyxis"]
    image: str
    mounts: List[str]


class Settings(TypedDict):
    path: List[str]
    modules: List[str]
    account: Optional[str]
    envs: Optional[str]
    prefix_command: Optional[str]
    commands: Dict[str, str]
    python: Optional[str]
    prepare: Optional[str]
    blacklist: List[int]
    only_gpus: Optional[List[int]]
    free_memory_mib: float
    query_timeout: float
    ignored_processes: Annotated[List[str], list]
    max_gpus: Annotated[Optional[int], None]
    container: Annotated[Optional[Container], None]
    drained: NotRequired[List[int]]  # The host adds these GPUs. That is not stored.
    sampling: NotRequired[Literal["load", "apps"]]  # Nor is this: what a look at running jobs' GPUs is for.
