"""What reading parts of large values costs, counted at the proxy, and what it survives."""

import io
import pickle
import threading

import numpy as np
import pytest
from support import assert_same, large_values
from support.places import sent

import recordfmt as rf

CHUNK_BYTES, FIRST_BYTES = 64 << 10, 32 << 10  # the second is read with a value's directory
SCAN = np.random.default_rng(0).integers(0, 1000, (96, 96, 96), np.int16)
FILE = np.random.default_rng(1).bytes(40 * CHUNK_BYTES)


@pytest.fixture
def url(bucket):
    records = [{"label": i, "scan": SCAN + i, "file": FILE, "name": f"row {i}"} for i in range(6)]
    schema = {"label": "int64", "scan": "int16[-1,-1,-1]", "file": "bytes", "name": "string"}
    rf.write(bucket / "data", records, schema, chunks={"scan": (32, 32, 32), "file": CHUNK_BYTES})
    return bucket / "data"


@pytest.fixture
def dataset(url, proxy):
    dataset = large_values.open_lazily(url)
    dataset[0]
    proxy.drain()
    return dataset


def is_chunk(request):
    start, _, end = request.headers.get("Range", "bytes=0-0")[6:].partition("-")
    return int(end) - int(start) > 0.9 * CHUNK_BYTES


def test_a_patch_takes_one_request_for_each_run_of_chunks_and_all_at_once(dataset, proxy):
    scan = dataset.select("scan")[2]["scan"]
    assert scan.shape == SCAN.shape
    assert [request.sent < 200 for request in proxy.drain()] == [True]
    assert scan.chunks == (32, 32, 32)
    assert [request.sent for request in proxy.drain()] == [FIRST_BYTES]
    together = threading.Barrier(4, timeout=60)
    proxy.fault = lambda request: None if together.wait() >= 0 else 500
    assert_same(scan[20:40, 50:70, 1:63], SCAN[20:40, 50:70, 1:63] + 2)
    assert [request.sent for request in proxy.drain()] == [2 * CHUNK_BYTES] * 4


def test_small_reads_fetch_each_chunk_once(dataset, proxy):
    file = dataset[1]["file"]
    proxy.drain()
    assert b"".join(file.read(1000) for _ in range(300)) == FILE[:300_000]
    assert [request.sent for request in proxy.drain()] == [FIRST_BYTES] + [CHUNK_BYTES] * 5
    assert file.read(1_500_000) + file.read() == FILE[300_000:]
    requests = proxy.drain()
    assert len(requests) <= 4 and sent(requests) == 35 * CHUNK_BYTES


@pytest.mark.parametrize(("columns", "requests_a_row"), [(["label", "scan"], 3), (["label", "scan", "name"], 5)])
def test_a_loader_fetches_ahead_only_heads_and_other_fields(dataset, proxy, columns, requests_a_row):
    batches = list(rf.Loader(dataset.select(columns).map(large_values.corner), 2, shuffle=True, workers=2))
    for batch in batches:
        assert batch["patch"].ravel().tolist() == (SCAN[0, 0, 0] + batch["label"]).tolist()
    requests = proxy.drain()
    assert len(batches) == 3 and len(requests) <= 6 * requests_a_row
    assert sent(requests) < 6 * (FIRST_BYTES + CHUNK_BYTES + 500)


def test_the_cache_keeps_chunks_and_damage_on_the_way_is_fetched_again(url, proxy, tmp_path):
    def patch():
        return pickle.loads(pickle.dumps(large_values.open_lazily(url, cache=tmp_path)[3]["scan"]))[64:, :32, 32:64]

    faults = iter([503, "flip"])
    proxy.fault = lambda request: next(faults, None) if is_chunk(request) else None
    assert_same(patch(), SCAN[64:, :32, 32:64] + 3)
    assert not list(faults)
    proxy.drain()
    assert_same(patch(), SCAN[64:, :32, 32:64] + 3)
    assert [request.name for request in proxy.drain()] == ["manifest.json"]


def test_lasting_damage_names_the_chunk(dataset, proxy):
    scan = dataset[5]["scan"]
    proxy.fault = lambda request: "flip" if is_chunk(request) else None
    with pytest.raises(rf.CorruptError, match="row 5: field 'scan' fails its checksum in chunk 26"):
        scan[-1, -1, -1]


def test_edited_rows_beside_local_ones(bucket, tmp_path):
    paths = [large_values.write(bucket / "small"), large_values.write(tmp_path / "local")]
    model = [large_values.record(i % 8) for i in range(16)]
    rf.update(rf.open(paths[0])[1:2], {"scan": [model[7]["scan"]]})
    model[1]["scan"] = model[7]["scan"]
    dataset = large_values.open_lazily(paths)
    assert_same(list(map(large_values.read_whole, dataset)), model)
    assert_same(list(map(large_values.read_whole, dataset.__getitems__(range(16)))), model)


def test_a_later_handle_has_the_table_and_the_header_at_hand(dataset, proxy):
    assert dataset[1]["file"].read(44) == FILE[:44]
    file = dataset[1]["file"]
    proxy.drain()
    assert file.read(44) == FILE[:44]
    file.seek(-10, io.SEEK_END)
    assert file.read() == FILE[-10:]
    assert [request.sent for request in proxy.drain()] == [CHUNK_BYTES]


@pytest.mark.parametrize("chunks", [None, {"audio": "32kB"}])
def test_a_crop_of_a_recording_fetches_its_chunks_or_is_prefetched_whole(bucket, proxy, chunks):
    waveform = np.random.default_rng(0).integers(-9000, 9000, 400_000, np.int16)
    rf.write(bucket / "data", [{"audio": (waveform, 8000)}] * 4, {"audio": "audio"}, chunks=chunks)
    dataset = rf.open(bucket / "data", audio={"rate": 8000, "mono": True, "seconds": 1, "crop": "center"})
    proxy.drain()
    (batch,) = rf.Loader(dataset, 4)
    assert np.array_equal(batch["audio"].reshape(4, -1) * 32768, [waveform[196_000:204_000]] * 4)
    requests = proxy.drain()
    assert sent(requests) < waveform.nbytes if chunks else len(requests) == 2
