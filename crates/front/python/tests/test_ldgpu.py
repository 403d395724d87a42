import ldgpu
import pytest


def test_finding_loads_nothing(python):
    python(
        """
        import ldgpu, os
        found = ldgpu.find("cusolver")
        assert (found.name, found.kind, found.cuda) == ("cusolver", "library", 13)
        assert found.source == "site-packages" and "chosen" in found.explanation
        assert os.path.basename(found) == "libcusolver.so.12" and str(found) == found.path
        assert ldgpu.find("nvcc").kind == "program"
        assert os.path.isfile(os.path.join(ldgpu.find("nvrtc", kind="headers"), "nvrtc.h"))
        assert ldgpu.find("libcudart.so.12").cuda == 12
        assert "nvidia" not in open("/proc/self/maps").read()
        """,
        12,
        13,
    )


def test_the_first_load_settles_the_version(python):
    python(
        """
        import ctypes, ldgpu
        nvrtc = ldgpu.load("nvrtc", cuda=12)
        major = ctypes.c_int()
        ctypes.CDLL(nvrtc.path, handle=nvrtc.handle).nvrtcVersion(*[ctypes.byref(major)] * 2)
        assert major.value and nvrtc.symbol("nvrtcVersion")
        assert ldgpu.load("cudart").cuda == ldgpu.find("cudart").cuda == nvrtc.cuda == 12
        for call, kind, text in [
            (lambda: ldgpu.load("cudart", cuda=13), ldgpu.NotFoundError, "which is CUDA 12"),
            (lambda: nvrtc.symbol("nothing"), ldgpu.LoadError, "undefined symbol: nothing"),
        ]:
            try:
                call()
                raise AssertionError(text)
            except kind as error:
                assert text in str(error), error
        """,
        12,
        13,
    )


def test_threads_may_load_at_once(python):
    code = """
        import ldgpu
        from concurrent.futures import ThreadPoolExecutor
        libraries = ThreadPoolExecutor(8).map(ldgpu.load, ["cudart", "nvrtc", "nvvm"] * 8)
        print(len({library.handle for library in libraries}))
        """
    assert python(code, 12, 13) == "3\n"


def test_the_doctor_names_a_broken_file(python, tmp_path):
    broken = tmp_path / "libcublas.so.12"
    broken.write_bytes(b"\x7fELF")
    python(
        f"""
        import ldgpu
        report = ldgpu.doctor()
        assert report.cuda == report.to_dict()["cuda"] == 12
        assert "cudart" in [library.name for library in report.libraries]
        (problem,) = [problem for problem in report.problems if problem.file == {str(broken)!r}]
        assert "truncated" in problem.cause and problem.fix and "libcublas.so.12" in str(report)
        """,
        12,
        LD_LIBRARY_PATH=str(tmp_path),
    )


def test_bad_arguments_are_explained():
    with pytest.raises(ldgpu.UnknownNameError, match="hint: the names are .*cublas"):
        ldgpu.find("cublaz")
    with pytest.raises(ValueError, match="hint: the kinds are library"):
        ldgpu.find("cublas", kind="folder")
    with pytest.raises(ldgpu.NotFoundError, match="CUDA 7 is not in the catalogue"):
        ldgpu.load("cublas", cuda=7)


def test_importing_brings_in_nothing_else(python):
    code = """
        import os, sys
        before = set(sys.modules)
        import ldgpu.pathfinder
        print(sorted(set(sys.modules) - before))
        """
    assert python(code) == "['ldgpu', 'ldgpu._native', 'ldgpu.pathfinder']\n"
