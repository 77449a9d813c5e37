"""Compiles each kernel as one program, from functions that are lowered to IR and no further.

Numba would optimise each function and make machine code of it, and then do both again inside every
caller, all the way up. This extends its private classes, so pyproject.toml bounds its version.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding  # type: ignore[import-untyped]
from numba import extending, types
from numba.core import codegen, compiler
from numba.core.registry import cpu_target


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        # Just enough to shrink it, since several programs will take a copy.
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Program(_Unoptimised):
    """The library of a kernel that Python calls, which is optimised in one pass."""

    _finalize_final_module = codegen.JITCodeLibrary._finalize_final_module

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class Compiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's pipeline, for a kernel that Python calls."""

    def define_pipelines(self) -> Any:
        """Returns the usual passes, which will fill a library of our kind."""
        self.state.library = _Program(self.state.targetctx.codegen(), self.state.func_id.func_name)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


def _widened(kind: Any) -> Any:
    """Takes every integer as int64, so that no literal or width makes a function compile again."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) else kind


def register(function: Callable[..., Any], **options: Any) -> None:
    """Lets kernels call a Python function, with positional arguments. It takes njit's options."""

    @cache
    def lowered(arguments: tuple[Any, ...]) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        cpu_target.options.parse_as_flags(flags, options | unwrapped)
        flags.no_compile = True
        library = _Unoptimised(target.codegen(), function.__qualname__)
        return compiler.compile_extra(
            cpu_target.typing_context, target, function, arguments, None, flags, {}, library
        )

    @extending.type_callable(function)  # type: ignore[untyped-decorator]
    def _signature(context: Any) -> Any:
        def typer(*arguments: Any) -> Any:
            return lowered(tuple(map(_widened, arguments))).signature

        typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
        return typer

    @extending.lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = lowered(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)
