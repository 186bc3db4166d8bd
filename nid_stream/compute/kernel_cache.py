"""Numba's disk cache, extended to invalidate a kernel when any of its dependencies changes.

Numba checks only the file that defines a kernel, although the functions that the kernel calls and
the constants that it reads are compiled into it, wherever they are defined.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    InTreeCacheLocator,
    UserProvidedCacheLocator,
)
from numba.core.runtime import rtsys

from nid_stream.compute import compilers, precompilation

_CONSTANT_TYPES = (int, float, str, bytes, tuple, np.generic, np.ndarray)


class _ReadOnlyLocatorMixin:
    """Accepts a read-only directory, where a container image may hold compiled kernels."""

    def ensure_cache_path(self) -> None:
        pass


class _ReadOnlyUserProvidedLocator(_ReadOnlyLocatorMixin, UserProvidedCacheLocator):
    pass


class _ReadOnlyInTreeLocator(_ReadOnlyLocatorMixin, InTreeCacheLocator):
    pass


class _KernelCacheImpl(CompileResultCacheImpl):
    _locator_classes = [  # noqa: RUF012
        *CompileResultCacheImpl._locator_classes,
        _ReadOnlyUserProvidedLocator,
        _ReadOnlyInTreeLocator,
    ]


class KernelCache(FunctionCache):
    """A function cache that also works read-only, by recompiling on every miss."""

    _impl_class = _KernelCacheImpl

    def __init__(self, function: Any, options: str) -> None:
        super().__init__(function)
        self._function, self._options = function, options

    @property
    def is_writable(self) -> bool:
        """Whether newly compiled kernels can be saved."""
        return not isinstance(self._impl.locator, _ReadOnlyLocatorMixin)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        digest = hashlib.sha256(b"".join(_iter_dependencies(self._function, set()))).hexdigest()
        compiler_digest = _compute_file_digest(compilers.__file__)
        return (*super()._index_key(signature, codegen), self._options, compiler_digest, digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's implementation first imports all its compilation targets, including SciPy's linear
        # algebra. Compiled code needs only the memory runtime.
        rtsys.initialize(context)
        try:
            compile_result = self._load_overload(signature, context)
            if compile_result is None and self.is_writable:
                precompilation.handle_cache_miss(self._function.__module__)
                compile_result = self._load_overload(signature, context)
        except Exception:  # Unpickling raises any type, as for a class that an upgrade renamed.
            with contextlib.suppress(OSError):
                self.flush()
            return None
        return compile_result

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        # On a full disk, or a read-only one whose index cannot be read, the kernel still runs.
        with contextlib.suppress(Exception):
            super().save_overload(signature, compile_result)


def _iter_dependencies(function: FunctionType, visited: set[FunctionType]) -> Iterator[bytes]:
    """Yield the source digests of `function` and its callees, and the constants they read."""

    def is_same_package(module: str) -> bool:
        return module.partition(".")[0] == function.__module__.partition(".")[0]

    visited.add(function)
    yield _compute_file_digest(function.__code__.co_filename)
    names = sorted(_collect_names(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    for module in filter(inspect.ismodule, values.copy()):
        if is_same_package(module.__name__):
            values += [vars(module).get(name) for name in names]
    for value in values:
        callee = inspect.unwrap(value) if callable(value) else None
        if isinstance(value, _CONSTANT_TYPES):
            yield pickle.dumps(value)
        elif (
            inspect.isfunction(callee)
            and callee not in visited
            and is_same_package(callee.__module__)
        ):
            yield from _iter_dependencies(callee, visited)


def _collect_names(code: CodeType) -> set[str]:
    nested_names = (
        _collect_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)
    )
    return set(code.co_names).union(*nested_names)


@functools.cache
def _compute_file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()
