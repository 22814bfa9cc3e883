"""Converting objects and prefixes."""

import pytest
from loopback import s3
from support.sources import converted, use_scratch, zipped

import recordfmt as rf
from recordfmt.convert import BadInput, convert

pytestmark = pytest.mark.once
FILES = {"train/a.csv": b"n\n1\n2\n", "test/a b.csv": b"n\n3\n", "_SUCCESS": b""}


@pytest.fixture(autouse=True)
def scratch(monkeypatch, tmp_path):
    return use_scratch(monkeypatch, tmp_path / "scratch")


def test_a_prefix_an_object_and_an_archive(bucket, path, scratch):
    url = bucket.lay_out(FILES)
    bucket.write("data-2/other.csv", b"n\n9\n")
    bucket.write("t.zip", zipped(FILES))
    for source in (url, f"{url}/", bucket / "t.zip"):
        records, outcome = converted(source, path)
        assert records == [{"n": 1, "split": "train"}, {"n": 2, "split": "train"}, {"n": 3, "split": "test"}]
        assert outcome.files[0] == f"{source.rstrip('/')}/train/a.csv"
    assert converted(f"{url}/test/a b.csv", path)[0] == [{"n": 3}]
    assert not any(scratch.iterdir())


def test_an_object_of_several_requests(bucket, path):
    bucket.write("t.jsonl", b"".join(b'{"n": %d, "text": "%b"}\n' % (n, b"x" * 10**6) for n in range(9)))
    assert [record["n"] for record in converted(bucket / "t.jsonl", path)[0]] == list(range(9))


def test_patterns_spare_downloads(bucket, proxy, path):
    assert convert(bucket.lay_out(FILES), path, exclude="train").rows == 1
    assert not any("a.csv" in request.path for request in proxy.requests)


def test_mistakes(bucket, path):
    url = bucket.lay_out(FILES)
    with pytest.raises(rf.NotFoundError, match=r"no file or folder s3://.*use --include"):
        convert(f"{url}/*.csv", path)
    with pytest.raises(rf.Error, match="is within the source"):
        convert(url, f"{url}/out")


def test_the_sources_may_have_their_own_options(bucket, endpoint):
    url, wrong = bucket.lay_out(FILES), s3.options(endpoint, "unknown")
    with pytest.raises(rf.DeniedError) as caught:
        convert(url, bucket / "out", storage_options=s3.options(endpoint), source_options=wrong)
    assert s3.SECRET not in str(caught.value)
    reader = s3.options(endpoint, s3.READER_KEY)
    assert convert(url, bucket / "out", storage_options=s3.options(endpoint), source_options=reader).rows == 3


def test_resuming(bucket, proxy, path):
    lines = b"".join(b'{"n": %d}\n' % n for n in range(3000))
    url, options = bucket.lay_out({"a.jsonl": lines, "b.jsonl": b'{"n": "x"}\n'}), {"schema": {"n": "int16"}}
    with pytest.raises(BadInput, match=f"^{url}/b.jsonl, line 1"):
        convert(url, path, shard_size="4kB", **options)
    bucket.write("data/b.jsonl", b'{"n": "y"}\n')
    with pytest.raises(rf.UnfinishedError, match="have changed"):
        convert(url, path, resume=True, skip_bad=True, **options)
    bucket.write("data/b.jsonl", b'{"n": "x"}\n')
    proxy.requests.clear()
    outcome = convert(url, path, resume=True, skip_bad=True, **options)
    assert outcome.resumed_rows > 0 and outcome.rows == 3000
    assert not any("a.jsonl" in request.path for request in proxy.requests)
