"""Type aliases used across the package."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.integer]
type Mask = NDArray[np.bool_]
type Label = str | int | float | bool
type Seed = int | np.random.Generator | None
