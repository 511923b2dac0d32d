import os
import subprocess
import sys
from typing import NamedTuple

import pytest

KERNEL_SOURCE = """
from numba import njit

from example.dependency import get_factor
from pga.core.jit import cached_jit


@cached_jit("example")
def scale_value(value):
    return value * get_factor()


@njit(cache=True)
def increment_value(value):
    return value + 1
"""

DEPENDENCY_SOURCE = """
from numba import njit


@njit
def get_factor():
    return {factor}
"""

MAIN_SCRIPT = """
from example.cpu.kernel import increment_value, scale_value

result = scale_value(increment_value(9))
print(result, len(scale_value.stats.cache_hits), len(increment_value.stats.cache_hits))
"""


class KernelRun(NamedTuple):
    result: int
    cached_jit_hits: int
    plain_numba_hits: int


@pytest.fixture
def package(tmp_path):
    """A package whose kernel calls a function from a file in its parent directory."""
    package = tmp_path / "example"
    (package / "cpu").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "cpu" / "__init__.py").touch()
    (package / "cpu" / "kernel.py").write_text(KERNEL_SOURCE)
    write_dependency(package, factor=2)
    return package


def write_dependency(package, factor):
    (package / "dependency.py").write_text(DEPENDENCY_SOURCE.format(factor=factor))


def run_script(package, script):
    environment = os.environ | {
        "NUMBA_CACHE_DIR": "",
        "XDG_CACHE_HOME": str(package.parent / "user_cache"),
    }
    # -B, because a .pyc file can miss an edit that is made within the same second.
    script = f"import sys; sys.path.append({str(package.parent)!r})\n{script}"
    return subprocess.check_output([sys.executable, "-B", "-c", script], env=environment, text=True)


def run_kernels(package):
    return KernelRun(*map(int, run_script(package, MAIN_SCRIPT).split()))


def list_cache_files(directory):
    return set(directory.rglob("example-*.nb[ic]"))


def test_cache_hits_until_a_dependency_changes_and_then_replaces_stale_files(package):
    assert run_kernels(package) == KernelRun(result=20, cached_jit_hits=0, plain_numba_hits=0)
    assert run_kernels(package) == KernelRun(result=20, cached_jit_hits=1, plain_numba_hits=1)
    stale_files = list_cache_files(package)

    write_dependency(package, factor=3)

    assert run_kernels(package) == KernelRun(result=30, cached_jit_hits=0, plain_numba_hits=1)
    assert run_kernels(package) == KernelRun(result=30, cached_jit_hits=1, plain_numba_hits=1)
    current_files = list_cache_files(package)
    assert len(current_files) == len(stale_files) == 2
    assert current_files.isdisjoint(stale_files)


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME applies only on Linux")
def test_read_only_package_uses_user_cache_directory(package):
    # A file blocks the creation of the directory even for root, which ignores permissions.
    (package / "cpu" / "__pycache__").touch()

    assert run_kernels(package) == KernelRun(result=20, cached_jit_hits=0, plain_numba_hits=0)
    assert run_kernels(package) == KernelRun(result=20, cached_jit_hits=1, plain_numba_hits=1)
    assert list_cache_files(package.parent / "user_cache")


def test_kernel_compiles_without_any_writable_cache_directory(package):
    (package / "cpu" / "__pycache__").touch()
    (package.parent / "user_cache").touch()
    # Numba's own cache raises in this situation.
    (package / "cpu" / "kernel.py").write_text(KERNEL_SOURCE.replace("cache=True", "cache=False"))

    assert run_kernels(package).result == 20


def test_kernel_runs_when_saving_to_cache_fails(package):
    script = """
import shutil
from pathlib import Path
from example.cpu.kernel import scale_value

cache_directory = Path(scale_value.stats.cache_path)
shutil.rmtree(cache_directory)
cache_directory.symlink_to("missing")
print(scale_value(10))
"""
    assert run_script(package, script).strip() == "20"
