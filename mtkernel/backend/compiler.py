"""Turns a kernel into machine code. It leans on Numba's private parts, hence the ceiling on Numba's version."""

import copy
import gc
import hashlib
import itertools
import os
import pickle
import re
import secrets
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize, types
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler import Compiler, CompileResult, Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.dispatcher import Dispatcher
from numba.core.imputils import user_function
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import make_overload_template
from numba.core.typing.typeof import typeof_impl

from mtkernel.backend import cache, casts, loops, lowering
from mtkernel.backend.failures import Failure, explain
from mtkernel.backend.reach import KERNEL, STUB, Reach, is_numba_extended

Signature = tuple[types.Type, ...]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_HARMLESS_SETTINGS = {"CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_DEFAULT_NUM_THREADS"}
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_OWN_SOURCE = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()

_ready: dict[str, tuple[CompileResult, list[object]]] = {}  # Opaque objects are kept, so no other gets their address.
_confirmed: dict[object, tuple[Reach, list[dict[str, object]], Callable[..., Any]]] = {}
_callees: dict[object, types.Type] = {}  # Each holds what has been compiled of a function, for later callers.
_frozen: set[tuple[str, str]] = set()  # These are the facts under which the callees were compiled.
_foreign_callees: dict[object, types.Type] = {}
_twins: dict[Dispatcher, Dispatcher | None] | None = None  # This is set while a kernel is being compiled.
_failures: list[Failure] = []


def machine_code(function: Any, arguments: tuple[object, ...]) -> Callable[..., Any]:
    """The function's entry point for arguments like these, from memory, from the disk or newly compiled."""
    # A digest takes longer than a short run does, so where that is safe the last one is only confirmed.
    call = function, outline(arguments)
    if (known := _confirmed.get(call)) and known[1] == _surroundings() and known[0].is_current():
        return known[2]
    signature = tuple(map(numba.typeof, arguments))
    with global_compiler_lock:
        reach = Reach(function, signature)
        reach.facts.append(("settings", _settings()))
        if (key := reach.digest()) not in _ready:
            if reach.opaque or (result := _load(key)) is None:
                with cache.announcing(key):
                    result = _compile(function, signature, reach)
                    if not (reach.opaque or result.library.has_dynamic_globals or result.lifted or is_numba_extended()):
                        _store(key, result)
            _ready[key] = result, reach.opaque
        if not (reach.can_change_unseen or reach.opaque):
            _confirmed[call] = reach, [dict(part) for part in _surroundings()], _ready[key][0].entry_point
        return _ready[key][0].entry_point


def outline(values: tuple[object, ...]) -> object:
    """What decides a tuple's type for Numba, found in a fraction of the time."""
    found: list[object] = [type(values)]
    for value in values:
        if isinstance(value, np.ndarray):
            found.append((type(value), value.dtype, value.ndim, value.flags.num))
        else:
            found.append(outline(value) if isinstance(value, tuple) else type(value))
    return tuple(found)


def _surroundings() -> list[Mapping[str, object]]:
    """Where Numba's settings come from. Decoding the environment's variables would take longer than all the rest."""
    return [vars(numba.config), getattr(os.environ, "_data", os.environ)]


def _settings() -> str:
    numba.config.reload_config()
    settings = sorted(item for item in vars(numba.config).items() if item[0].isupper())
    relevant = [item for item in settings if item[0] not in _HARMLESS_SETTINGS]
    return repr((_OWN_SOURCE, _VERSIONS, cpu_target.target_context.codegen().magic_tuple(), relevant))


def _store(key: str, result: CompileResult) -> None:
    code, description, environment, _, _, _, _, initialisers, environments = result._reduce()
    # Types are left out, because a pickle of them would hold the user's classes.
    description = copy.copy(description)
    description.argtypes = description.restype = description.global_dict = None
    parts = code, description, environment, None, False, (), "", initialisers, environments
    cache.write(key, serialize.dumps(parts))


def _load(key: str) -> CompileResult | None:
    if cache.is_announced(key):  # While this process waits, it gets Numba ready for the next kernel.
        cpu_target.target_context.refresh()
    if (content := cache.read(key)) is not None:
        rtsys.initialize(cpu_target.target_context)
        with suppress(ImportError):  # The kernel's module may not be importable by its name.
            return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(content))
    return None


def _compile(function: FunctionType, signature: Signature, reach: Reach) -> CompileResult:
    # Symbols carry a serial number. If two processes used the same, their code would be mixed up on loading.
    FunctionIdentity._unique_ids = itertools.count(secrets.randbits(60))
    facts = _frozen.union(reach.facts)
    if len(dict(facts)) < len(facts):  # Some place holds something else now.
        _forget_callees()
    _frozen.update(reach.facts)
    collecting = gc.isenabled()
    gc.disable()  # The compiler makes so many objects that searching them for cycles is a large part of its time.
    try:
        # Counting references slows every use of an array, so it is left out unless the kernel allocates.
        with suppress(Exception):
            result = _attempt(function, signature, reach, counts_references=False)
            if not any(
                re.match("NRT_MemInfo_(alloc|new)", used.name) for used in result.library._final_module.functions
            ):
                return result
        _forget_callees()
        try:
            return _attempt(function, signature, reach, counts_references=True)
        except Exception as error:
            if numba.config.FULL_TRACEBACKS or not _failures:
                raise
            raise explain(_failures, error) from None
        finally:
            _forget_callees()
    finally:
        if collecting:
            gc.enable()


