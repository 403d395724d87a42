"""cuda-pathfinder is the oracle: one program runs with each import line."""

import inspect
import types

import pytest
from cuda import pathfinder as theirs
from ldgpu import pathfinder as ours

PUBLIC = [
    name
    for name, value in vars(theirs).items()
    if not name.startswith("_") and not isinstance(value, types.ModuleType)
]

PROGRAM = """
import os
from {package} import pathfinder as p

def show(function, *names):
    for name in names:
        try:
            result = function(name)
        except Exception as error:
            kinds = [kind.__name__ for kind in type(error).__mro__ if kind.__module__ != "ldgpu"]
            print(name, kinds)
            continue
        if isinstance(result, p.LoadedDL):
            assert result is function(name) and result._handle_uint
            path = os.path.realpath(result.abs_path)
            result = p.LoadedDL(**dict(vars(result), abs_path=path, _handle_uint=0))
        print(name, result)

show(p.load_nvidia_dynamic_lib, "cudart", "nvrtc", "nvvm", "cusolver", "cublasLt", "cufft", "nope")
show(p.locate_nvidia_header_directory, "cudart", "nvrtc", "nvvm", "cublas", "cudnn", "nope")
show(p.find_nvidia_header_directory, "cccl", "nvcc", "cufft")
show(p.find_nvidia_binary_utility, "nvcc", "ptxas", "cuda-gdb", "nope")
show(p.locate_static_lib, "cudadevrt", "cudart_static", "cufft_static", "nope")
show(p.find_static_lib, "cudadevrt")
show(p.locate_bitcode_lib, "device", "nccl_device", "nope")
show(p.find_bitcode_lib, "device")
print(p.get_cuda_path_or_home())
"""


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_is_alike(name):
    mine, original = getattr(ours, name), getattr(theirs, name)
    if isinstance(original, dict):
        assert original.items() <= mine.items()
    elif isinstance(original, tuple):
        assert isinstance(mine, tuple) and set(original) <= set(mine)
    elif isinstance(original, type) and issubclass(original, Exception):
        assert [k.__name__ for k in mine.__mro__] == [k.__name__ for k in original.__mro__]
    else:
        parameters = [list(inspect.signature(each).parameters) for each in (mine, original)]
        assert parameters[0] == parameters[1]


def assert_alike(python, *majors, prelude="", **variables):
    ldgpu, cuda = (
        python(prelude + PROGRAM.format(package=package), *majors, **variables).splitlines()
        for package in ("ldgpu", "cuda")
    )
    for mine, original in zip(ldgpu, cuda, strict=True):
        assert mine == original
    return "\n".join(ldgpu)


@pytest.mark.parametrize("major", [12, 13])
def test_wheels(python, major):
    assert f"libcudart.so.{major}" in assert_alike(python, major)


def test_no_cuda(python):
    assert "cudart ['DynamicLibNotFoundError'" in assert_alike(python)


def test_a_toolkit_named_by_a_variable(python, cache, tmp_path):
    toolkit, wheels = tmp_path / "toolkit", cache / "loader-cuda13/nvidia/cu13"
    (toolkit / "nvvm").mkdir(parents=True)
    for place, folder in {
        "bin": "bin",
        "include": "include",
        "lib64": "lib",
        "nvvm/include": "include",
        "nvvm/lib64": "lib",
        "nvvm/libdevice": "nvvm/libdevice",
    }.items():
        (toolkit / place).symlink_to(wheels / folder)
    assert "found_via='CUDA_PATH'" in assert_alike(python, CUDA_HOME=str(toolkit))


def test_a_library_that_someone_else_loaded(python, cache):
    cudart = cache / "loader-cuda12/nvidia/cuda_runtime/lib/libcudart.so.12"
    prelude = f"import ctypes; ctypes.CDLL({str(cudart)!r})\n"
    assert "elsewhere=True" in assert_alike(python, 12, prelude=prelude)
