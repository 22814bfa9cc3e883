"""Process groups on loopback."""

import contextlib
import os
import signal
import socket
import stat
import subprocess
import sys
import warnings
from pathlib import Path

import recordfmt as rf


@contextlib.contextmanager
def launched(count, *arguments, **options):
    """The ranks of `python ARGUMENTS`, as torchrun would start them."""
    from torch.distributed import TCPStore

    # Left to itself, torch's store would listen on every interface.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "TORCHELASTIC_RESTART_COUNT": "0"}
    shared |= {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
    environments = [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(count)]
    with started(environments, *arguments, **options) as ranks:
        yield ranks
    del store


@contextlib.contextmanager
def started(environments, *arguments, **options):
    """`python ARGUMENTS` for each set of variables, in a session of its own so that its workers end with it."""
    processes = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )
        for environment in environments
    ]
    try:
        yield processes
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            process.stdout.close()


def outputs_of(processes):
    outputs = [process.communicate(timeout=600)[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes)
    return outputs


def run_ranks(count, *arguments, **options):
    """What each rank of a torch process group printed."""
    with launched(count, *arguments, **options) as ranks:
        return outputs_of(ranks)


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]


def loopback_only(folder):
    """The variables under which a server that would listen on every interface listens on loopback."""
    library = Path(folder) / "loopback_bind.so"
    source = Path(__file__).with_name("loopback_bind.c")
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return {"LD_PRELOAD": str(library)}


def listening_hosts():
    """The addresses on which this process listens for TCP connections."""
    hosts = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                with socket.socket(fileno=os.dup(descriptor)) as copy:
                    if copy.family != socket.AF_UNIX and copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                        hosts.add(copy.getsockname()[0].removeprefix("::ffff:"))
    return hosts


def outcome(read):
    """What `read` returns, or the message of the error that it raises."""
    try:
        return read()
    except rf.Error as error:
        return str(error)


def warning_of(loader):
    """The one warning that an epoch of `loader` gives."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        list(loader)
    (warning,) = caught
    return str(warning.message)