def _attempt(function: FunctionType, signature: Signature, reach: Reach, counts_references: bool) -> CompileResult:
    global _twins
    _failures.clear()
    _twins = dict.fromkeys(reach.dispatchers)
    try:
        dispatcher = numba.njit(**_OPTIONS, _nrt=counts_references, pipeline_class=_Recording)(function)
        dispatcher.compile(signature)
        result = dispatcher.overloads[signature]
        # The code points to its callees' environments, which must outlive the callees.
        environments = result._find_referenced_environments()
        for environment in environments:
            result.codegen.set_env(environment.env_name, environment)
        return result._replace(referenced_envs=environments)
    finally:
        _twins = None


def _forget_callees() -> None:
    _callees.clear()
    _frozen.clear()
    cpu_target.target_context.cached_internal_func.clear()


class _Recording(Compiler):
    """Notes each function's own error, before its callers wrap that in theirs."""

    def define_pipelines(self) -> list[PassManager]:
        return [lowering.with_short_code(pipeline, self.state) for pipeline in super().define_pipelines()]

    def compile_extra(self, func: FunctionType) -> CompileResult:
        if self.state.library is None:
            self.state.library = lowering.Library(self.state.targetctx.codegen(), func.__qualname__)
            self.state.library.enable_object_caching()
            classes = [getattr(kind, "instance_class", None) for kind in self.state.args]
            self.state.library.unrolls = not any(hasattr(each, lowering.ROLLED) for each in classes)
            self.state.library.counts_references = self.state.flags.nrt
        try:
            return super().compile_extra(func)
        except Exception as error:
            _failures.append(Failure.of(func, error))
            raise


class _Unloaded(lowering.Library):
    """A library that is only ever linked into others."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def _optimize_final_module(self) -> None:
        """The outermost caller optimises all of it anyway."""


class _Inlined(_Recording):
    """Stops at LLVM's optimised form. Callers copy that, so machine code for the callee itself would never run."""

    def compile_extra(self, func: FunctionType) -> CompileResult:
        context = self.state.targetctx
        self.state.library = _Unloaded(context.codegen(), func.__qualname__)
        self.state.library.counts_references = self.state.flags.nrt
        self.state.flags.no_compile = True
        result = super().compile_extra(func)
        handle = object().__sizeof__  # Numba files the callee under a built-in function, which it never calls.
        context._defns[handle].append(user_function(result.fndesc, [result.library]), result.signature.args)
        return result._replace(entry_point=handle)


class _Versions(dict[object, object]):
    """A callee's compiled versions. Numba would make another for each of the callers' options, inherited or not."""

    def __getitem__(self, key: Any) -> object:
        return super().__getitem__(self._inherited(*key))

    def __setitem__(self, key: Any, version: object) -> None:
        super().__setitem__(self._inherited(*key), version)

    @staticmethod
    def _inherited(context: object, args: Signature, kwargs: object, flags: Flags | None) -> object:
        return context, args, kwargs, flags and (flags.nrt, repr(flags.fastmath))


_type_other_function, _type_other_dispatcher = typeof_impl.dispatch(FunctionType), typeof_impl.dispatch(Dispatcher)


@typeof_impl.register(FunctionType)
def _type_function(function: FunctionType, context: object) -> types.Type | None:
    """Kernels become known to Numba here, on first use. Its own registry would keep them, stale, for ever."""
    if function in loops.HINTS:
        return cpu_target.typing_context.resolve_value_type(range)
    if function in casts.CASTS:
        return types.NumberClass(casts.CASTS[function])
    stub = getattr(function, STUB, None)
    if stub is None and not hasattr(function, KERNEL):
        return _type_other_function(function, context)

    def find(*args: Any, **kwargs: Any) -> FunctionType:
        found = function if stub is None else getattr(args[0].instance_class, stub.__name__, stub)
        return getattr(found, "py_func", found)  # A method may be decorated with `numba.njit`.

    # A user's own Numba function may call kernels too. No facts are known then, so nothing is shared with it.
    callees, pipeline = (_foreign_callees, Compiler) if _twins is None else (_callees, _Inlined)
    if function not in callees:
        options = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True, "pipeline_class": pipeline}
        template = make_overload_template(function, find, options, strict=False, inline="never")
        template._impl_cache = _Versions()
        callees[function] = types.Function(template)
    return callees[function]


@typeof_impl.register(Dispatcher)
def _type_dispatcher(original: Dispatcher, context: object) -> types.Type:
    """A kernel calls a fresh twin of a `numba.njit` helper, whose own code may hold constants that have changed."""
    if _twins is None or original not in _twins:
        return _type_other_dispatcher(original, context)
    if (twin := _twins[original]) is None:
        options = {**original.targetoptions, "locals": original.locals, "pipeline_class": _Recording}
        options["no_cpython_wrapper"] = True
        twin = _twins[original] = numba.jit(**options)(original.py_func)
        if not original._can_compile:  # type: ignore[attr-defined]
            for signature in original.nopython_signatures:
                twin.compile(signature)
            twin.disable_compile()
    return types.Dispatcher(twin)
