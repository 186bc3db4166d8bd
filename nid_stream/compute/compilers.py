"""Numba compiler pipelines that skip steps our kernels do not need, to shorten the first run."""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags


class _FastComparisonFlags(Flags):
    """Flags with a fast `__eq__`, since Numba compares them for each operator that it types."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _FastComparisonFlags) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return 0


class _SubroutineLibrary(JITCodeLibrary):
    """Emits no machine code, since each kernel links and optimises its own copy."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    """The `pipeline_class` of kernels."""

    state: Any

    def compile_extra(self, function: Any) -> Any:
        self.state.flags = _FastComparisonFlags(self.state.flags)
        return super().compile_extra(function)


class SubroutineCompiler(KernelCompiler):
    """The `pipeline_class` of functions that only kernels call."""

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.flags.no_compile = True
        self.state.library = _SubroutineLibrary(context.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        # Numba needs a unique built-in as the key for the compiled code.
        entry_point = object().__reduce__
        context.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)
