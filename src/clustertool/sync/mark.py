"""The file at the top of a folder that `fetch` filled. It says whose files are there, and which were verified."""

import os

from ..host.state import records
from ..host.system.shapes import Annotated, Dict, List, TypedDict, Unchecked

FETCH_MARK = ".ct-fetched"

Facts = list[int | None]  # The host's size, mtime and ctime, and then the size and mtime here.


class Mark(TypedDict):
    id: str | None
    files: Annotated[Dict[str, Unchecked[Facts]], dict]
    marks: Annotated[List[str], list]  # The fingerprints of the jobs that came whole.


def read_mark(folder: str) -> Mark:
    """Without one, nothing there counts as fetched."""
    return records.read_cache(os.path.join(folder, FETCH_MARK), Mark) or Mark(id=None, files={}, marks=[])
