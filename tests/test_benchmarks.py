"""The benchmark's harness, with the one peer that the tests have. Nothing here asserts a speed."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import support
from benchmarks import Failure, checking, disk, report, timing, workloads
from benchmarks.contenders.editors import RecordfmtEditor
from benchmarks.contenders.packing import packing
from benchmarks.edit_turns import EditTurns
from benchmarks.results import Result

import recordfmt as rf

pytestmark = pytest.mark.once
TOP = Path(__file__).parents[1]


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TOP), str(TOP / "tools")])}
    return subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)


def test_runs_add_to_the_kept_figures(tmp_path):
    kept, tables, chart = tmp_path / "kept.json", tmp_path / "tables.md", tmp_path / "chart.svg"
    command = ["-m", "benchmarks", "--quick", "--peer", "arrow", "--workload", "tokens", "--results", kept]
    for more in (["--part", "peers"], ["--part", "threads", "--markdown", tables, "--chart", chart]):
        finished = python(*command, *more)
        assert finished.returncode == 0, finished.stderr
    samples = json.loads(kept.read_text())["peers/tokens/`take`"]["result"]["samples"]
    assert list(samples) == ["recordfmt", "Arrow", "bare copy"]
    assert all(text in tables.read_text() for text in ("| `take`, cold | ", " Arrow", "2 threads: "))
    assert len(ElementTree.parse(chart).findall(".//{*}rect")) == 5


def test_each_edit_is_measured_and_can_be_measured_alone(tmp_path):
    def figures(name, *more):
        command = ["-m", "benchmarks", "--quick", "--part", "edits", "--peer", "arrow", "--workload", "tokens"]
        finished = python(*command, "--results", tmp_path / name, *more)
        assert finished.returncode == 0, finished.stderr
        return {
            entry["result"]["figure"]: entry["result"] for entry in json.loads((tmp_path / name).read_text()).values()
        }

    assert list(figures("one.json", "--measure", "update")) == ["update 20 rows", "update 20 rows, written"]
    every = figures("all.json")
    assert every["add a float64 to each row, written a row"]["samples"]["recordfmt"][0] > 8
    assert list(every["`take` after `compact`"]["samples"]) == ["compacted", "unedited"]
    assert every["open and first batch after 20 small edits"]["at_most"] == 2


@pytest.mark.parametrize(
    ("kind", "faulty", "message"),
    [
        ("delete", lambda ds, rows: rf.delete(ds.subset(rows - 1)), "the wrong rows"),
        ("update", lambda ds, rows, label: rf.update(ds.subset(rows[1:]), {"label": label}), "a wrong 'label'"),
        ("add", lambda ds, logits: rf.add_fields(ds, {"logit": logits[::-1]}), "a wrong 'logit'"),
    ],
)
def test_an_edit_that_does_something_else_is_noticed(tmp_path, kind, faulty, message):
    class Faulty(RecordfmtEditor):
        def __init__(self, workload):
            super().__init__(workload)
            self.ways[kind]["faulty"] = faulty

    turns = EditTurns(Faulty, tmp_path / "turns", workloads.tokens(300), 0)
    assert turns.edit(kind, "recordfmt", "float32", 0).bytes > 0
    with pytest.raises(Failure, match=message):
        turns.edit(kind, "faulty", "float32", 0)


def test_only_new_and_changed_files_count_as_written(tmp_path):
    for name in ("kept", "changed"):
        (tmp_path / name).write_bytes(bytes(1000))
    before = disk.listing(tmp_path)
    (tmp_path / "folder").mkdir()
    os.link(tmp_path / "kept", tmp_path / "folder" / "link")
    (tmp_path / "folder" / "new").write_bytes(bytes(3))
    (tmp_path / "changed").write_bytes(bytes(20))
    assert disk.bytes_written(before, disk.listing(tmp_path)) == 23


@pytest.mark.parametrize(("fault", "message"), [("1 / 0", "ZeroDivisionError"), ("os._exit(3)", "with status 3")])
def test_a_contender_that_fails_is_named(fault, message):
    code = f"import os; from benchmarks.worker import Worker; w = Worker('Peer', lambda: {fault})"
    finished = python("-c", code + "\ntry: w.call('write')\nfinally: w.close()")
    assert finished.returncode and "Failure: Peer " in finished.stderr and message in finished.stderr


@pytest.mark.parametrize("make", [workloads.tokens, workloads.blobs, workloads.mixed])
def test_packed_records_come_back_and_other_rows_are_noticed(make):
    workload = make(100)
    layout, rows = packing(workload, borrowed=False), [7, 0, 99]
    packed = [layout.pack(workload.records[row]) for row in rows]
    checking.check_record(workload, 7, layout.unpack(packed[0]))
    batch, other = layout.collate(packed), layout.collate([layout.pack(workload.records[row]) for row in (1, 2, 3)])
    checking.check_batch(workload, rows, batch)
    for name in set(workload.schema) - {"safe"}:  # nearly always True
        with pytest.raises(Failure, match=f"wrong '{name}'"):
            checking.check_batch(workload, rows, batch | {name: other[name]})
    with pytest.raises(Failure, match="no column of 2 rows"):
        checking.check_batch(workload, rows[:2], batch)


def test_a_cache_that_cannot_be_emptied_is_noticed(tmp_path):
    mapped = np.memmap(tmp_path / "file", np.uint8, "w+", shape=1 << 16)
    mapped[:] = 1
    with pytest.raises(Failure, match="stay cached"):
        disk.evict(tmp_path)


def test_what_was_read_through_a_mapping_is_dropped_too():
    (TOP / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TOP / "build") as name:  # on a disk, which /tmp may not be
        file = Path(name, "a file")
        file.write_bytes(b"\1" * 100_000)
        disk.sync(file.parent)
        mapped = np.memmap(file, np.uint8, "r")
        assert mapped.all()
        disk.evict(file.parent)
        assert mapped.all()


def test_only_rivals_that_are_far_behind_stop_early():
    trials = {"ours": lambda: 1, "fast": lambda: 10, "near": lambda: 6, "slow": lambda: 4}
    samples = timing.interleave(trials, 5, ["fast", "near", "slow"], chances=2)
    assert {name: len(rates) for name, rates in samples.items()} == {"ours": 5, "fast": 5, "near": 5, "slow": 2}


def test_the_ratio_is_to_the_fastest_rival_round_by_round():
    samples = {"ours": [10, 40, 30], "slow": [1, 1, 99], "fast": [10, 10, 20], "limit": [500, 500, 500]}
    result = Result("tokens", "take", "rows/s", samples, ["slow", "fast"], at_least=2)
    assert result.ratio == (1.5, 1, 4, "fast")
    assert "1.50x (1.00-4.00)  to fast  goal at least 2x: MISSED" in report.line(result)


def test_an_image_loader_that_makes_other_crops_is_noticed(tmp_path):
    code = """
        from benchmarks.contenders import image_loaders as loaders
        from benchmarks.parts.images import race
        from benchmarks.plan import Plan
        from support.pictures import piece, saved
        import pathlib, time
        photos = loaders.Photos.write(pathlib.Path(sys.argv[1]), [saved(piece(2, 300, 250))] * 4)
        crops = list(map(loaders.pillow_crop, photos.files, photos.boxes))
        plan, fair = Plan((), (), True, photos.folder, ()), dict(list(loaders.CROPPERS.items())[:3])
        print(*race(plan, photos, fair, crops, time.perf_counter)[0], sep=";")
        try:
            race(plan, photos, fair, crops[::-1], time.perf_counter)
        except Exception as error:
            print(error)
    """
    names, failure = support.run(code, tmp_path / "photos").splitlines()
    assert names == "recordfmt;Pillow;Pillow with `draft`"
    assert failure.startswith("recordfmt gave other images")
