"""A numba pipeline for kernels, which only other compiled code calls.

numba optimises each function and makes machine code of it, and does both again in every caller
that it is linked into. Only the caller's copy of a kernel ever runs, so this skips the first time,
which is about a third of all compiling.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _ForLinking(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """The entry point's own passes do that."""

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._shared_module = self._get_module_for_linking().clone()
        # LLVM emits no code for these, so no caller can be bound to an unoptimised copy.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_specific()


class KernelCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), "kernel")
        return super().define_pipelines()
