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

# A longer function is optimised once, by itself, and not again in each caller.
_LONGEST_INLINED = 150
# Numba's passes for what no kernel has: closures, `with`, `raise`, constant branches, literal
# tuples and expressions on whole arrays.
_NEEDLESS = {
    "with_lifting",
    "inline_closure_likes",
    "dead_branch_prune",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "inline_overloads",
    "nopython_rewrites",
}


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        # Just enough to shrink it, since several programs will take a copy.
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())
        for function in module.functions:
            length = sum(1 for block in function.blocks for _ in block.instructions)
            if length > _LONGEST_INLINED and b"alwaysinline" not in b"".join(function.attributes):
                function.add_function_attribute("noinline")

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Program(_Unoptimised):
    """The library of a kernel that Python calls, which is optimised in one pass."""

    _finalize_final_module = codegen.JITCodeLibrary._finalize_final_module

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Lowerer(compiler.Compiler):  # type: ignore[misc]
    library: type = _Unoptimised

    def define_pipelines(self) -> Any:
        state, pipeline = (
            self.state,
            compiler.DefaultPassBuilder.define_nopython_pipeline(self.state),
        )
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_name)
        state.library.enable_object_caching()
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _NEEDLESS]
        return [pipeline]


class Compiler(_Lowerer):
    """Numba's pipeline, for a kernel that Python calls."""

    library = _Program


class _Flags(compiler.Flags):  # type: ignore[misc]
    """Numba looks up every operator by these, and its own way takes a tenth of the time."""

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return bool(self._values == getattr(other, "_values", None))


def _widened(kind: Any) -> Any:
    """Takes every integer as int64, so that no literal or width makes a function compile again."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) else kind


def register(function: Callable[..., Any], **options: Any) -> None:
    """Lets kernels call a Python function, with positional arguments. It takes njit's options."""

    @cache
    def lowered(arguments: tuple[Any, ...]) -> Any:
        flags, contexts = _Flags(), (cpu_target.typing_context, cpu_target.target_context)
        unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        cpu_target.options.parse_as_flags(flags, options | unwrapped)
        flags.no_compile = True
        return compiler.compile_extra(
            *contexts, function, arguments, None, flags, {}, pipeline_class=_Lowerer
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
