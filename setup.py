"""What the wheel holds beside its Python source: the compiled module and, on Linux, the command."""

import re
import sys
from pathlib import Path

from setuptools import setup
from setuptools_rust import RustBin, RustExtension

module = RustExtension("ldgpu._native", "crates/front/python/Cargo.toml", args=["--locked"])
programs = RustBin(
    {name: name for name in ["ldgpu", "libldgpu_opencl"]},
    "crates/front/cli/Cargo.toml",
    args=["--locked"],
)
setup(
    version=re.findall(r'^version = "(.*)"', Path("Cargo.toml").read_text(), re.MULTILINE)[0],
    rust_extensions=[module, programs] if sys.platform == "linux" else [module],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
