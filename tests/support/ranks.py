"""Process groups on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys


@contextlib.contextmanager
def launched(count, *arguments, **options):
    """The ranks of `python ARGUMENTS`, each in a session of its own so that its workers end with it."""
    from torch.distributed import TCPStore

    # Left to itself, torch's store would listen on every interface.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "TORCHELASTIC_RESTART_COUNT": "0"}
    shared |= {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
    ranks = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )
        for rank in range(count)
    ]
    try:
        yield ranks
    finally:
        for rank in ranks:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(rank.pid, signal.SIGKILL)
            rank.wait()
            rank.stdout.close()
        del store


def run_ranks(count, *arguments, **options):
    """What each printed."""
    with launched(count, *arguments, **options) as ranks:
        outputs = [rank.communicate(timeout=600)[0] for rank in ranks]
        assert [rank.returncode for rank in ranks] == [0] * count
    return outputs
