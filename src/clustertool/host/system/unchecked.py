"""`Unchecked[X]` is X to the type checker, and anything to `shapes.check`.

It is for the items of a record that may have 100,000, where a look at each would delay every job.
"""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from .shapes import Annotated, Shaped

if TYPE_CHECKING:
    Unchecked = Annotated[Shaped, "unchecked"]
else:
    Unchecked = defaultdict(lambda: Any)
