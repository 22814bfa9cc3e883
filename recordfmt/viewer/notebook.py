"""A dataset's first rows as an HTML table that stands alone."""

import base64
import html
from typing import Any

import numpy as np

from recordfmt.dataset.dataset import Dataset, project
from recordfmt.display import counted, printable
from recordfmt.schema import Field, Schema, images
from recordfmt.schema.classes import class_names
from recordfmt.viewer.cells import Cell, cell, show
from recordfmt.viewer.pictures import Picture

_ROWS, _FIELDS, _PICTURES, _SIDE = 10, 30, 4, 64


def table(dataset: Dataset) -> str:
    dataset = project(dataset, images="bytes")
    fields = list(Schema.parse(dataset.schema)) if dataset.schema else []
    classes = class_names(fields, dataset.metadata)
    rows: list[dict[Any, str] | str] = []  # each row's cells, or why it has none
    for row in range(min(len(dataset), _ROWS)):
        try:
            if not fields:
                rows.append({name: _untyped(value) for name, value in dataset[row].items()})
                continue
            shown = show(dataset, row, fields, classes, _PICTURES, full=False)
            problem = _problem("Damaged" if shown.is_damaged else "Unreadable", shown.problem)
            cells = {one.field.name: problem if one.is_unreadable else _typed(one) for one in shown.cells}
            rows.append(problem if all(one.is_unreadable for one in shown.cells) else cells)
        except Exception as error:  # from the function of a `map`, which may raise anything
            rows.append(_problem(type(error).__name__, str(error)))
    types = dataset.schema or {name: "" for row in rows if isinstance(row, dict) for name in row}
    names = list(types)[:_FIELDS]
    head = "".join(f"<th>{_text(str(name))}<br><small>{_text(types[name])}</small></th>" for name in names)
    body = "".join(f"<tr><th>{number}</th>{_row(row, names)}</tr>" for number, row in enumerate(rows))
    caption = f"{counted(len(dataset), 'row')}, {counted(len(types), 'field')}"
    if len(rows) < len(dataset) or len(names) < len(types):
        caption += f"; showing {len(rows)} × {len(names)}"
    # The classes keep Jupyter from typesetting what lies between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><thead><tr><th></th>{head}</tr></thead><tbody>{body}</tbody></table><p>{caption}</p></div>"
    )


def _row(row: dict[Any, str] | str, names: list[Any]) -> str:
    if isinstance(row, str):
        return f'<td colspan="{len(names) or 1}" style="text-align:left">{row}</td>'
    return "".join(f"<td>{row.get(name, '')}</td>" for name in names)


def _text(text: str) -> str:
    return html.escape(printable(text))


def _problem(kind: str, message: str) -> str:
    return f'<span style="color:#d4453a"><b>{_text(kind)}:</b> {_text(message)}</span>'


def _typed(one: Cell) -> str:
    if one.pictures:
        return " ".join(_thumbnail(picture, one.text) for picture in one.pictures)
    return f"{_text(one.text)} <b>{_text(one.class_name)}</b>" if one.class_name else _text(one.text)


def _untyped(value: Any) -> str:
    if isinstance(value, np.generic):
        return _text(str(value))
    return _typed(cell(Field("value", "msgpack"), value, {}, _PICTURES, full=False))


def _thumbnail(picture: Picture, title: str) -> str:
    try:
        data, media_type = picture.encode(2 * _SIDE)
    except images.Undecodable as error:
        return _problem("Damaged", str(error))
    crisp = ";image-rendering:pixelated" * (max(picture.width, picture.height) <= _SIDE)
    return (
        f'<img src="data:{media_type};base64,{base64.b64encode(data).decode()}" title="{_text(title)}" alt="" '
        f'style="display:inline;width:{_SIDE}px;height:{_SIDE}px;object-fit:contain{crisp}">'
    )
