import compileall
import ctypes
import os
import shutil
import tempfile
import time
from pathlib import Path

import click

import recordfmt
from benchmarks import Failure, chart, report, setting
from benchmarks.contenders import PEERS, image_loaders
from benchmarks.parts import PARTS
from benchmarks.parts.edits import MEASURES
from benchmarks.parts.images import HEADLINES as IMAGE_HEADLINES
from benchmarks.parts.peers import HEADLINES
from benchmarks.plan import Plan
from benchmarks.results import Store
from benchmarks.workloads import WORKLOADS

_BUILD = Path(__file__).parents[2] / "build" / "bench"
_FILE = click.Path(dir_okay=False, path_type=Path)
# The parts that need none of the peers, with what each measures against
_OWN_PACKAGES = {
    "release1": [],
    "convert": ["tensorflow"],
    "lists": ["pyarrow"],
    "packing": ["grain"],
    "queries": ["duckdb"],
    "lookups": ["pylance"],
    "search": ["pylance"],
    "chunks": ["h5py", "zarr", "soundfile"],
    "images": image_loaders.DISTRIBUTIONS,
}
_CHART = {
    "peers": ("Speed as a multiple of the fastest peer's, with recordfmt's checksums on", HEADLINES),
    "images": (
        "From JPEGs to random crops of 224 by 224, as a multiple of other loaders' images per CPU-second",
        IMAGE_HEADLINES,
    ),
}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@click.command()
@click.option("--part", "parts", multiple=True, type=click.Choice(list(PARTS)), help="Only this part.")
@click.option("--workload", "workloads", multiple=True, type=click.Choice(list(WORKLOADS)), help="Only this workload.")
@click.option("--peer", "peers", multiple=True, type=click.Choice(list(PEERS), False), help="Only this peer.")
@click.option("--measure", "measures", multiple=True, type=click.Choice(MEASURES), help="Of `edits`, only this.")
@click.option("--quick", is_flag=True, help="Little data and short turns: checks the benchmark, and measures little.")
@click.option("--results", type=_FILE, help="Where figures are kept.  [default: build/bench/full.json or quick.json]")
@click.option("--markdown", type=_FILE, help="Write all the kept figures as tables.")
@click.option("--chart", "picture", type=_FILE, help="Draw the kept ratios to the fastest peer, as SVG.")
@click.option("--report-only", is_flag=True, help="Measure nothing: for --markdown and --chart.")
@click.option("--scratch", type=click.Path(file_okay=False, path_type=Path), default=_BUILD, help="A folder on a disk.")
def main(
    parts: tuple[str, ...],
    workloads: tuple[str, ...],
    peers: tuple[str, ...],
    measures: tuple[str, ...],
    quick: bool,
    results: Path | None,
    markdown: Path | None,
    picture: Path | None,
    report_only: bool,
    scratch: Path,
) -> None:
    """Compare recordfmt with its peers. --part, --workload, --peer and --measure may be repeated.

    Each figure is kept as soon as it is measured, in place of the same figure from an earlier run.
    """
    store = Store(results or _BUILD / ("quick.json" if quick else "full.json"))
    if not report_only:
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch.resolve()) as folder:
            plan = Plan(
                workloads or tuple(WORKLOADS), peers or tuple(PEERS), quick, Path(folder) / "part", measures or MEASURES
            )
            try:
                # `images` has an environment of its own, in which tools/bench runs it first.
                _measure(parts or tuple(part for part in PARTS if part != "images"), plan, store)
            except Failure as failure:
                raise click.ClickException(str(failure)) from None
    if (markdown or picture) and not store.settings():
        raise click.ClickException("no figures are kept yet; check --results and --quick")
    if markdown:
        markdown.write_text(report.markdown(store, PARTS))
    if picture:
        sections = [chart.Section(caption, store.results(part), titles) for part, (caption, titles) in _CHART.items()]
        picture.write_text(chart.svg(sections))


def _measure(parts: tuple[str, ...], plan: Plan, store: Store) -> None:
    # glibc moves these up to here as a process frees large blocks. Fixed, they do not vary with a contender's past.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
    # As installing does. With PYTHONDONTWRITEBYTECODE, each new process would compile the package again.
    compileall.compile_dir(recordfmt.__path__[0], quiet=2)
    has_peers = not set(parts) <= _OWN_PACKAGES.keys()
    packages = [PEERS[name].distribution for name in plan.peers] if has_peers else []
    packages += [name for part in parts for name in _OWN_PACKAGES.get(part, ())]
    where = setting.describe(packages) + (", in a quick run" if plan.quick else "")
    click.echo(where)
    start = time.monotonic()
    for part in parts:
        click.echo(f"\n== {part} ==")
        plan.scratch.mkdir()
        os.environ["RECORDFMT_CACHE_DIR"] = str(plan.scratch)  # which parts empty, so it must not be the user's
        for result in PARTS[part](plan):
            store.add(part, result, where)
            minutes, seconds = divmod(int(time.monotonic() - start), 60)
            click.echo(f"[{minutes}:{seconds:02}] {report.line(result)}")
        shutil.rmtree(plan.scratch)


main(prog_name="tools/bench")
