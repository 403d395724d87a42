"""What is loaded stays loaded, so every case runs in an interpreter of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ldgpu
import pytest


@pytest.fixture
def cache():
    return Path(os.environ["LDGPU_TEST_CACHE"])


@pytest.fixture
def python(cache, tmp_path):
    """Runs code in a new environment with ldgpu, cuda-pathfinder and the CUDA versions named."""
    from cuda import pathfinder

    def run(code, *majors, **variables):
        prefix = tmp_path / "-".join(["environment", *map(str, majors)])
        site = prefix / f"lib/python3.{sys.version_info.minor}/site-packages"
        if not prefix.exists():
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
            (site / "ldgpu").symlink_to(Path(ldgpu.__file__).parent)
            (site / "cuda").symlink_to(Path(pathfinder.__file__).parent.parent)
            (site / "nvidia").mkdir()
            for major in majors:
                for folder in (cache / f"loader-cuda{major}/nvidia").iterdir():
                    if folder.is_dir():
                        (site / "nvidia" / folder.name).symlink_to(folder)
        command = [prefix / "bin/python", "-c", textwrap.dedent(code)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
