"""Device selection, hardware capabilities and the precision that a model runs in."""

import os
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from pga.core.errors import ErrorCode, PgaError

HAS_NUMBA = find_spec("numba") is not None

_FLOAT_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def get_default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a host tensor to `device` without synchronizing the CUDA stream."""
    if device.type != "cuda":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)


def cpu_supports(*features: str) -> bool:
    """Return whether the CPU has any of `features`, the keys of `torch.cpu.get_capabilities()`."""
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(feature) for feature in features)


def supports_bf16(device: torch.device) -> bool:
    """Return whether `device` has native bf16 instructions."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return cpu_supports("avx512_bf16")


def supports_triton(device: torch.device) -> bool:
    """Return whether Triton kernels can run on `device` and PGA_FUSED=0 does not disable them."""
    if device.type != "cuda" or os.environ.get("PGA_FUSED") == "0" or not find_spec("triton"):
        return False
    # Triton compiles its launchers from C at run time.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    has_python_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    # Triton needs an Ampere or later GPU, which native bf16 implies.
    return bool(compiler) and has_python_headers and supports_bf16(device)


def resolve_precision(precision: str, device: torch.device) -> str:
    """Replace "auto" with the fastest precision on `device`, and reject unsupported int8."""
    if device.type == "cuda":
        supports_int8 = False
        fastest_precision = "bf16" if supports_bf16(device) else "fp16"
    else:
        supports_int8 = HAS_NUMBA and cpu_supports("avx2")
        fastest_precision = "int8" if supports_int8 else "fp32"

    if precision == "int8" and not supports_int8:
        raise PgaError(
            "int8 runs only on an x86 CPU with AVX2. "
            f"Use `precision={fastest_precision}` on this device.",
            ErrorCode.UNSUPPORTED_HARDWARE,
        )
    return fastest_precision if precision == "auto" else precision


def get_activation_dtype(precision: str) -> torch.dtype:
    """Return the dtype of activations and KV caches. int8 applies only to matrix products."""
    if precision == "int8":
        return torch.bfloat16 if cpu_supports("avx512_bf16") else torch.float32
    return _FLOAT_DTYPES[precision]
