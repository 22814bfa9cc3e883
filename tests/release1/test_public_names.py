"""Release 1's names, arguments, flags and routes are all still there. tests/frameworks has the other adapters'."""

import json

import pytest
from freeze_release import FROZEN, names, routes

pytestmark = pytest.mark.once


def frozen(name):
    return json.loads((FROZEN / f"{name}.json").read_text())


def test_names_arguments_and_flags():
    assert names.breaks(frozen("names"), names.of_core()) == []


def test_names_of_the_torch_adapter():
    assert names.breaks(frozen("names-torch"), names.of_framework("torch")) == []


@pytest.mark.parametrize("dataset", routes.URLS)
def test_the_viewer_answers_each_route_and_query_argument(dataset):
    assert routes.answers(dataset) == frozen("routes")[dataset]


@pytest.mark.parametrize(
    ("later", "is_compatible"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda a=0, b=1, c=2, d=3, *, e=4, **more: None, True),
        (lambda z, b=1, *, c=2: None, False),
        (lambda a, d=3, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda a, b=5, *, c=2: None, False),
        (lambda a, b, *, c=2: None, False),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_only_compatible_arguments_pass(later, is_compatible):
    before = {"f": {"arguments": names.arguments_of(lambda a, b=1, *, c=2: None)}}
    assert (names.breaks(before, {"f": {"arguments": names.arguments_of(later)}}) == []) == is_compatible


def test_a_lost_name_base_or_choice_is_a_break_and_a_new_one_is_not():
    before = {"gone": {}, "Error": {"bases": ["OSError"]}, "--mode": {"choices": ["a", "b"]}}
    assert len(names.breaks(before, {"Error": {"bases": ["Exception"]}, "--mode": {"choices": ["a"]}})) == 3
    assert names.breaks(before, before | {"new": {}, "--mode": {"choices": ["a", "b", "c"]}}) == []
