"""Takes actions, observations and rewards in whatever form users give them, for kernels that check nothing."""

import numpy as np

from mtkernel import checks


def copy_into(buffer: np.ndarray, name: str, values: object) -> None:
    """Fill a kernel's buffer from user input of the same shape. An integer buffer takes no fractions."""
    array = values if type(values) is np.ndarray else checks.rectangular(name, values)
    if array.shape != buffer.shape and not array.size == buffer.size == 1:
        raise ValueError(f"{name} must have shape {buffer.shape}, not {array.shape}.")
    if array.dtype is not buffer.dtype and array.dtype.kind not in "iub":
        if array.dtype.kind != "f":
            raise ValueError(f"{name} must be given in numbers, not {values!r}.")
        if buffer.dtype.kind == "i" and not ((array == np.floor(array)) & (abs(array) < np.float64(2**62))).all():
            raise ValueError(f"{name} must be given in whole numbers, not {values!r}.")
    buffer[...] = array


def as_buffer(buffer: np.ndarray, name: str, values: object) -> np.ndarray:
    """The values themselves if a kernel can read them in the buffer's place, or else the filled buffer."""
    if (
        type(values) is np.ndarray
        and values.dtype is buffer.dtype
        and values.shape == buffer.shape
        and values.flags.carray
    ):
        return values
    copy_into(buffer, name, values)
    return buffer


def as_index(name: str, value: object, count: int) -> int:
    """One of 0, ..., count - 1, from any integer or from an array or list that holds one."""
    if type(value) is not int:
        if isinstance(value, np.integer):
            value = int(value)
        else:
            buffer = np.empty((), np.int64)
            copy_into(buffer, name, value)
            value = int(buffer)
    if not 0 <= value < count:
        raise ValueError(f"{name} must be from 0 to {count - 1}, not {value}.")
    return value
