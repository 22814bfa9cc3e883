"""The viewer's web application. Pages are made on the server, and have no script."""

import bisect
import ipaddress
import re
import socket
from typing import Any

import flask

import recordfmt as rf
from recordfmt.dataset.dataset import catalog_of
from recordfmt.display import counted, printable
from recordfmt.schema import images
from recordfmt.storage import Location, folder_at
from recordfmt.viewer.browsing import PAGE_ROWS, Browser, State
from recordfmt.viewer.cells import show
from recordfmt.viewer.charts import sql_name
from recordfmt.viewer.pictures import pictures_in

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self'; style-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-src 'self'; frame-ancestors 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_SIDES = {"small": 320, "large": 1600}
_GRID_FIELDS, _GRID_PICTURES, _DETAIL_PICTURES = 40, 4, 64


def make_app(path: Location, host: str) -> flask.Flask:
    """`host` is the address on which it will be served."""
    dataset = rf.open(path, images="bytes", mmap=False)
    browser = Browser(dataset)
    app = flask.Flask(__name__)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(printable=printable, counted=counted, number="{:,}".format)
    app.jinja_env.globals.update(
        name=printable(folder_at(path).name),
        total=len(dataset),
        fields=browser.fields,
        version=catalog_of(dataset).catalog.identity,
        example=_example(browser),
    )

    @app.before_request
    def refuse_foreign_hosts() -> None:
        if not _is_own(flask.request.headers.get("Host", ""), host):
            flask.abort(400, "This viewer does not answer to that host name.")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def page() -> tuple[str, int]:
        return _page(browser, _asked())

    @app.get("/charts")
    def charts() -> str:
        return flask.render_template("frame.html", **_charts(browser, _asked()))

    @app.get("/picture/<any(small, large):size>/<int:row>/<int:position>/<int:item>")
    def picture(size: str, row: int, position: int, item: int) -> flask.Response:
        if row >= len(dataset) or position >= len(browser.fields):
            flask.abort(404)
        name = browser.fields[position].name
        try:
            value = dataset.select([name])[row][name]
            found = pictures_in((value if isinstance(value, list) else [value])[item : item + 1], 1)
            data, media_type = found[0].encode(_SIDES[size]) if found else flask.abort(404)
        except (rf.Error, OSError, images.Undecodable) as error:
            flask.abort(422, printable(str(error)))
        # Its URL names the dataset's content.
        return flask.Response(data, mimetype=media_type, headers={"Cache-Control": "private, max-age=3600"})

    return app


def _is_own(header: str, host: str) -> bool:
    """Another site can point its own name at this address, and would then be allowed to read the pages."""
    name = re.sub(r":\d+$", "", header).strip("[]").lower()
    if name and name in ("localhost", "127.0.0.1", "::1", host.lower()):
        return True
    if host not in ("", "0.0.0.0", "::"):
        return False
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == socket.gethostname().lower()
    return True


def _example(browser: Browser) -> str:
    layout = catalog_of(browser.dataset).indexes.layout
    examples = [f"{sql_name(field.name)} > 0" for field in layout.singles if field.is_numeric]
    examples += [f"len({sql_name(column.field.name)}) > 10" for column in layout.lengths]
    return f"A SQL condition, such as {examples[0]}" if examples else "A SQL condition on indexed fields"


def _asked() -> State:
    asked = flask.request.args
    where, picks = asked.get("where", "").strip(), tuple(asked.getlist("and"))
    return State(where, picks, asked.get("page", 1, int), asked.get("record", None, int))


def _charts(browser: Browser, state: State) -> dict[str, Any]:
    try:
        return {"charts": browser.charts(state)}
    except (rf.Error, OSError) as error:  # the records can be shown without the indexes
        return {"charts_error": str(error)}


def _page(browser: Browser, state: State) -> tuple[str, int]:
    shown: dict[str, Any] = {}
    try:
        rows, status = browser.rows(state), 200
    except (rf.Error, OSError) as error:
        rows, status, shown["error"] = range(0), 400, str(error)
    charted = State() if "error" in shown else state
    if browser.are_charts_quick:
        shown |= _charts(browser, charted)
    else:  # in a frame, so that the records need not wait for them
        shown["charts_url"] = "charts" + charted.url().removeprefix("./")
    pages = max(-(-len(rows) // PAGE_ROWS), 1)
    number = min(max(state.page, 1), pages)
    shown |= {"state": State(state.where, state.picks, number, state.record), "matches": len(rows), "pages": pages}
    if state.record is not None and not 0 <= state.record < len(browser.dataset):
        status, shown["error"] = 404, f"there is no row {state.record}"
    if "error" in shown:
        return flask.render_template("layout.html", **shown), status
    if state.record is not None:
        return flask.render_template("record.html", **shown, **_record(browser, state.record, rows, number)), status
    first, fields = (number - 1) * PAGE_ROWS, browser.fields[:_GRID_FIELDS]
    dataset = browser.dataset.select([field.name for field in fields])
    records = [
        show(dataset, int(row), fields, browser.classes, _GRID_PICTURES, full=False)
        for row in rows[first : first + PAGE_ROWS]
    ]
    has_pictures = any(cell.pictures for record in records for cell in record.cells)
    return flask.render_template("grid.html", **shown, records=records, first=first, has_pictures=has_pictures), status


def _record(browser: Browser, row: int, rows: Any, page: int) -> dict[str, Any]:
    """With its neighbours among the rows that meet the filter."""
    before, after = bisect.bisect_left(rows, row), bisect.bisect_right(rows, row)
    return {
        "record": show(browser.dataset, row, browser.fields, browser.classes, _DETAIL_PICTURES, full=True),
        "previous": int(rows[before - 1]) if before else None,
        "next": int(rows[after]) if after < len(rows) else None,
        "home": before // PAGE_ROWS + 1 if before < after else page,
    }
