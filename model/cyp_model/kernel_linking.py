"""Makes machine code only for the kernels that Python calls, which halves the time that compiling takes.

Numba gives every function a wrapper for Python, optimises it with all that it calls, and makes machine code
of that, so the innermost are compiled again at each level. Here a kernel that another calls stops at LLVM's
code, which is linked into the outermost one and optimised once there.
"""

from functools import cached_property
from typing import Any

from llvmlite import binding as llvm
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class KernelDispatcher(CPUDispatcher):
    """Python calls this. A kernel that names it gets its callee instead."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=_OutermostCompiler)

    @cached_property
    def _callee(self) -> CPUDispatcher:
        return _Callee(self.py_func, targetoptions=self.targetoptions, pipeline_class=_CalleeCompiler)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)


class _OutermostCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_cfunc_wrapper = True
        self.state.library = _OutermostLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _OutermostLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # LLVM may then drop the arguments that a callee never reads. Reference counts are pruned by name.
            if function.linkage == llvm.Linkage.linkonce_odr and not function.name.startswith("NRT"):
                function.linkage = llvm.Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Callee(CPUDispatcher):
    def add_overload(self, compiled: Any) -> None:
        self.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])
        self.overloads[tuple(compiled.signature.args)] = compiled


class _CalleeCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True
        self.state.flags.no_cpython_wrapper = True
        self.state.flags.no_cfunc_wrapper = True
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        compiled = super().compile_extra(function)
        return compiled._replace(entry_point=compiled.fndesc)  # Callers need only a key to find it by.


class _CalleeLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Just enough to prune reference counts, and to leave little code to link."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
