"""NVRTC, which compiles a kernel's text for the GPU in a hundredth of nvcc's time, but without Kokkos."""

import ctypes
from importlib import import_module

from ..errors import CompileError, SetupError
from .modules import Kernel, needs_complex_functions
from .toolchain import INCLUDE, Toolchain

_LIBRARY_HEADERS = ("cmath", "cstdint", "cstdio", "cstring", "type_traits", "utility")  # stand_in.hpp does their job
_OPTIONS = ("-std=c++17", "--fmad=false", "-default-device", "-w")
_MOST_THREADS = 256  # in a block over a range, as in launch_cuda.hpp


def _strings(texts: list[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def _open(toolchain: Toolchain) -> ctypes.CDLL:
    """Only the release of nvcc itself is sure to have the same mathematical functions, bit for bit."""
    toolkit = toolchain.toolkit
    path = toolkit.library("nvrtc")
    try:
        library = ctypes.CDLL(str(path or import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nvrtc").abs_path))
    except (ImportError, OSError, RuntimeError) as error:
        raise SetupError(f"NVRTC was not found ({str(error).splitlines()[0]})") from None
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    if (major.value, minor.value) != toolkit.release:
        raise SetupError(f"NVRTC is {major.value}.{minor.value}, but nvcc is {'.'.join(map(str, toolkit.release))}")
    return library


class Nvrtc:
    """Several threads may compile at once."""

    def __init__(self, toolchain: Toolchain) -> None:
        self._library = _open(toolchain)
        headers = dict.fromkeys(_LIBRARY_HEADERS, "") | {path.name: path.read_text() for path in INCLUDE.glob("*.hpp")}
        self._headers = len(headers), _strings(list(headers.values())), _strings(list(headers))
        folders = [f"-I{folder}" for folder in toolchain.toolkit.includes]
        self._options = _strings([*_OPTIONS, f"-arch={toolchain.target}", *folders])

    def compile(self, kernel: Kernel) -> bytes:
        """The machine code of a function named `stand_in`."""
        library, program = self._library, ctypes.c_void_p()
        library.nvrtcCreateProgram(ctypes.byref(program), _source(kernel).encode(), b"stand_in.cu", *self._headers)
        try:
            if library.nvrtcCompileProgram(program, len(self._options), self._options):
                raise CompileError(f"NVRTC failed:\n{self._result(program, 'ProgramLog').decode(errors='replace')}")
            return self._result(program, "CUBIN")
        finally:
            library.nvrtcDestroyProgram(ctypes.byref(program))

    def _result(self, program: ctypes.c_void_p, name: str) -> bytes:
        size = ctypes.c_size_t()
        self._library[f"nvrtcGet{name}Size"](program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value)
        self._library[f"nvrtcGet{name}"](program, content)
        return content.raw


def _source(kernel: Kernel) -> str:
    functions = needs_complex_functions(kernel.cpp)
    lines = [
        *["#define GRANUM_COMPLEX_FUNCTIONS"] * functions,
        '#include "stand_in.hpp"',
        *['#include "complex_functions.hpp"'] * functions,
        f"GRANUM_STAND_IN({kernel.symbol}, {kernel.words // 2 + 1}, {kernel.team or _MOST_THREADS})",
        kernel.cpp,
    ]
    return "\n".join(lines)
