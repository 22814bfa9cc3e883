"""JAX, TensorFlow and MindSpore on real processes: each rank reads its own rows, or gets an error."""

import json
import os
import sys
import textwrap

from support.epochs import stored
from support.ranks import free_addresses, loopback_only, outputs_of, started

ALL = list(range(16))
PRELUDE = """
    import json, os, sys, numpy as np, recordfmt as rf
    from support.ranks import listening_hosts, outcome, warning_of

    ds, rank, seen = rf.open(sys.argv[1]).select("id"), int(os.environ["TEST_RANK"]), {}
"""
REPORT = """
    assert listening_hosts() <= {"127.0.0.1"}, listening_hosts()
    with open(f"{rank}.json", "w") as file:
        json.dump(seen, file)
"""


def run(folder, script, environments, reporting):
    """Run the script once for each environment, and return what the first `reporting` of them put in `seen`."""
    shared = loopback_only(folder) | {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": "-1"}
    environments = [shared | own | {"TEST_RANK": str(rank)} for rank, own in enumerate(environments)]
    with started(environments, "-c", textwrap.dedent(PRELUDE + script + REPORT), stored(16), cwd=folder) as processes:
        outputs_of(processes)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(reporting)]


JAX = """
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

    def make(view=ds, **options):
        return rf.jax.batches(view, 4, remainder="drop", **options)

    def rows(batches):
        held = [{shard.index[0].start or 0: shard.data for shard in b["id"].addressable_shards} for b in batches]
        return [row for shards in held for start in sorted(shards) for row in shards[start].tolist()]

    def over(devices, *spec):
        return NamedSharding(Mesh(np.array(devices), ["data", "model"]), P(*spec))

    early, plain, count = make(), rf.Loader(ds, 4), int(os.environ["COUNT"])
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_cpu_collectives_implementation", None)
    address = os.environ["COORDINATOR"]
    jax.distributed.initialize(
        address, count, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    seen["plain, before the backend"] = warning_of(plain)
    seen["made early"] = rows(early)
    seen["plain"] = warning_of(rf.Loader(ds, 4))
    seen["default"], seen["length"] = rows(make()), len(make())
    seen["whole"], seen["own view"] = rows(make(num_shards=1)), rows(make(ds.shard(count, rank)))
    seen["local"] = rows(make(device=over(np.reshape(jax.local_devices(), (2, 1)), "data")))
    devices = np.array(jax.devices())
    by_data = over(devices.reshape(-1, 1), "data")
    seen["data"], seen["shape"] = rows(make(device=by_data)), next(iter(make(device=by_data)))["id"].shape
    seen["data, explicit"] = rows(make(device=by_data, num_shards=count, shard_id=rank))
    seen["reversed"] = rows(make(device=over(devices[::-1].reshape(-1, 1), "data")))
    seen["replicated"] = rows(make(device=over(devices.reshape(-1, 1))))
    by_halves = over(devices.reshape(2, -1), "data")
    seen["halves"] = rows(make(device=by_halves))
    seen["halves, explicit"] = outcome(lambda: rows(make(device=by_halves, num_shards=count, shard_id=rank)))
    seen["across"] = rows(make(device=over(devices.reshape(-1, 2).T, "data")))
    seen["indivisible"] = outcome(lambda: rf.jax.batches(ds, 3, shuffle=True, device=by_data))
    seen["unequal"] = outcome(lambda: make(device=over(np.delete(devices, 0).reshape(-1, 1), "data")))
"""


def run_jax(folder, count):
    (address,) = free_addresses(1)
    return run(folder, JAX, [{"JAX_PLATFORMS": "cpu", "COORDINATOR": address, "COUNT": str(count)}] * count, count)


def test_two_jax_processes(tmp_path):
    for rank, seen in enumerate(run_jax(tmp_path, 2)):
        for case in ("default", "made early", "own view", "local", "data", "data, explicit", "halves"):
            assert seen[case] == ALL[rank::2], case
        assert (seen["length"], seen["shape"]) == (2, [8])
        assert seen["reversed"] == ALL[1 - rank :: 2]
        assert seen["whole"] == seen["replicated"] == seen["across"] == ALL
        for case in ("plain", "plain, before the backend"):
            assert seen[case].startswith("JAX has 2 processes, so pass num_shards")
        assert "cannot divide" in seen["indivisible"]
        assert "unequal or overlapping" in seen["unequal"]


