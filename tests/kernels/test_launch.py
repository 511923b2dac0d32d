import os
import subprocess
import sys


def test_launch_kernel_preserves_torch_thread_count():
    script = """
import torch
from pga.kernels.cpu.launch import launch_kernel

torch.set_num_threads(1)
launch_kernel(lambda: print(torch.get_num_threads()))
"""
    environment = os.environ | {"NUMBA_NUM_THREADS": "4"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert output.strip() == b"1"
