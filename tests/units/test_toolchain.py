"""Compilers with arguments, installed builds of Kokkos, and what `info` makes of a job's GPUs."""

import ctypes
from types import SimpleNamespace

import pytest

from granum import SetupError
from granum._site.info import Seat, _vector_math, _warnings
from granum.kernels.build.kokkos import Kokkos
from granum.kernels.build.toolchain import INCLUDE, openmp_toolchain
from granum.kernels.settings import settings
from granum.runtime.context import context


def test_the_compiler_may_have_arguments_and_a_clang_gets_no_flags_of_gcc(monkeypatch):
    monkeypatch.setenv("CXX", "g++")
    assert "-fweb" in openmp_toolchain().own_flags()
    monkeypatch.setenv("CXX", "g++ -D__clang__=1 '-DWORDS=a b'")
    toolchain = openmp_toolchain()
    assert "#define WORDS a b" in toolchain.macros and "-fweb" not in toolchain.own_flags()
    monkeypatch.setenv("CXX", "g++ 'open")
    with pytest.raises(SetupError, match="is not a command"):
        openmp_toolchain()


@pytest.mark.parametrize("standard", [17, 20])
def test_the_standard_is_that_of_the_installed_kokkos(standard, tmp_path, monkeypatch):
    for folder in ("include", "lib64"):
        (tmp_path / folder).mkdir()
    (tmp_path / "lib64/libkokkoscore.a").touch()
    (tmp_path / "include/KokkosCore_config.h").write_text(
        f"#define KOKKOS_ENABLE_OPENMP\n#define KOKKOS_ENABLE_CXX{standard}\n/* #undef KOKKOS_ENABLE_CXX23 */\n"
    )
    monkeypatch.setattr(settings(), "kokkos_root", tmp_path)
    assert Kokkos(openmp_toolchain())._flags()[0] == f"-std=c++{standard}"


def test_a_library_that_does_not_load_names_the_remedy(tmp_path, monkeypatch):
    kokkos = Kokkos(openmp_toolchain())
    monkeypatch.setattr(kokkos, "copies", lambda: tmp_path)
    (tmp_path / "newer.c").write_text("void from_a_newer_library(); void use() { from_a_newer_library(); }")
    kokkos.toolchain.run(["-shared", tmp_path / "newer.c", "-o", tmp_path / "libgranum.so"])
    with pytest.raises(SetupError, match=r"put /.* LD_LIBRARY_PATH.*from_a_newer_library"):
        _ = kokkos.library


@pytest.mark.backend("openmp")
def test_info_says_that_an_old_glibc_has_no_vector_math(tmp_path):
    (tmp_path / "rhel.h").write_text("#include <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ 34\n")
    kokkos, path = context().space.kokkos, tmp_path / "math.so"
    flags = ["-include", tmp_path / "rhel.h", *kokkos._flags()]
    kokkos.toolchain.run([*flags, "-shared", INCLUDE / "vector_math.cpp", "-o", path])
    space = SimpleNamespace(on_host=True, library=ctypes.CDLL(str(path)))
    assert _vector_math(SimpleNamespace(space=space)).startswith("no: sin, tanh, erf")


@pytest.mark.parametrize("visible", [1, 2])
def test_hidden_gpus_are_a_warning(visible):
    seats = [Seat("node", {rank}, 2, 1, 1, "CUDA", f"bus {rank}", visible) for rank in range(2)]
    assert ["--gpus-per-node" in warning for warning in _warnings(seats)] == [True] * (visible == 1)
