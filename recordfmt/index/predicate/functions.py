"""The SQL functions that a condition may call.

Every rank of a training job evaluates a condition for itself, and all must find the same rows. So only functions
whose result depends on their arguments alone are allowed. They are listed, since a newer SQLite may bring others.
"""

from recordfmt.errors import ArgumentError
from recordfmt.index.measures import MEASURES
from recordfmt.index.predicate.tree import Call, Literal, Node


def _names(text: str) -> frozenset[str]:
    return frozenset(text.upper().split())


# These test for NULL, so they would mistake a NaN, which an index holds as NULL, for None.
TESTS_FOR_NULL = _names("coalesce ifnull nullif iif if typeof")
# The result of these is NULL whenever an argument is.
_PASS_NULL_ON = _names(
    """
    abs glob instr length like likelihood likely lower ltrim max min octet_length round rtrim sign substr substring
    trim unhex unicode unistr unlikely upper
    acos acosh asin asinh atan atan2 atanh ceil ceiling cos cosh degrees exp floor ln log log10 log2 mod pi pow power
    radians sin sinh sqrt tan tanh trunc
    """
)
_OTHERS = _names(
    """
    char concat concat_ws format hex printf quote replace soundex unistr_quote zeroblob
    json json_array json_array_length json_error_position json_extract json_insert json_object json_patch json_pretty
    json_quote json_remove json_replace json_set json_type json_valid
    jsonb jsonb_array jsonb_extract jsonb_insert jsonb_object jsonb_patch jsonb_remove jsonb_replace jsonb_set
    """
)
_DETERMINISTIC = TESTS_FOR_NULL | _PASS_NULL_ON | _OTHERS
_AGGREGATES = _names("avg count group_concat string_agg sum total")
# Each date function, with the position of its time value. Without one, it reads the clock.
_DATE_FUNCTIONS = dict.fromkeys(_names("date time datetime julianday unixepoch timediff"), 0) | {"STRFTIME": 1}
# The arguments with which a date function reads the clock or the machine's time zone.
_CLOCK_TIMES = ("now", "subsec", "subsecond")
_ZONE_MODIFIERS = ("localtime", "utc")
CLOCK_NAMES = _names("current_date current_time current_timestamp")


def ranks_would_disagree(what: str) -> str:
    """Return the message that refuses something whose value is not the same everywhere."""
    return (
        f"{what} is not authorized in a condition, since its result can differ between runs or machines, and ranks "
        "would then disagree on the rows; compute the value in Python, and pass it as a parameter"
    )


def passes_null_on(call: Call) -> bool:
    """Return whether a call's result is NULL whenever one of its arguments is."""
    return call.function in _PASS_NULL_ON


def is_date_function(call: Call) -> bool:
    """Return whether a call is of one of SQLite's date and time functions."""
    return call.function in _DATE_FUNCTIONS


def is_unknown(call: Call) -> bool:
    """Return whether a call is of none of the functions that are listed here."""
    return not any(
        call.function in names for names in (_DETERMINISTIC, _AGGREGATES, _DATE_FUNCTIONS, MEASURES, ["ISNAN"])
    )


def date_arguments(call: Call) -> list[tuple[Node, tuple[str, ...]]]:
    """Return the time values and modifiers of a date function, each with the texts that it must not be."""
    first = _DATE_FUNCTIONS[call.function]
    times = 2 if call.function == "TIMEDIFF" else 1
    return [
        (argument, _CLOCK_TIMES if position < times else _ZONE_MODIFIERS)
        for position, argument in enumerate(call.operands[first:])
    ]


def check_call(call: Call) -> None:
    """Refuse a call unless it gives the same result everywhere. `checks` looks at arguments that come from rows."""
    name = call.function.lower()
    if is_date_function(call):
        arguments = date_arguments(call)
        if not arguments:
            raise ArgumentError(ranks_would_disagree(f"{name}() of the present time"))
        for argument, refused in arguments:
            if isinstance(argument, Literal) and isinstance(argument.value, str | bytes):
                text = argument.value if isinstance(argument.value, str) else argument.value.decode(errors="replace")
                if text.partition("\0")[0].lower() in refused:
                    raise ArgumentError(ranks_would_disagree(f"{name}() with {text!r}"))
    elif call.function in _AGGREGATES or (call.function in ("MIN", "MAX") and len(call.operands) == 1):
        raise ArgumentError(f"a condition cannot use the aggregate function {name}(): it would see one shard at a time")
    elif call.function in MEASURES - _DETERMINISTIC or call.function == "ISNAN":
        raise ArgumentError(f"{name}() takes the name of one field")
    elif call.function not in _DETERMINISTIC:
        raise ArgumentError(
            f"{name}() is not authorized in a condition, which can only call those of SQLite's functions that give "
            "the same result on every run and machine, so that all ranks find the same rows"
        )
