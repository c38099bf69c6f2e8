"""What the config says of one host, as the laptop sends it."""

from .shapes import Annotated, Dict, List, NotRequired, Optional, TypedDict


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
    max_gpus: Annotated[Optional[int], None]
    drained: NotRequired[List[int]]  # The host adds these GPUs. That is not stored.
