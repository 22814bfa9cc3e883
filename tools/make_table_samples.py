"""Write the files in tests/convert/data/tables.tar.xz, with tools that are too heavy or too old for the tests.

Run it in an empty folder, once for each set of packages, and pack the result with `tar cJf tables.tar.xz *`:

    python make_table_samples.py spark    # pyspark 4.3 and Java
    python make_table_samples.py old      # datasets 2.19.2, pyarrow 16.1 and pillow, with HF_HUB_OFFLINE=1
"""

import datetime
import io
import os
import sys
import tempfile


def write_with_spark():
    """Write INT96 timestamps at every nesting, and the output of a stream."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
        "spark.sql.streaming.fileSink.log.compactInterval": "2",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    spark.sql(
        "select t, array(t) list, map('k', t) map, named_struct('x', t) struct from values "
        "(timestamp'0001-01-01 05:00:00'), (timestamp'1960-01-01 05:06:07.000008'), "
        "(timestamp'9999-12-31 23:59:59.999999'), (timestamp_micros(9089380393200000000)), (null) as v(t)"
    ).coalesce(1).write.parquet("spark-int96")
    with tempfile.TemporaryDirectory() as scratch:
        for batch in range(3):
            rows = spark.range(2 * batch, 2 * batch + 2).selectExpr("id", "if(id % 2 = 0, 'a b', 'c/d') p")
            rows.write.mode("append").parquet(f"{scratch}/in")
            stream = spark.readStream.schema(rows.schema).parquet(f"{scratch}/in").writeStream.partitionBy("p")
            stream = stream.option("checkpointLocation", f"{scratch}/checkpoint").trigger(availableNow=True)
            stream.start("spark-stream").awaitTermination()
    spark.stop()


def write_with_old_releases():
    """Write INT96 timestamps whose time of day is negative, and the older spellings of Hugging Face's lists."""
    import datasets
    import pyarrow as pa
    import pyarrow.parquet as pq
    from PIL import Image

    times = [datetime.datetime(1960, 1, 1, 5, 6, 7, 8), datetime.datetime(1, 1, 1, 5), datetime.datetime(2544, 7, 21)]
    pq.write_table(pa.table({"t": times}), "pyarrow16-int96.parquet", use_deprecated_int96_timestamps=True)

    Image.new("L", (3, 2)).save(picture := io.BytesIO(), "PNG")
    cell = {"bytes": picture.getvalue(), "path": None}
    features = {
        "tags": datasets.Sequence(datasets.ClassLabel(names=["O", "B"])),
        "objects": datasets.Sequence({"category": datasets.ClassLabel(names=["ant", "bee"])}),
        "pages": [datasets.Image()],
        "frames": datasets.Sequence(datasets.Image()),
        "grid": datasets.Array2D((1, 2), "float32"),
    }
    row = {"tags": [0, 1], "objects": {"category": [1]}, "pages": [cell], "frames": [cell, cell], "grid": [[1, 2]]}
    datasets.Dataset.from_list([row], datasets.Features(features)).save_to_disk("datasets2")


if __name__ == "__main__":
    {"spark": write_with_spark, "old": write_with_old_releases}[sys.argv[1]]()
