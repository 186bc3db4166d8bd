"""A SIMD vector type of 16 float32 lanes for kernels.

Rows have a few dozen elements, too few for LLVM's loop vectoriser to be effective. LLVM maps the
lanes onto the processor's registers. Vectors support `+ - * /`. There are no bounds checks: rows
must be padded to a multiple of `LANES`, as by `pad_matrix`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as typed_intrinsic
from numba.extending import models, overload, register_model

LANES = 16
MAX_WIDTH = 1024

intrinsic: Callable[[Any], Callable[..., Any]] = typed_intrinsic

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_LLVM_INT32 = ir.IntType(32)
_FAST_MATH_FLAGS = ("contract", "nsz")
_SCRATCH_POINTER = types.CPointer(types.float32)


def compute_padded_width(column_count: int) -> int:
    """Round `column_count` up to a positive multiple of `LANES`."""
    return max(1, -(-column_count // LANES)) * LANES


def validate_width(matrix: np.ndarray) -> None:
    """Raise `ValueError` if the rows of `matrix` would not fit in a scratch row."""
    if matrix.shape[1] > MAX_WIDTH:
        raise ValueError(f"matrix width must be at most {MAX_WIDTH}, not {matrix.shape[1]}")


def allocate_matrix(row_count: int, column_count: int) -> np.ndarray:
    """Return an uninitialised float32 matrix with padded rows aligned to 64-byte cache lines."""
    width = compute_padded_width(column_count)
    size = row_count * width
    buffer = np.empty(size + LANES, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(row_count, width)


def reuse_or_allocate(matrix: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
    """Return `matrix` if it has the padded shape, or else allocate a new one.

    Page faults on fresh memory cost more than the kernel that fills it.
    """
    if matrix.shape == (row_count, compute_padded_width(column_count)):
        return matrix
    return allocate_matrix(row_count, column_count)


def pad_matrix(matrix: np.ndarray, min_columns: int = 0) -> np.ndarray:
    """Copy `matrix` into the padded layout, zero-filled to at least `min_columns`."""
    row_count, column_count = matrix.shape
    result = allocate_matrix(row_count, max(column_count, min_columns))
    result[:, :column_count] = matrix
    result[:, column_count:] = 0
    return result


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


_vector_type = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, frontend_type: Any) -> None:
        super().__init__(manager, frontend_type, _LLVM_VECTOR)


def _is_float32(array: Any) -> bool:
    if isinstance(array, types.Array):
        return array.dtype == types.float32 and array.layout == "C"
    return bool(array == _SCRATCH_POINTER)


def _emit_vector_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = arguments[0]
    if signature.args[0] != _SCRATCH_POINTER:
        data = context.make_array(signature.args[0])(context, builder, data).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _LLVM_VECTOR.as_pointer())


def _build_mask(lanes: list[int]) -> Any:
    return ir.VectorType(_LLVM_INT32, len(lanes))(lanes)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _build_mask(lanes))


@intrinsic
def load(typing_context: Any, array: Any, offset: Any) -> Any:
    """Load a vector from the flat `offset` of a contiguous float32 `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_vector_address(context, builder, signature, arguments), align=4)

    return (_vector_type(array, types.intp), generate_code) if _is_float32(array) else None


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store `vector` at the flat `offset` of a contiguous float32 `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _emit_vector_address(context, builder, signature, arguments)
        builder.store(arguments[2], address, align=4)

    if not _is_float32(array):
        return None
    return types.none(array, types.intp, _vector_type), generate_code


