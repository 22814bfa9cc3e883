"""Tables of Arrow columns for the tests of Parquet, Arrow IPC, Hugging Face and Delta."""

import json
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FILE_CELL = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def real_sample(name, folder):
    """Unpack one of the files or folders that tools/make_table_samples.py has written, and return its path."""
    with tarfile.open(Path(__file__).parents[1] / "convert" / "data" / "tables.tar.xz") as archive:
        archive.extractall(folder, [one for one in archive if one.name.split("/")[0] == name], filter="data")
    return folder / name


def save(file, columns, features=None):
    """Write a Parquet file or an Arrow stream, with Hugging Face's features if there are any, and return its path."""
    table = pa.table(columns)
    if features is not None:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".parquet":
        pq.write_table(table, file)
    else:
        with pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table)
    return file


def write_files(folder, contents):
    """Write files of text or bytes, given by their paths in a folder, and return the folder."""
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def column(records, name):
    """Return one field of each record, with arrays as lists."""
    return [record[name].tolist() if hasattr(record[name], "tolist") else record[name] for record in records]
