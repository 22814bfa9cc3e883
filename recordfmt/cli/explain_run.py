"""The run that `recordfmt explain` is asked about: from a checkpoint, from flags, or from both."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from recordfmt.errors import ArgumentError
from recordfmt.storage import is_url

_Command = TypeVar("_Command", bound=Callable[..., object])
_Json = dict[str, Any]
_STATE_KEYS = {"version", "epoch", "cursor", "data", "seed", "sampler"}
_LARGEST_FILE = 256 << 20
_SAVE_IT = "save json.dumps(loader.describe()) beside the weights, or the loader's state_dict() as JSON"
_COUNT = click.IntRange(1)


class OrderFlags(NamedTuple):
    """The flags that say which rows a run had, in which order. None stands for one that was not given."""

    where: str | None
    shuffle_documents: int | None
    pack: str | None
    pack_length: int | None
    pack_method: str | None
    pack_long: str | None
    separator: bool | None
    shuffle: bool | None
    blocks: bool | None
    mix: list[float] | None
    mix_by: str | None
    seed: int | None
    num_samples: int | None


class StepFlags(NamedTuple):
    """The flags that say how that order was cut into steps. They have the names of a description's keys."""

    batch_size: int | None
    num_shards: int | None
    remainder: str | None
    drop_last: bool | None
    accumulate: int | None
    first: int | None


def _weights(text: str) -> list[float]:
    return list(map(float, text.split(",")))


_OPTIONS = (
    click.option("--where", metavar="SQL", help="The run's view of each dataset had this condition."),
    click.option("--shuffle-documents", type=int, metavar="SEED", help="It then had .shuffle(SEED)."),
    click.option("--pack", metavar="FIELD", help="It then packed this field."),
    click.option("--pack-length", type=_COUNT, help="The tokens in a packed row."),
    click.option("--pack-method", type=click.Choice(["concat", "best_fit"]), help="By default concat."),
    click.option("--pack-long", type=click.Choice(["split", "cut", "error"]), help="By default split."),
    click.option("--separator", is_flag=True, default=None, help="Packed documents had a separator."),
    click.option("--shuffle", is_flag=True, default=None, help="The loader had shuffle=True."),
    click.option("--blocks", is_flag=True, default=None, help="Its sampler was Blocks(), alone or within the mix."),
    click.option("--mix", type=_weights, metavar="WEIGHTS", help="Its sampler was Mix, with weights such as 0.7,0.3."),
    click.option("--mix-by", type=click.Choice(["rows", "tokens"]), help="What the weights share. By default rows."),
    click.option("--seed", type=int, help="The loader's seed. By default the state's, or 0."),
    click.option("--num-samples", type=click.IntRange(0), help="The loader's num_samples."),
    click.option("--batch-size", type=_COUNT, help="The rows in each rank's batch. By default the checkpoint's."),
    click.option("--ranks", "num_shards", type=_COUNT, help="The number of ranks. By default the checkpoint's, or 1."),
    click.option("--remainder", type=click.Choice(["repeat", "mask", "drop", "uneven"]), help="The loader's."),
    click.option("--drop-last/--no-drop-last", default=None, help="The loader's."),
    click.option("--accumulate", type=_COUNT, help="The batches that each rank took in a step."),
    click.option("--first-step", "first", type=click.IntRange(0), help="The number of the first step in the log."),
    click.option("--resumed", is_flag=True, help="The run went on from the checkpoint with other ranks or batches."),
)