def _emit_four_loads(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    array, offset, size = arguments
    data = context.make_array(signature.args[0])(context, builder, array).data
    first, steps = builder.gep(data, [offset]), [size.type(step) for step in range(4)]
    steps = [builder.select(builder.icmp_signed("<", step, size), step, steps[0]) for step in steps]
    return [builder.load(builder.gep(first, [step])) for step in steps]


@intrinsic
def load_four(typing_context: Any, array: Any, offset: Any, size: Any) -> Any:
    """Load `size` consecutive items as a 4-tuple, padded with copies of the first."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = _emit_four_loads(context, builder, signature, arguments)
        return context.make_tuple(builder, signature.return_type, items)

    tuple_type = types.UniTuple(array.dtype, 4)
    return (tuple_type(array, types.intp, types.intp), generate_code) if array.is_c_contig else None


@intrinsic
def load_quarters(typing_context: Any, array: Any, offset: Any, size: Any) -> Any:
    """Load `size` (at most 4) consecutive floats into four lanes each. Other lanes are zero."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        quarter_indices = [lane // 4 for lane in range(LANES)]
        vector = ir.VectorType(ir.FloatType(), 4)(ir.Undefined)
        for index, item in enumerate(_emit_four_loads(context, builder, signature, arguments)):
            vector = builder.insert_element(vector, item, _LLVM_INT32(index))
        size = builder.trunc(arguments[2], _LLVM_INT32)
        size_vector = builder.insert_element(_build_mask([0]), size, _LLVM_INT32(0))
        sizes = _shuffle(builder, size_vector, [0] * LANES)
        is_valid = builder.icmp_signed("<", _build_mask(quarter_indices), sizes)
        return builder.select(
            is_valid, _shuffle(builder, vector, quarter_indices), _LLVM_VECTOR([0.0] * LANES)
        )

    if not _is_float32(array):
        return None
    return _vector_type(array, types.intp, types.intp), generate_code


@intrinsic
def allocate_scratch(typing_context: Any) -> Any:
    """Allocate an uninitialised stack row of `MAX_WIDTH` floats for `load` and `store`.

    It is valid only in the calling function. If the width used is a constant, it stays in
    registers, so the hottest kernels branch on the common widths and call one inlined function from
    each branch.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = cgutils.alloca_once(builder, ir.FloatType(), size=MAX_WIDTH)
        row.align = 64
        return row

    return _SCRATCH_POINTER(), generate_code


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Prefetch the cache line at the flat `offset` of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            _emit_vector_address(context, builder, signature, arguments), cgutils.voidptr_t
        )
        function_type = ir.FunctionType(
            ir.VoidType(), [cgutils.voidptr_t, _LLVM_INT32, _LLVM_INT32, _LLVM_INT32]
        )
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, _LLVM_INT32(0), _LLVM_INT32(3), _LLVM_INT32(1)])

    return types.none(array, types.intp), generate_code


@intrinsic
def splat(typing_context: Any, value: Any) -> Any:
    """Broadcast `value` to all lanes."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_LLVM_VECTOR(ir.Undefined), arguments[0], _LLVM_INT32(0))
        return _shuffle(builder, first, [0] * LANES)

    return _vector_type(types.float32), generate_code


@intrinsic
def sum_lanes(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, size = arguments[0], LANES
        while size > 1:
            size //= 2
            low = _shuffle(builder, value, list(range(size)))
            value = builder.fadd(low, _shuffle(builder, value, list(range(size, 2 * size))))
        return builder.extract_element(value, _LLVM_INT32(0))

    return types.float32(_vector_type), generate_code


@intrinsic
def sum_lanes_of_four(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return a vector whose quarters hold the lane sums of `a`, `b`, `c` and `d`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add_halves(left: Any, right: Any, step: int) -> Any:
            low = [lane for lane in range(2 * LANES) if not lane & step]
            halves = (_build_mask([lane + shift for lane in low]) for shift in (0, step))
            return builder.fadd(*(builder.shuffle_vector(left, right, half) for half in halves))

        a, b, c, d = arguments
        value = add_halves(add_halves(a, b, 8), add_halves(c, d, 8), 4)
        for step in (2, 1):
            swapped = _shuffle(builder, value, [lane ^ step for lane in range(LANES)])
            value = builder.fadd(value, swapped)
        return value

    return _vector_type(_vector_type, _vector_type, _vector_type, _vector_type), generate_code


@intrinsic
def splat_quarters(typing_context: Any, vector: Any) -> Any:
    """Return four vectors, each broadcasting the value in one quarter of `vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = [_shuffle(builder, arguments[0], [lane] * LANES) for lane in range(0, LANES, 4)]
        return context.make_tuple(builder, signature.return_type, items)

    return types.UniTuple(_vector_type, 4)(_vector_type), generate_code


@intrinsic
def compute_maximum(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the lane-wise maximum of `left` and `right`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _vector_type(_vector_type, _vector_type), generate_code


def _define_operator(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply_operator(typing_context: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FAST_MATH_FLAGS)

        return _vector_type(_vector_type, _vector_type), generate_code

    @overload(python_operator)
    def _(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if left == right == _vector_type:
            return lambda left, right: apply_operator(left, right)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
