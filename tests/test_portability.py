"""With what Windows lacks taken away. This shows that nothing needs those names, and not that Windows works."""

import subprocess
import sys
from pathlib import Path

WITHOUT_POSIX = """
import os
os.supports_dir_fd.clear()  # before shutil looks
import ctypes, fcntl, mmap, runpy, signal, subprocess, sys, types
import numpy  # which, like subprocess, is built for this system

def locking(descriptor, mode, size):
    try:
        flock(descriptor, mode)
    except BlockingIOError:
        raise PermissionError from None

flock = fcntl.flock
sys.modules["msvcrt"] = types.SimpleNamespace(locking=locking, LK_NBLCK=fcntl.LOCK_EX | fcntl.LOCK_NB)
sys.modules.update(fcntl=None, resource=None, pwd=None, grp=None, termios=None)
ctypes.CDLL = None
gone = {
    os: "pread preadv pwrite posix_fadvise posix_fallocate fork register_at_fork symlink getuid fdatasync "
    "sched_getaffinity sysconf O_DIRECTORY O_NONBLOCK O_NOFOLLOW O_CLOEXEC",
    mmap: "PROT_READ MAP_SHARED MADV_WILLNEED",
    signal: "SIGKILL SIGBUS SIGPIPE SIGALRM SIGUSR1 pthread_kill",
}
for module, names in gone.items():
    for name in names.split():
        vars(module).pop(name, None)
import recordfmt.cli, recordfmt.convert
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def test_writing_and_reading_need_no_posix_call():
    command = [sys.executable, "-c", WITHOUT_POSIX, Path(__file__).parents[1] / "tools/smoke.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "works" in done.stdout
