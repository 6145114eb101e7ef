"""Takes one row of a whole NamedTuple of arrays, in compiled code too."""

import operator
from typing import Any

from numba import types
from numba.extending import intrinsic, overload


def row(stacked: Any, copy: int) -> Any:
    """A NamedTuple in which each array and number has a leading axis, at one place of that axis."""
    if isinstance(stacked, tuple):
        return type(stacked)(*(row(part, copy) for part in stacked))
    return None if stacked is None else stacked[copy]


def _row_type(stacked: types.Type) -> types.Type:
    if isinstance(stacked, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_row_type(part) for part in stacked], stacked.instance_class)
    if stacked is types.none:
        return stacked
    return stacked.dtype if stacked.ndim == 1 else stacked.copy(ndim=stacked.ndim - 1)


@intrinsic
def _compiled_row(typing_context: Any, stacked: types.Type, copy: types.Type) -> Any:
    """Numba has no loop that builds a NamedTuple, so `row` is spelt out for the compiler."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def part_row(kind: types.Type, value: Any) -> Any:
            if isinstance(kind, types.BaseNamedTuple):
                parts = [part_row(part, builder.extract_value(value, place)) for place, part in enumerate(kind)]
                return context.make_tuple(builder, _row_type(kind), parts)
            if kind is types.none:
                return value
            return context.get_function(operator.getitem, _row_type(kind)(kind, copy))(builder, (value, arguments[1]))

        return part_row(stacked, arguments[0])

    return _row_type(stacked)(stacked, copy), generate


overload(row, inline="always", strict=False)(lambda stacked, copy: lambda stacked, copy: _compiled_row(stacked, copy))
