"""Byte-parallel and bit operations for kernels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from nid_stream.compute.jit import inlined
from nid_stream.compute.simd import intrinsic

BYTE_LOW_BITS = np.uint64(0x0101010101010101)

count_trailing_zeros: Any = trailing_zeros
"""`count_trailing_zeros(value)`: the index of the lowest set bit, or the bit width for 0."""


@intrinsic
def load_uint64(typing_context: Any, array: Any, offset: Any) -> Any:
    """Load 8 bytes at `offset` of a uint8 `array` as a little-endian uint64.

    There is no bounds check.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return (types.uint64(array, types.intp), generate_code) if array.is_c_contig else None


@inlined
def find_next_flag(flags: np.ndarray, flag: int, start: int) -> int:
    """Return the first index from `start` at which uint8 `flags` has `flag`, or its length."""
    flag_mask = np.uint64(flag) * BYTE_LOW_BITS
    while start + 8 <= len(flags):
        matches = load_uint64(flags, start) & flag_mask
        if matches:
            return start + (np.int64(count_trailing_zeros(matches)) >> 3)  # type: ignore[return-value]
        start += 8
    while start < len(flags) and not flags[start] & flag:
        start += 1
    return start
