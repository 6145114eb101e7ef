"""Lets a kernel say that a loop's passes are independent, so that the processor can make several at once."""

from collections.abc import Iterator

from llvmlite import ir as llvm
from numba.core import ir
from numba.core.ir_utils import get_definition, guard, require


def independent(count: int) -> range:
    """`range(count)` for a loop in which no pass touches an array's entry that another pass writes.

    The compiler then makes four passes at once, without testing the arrays for overlap.
    """
    return range(count)


def by_eights(count: int) -> range:
    """The same with eight passes at once, for a loop over 32-bit numbers."""
    return range(count)


# For each kind of loop, this says how the compiler is to join its passes.
HINTS: dict[object, list[object]] = {
    independent: ["llvm.loop.vectorize.width", llvm.IntType(32)(4)],
    by_eights: ["llvm.loop.vectorize.width", llvm.IntType(32)(8)],
}


class _Distinct(llvm.MDValue):
    """Metadata that equals no other."""

    def __init__(self, module: llvm.Module) -> None:
        super().__init__(module, (), str(len(module.metadata)))

    def descr(self, buf: list[str]) -> None:
        buf.append("distinct ")
        super().descr(buf)

    __hash__, __eq__ = object.__hash__, object.__eq__


def independent_loops(function: ir.FunctionIR) -> Iterator[tuple[int, set[int], list[object]]]:
    """The first block, all the blocks and the hint of each loop over `independent` or `by_eights`."""
    for header, loop in function.variable_lifetime.cfg.loops().items():
        for step in function.blocks[header].find_exprs("iternext"):
            if hint := HINTS.get(guard(_iterated_function, function, step)):
                yield header, loop.body, hint


def _iterated_function(function: ir.FunctionIR, step: ir.Expr) -> object:
    """The function whose result a `for` statement goes through. `guard` turns each failure into None."""
    iterator = get_definition(function, step.value)
    require(isinstance(iterator, ir.Expr) and iterator.op == "getiter")
    call = get_definition(function, iterator.value)
    require(isinstance(call, ir.Expr) and call.op == "call")
    callee = get_definition(function, call.func)
    return callee.value if isinstance(callee, ir.Global) else None


def mark(header: llvm.Block, blocks: list[llvm.Block], hint: list[object]) -> None:
    """Tell LLVM that this loop's passes are independent, and how to join them."""
    module = header.module
    loop, accesses = _Distinct(module), _Distinct(module)
    hints = (
        ["llvm.loop.parallel_accesses", accesses],
        hint,
        ["llvm.loop.unroll.disable"],
        ["llvm.loop.interleave.count", llvm.IntType(32)(1)],
    )
    loop.operands = loop, *map(module.add_metadata, hints)
    for block in blocks:
        for step in block.instructions:
            if step.opname in ("load", "store", "call"):
                step.set_metadata("llvm.access.group", accesses)
        if header in block.terminator.operands:
            block.terminator.set_metadata("llvm.loop", loop)
