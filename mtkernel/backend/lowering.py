"""Makes Numba write short LLVM code for kernels that hand large states around.

Numba would copy a state through memory for each use. LLVM undoes that, but slowly. Here it stays one value throughout.
"""

import operator
from collections import Counter
from types import CodeType

from llvmlite import binding
from llvmlite.ir import Block, Value
from numba.core import cgutils, config, ir, types
from numba.core.analysis import must_use_alloca
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.types.containers import BaseTuple
from numba.core.typing import Signature
from numba.core.untyped_passes import InlineClosureLikes
from numba.np.arrayobj import fix_integer_index, load_item, store_item

from mtkernel.backend import loops, passing
from mtkernel.backend.passing import COMPOUND, SCALAR

ROLLED = "_keeps_loops_rolled"  # an attribute of a state's class


class _Lower(Lower):
    """Where no references are counted, a compound value that is set once, at the start, needs no place in memory."""

    def init(self) -> None:
        super().init()
        self._is_plain = not (self.context.enable_nrt or self.flags.debuginfo or self.func_ir.func_id.is_generator)
        if self.flags.no_compile and not self.func_ir.func_id.is_generator:
            self.fndesc.argtypes = tuple(map(passing.between_kernels, self.fndesc.argtypes))
        elif self._is_plain and not self.flags.no_cpython_wrapper:
            self.fndesc.argtypes = tuple(map(passing.from_python, self.fndesc.argtypes))
        self._lowered: dict[Block, list[Block]] = {}
        self._fixed: dict[str, Value | None] = {}
        if self._is_plain:
            names = {
                at: [step.target.name for step in block.find_insts(ir.Assign)] for at, block in self.blocks.items()
            }
            counts = Counter(name for in_block in names.values() for name in in_block)
            for name in set(names[min(names)]) - must_use_alloca(self.blocks):
                if counts[name] == 1 and isinstance(self.typeof(name), COMPOUND):
                    self._fixed[name] = None

    def lower_block(self, block: ir.Block) -> None:
        first, count = self.builder.block, len(self.function.blocks)
        super().lower_block(block)
        self._lowered[first] = [first, *self.function.blocks[count:]]

    def post_lower(self) -> None:
        super().post_lower()
        for header, body, hint in loops.independent_loops(self.func_ir):
            loops.mark(self.blkmap[header], [block for at in body for block in self._lowered[self.blkmap[at]]], hint)

    def storevar(self, value: Value, name: str, argidx: int | None = None) -> None:
        if name in self._fixed:
            self._fixed[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Value:
        return self._fixed[name] if name in self._fixed else super().loadvar(name)

    def delvar(self, name: str) -> None:
        if not self._is_plain:
            super().delvar(name)

    def lower_binop(self, kind: types.Type, step: ir.Expr, operation: object) -> Value:
        """Numba makes a loop of `x**2`, which keeps the loop around it from being vectorised."""
        is_square = operation is operator.pow and getattr(self.typeof(step.rhs.name), "literal_value", None) == 2
        if is_square and self.typeof(step.lhs.name) == kind == types.float64:
            return self.builder.fmul(*[self.loadvar(step.lhs.name)] * 2)
        return super().lower_binop(kind, step, operation)

    def lower_getitem(self, kind: types.Type, step: ir.Expr, array: ir.Var, index: ir.Var, call: Signature) -> Value:
        if (address := self._address(array, index)) is None:
            return super().lower_getitem(kind, step, array, index, call)
        item = load_item(self.context, self.builder, self.typeof(array.name), address)
        return self.context.cast(self.builder, item, call.return_type, kind)

    def lower_setitem(self, array: ir.Var, index: ir.Var, value: ir.Var, call: Signature) -> None:
        if not isinstance(self.typeof(value.name), SCALAR) or (address := self._address(array, index)) is None:
            super().lower_setitem(array, index, value, call)
            return
        kind = self.typeof(array.name)
        item = self.context.cast(self.builder, self._cast_var(value, call.args[2]), call.args[2], kind.dtype)
        store_item(self.context, self.builder, kind, item, address)

    def _address(self, array: ir.Var, index: ir.Var) -> Value | None:
        """Where one number of a plain array lies, found without a copy of the array's header. None for all else."""
        context, builder = self.context, self.builder
        kind, index_kind = self.typeof(array.name), self.typeof(index.name)
        if type(kind) is not types.Array or not isinstance(kind.dtype, SCALAR) or context.enable_boundscheck:
            return None
        is_tuple = isinstance(index_kind, BaseTuple)
        kinds = list(index_kind) if is_tuple else [index_kind]
        if len(kinds) != kind.ndim or not kinds or not all(isinstance(each, types.Integer) for each in kinds):
            return None
        model, header, given = context.data_model_manager[kind], self.loadvar(array.name), self.loadvar(index.name)
        shape = cgutils.unpack_tuple(builder, model.get(builder, header, "shape"))
        strides = cgutils.unpack_tuple(builder, model.get(builder, header, "strides")) if kind.layout == "A" else shape
        indices = zip(kinds, cgutils.unpack_tuple(builder, given) if is_tuple else [given], shape, strict=True)
        places = [fix_integer_index(context, builder, *each) for each in indices]
        data = model.get(builder, header, "data")
        return cgutils.get_item_pointer2(context, builder, data, shape, strides, kind.layout, places)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "mtkernel_lowering"
    lowering_class = _Lower


class Library(JITCodeLibrary):
    """A kernel's code, optimised as Numba does it but with less waste."""

    unrolls = True
    counts_references = False  # Numba's own passes then remove most of the counting.

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        if self.counts_references:
            super()._optimize_functions(module)
            return
        # Each function is optimised again once it is inlined, so here it is only made small.
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._pass_builder())

    def _optimize_final_module(self) -> None:
        if self.counts_references or config.OPT != 3:
            super()._optimize_final_module()
            return
        builder = self._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)

    def _pass_builder(self) -> binding.PassBuilder:
        options = binding.create_pipeline_tuning_options()
        options.speed_level, options.loop_unrolling = 3, self.unrolls
        options.loop_vectorization, options.slp_vectorization = bool(config.LOOP_VECTORIZE), bool(config.SLP_VECTORIZE)
        return binding.create_pass_builder(self._codegen._tm, options)


def with_short_code(pipeline: PassManager, state: StateDict) -> PassManager:
    """The pipeline with this lowering in the place of Numba's own, and without passes that have nothing to do."""
    has_closures = any(isinstance(constant, CodeType) for constant in state.func_id.code.co_consts)
    # Both passes serve only closures and new arrays, and the latter need counted references.
    idle = () if state.flags.nrt or has_closures else (InlineClosureLikes, NopythonRewrites)
    passes = [(step, text) for step, text in pipeline.passes if step not in idle]
    pipeline.passes = [(_Lowering if step is NativeLowering else step, text) for step, text in passes]
    pipeline.finalize()
    return pipeline
