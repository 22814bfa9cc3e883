"""Detection of the distributed job that this process belongs to.

Nothing here imports or initialises a framework: only one that the program has already imported is asked.
"""

import json
import os
import sys
from typing import NamedTuple

# Each launcher's variables for the number of processes and for this one's rank.
_WORLD_SIZE = ("WORLD_SIZE", "RANK")
# SLURM_NTASKS is left out, as it is also set for the single process of a batch script.
_LAUNCHERS = (
    _WORLD_SIZE,
    ("MS_WORKER_NUM", "RANK_ID"),
    ("RANK_SIZE", "RANK_ID"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


class DistributedJob(NamedTuple):
    """A group of ranks that should each read different rows, and this process's rank in it."""

    size: int
    rank: int | None  # None if the launcher does not say
    evidence: str  # how the job was found, as a clause for messages: "WORLD_SIZE is 4"
    is_data_parallel: bool = True  # False if only the user can know how rows should be divided


def any_job() -> DistributedJob | None:
    """Return the job of several ranks that any framework or launcher says this process belongs to."""
    for find in (torch_job, jax_job, tensorflow_job, mindspore_job):
        job = find()
        if job is not None and job.size > 1:
            return job
    if os.environ.get("MS_ROLE") == "MS_SCHED":  # MindSpore's scheduler runs the workers' script, but does not train
        return None
    return _launched_by(_LAUNCHERS)


def world_size_job() -> DistributedJob | None:
    """Return the job that WORLD_SIZE announces, as torchrun and most trainers set it."""
    return _launched_by((_WORLD_SIZE,))


def torch_job() -> DistributedJob | None:
    """Return torch's default process group, if it has been formed."""
    distributed = sys.modules.get("torch.distributed")
    # The function is missing from builds without distributed support, and while another thread imports torch.
    if distributed is None or not hasattr(distributed, "is_initialized") or not distributed.is_initialized():
        return None
    size = distributed.get_world_size()
    return DistributedJob(size, distributed.get_rank(), f"torch.distributed has {size} ranks")


def jax_job() -> DistributedJob | None:
    """Return JAX's processes, if it is known that there are several."""
    # `jax.process_count` starts the backend, after which `jax.distributed.initialize` would fail.
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge is not None and hasattr(bridge, "process_count") and bridge.backends_are_initialized():
        size, rank = bridge.process_count(), bridge.process_index()
    else:
        cluster = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
        if cluster is None or cluster.client is None:
            return None
        size, rank = cluster.num_processes, cluster.process_id
    return DistributedJob(size, rank, f"JAX has {size} processes") if size > 1 else None


def tensorflow_job() -> DistributedJob | None:
    """Return the workers of the running multi-worker strategy, or else of the cluster in TF_CONFIG."""
    # A strategy may have got its cluster from another resolver, and TensorFlow has no public way to ask for it.
    current_context = getattr(sys.modules.get("tensorflow.python.eager.context"), "context_safe", None)
    server = getattr(current_context(), "_collective_ops_server_def", None) if current_context else None
    if server is not None:
        sizes = {job.name: len(job.tasks) for job in server.cluster.job}
        return _tensorflow_workers(sizes, server.job_name, server.task_index, "TensorFlow's strategy")
    if "TF_CONFIG" not in os.environ:
        return None
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        sizes = {name: len(tasks) for name, tasks in config["cluster"].items()}
        task = config.get("task", {})
        return _tensorflow_workers(sizes, task.get("type"), int(task.get("index", 0)), "TF_CONFIG")
    except (ValueError, KeyError, TypeError, AttributeError):
        return None  # it describes no cluster, so TensorFlow will not form one from it


def _tensorflow_workers(
    sizes: dict[str, int], task_type: str | None, task_index: int, origin: str
) -> DistributedJob | None:
    """Return a cluster's training tasks, numbered as TensorFlow numbers its input pipelines: the chief first."""
    chiefs = sizes.get("chief", 0) + sizes.get("master", 0)
    size = chiefs + sizes.get("worker", 0)
    if size < 2 or task_type in ("evaluator", "ps"):
        return None
    evidence = f"{origin} has {size} workers"
    if task_type is None:
        return DistributedJob(size, None, evidence, is_data_parallel=False)
    rank = task_index + chiefs if task_type == "worker" else task_index
    # With parameter servers, the chief may read for all workers or for none.
    return DistributedJob(size, rank, evidence, is_data_parallel=not sizes.get("ps"))


def mindspore_job() -> DistributedJob | None:
    """Return MindSpore's communication group, if it has been initialised."""
    communication = sys.modules.get("mindspore.communication")
    if communication is None or not hasattr(communication, "GlobalComm") or not communication.GlobalComm.INITED:
        return None
    size = communication.get_group_size()
    return DistributedJob(size, communication.get_rank(), f"MindSpore's communication group has {size} ranks")


def _launched_by(launchers: tuple[tuple[str, str], ...]) -> DistributedJob | None:
    """Return the job of the first launcher whose variables say that it started several processes."""
    for size_variable, rank_variable in launchers:
        size = os.environ.get(size_variable, "")
        if size.isdecimal() and int(size) > 1:
            rank = os.environ.get(rank_variable, "")
            return DistributedJob(int(size), int(rank) if rank.isdecimal() else None, f"{size_variable} is {size}")
    return None
