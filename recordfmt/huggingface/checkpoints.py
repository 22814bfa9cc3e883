"""The file with a loader's position in each of Trainer's checkpoints, and the choice of one to resume from.

Trainer writes `trainer_state.json` last. Ours is written before the weights, so a checkpoint that has the one has both.
"""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from recordfmt.errors import ArgumentError, NotFoundError
from recordfmt.huggingface.epochs import TrainingBatches
from recordfmt.loader.description import RUN_FILE
from recordfmt.loader.loader import Loader
from recordfmt.runtime.caller import warn_caller
from recordfmt.storage.folder import Folder

_TRAINER_FILE = "trainer_state.json"


class RunSaver(TrainerCallback):  # type: ignore[misc]
    """The callback that puts `Loader.describe()`, as of the batches trained on, in each checkpoint."""

    def __init__(self, batches: TrainingBatches) -> None:
        self._batches = batches

    def before_weights(self, folder: Path, args: TrainingArguments, state: TrainerState) -> None:
        """Save the run if a folder is this step's checkpoint, and mark that as unfinished in case it is an old one."""
        if args.should_save and folder.name == _folder_name(state):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _TRAINER_FILE).unlink(missing_ok=True)
            self._save(folder, args, state)

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        """Save the run once more, as a subclass's own `save_model` may have left out `before_weights`."""
        folder = Path(args.output_dir, _folder_name(state))
        if args.should_save and not state.is_hyper_param_search and folder.is_dir():
            self._save(folder, args, state)

    def _save(self, folder: Path, args: TrainingArguments, state: TrainerState) -> None:
        trainer = {"global_step": state.global_step, "world_size": args.world_size}
        run = {**self._batches.loader.describe(self._batches.trained), "trainer": trainer}
        Folder(folder).write(RUN_FILE, json.dumps(run, indent=2).encode())


def _folder_name(state: TrainerState) -> str:
    return f"checkpoint-{state.global_step}"


def saved_step(checkpoint: Path) -> int:
    """Return a checkpoint's global step."""
    if (trainer_state := _read_json(checkpoint / _TRAINER_FILE)) is None:
        raise NotFoundError(f"{checkpoint} is no finished checkpoint: its {_TRAINER_FILE} is missing or cut short")
    return int(trainer_state["global_step"])


def restore(loader: Loader, checkpoint: Path, changed: str | None, args: TrainingArguments) -> None:
    """Move a loader to a checkpoint's position, and have it count steps as Trainer's log does from there on."""
    step, accumulation = saved_step(checkpoint), args.gradient_accumulation_steps
    if args.ignore_data_skip:
        warn_caller("with ignore_data_skip=True the data starts from its beginning; without it, a resume is as quick")
        loader.count_steps(accumulation, first=step + 1)
        return
    run = _read_json(checkpoint / RUN_FILE) or {}
    if run.get("trainer", {}).get("global_step") != step:
        raise ArgumentError(
            f"{checkpoint} does not say which rows were trained on, as its {RUN_FILE} is missing, damaged or of "
            "another step; if it was saved without TrainerMixin, set ignore_data_skip=True to start the data anew"
        )
    try:
        loader.load_state_dict(run["state"], **({} if changed is None else {"changed": changed}))
    except ArgumentError as error:
        error.add_note(f"recordfmt: raised on resuming from {checkpoint}; `changed` is an argument of the trainer too")
        raise
    loader.count_steps(accumulation, first=run["first"])


def latest_finished(args: TrainingArguments) -> Path:
    """Return a run's latest checkpoint, and warn of any later one whose saving was cut short."""
    folders = [path for path in Path(args.output_dir).glob("checkpoint-*") if re.fullmatch(r"\w+-\d+", path.name)]
    for checkpoint in sorted(folders, key=lambda path: int(path.name.partition("-")[2]), reverse=True):
        if (missing := _missing_file(checkpoint, args)) is None:
            return checkpoint
        warn_caller(f"{checkpoint} is passed over, as its {missing} is missing or cut short")
    raise ArgumentError(f"there is no finished checkpoint in {args.output_dir} to resume from")


def _missing_file(checkpoint: Path, args: TrainingArguments) -> str | None:
    """Return a file that a checkpoint should have and lacks, or None if it is finished."""
    if _read_json(checkpoint / _TRAINER_FILE) is None:
        return _TRAINER_FILE
    ranks = (_read_json(checkpoint / RUN_FILE) or {}).get("trainer", {}).get("world_size", 1)
    if ranks == 1 or args.save_on_each_node or not any(checkpoint.glob("rng_state_*.pth")):
        return None
    # Each rank saves its own generators, and the first does not wait for that.
    names = (f"rng_state_{rank}.pth" for rank in range(ranks))
    return next((name for name in names if not zipfile.is_zipfile(checkpoint / name)), None)


def _read_json(path: Path) -> dict[str, Any] | None:
    """Return the object in a file, or None if the file is missing or holds none."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return value if isinstance(value, dict) else None
