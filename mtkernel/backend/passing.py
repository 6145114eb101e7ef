"""How states are handed to kernels, so that the code for it stays short.

A state can hold hundreds of pointers and sizes. Numba would take it apart for each call, and put it together again in
the callee. LLVM undoes most of that, but slowly.
"""

from typing import Any

from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils, types
from numba.core.datamodel import models, register_default
from numba.core.pythonapi import NativeValue, unbox
from numba.core.types.containers import BaseTuple
from numba.core.types.misc import NoneType

COMPOUND = BaseTuple, types.Array
SCALAR = types.Number, types.Boolean


class _Passed(types.Type):
    """An argument of type `inner`, which is handed over in another way than Numba's."""

    def __init__(self, inner: types.Type) -> None:
        super().__init__(f"{type(self).__name__}({inner})")
        self.inner = inner

    @property
    def key(self) -> types.Type:
        return self.inner


class _Whole(_Passed):
    """It is passed as one LLVM value."""


class _InMemory(_Passed):
    """It is read from Python straight into memory, and passed as an address."""


def between_kernels(kind: types.Type) -> types.Type:
    """The type under which an inlined kernel takes this argument."""
    return _Whole(kind) if isinstance(kind, COMPOUND) else kind


def from_python(kind: types.Type) -> types.Type:
    """The type under which a kernel that counts no references takes this argument from Python."""
    return _InMemory(kind) if isinstance(kind, COMPOUND) and _is_plain(kind) else kind


def _is_plain(kind: Any) -> bool:
    if isinstance(kind, BaseTuple):
        return all(map(_is_plain, kind))
    return type(kind) is types.Array or isinstance(kind, (*SCALAR, NoneType))


@register_default(_Whole)
class _WholeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, whole: _Whole) -> None:
        super().__init__(manager, whole, manager[whole.inner].get_value_type())


@register_default(_InMemory)
class _InMemoryModel(models.PrimitiveModel):
    def __init__(self, manager: Any, argument: _InMemory) -> None:
        super().__init__(manager, argument, manager[argument.inner].get_value_type().as_pointer())

    def from_argument(self, builder: IRBuilder, address: Value) -> Value:
        return builder.load(address)


@unbox(_InMemory)
def _read_into_memory(argument: _InMemory, given: Value, unboxer: Any) -> NativeValue:
    context, builder, api = unboxer.context, unboxer.builder, unboxer.pyapi

    def read(kind: Any, value: Value, address: Value) -> Value:
        """Returns whether it has failed."""
        if isinstance(kind, BaseTuple):
            failed = cgutils.false_bit
            for place, part in enumerate(kind):
                item, target = api.tuple_getitem(value, place), cgutils.gep_inbounds(builder, address, 0, place)
                failed = builder.or_(failed, read(part, item, target))
            return failed
        if isinstance(kind, types.Array):
            failed = cgutils.is_not_null(builder, api.numba_array_adaptor(value, builder.bitcast(address, api.voidptr)))
            size = context.make_array(kind)(context, builder, ref=address).itemsize
            wanted = size.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
            return builder.or_(failed, builder.icmp_signed("!=", size, wanted))
        native = unboxer.unbox(kind, value)
        builder.store(native.value, address)
        return native.is_error

    address = cgutils.alloca_once(builder, context.get_value_type(argument.inner))
    with builder.if_then(failed := read(argument.inner, given, address), likely=False):
        api.err_set_string("PyExc_TypeError", "A kernel got an argument of another type than it was compiled for.")
    return NativeValue(address, is_error=failed)
