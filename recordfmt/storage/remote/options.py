"""Checking a user's `storage_options`, and converting them to what obstore takes.

An error names the option and never shows its value, which may be a secret.
"""

import json
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from recordfmt.errors import ArgumentError

# Other spellings of S3's options, as boto3 and obstore have them.
_S3_NAMES = {
    **dict.fromkeys(("endpoint_url", "aws_endpoint", "aws_endpoint_url", "aws_endpoint_url_s3"), "endpoint"),
    **dict.fromkeys(("token", "aws_token", "aws_session_token"), "session_token"),
    **{f"aws_{name}": name for name in ("access_key_id", "secret_access_key", "skip_signature")},
    "region_name": "region",
}
# The options of s3fs, which pandas and Dask users know, and what to use in their place.
_INSTEAD = {
    "anon": "skip_signature",
    "key": "access_key_id",
    "secret": "secret_access_key",
    "client_kwargs": "endpoint and region",
    "profile": "the variable AWS_PROFILE",
}
_S3_VARIABLES = {
    "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "access_key_id": ("AWS_ACCESS_KEY_ID",),
    "session_token": ("AWS_SESSION_TOKEN",),
}
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


def normalize_options(root: str, given: Mapping[str, object]) -> dict[str, Any]:
    """Return the options for the store at `root`, each under one name and with the type that obstore expects.

    An option whose value is None is left out, so that `os.environ.get(...)` can be passed as it is. For S3, the
    environment variables that stand in for missing options are checked too.
    """
    is_s3, options = root.startswith("s3:"), {}
    for spelling, value in given.items():
        if not re.fullmatch(r"\w+", spelling):  # as with KEY:VALUE, where a secret ends with =
            raise ArgumentError("storage_options are wrong: a name may have only letters, digits and _")
        name = _S3_NAMES.get(spelling.lower(), spelling.lower()) if is_s3 else spelling.lower()
        if is_s3 and name in _INSTEAD:
            raise ArgumentError(f"storage_options are wrong: {spelling} is no option here; use {_INSTEAD[name]}")
        if value is not None:
            options[name] = _converted(name, value, f"storage_options are wrong: {spelling}")
    for name in _S3_VARIABLES.keys() - options.keys() if is_s3 else ():
        if variable := _variable_for(name):
            _converted(name, os.environ[variable], f"the variable {variable}")
    return options


def service(root: str, options: Mapping[str, Any]) -> str:
    """Return what tells two stores with the same URL apart: the endpoint, or Azure's account, or else "".

    Credentials and queries are cut out, so that the result can be shown in a message.
    """
    if root.startswith("s3:"):
        found = options.get("endpoint") or os.environ.get(_variable_for("endpoint"))
    elif root.startswith("az:"):
        found = options.get("endpoint") or options.get("account_name") or os.environ.get("AZURE_STORAGE_ACCOUNT_NAME")
    else:
        found = options.get("base_url")
    return re.sub(r"(?<=://).*@|\?.*", "", found or "")


def _variable_for(name: str) -> str:
    """Return the name of the first environment variable that sets this S3 option, if any does."""
    return next(filter(os.environ.get, _S3_VARIABLES[name]), "")


def _converted(name: str, value: object, subject: str) -> object:
    """Return one option's value as obstore takes it. An error message begins with `subject`."""
    if name.endswith("timeout"):
        return _duration(value, subject)
    if name == "max_retries":
        if not re.fullmatch("[0-9]{1,9}", str(value)):
            raise ArgumentError(f"{subject} must be a whole number, 0 or more")
        return int(str(value))
    if name == "default_headers":
        return _headers(value, subject)
    if name == "root_certificate":
        return _certificate(value, subject)
    if name == "credential_provider":
        return value
    if not isinstance(value, str | int | timedelta | os.PathLike):
        raise ArgumentError(f"{subject} must be text, a whole number or a boolean, not a {type(value).__name__}")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    # obstore would panic at these two mistakes, where it should raise an error.
    if name == "endpoint" and not re.fullmatch(r"https?://[!-~]+", text):
        raise ArgumentError(f"{subject} must be a URL such as https://host:9000")
    if name in ("access_key_id", "session_token", "region") and not re.fullmatch("[ -~]*", text):
        raise ArgumentError(f"{subject} has a line break, or another character that a request cannot carry")
    return value if isinstance(value, timedelta) else text


def _duration(value: object, subject: str) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([a-z]*)", str(value))
    if not match or match[2] not in _SECONDS:
        raise ArgumentError(f"{subject} must be seconds, or a time such as '500ms', '30s', '15min' or '1h'")
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])


def _headers(value: object, subject: str) -> dict[str, Any]:
    try:
        headers = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        headers = None
    if not isinstance(headers, Mapping):
        raise ArgumentError(f"{subject} must be a dict, or one as JSON")
    return dict(headers)


def _certificate(value: Any, subject: str) -> str | bytes:
    """Return a certificate in PEM form, given that text or the path of a file with it."""
    if isinstance(value, bytes) or (isinstance(value, str) and "-----BEGIN" in value):
        return value
    try:
        return Path(value).expanduser().read_bytes()
    except (OSError, TypeError, ValueError):
        raise ArgumentError(f"{subject} must be PEM text, or a PEM file that can be read") from None
