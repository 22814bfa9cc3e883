"""A plain loader under each launcher's variables. The frameworks' own groups are tested with their adapters."""

import json

import pytest
import support
from support.epochs import dataset, ids, stored

import recordfmt as rf

pytestmark = pytest.mark.once


def tf_config(task_type, index, **sizes):
    cluster = {name: ["127.0.0.1:9"] * size for name, size in sizes.items()}
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": task_type, "index": index}})}


# Each is rank 1 of 4.
LAUNCHERS = {
    "WORLD_SIZE is 4": {"WORLD_SIZE": "4", "RANK": "1"},
    "MS_WORKER_NUM is 4": {"MS_WORKER_NUM": "4", "MS_ROLE": "MS_WORKER", "RANK_ID": "1"},
    "RANK_SIZE is 4": {"RANK_SIZE": "4", "RANK_ID": "1"},
    "TF_CONFIG has 4 workers": tf_config("worker", 0, chief=1, worker=3, evaluator=1),
    "OMPI_COMM_WORLD_SIZE is 4": {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "1"},
    "PMI_SIZE is 4": {"PMI_SIZE": "4", "PMI_RANK": "1"},
    "SLURM_STEP_NUM_TASKS is 4": {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "1"},
}


@pytest.fixture
def launch(monkeypatch):
    def set_variables(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_variables


def test_under_world_size_a_loader_must_say_how_it_shards(launch):
    ds, evidence = dataset(8), "WORLD_SIZE is 4"
    made_earlier = rf.Loader(ds, 2)
    launch(LAUNCHERS[evidence])
    with pytest.raises(rf.Error, match=f"{evidence}.*num_shards"):
        list(made_earlier)
    for view in (ds, ds.shard(4, 0), ds.shard(40, 1), [ds.shard(4, 1), ds]):
        with pytest.raises(rf.Error, match=f"{evidence}.*num_shards"):
            rf.Loader(view, 2)
    with pytest.raises(rf.Error, match=evidence):
        rf.Loader(ds, 2, shard_id=0)


@pytest.mark.parametrize("evidence", [*LAUNCHERS][1:])
def test_in_any_other_job_it_warns_and_reads_every_row(launch, evidence):
    made_earlier = rf.Loader(dataset(8), 2)
    launch(LAUNCHERS[evidence])
    for loader in (made_earlier, rf.Loader(dataset(8), 2)):
        with pytest.warns(RuntimeWarning, match=f"{evidence}.*num_shards") as caught:
            assert ids(list(loader)) == list(range(8))
        assert caught[0].filename == __file__


@pytest.mark.parametrize("evidence", LAUNCHERS)
def test_explicit_shards_and_a_rank_s_own_view_are_accepted(launch, evidence):
    launch(LAUNCHERS[evidence])
    ds = dataset(8)
    assert ids(rf.Loader(ds, 2, num_shards=1)) == list(range(8))
    assert ids(rf.Loader(ds, 2, num_shards=2, shard_id=0, remainder="drop")) == [0, 2, 4, 6]
    assert ids(rf.Loader(ds.shard(4, 1).select("id"), 2)) == [1, 5]


@pytest.mark.parametrize(
    "variables",
    [
        {"WORLD_SIZE": "1"},
        {"WORLD_SIZE": "many"},
        {"SLURM_NTASKS": "4", "SLURM_PROCID": "0", "SLURM_ARRAY_TASK_COUNT": "8"},
        {"MS_WORKER_NUM": "4", "MS_ROLE": "MS_SCHED"},
        tf_config("worker", 0, worker=1),
        tf_config("evaluator", 0, worker=2, evaluator=1),
        *({"TF_CONFIG": text} for text in ("", "{}", "[]", '{"cluster": 3}')),
    ],
    ids=str,
)
def test_a_process_that_trains_alone_reads_everything(launch, variables):
    launch(variables)
    assert ids(rf.Loader(dataset(8), 2)) == list(range(8))


def test_no_framework_is_imported_to_look_for_a_job():
    code = """
        list(rf.Loader(rf.open(sys.argv[1]), 2))
        print(sorted({"jax", "mindspore", "tensorflow", "torch"} & set(sys.modules)))
    """
    assert support.run(code, stored(8)) == "[]\n"