def run_options(command: _Command) -> _Command:
    """Give a command the options that `find_run` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def find_run(arguments: Sequence[str], flags: dict[str, Any]) -> tuple[_Json, Sequence[str]]:
    """Return the run's description, and the paths that replace those in it.

    Args:
        arguments: A checkpoint, the paths of datasets, or the one and then the others.
        flags: The values of `run_options`.
    """
    from recordfmt.loader.description import RUN_KEY

    order = OrderFlags(*(flags[name] for name in OrderFlags._fields))
    steps = StepFlags(*(flags[name] for name in StepFlags._fields))
    saved = _checkpoint(arguments[0])
    paths = arguments if saved is None else arguments[1:]
    if flags["resumed"] and saved is None:
        raise click.UsageError("--resumed needs the checkpoint that the run was resumed from")
    if saved is not None and RUN_KEY in saved:
        for name, value in order._asdict().items():
            if value is not None:
                raise click.UsageError(f"the checkpoint describes the run's data and order; leave out {_flag(name)}")
        return saved | _steps(steps, saved, flags["resumed"]), paths
    if not paths:
        raise click.UsageError(
            f"{arguments[0]} has only a loader's state; name the datasets after it, and describe the run with flags "
            "such as --shuffle, --pack and --mix"
        )
    return _described_by_flags(paths, order, steps, saved, flags["resumed"]), ()


def _checkpoint(path: str) -> _Json | None:
    """Return the description or else the state in a checkpoint, or None if the path is that of a dataset."""
    from recordfmt.format.manifest import MANIFEST
    from recordfmt.loader.description import RUN_FILE, RUN_KEY

    if is_url(path) or path.endswith((".rec", MANIFEST)) or os.path.exists(os.path.join(path, MANIFEST)):
        return None
    if not os.path.exists(path):
        raise ArgumentError(f"there is no checkpoint or dataset at {path}")
    file = os.path.join(path, RUN_FILE) if os.path.isdir(path) else path
    if not os.path.exists(file):
        if inner := list(Path(path).glob(f"*/{RUN_FILE}")):  # as in the output folder of a trainer
            latest = max(inner, key=os.path.getmtime).parent
            raise ArgumentError(f"{path} is a folder of checkpoints; name one, such as the latest, {latest}")
        raise ArgumentError(f"{path} is no dataset, and no checkpoint with a {RUN_FILE}; {_SAVE_IT}")
    try:
        with open(file, "rb") as opened:
            dicts = list(_dicts_in(json.loads(opened.read(_LARGEST_FILE))))
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.doc.lstrip()[:1] in ("", "{", "["):
            raise ArgumentError(
                f"{file} is cut short or damaged ({error}); another checkpoint of the run can explain the same steps"
            ) from None
        raise ArgumentError(f"{file} is not JSON, and nothing is unpickled here; {_SAVE_IT}") from None
    found = [one for one in dicts if RUN_KEY in one] or [one for one in dicts if one.keys() >= _STATE_KEYS]
    if not found:
        raise ArgumentError(f"{file} has no loader's description or state; {_SAVE_IT}")
    if any(one != found[0] for one in found):
        raise ArgumentError(f"{file} has the states of {len(found)} loaders; put the one that is meant in a file")
    return found[0]


def _dicts_in(value: object) -> Iterator[_Json]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _dicts_in(item)


def _flag(name: str) -> str:
    return {"num_shards": "--ranks", "first": "--first-step"}.get(name, "--" + name.replace("_", "-"))


def _steps(flags: StepFlags, recorded: _Json, is_resumed: bool) -> _Json:
    """Return the settings that flags give. They must agree with those that a checkpoint has recorded."""
    given = {name: value for name, value in flags._asdict().items() if value is not None}
    is_counted = recorded.get("accumulate") is not None
    for name, value in given.items():
        is_recorded = name in recorded and (is_counted or name not in ("accumulate", "first"))
        if is_recorded and value != recorded[name] and not is_resumed:
            raise ArgumentError(
                f"the checkpoint has {recorded[name]} for {_flag(name)}, not {value}; leave that out or, if the run "
                "went on from this checkpoint with the new value, add --resumed"
            )
    return {"accumulate": 1} | given if "first" in given and not is_counted else given


def _described_by_flags(
    paths: Sequence[str], order: OrderFlags, steps: StepFlags, state: _Json | None, is_resumed: bool
) -> _Json:
    from recordfmt.loader.description import RUN_KEY, RUN_VERSION, recorded_in
    from recordfmt.loader.state import parse

    recorded = {} if state is None else recorded_in(state)
    defaults = {"batch_size": None, "num_shards": 1, "remainder": None, "drop_last": False}
    settings = defaults | {"accumulate": None, "first": 0, "seed": 0} | recorded | _steps(steps, recorded, is_resumed)
    if settings["batch_size"] is None:
        raise click.UsageError("give the run's --batch-size" + (", which this state does not say" if state else ""))
    opened, views = [{"path": path, "version": None} for path in paths], _views(order)
    data: _Json = {"open": opened, "views": views}
    is_one_opening = state is not None and any(mark.catalog for mark in parse(state).marks)  # as by rf.open([a, b])
    if len(paths) > 1 and not is_one_opening:
        data = {"list": [{"open": [one], "views": views} for one in opened], "views": []}
    seed = settings["seed"] if order.seed is None else order.seed
    run = {RUN_KEY: RUN_VERSION, "data": data, "sampler": [_sampler(order)], "num_samples": order.num_samples}
    return settings | run | {"seed": seed, "state": state}


def _views(flags: OrderFlags) -> list[_Json]:
    views: list[_Json] = []
    if flags.where is not None:
        views.append({"view": "where", "sql": flags.where, "params": [], "equals": {}})
    if flags.shuffle_documents is not None:
        views.append({"view": "shuffle", "seed": flags.shuffle_documents, "epoch": 0})
    if flags.pack is not None and flags.pack_length is not None:
        how = {"method": flags.pack_method or "concat", "separated": bool(flags.separator)}
        views.append(
            {"view": "pack", "fields": [flags.pack], "length": flags.pack_length, "long": flags.pack_long or "split"}
            | how
        )
    elif any((flags.pack, flags.pack_length, flags.pack_method, flags.pack_long, flags.separator)):
        raise click.UsageError("a packed run needs both --pack and --pack-length")
    return views


def _sampler(flags: OrderFlags) -> _Json:
    if flags.shuffle and (flags.blocks or flags.mix):
        raise click.UsageError("--shuffle is a sampler of its own; --blocks and --mix shuffle without it")
    if flags.mix is None:
        if flags.mix_by:
            raise click.UsageError("--mix-by needs --mix")
        return {"sampler": "Random" if flags.shuffle else "Blocks" if flags.blocks else "Sequential"}
    within = {"within": {"chain": [{"sampler": "Blocks"}]}} if flags.blocks else {}
    by = {"by": "tokens"} if flags.mix_by == "tokens" else {}  # Mix would take "rows" for a field's name
    return {"sampler": "Mix", "weights": flags.mix, **by, **within}
