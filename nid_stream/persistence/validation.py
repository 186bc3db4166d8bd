"""A node of a saved tree, with the checks that each package applies to its own arrays.

Kernels do not check the dtypes, shapes or indices of their arrays, and checksums show only that a
file is unchanged. Every saved array therefore has a check, and a test fails for one without.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

KeyPath = tuple[str | int, ...]

MAX_COUNT = 2**53
"""Far above any real count, and far below where a kernel's integers overflow."""


@dataclasses.dataclass(frozen=True)
class StateNode:
    """A value in a saved tree. A failed check raises a `ValueError` that names its key path.

    Attributes
    ----------
    checked_paths : the paths of the arrays that have passed, shared by all nodes of one tree
    """

    value: Any
    path: KeyPath = ()
    checked_paths: set[KeyPath] = dataclasses.field(default_factory=set)

    def __getitem__(self, key: str | int) -> StateNode:
        return StateNode(self.value[key], (*self.path, key), self.checked_paths)

    def __iter__(self) -> Iterator[StateNode]:
        return map(self.__getitem__, range(self.check_list()))

    def __bool__(self) -> bool:
        return bool(self.value)

    def require(self, condition: Any, message: str) -> None:
        """Raise `ValueError` with `message` unless `condition` holds."""
        if not condition:
            raise ValueError(f"{'.'.join(map(str, self.path))} {message}")

    def check_list(self, expected: int | None = None, item_type: type = object) -> int:
        """Check a list's length and item type, and return the length."""
        self.require(isinstance(self.value, list | tuple), "is not a list")
        self.require(expected in (None, len(self.value)), "has the wrong length")
        item_types = set(map(type, self.value))
        self.require(
            all(issubclass(actual_type, item_type) for actual_type in item_types),
            "has the wrong type",
        )
        return len(self.value)

    def check_count(self, max_value: int = MAX_COUNT) -> int:
        """Check and return an integer from 0 to `max_value`."""
        self.require(type(self.value) is int and 0 <= self.value <= max_value, "is out of range")
        return int(self.value)

    def check_nonnegative(self) -> None:
        """Check a finite number that is not negative."""
        is_number = isinstance(self.value, int | float)
        self.require(is_number and 0 <= self.value < math.inf, "is out of range")

    def check_array(self, dtype: Any, *shape: int | None) -> np.ndarray:
        """Check an array's type and shape. A dimension of None may have any size."""
        array = self.value
        self.require(isinstance(array, np.ndarray) and array.dtype == dtype, "has the wrong type")
        has_shape = all(
            size in (None, actual_size)
            for size, actual_size in zip(shape, array.shape, strict=False)
        )
        self.require(has_shape and array.ndim == len(shape), "has the wrong shape")
        self.checked_paths.add(self.path)
        return np.asarray(array)

    def check_range(self, low: float, high: float) -> None:
        """Check that all values of an array are in the half-open range [`low`, `high`)."""
        values = self.value
        is_in_range = not values.size or (low <= values.min().item() and values.max().item() < high)
        self.require(is_in_range, "has a value out of range")

    def check_indices(self, dtype: Any, *shape: int | None, below: int, low: int = 0) -> np.ndarray:
        """Check and return an array of indices in the half-open range [`low`, `below`)."""
        array = self.check_array(dtype, *shape)
        self.check_range(low, below)
        return array

    def check_nonnegative_array(self, dtype: Any, *shape: int | None) -> np.ndarray:
        """Check an array of finite numbers that are not negative."""
        array = self.check_array(dtype, *shape)
        self.check_range(0, math.inf)
        return array

    def check_finite_array(self, dtype: Any, *shape: int | None) -> np.ndarray:
        """Check an array of finite numbers."""
        array = self.check_array(dtype, *shape)
        self.require(np.isfinite(array).all(), "has a value that is not finite")
        return array

    def check_documents(self, n_words: int) -> int:
        """Check a list that begins with the arrays of `Documents`. Return the document count."""
        n_entries = len(self[1].check_indices(np.int32, None, below=n_words))
        self[2].check_nonnegative_array(np.float32, n_entries)
        indptr = self[0].check_indices(np.int64, None, below=n_entries + 1)
        covers_entries = len(indptr) and indptr[0] == 0 and indptr[-1] == n_entries
        self[0].require(
            covers_entries and (np.diff(indptr) >= 0).all(), "is not a valid indptr array"
        )
        return len(indptr) - 1
