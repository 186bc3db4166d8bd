"""Decorators that compile kernels with Numba, cache them on disk and release the GIL."""

import functools
import logging
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event
from numba.core.types import unliteral

from nid_stream.compute.compilers import KernelCompiler, SubroutineCompiler
from nid_stream.compute.kernel_cache import KernelCache

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "afn"}
_JIT_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": _FAST_MATH_FLAGS,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # The C entry point is unused and slows compilation.
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, and cache beside the source or else in the user's cache directory."""
    return _compile_cached_kernel(function, _JIT_OPTIONS)


def in_place_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel without reference counting. It must not create or return arrays.

    Such a kernel compiles faster, and runs faster if it takes many slices.
    """
    return _compile_cached_kernel(function, _JIT_OPTIONS | {"_nrt": False})


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call, without an entry point for Python."""
    return _compile_subroutine(function, _JIT_OPTIONS)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small subroutine that is inlined at every call site."""
    return _compile_subroutine(function, _JIT_OPTIONS | {"forceinline": True})


def _compile_subroutine[Function: Callable[..., Any]](
    function: Function, options: dict[str, Any]
) -> Function:
    options = options | {"no_cpython_wrapper": True}
    dispatcher: Any = numba.njit(pipeline_class=SubroutineCompiler, **options)(function)
    # Otherwise Numba compiles another specialisation for each literal argument type.
    get_call_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda argument_types, keyword_types: get_call_template(
        [*map(unliteral, argument_types)], keyword_types
    )
    return cast(Function, dispatcher)


def _compile_cached_kernel[Function: Callable[..., Any]](
    function: Function, options: dict[str, Any]
) -> Function:
    dispatcher: Any = numba.njit(pipeline_class=KernelCompiler, **options)(function)
    dispatcher._cache = KernelCache(
        function, repr(_JIT_OPTIONS | {"fastmath": sorted(_FAST_MATH_FLAGS)})
    )
    return cast(Function, dispatcher)


@functools.cache
def _log_compilation_once(is_cache_writable: bool) -> None:
    logging.getLogger("nid_stream").warning(
        "Compiling numerical kernels. This happens %s.",
        "once for an installation"
        if is_cache_writable
        else "at every start until NUMBA_CACHE_DIR names a writable directory",
    )


class _CompilationListener(event.Listener):
    def on_start(self, compile_event: event.Event) -> None:
        cache = getattr(compile_event.data["dispatcher"], "_cache", None)
        if isinstance(cache, KernelCache):
            _log_compilation_once(cache.is_writable)

    def on_end(self, compile_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())
