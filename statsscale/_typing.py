"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.intp]

# statsmodels ships no types.
Model: TypeAlias = Any
Results: TypeAlias = Any