def test_jax_processes_that_hold_replicas_read_the_same_rows(tmp_path):
    for rank, seen in enumerate(run_jax(tmp_path, 4)):
        assert seen["data"] == ALL[rank::4]
        assert seen["halves"] == ALL[rank // 2 :: 2]
        assert "some processes hold replicas" in seen["halves, explicit"]


TENSORFLOW = """
    import tensorflow as tf

    def make(view=ds, **options):
        return rf.tensorflow.dataset(view, 4, x="id", remainder="drop", **options)

    def rows(distributed):
        return [row for step in distributed for row in strategy.experimental_local_results(step)[0].numpy().tolist()]

    cluster = json.loads(os.environ["CLUSTER"])
    task = {"type": ["chief", "worker"][rank], "index": 0}
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster), task_type=task["type"], task_id=0, rpc_layer="grpc"
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)  # with no TF_CONFIG
    seen["plain"] = warning_of(rf.Loader(ds, 4))
    seen["function"] = rows(strategy.distribute_datasets_from_function(lambda context: make()))
    from_context = lambda context: make(num_shards=context.num_input_pipelines, shard_id=context.input_pipeline_id)
    seen["context"] = rows(strategy.distribute_datasets_from_function(from_context))
    cases = {
        "default": make(),
        "mapped": make().map(tf.identity).prefetch(1),
        "explicit": make(num_shards=2, shard_id=rank),
        "own view": make(ds.shard(2, rank)),
        "whole": make(num_shards=1),
    }
    seen |= {name: rows(strategy.experimental_distribute_dataset(data)) for name, data in cases.items()}
    seen["lengths"] = [len(make()), int(strategy.experimental_distribute_dataset(make()).cardinality)]
    strategy.reduce("sum", strategy.run(lambda: tf.constant(1.0)), axis=None)  # neither may leave before the other
"""


def test_two_tensorflow_workers(tmp_path):
    chief, worker = free_addresses(2)
    environment = {"NO_GCE_CHECK": "true", "CLUSTER": json.dumps({"chief": [chief], "worker": [worker]})}
    both = run(tmp_path, TENSORFLOW, [environment] * 2, 2)
    for rank, seen in enumerate(both):
        for case in ("function", "context", "default", "mapped", "explicit", "own view"):
            assert seen[case] == ALL[rank::2], case
        assert seen["plain"].startswith("TensorFlow's strategy has 2 workers, so pass num_shards")
        assert seen["lengths"] == [2, -2]  # the strategy makes 4 steps of the 2 batches, so it must not be told 2
    assert sorted(both[0]["whole"] + both[1]["whole"]) == ALL  # TensorFlow's own sharding


MINDSPORE = """
    import mindspore as ms
    from mindspore.communication import init

    def make(view=ds, **options):
        return rf.mindspore.dataset(view, 4, remainder="drop", **options)

    def rows(data):
        return [row for batch in data.create_dict_iterator(1, output_numpy=True) for row in batch["id"].tolist()]

    if os.environ["MS_ROLE"] == "MS_WORKER":
        seen["before init"] = warning_of(make().loader)
    init()
    if os.environ["MS_ROLE"] == "MS_WORKER":
        seen["no mode"], seen["plain"] = outcome(make), warning_of(rf.Loader(ds, 4))
        seen["whole"], seen["own view"] = rows(make(num_shards=1)), rows(make(ds.shard(2, rank)))
        ms.set_auto_parallel_context(parallel_mode="data_parallel")
        seen["data_parallel"], seen["size"] = rows(make()), make().get_dataset_size()
        ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")
        seen["semi_auto_parallel"], early = rows(make()), make()
        ms.set_auto_parallel_context(pipeline_stages=2)
        seen["stages"] = outcome(make)
        ms.set_auto_parallel_context(pipeline_stages=1, dataset_strategy="full_batch")
        seen["full_batch"], seen["made early"] = rows(make()), rows(early)
        ms.set_auto_parallel_context(dataset_strategy=((1, 2),))
        seen["columns"] = outcome(make)
"""


def test_two_mindspore_workers(tmp_path):
    host, port = free_addresses(1)[0].split(":")
    shared = {"MS_WORKER_NUM": "2", "MS_SCHED_HOST": host, "MS_SCHED_PORT": port, "MS_WORKER_IP": host}
    workers = [shared | {"MS_ROLE": "MS_WORKER", "MS_NODE_ID": str(rank)} for rank in range(2)]
    for rank, seen in enumerate(run(tmp_path, MINDSPORE, [*workers, shared | {"MS_ROLE": "MS_SCHED"}], 2)):
        assert seen["data_parallel"] == seen["semi_auto_parallel"] == seen["own view"] == ALL[rank::2]
        assert seen["size"] == 2
        assert seen["whole"] == seen["full_batch"] == seen["made early"] == ALL
        assert seen["before init"].startswith("MS_WORKER_NUM is 2, so pass num_shards")
        assert seen["plain"].startswith("MindSpore's communication group has 2 ranks, so pass num_shards")
        assert "parallel_mode is not set" in seen["no mode"]
        assert "not only data-parallel" in seen["stages"] and "not only data-parallel" in seen["columns"]
