"""Integer casts for kernels. As Python they give a plain int, whose sums and products widen as Numba's do."""

from numba.core import types


def unsigned(index: int) -> int:
    """An index below 2³², for which an array access needs no test for a negative one."""
    return int(index)


def signed(number: int) -> int:
    """Any integer as one of 64 bits. A kernel is compiled once for each type of number that it is given."""
    return int(number)


CASTS: dict[object, types.Type] = {unsigned: types.uint32, signed: types.int64}
