"""Roll back a change that spans several objects, if it raises."""

from collections.abc import Callable
from typing import Any, Self


class UndoLog:
    """A context manager that restores the saved values, newest first, if its block raises.

    >>> import contextlib, types
    >>> counter = types.SimpleNamespace(count=1)
    >>> with contextlib.suppress(ZeroDivisionError), UndoLog() as undo_log:
    ...     undo_log.save_attributes(counter)
    ...     counter.count = 0
    ...     1 / counter.count
    >>> counter.count
    1
    """

    def __init__(self) -> None:
        self._undo_functions: list[Callable[[], None]] = []

    def save_attributes(self, owner: object) -> None:
        """Save the attribute bindings of `owner`. In-place changes to values are not undone."""
        attributes = dict(vars(owner))
        self._undo_functions.append(lambda: vars(owner).update(attributes))

    def save_contents(self, container: Any) -> None:
        """Save a copy of the items of `container`, which is a list or an array."""
        items = container.copy()
        self._undo_functions.append(lambda: container.__setitem__(slice(None), items))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        while error_type and self._undo_functions:
            self._undo_functions.pop()()
