"""Writes a dataset, reads it shuffled as two partitions, and inspects it."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import fashion_mnist
import numpy as np
from PIL import Image, ImageDraw

import recordfmt as rf

COLOURS = ["red", "green", "blue", "yellow", "white"]


def drawn_records(count: int) -> Iterator[dict[str, Any]]:
    """Pictures of up to three discs, with each disc's colour and box."""
    rng = np.random.default_rng(0)
    for number in range(count):
        image = Image.new("RGB", (int(rng.integers(48, 97)), 48))
        labels = rng.choice(len(COLOURS), rng.integers(4), replace=False)
        corners = rng.integers(0, 32, (len(labels), 2))
        boxes = np.hstack([corners, corners + 15])
        for label, box in zip(labels, boxes.tolist(), strict=True):
            ImageDraw.Draw(image).ellipse(box, COLOURS[label])
        yield {"id": number, "image": image, "labels": labels, "boxes": boxes}


@click.command(help=__doc__)
@click.argument("fashion_folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", default=str(Path(__file__).parents[1] / "build/demo"), help="Where to write the dataset.")
def main(fashion_folder: Path | None, out: str) -> None:
    records: Any
    if fashion_folder is None:
        schema = {"id": "int64", "image": "image", "labels": "int32[-1]", "boxes": "float32[-1,4]"}
        records, options = drawn_records(600), {"index": ["id", "labels"], "metadata": {"classes": COLOURS}}
    else:
        try:
            images, labels = fashion_mnist.load(fashion_folder)
        except (OSError, EOFError, ValueError) as error:
            raise click.ClickException(f"cannot read Fashion-MNIST from {fashion_folder}: {error}") from None
        schema = {"id": "int64", "image": "uint8[28,28]", "label": "int64"}
        records, options = zip(range(len(images)), images, labels, strict=True), {}
    shard_rows = 250 if fashion_folder is None else 25_000
    count = rf.write(out, records, schema, shard_rows=shard_rows, mode="overwrite", resume=False, **options)
    click.echo(f"Wrote {count:,} records.\n")

    seen = []
    for shard_id in range(2):
        part = rf.open(out).shuffle(seed=0).shard(2, shard_id)
        batches = (part.take(range(start, min(start + 256, len(part)))) for start in range(0, len(part), 256))
        ids = [number for batch in batches for number in batch["id"].tolist()]
        click.echo(f"Partition {shard_id} of 2 read {len(ids):,} shuffled rows, starting with ids {ids[:6]}.")
        seen += ids
    if sorted(seen) != list(range(count)):
        raise click.ClickException("the partitions do not hold each row exactly once")
    click.echo("Together they hold each row exactly once.")

    for arguments in (["--version"], ["info", out], ["head", out, "-n", "4"], ["get", out, "7"]):
        click.echo(f"\n$ recordfmt {' '.join(arguments)}")
        subprocess.run([sys.executable, "-m", "recordfmt", *arguments], check=True)


if __name__ == "__main__":
    main()
