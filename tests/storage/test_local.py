import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from pga.storage.factory import open_store

# Takes the store's lock with a plain `flock`, and holds it until the process is killed.
HOLD_LOCK_SCRIPT = """
import fcntl, sys
lock_file = open(sys.argv[1], "a")
fcntl.flock(lock_file, fcntl.LOCK_EX)
print("locked", flush=True)
sys.stdin.read()
"""


def test_compare_and_swap_loses_no_concurrent_update(tmp_path):
    def increment_counter(_):
        while True:
            content = store.read("counter")
            if store.compare_and_swap("counter", content, b"%d" % (int(content or 0) + 1)):
                return

    store = open_store(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, range(20)))
    assert store.read("counter") == b"20"
    assert sorted(store.walk()) == [".lock", "counter"]


def test_compare_and_swap_blocks_until_lock_holder_is_killed(tmp_path):
    command = [sys.executable, "-c", HOLD_LOCK_SCRIPT, tmp_path / ".lock"]
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
    ):
        assert holder.stdout.readline() == b"locked\n"
        future = pool.submit(open_store(tmp_path).compare_and_swap, "a", None, b"1")
        assert not wait([future], timeout=0.3).done
        holder.kill()
        assert future.result(timeout=30)


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_compare_and_swap_works_without_file_locks(tmp_path, monkeypatch, error_number):
    def reject_lock(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", reject_lock)
    # A soft lock would wait for this marker, which names a process on another node.
    (tmp_path / ".lock").write_text("1\nanother-node\n")
    store = open_store(tmp_path)
    assert store.compare_and_swap("a", None, b"1")
    assert not store.compare_and_swap("a", None, b"2")
    assert store.compare_and_swap("a", b"1", b"3")
    assert store.read("a") == b"3"
