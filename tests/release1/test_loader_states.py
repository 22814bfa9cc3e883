"""Loader states that release 1 saved, and the batches that it delivered before and after them."""

import json

import pytest
from freeze_release import FROZEN, loaders
from freeze_release.loader_cases import CASES, FRACTIONAL_MIXES, VIEWS

import recordfmt as rf

# A later release may warn of a case, as long as it delivers the same batches.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def frozen(name):
    return json.loads((FROZEN / f"{name}.json").read_text())


RUNS, MIX_RUNS, TORCH_RUNS = frozen("loaders"), frozen("loaders-fractional-mix"), frozen("loaders-torch")
VIEW_ROWS = frozen("views")


def part(run, *keys):
    return {key: run[key] for key in keys}


def as_release_1_reads(result):
    """Without the keys that a state has gained since, which release 1 ignores: see test_release1_itself.py."""
    return result | {"state": {key: result["state"][key] for key in result["state"].keys() - {"versions", "lineage"}}}


def start(loader, epoch):
    return as_release_1_reads(loaders.start(loader, epoch))


def test_every_case_is_frozen():
    assert (list(RUNS), list(MIX_RUNS), list(VIEW_ROWS)) == (list(CASES), list(FRACTIONAL_MIXES), list(VIEWS))


@pytest.mark.parametrize("name", VIEW_ROWS)
def test_a_view_has_the_same_rows_and_repr(name):
    assert loaders.describe_view(VIEWS[name]()) == VIEW_ROWS[name]


@pytest.mark.parametrize("name", RUNS)
def test_a_seed_gives_the_same_batches_and_state(name):
    for run in RUNS[name].values():
        assert start(loaders.make(CASES[name], run["ranks"]), run["epoch"]) == part(run, "first", "state")


@pytest.mark.parametrize("name", RUNS)
def test_a_saved_state_resumes_into_the_next_epoch(name):
    for run in RUNS[name].values():
        assert loaders.resume(loaders.make(CASES[name], run["ranks"]), run["state"]) == part(run, "rest", "next")


@pytest.mark.parametrize("name", [name for name in RUNS if "resized" in RUNS[name]["one rank"]])
def test_a_saved_state_resumes_on_more_ranks(name):
    run = RUNS[name]["one rank"]
    assert as_release_1_reads(loaders.resize(CASES[name], run["state"])) == run["resized"]
    if later_batches := run["resized"]["rest"][1:]:
        loader = loaders.make(CASES[name], loaders.RANKS_AFTER_RESIZING)
        assert loaders.resume(loader, run["resized"]["state"])["rest"] == later_batches


@pytest.mark.parametrize(("saved", "loaded"), [("view: slice", "view: subset"), ("sampler: PK", "sampler: Balanced")])
def test_the_state_of_another_loader_is_refused(saved, loaded):
    with pytest.raises(rf.Error, match="the state is from"):
        loaders.make(CASES[loaded], 1).load_state_dict(RUNS[saved]["one rank"]["state"])


@pytest.mark.parametrize("name", MIX_RUNS)
class TestMixWithFractionalShares:
    """From the second epoch on, release 1 skipped and repeated rows. Only the runs that it began there still do."""

    def test_the_first_epoch_and_its_states_are_the_same(self, name):
        run = MIX_RUNS[name]["one rank"]
        assert run["epoch"] == 0
        assert start(loaders.make(FRACTIONAL_MIXES[name], 1), 0) == part(run, "first", "state")

    def test_a_state_from_the_first_epoch_goes_on_as_a_new_run_does(self, name):
        run, new = MIX_RUNS[name]["one rank"], loaders.make(FRACTIONAL_MIXES[name], 1)
        resumed = loaders.resume(loaders.make(FRACTIONAL_MIXES[name], 1), run["state"])
        assert resumed["rest"] == run["rest"]
        new.set_epoch(1)
        assert resumed["next"] == loaders.resume(loaders.make(FRACTIONAL_MIXES[name], 1), new.state_dict())["rest"]

    def test_a_state_from_a_later_epoch_goes_on_as_in_release_1(self, name):
        run = MIX_RUNS[name]["two ranks"]
        assert run["epoch"] > 0
        loader = loaders.make(FRACTIONAL_MIXES[name], run["ranks"])
        assert loaders.resume(loader, run["state"]) == part(run, "rest", "next")
        loader.load_state_dict(run["state"])
        assert loader.state_dict().items() >= run["state"].items()

    def test_a_new_state_from_a_later_epoch_is_not_taken_for_an_old_one(self, name):
        run = MIX_RUNS[name]["two ranks"]
        new, used = (loaders.make(FRACTIONAL_MIXES[name], run["ranks"]) for _ in range(2))
        state = loaders.start(new, run["epoch"])["state"]
        assert state["sampler"] != run["state"]["sampler"]
        used.load_state_dict(run["state"])
        assert loaders.resume(used, state) == loaders.resume(new, state)


@pytest.mark.once
@pytest.mark.parametrize("name", TORCH_RUNS)
def test_a_state_of_the_torch_loader(name):
    from recordfmt.torch import DataLoader

    for run, processes in zip(TORCH_RUNS[name].values(), (0, 1), strict=True):
        fresh, resumed = (loaders.make(CASES[name], run["ranks"], DataLoader, num_workers=processes) for _ in range(2))
        assert start(fresh, run["epoch"]) == part(run, "first", "state")
        assert loaders.resume(resumed, run["state"]) == part(run, "rest", "next")
