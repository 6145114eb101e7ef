"""Asks the processor for an array's entry some time before a kernel needs it, so that it need not wait for memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload


def prefetch(row: np.ndarray, place: int) -> None:
    """Begin to fetch an entry of a vector. It changes no result."""


@intrinsic
def _compiled_prefetch(typing_context: Any, row: types.Array, place: types.Integer) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        header = context.make_array(row)(context, builder, arguments[0])
        address = builder.bitcast(
            cgutils.get_item_pointer(context, builder, row, header, arguments[1:]), cgutils.voidptr_t
        )
        # These ask for data that will be read, in every level of the cache.
        given = [address, *map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), given)

    return types.none(row, types.intp), generate


overload(prefetch, inline="always", strict=False)(lambda row, place: lambda row, place: _compiled_prefetch(row, place))
