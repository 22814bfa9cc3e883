"""Requests to one bucket or web server, and the translation of their failures into recordfmt's errors."""

import hashlib
import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any, NamedTuple

from recordfmt.errors import ArgumentError, DeniedError, Error, NotFoundError, StorageError, UnsupportedError
from recordfmt.extras import needs_extra
from recordfmt.runtime import budget
from recordfmt.storage.remote import relay
from recordfmt.storage.remote.calls import Call, CallFailed
from recordfmt.storage.remote.options import normalize_options, service

Version = dict[str, str]  # an object's ETag and, if the store keeps them, its version or generation

_SECRET = re.compile("key|secret|token|sas|passw|credential|auth|header|proxy_url|service_account", re.IGNORECASE)
_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_")
_VERBS = {
    **dict.fromkeys(("get", "head", "modified"), "read"),
    **dict.fromkeys(("put", "upload"), "write"),
    "copy": "copy to",
    "list_all": "list",
}


class Conflict(StorageError):
    """The object is not the one that a conditional write expected."""


class Reply(NamedTuple):
    """A store's answer to a read: the bytes that were asked for, and the size and version of the whole object."""

    data: bytes | memoryview
    size: int
    version: Version


class Store:
    """A bucket or a web server, with the options that reach it. Its errors name the URL, and never a credential.

    It holds no connection, so it can be pickled, and making one sends no request.

    Attributes:
        root: The scheme and the bucket or host, such as "s3://bucket".
        service: The endpoint or account, if one is set.
        identity: A hash of all that decides where requests go and with which credentials.
    """

    def __init__(self, root: str, options: Mapping[str, object]) -> None:
        if not find_spec("obstore"):
            with needs_extra("remote"):
                import obstore  # noqa: F401
        self.root, self._options = root, normalize_options(root, options)
        self.service = service(root, self._options)
        variables = sorted(pair for pair in os.environ.items() if pair[0].startswith(_VARIABLES))
        self.identity = hashlib.sha256(repr((root, sorted(self._options.items()), variables)).encode()).hexdigest()

    @property
    def is_read_only(self) -> bool:
        return self.root.startswith("http")

    def url(self, key: str) -> str:
        return f"{self.root}/{key}".removesuffix("/")

    def get(self, key: str, span: tuple[int, int] | None = None, max_bytes: int | None = None) -> Reply:
        """Read an object, or part of it.

        Args:
            key: The object's key.
            span: The start and end of the bytes wanted, by default all. What lies beyond the object's end is left out.
            max_bytes: If the object is larger than this, the reply has its size and no data.
        """
        try:
            reply = Reply(*self._call("get", key, key, span, max_bytes))
        except StorageError as error:
            if span and ": 416" in str(error) and (reply := self.head(key)).size <= span[0]:
                return reply
            raise
        start, end = span or (0, reply.size)
        if len(reply.data) != min(end, reply.size) - start and (max_bytes is None or reply.size <= max_bytes):
            raise StorageError(f"cannot read {self.url(key)}: the server sent other bytes than were asked for")
        return reply

    def head(self, key: str) -> Reply:
        """Return an object's size and version, with no data."""
        return Reply(*self._call("head", key, key))

    def modified(self, key: str) -> datetime:
        """Return when an object was last written, in UTC."""
        return datetime.fromtimestamp(self._call("modified", key, key), UTC)

    def swap(self, key: str, data: bytes, expected: Version | None) -> Version:
        """Write an object only if its version is `expected`, and return the new version. Otherwise raise Conflict.

        An expected version of None means that the object must not exist.
        """
        return dict(self._call("put", key, key, data, "create" if expected is None else expected))

    def put(self, key: str, data: bytes) -> None:
        """Create or replace an object, in one request."""
        self._call("put", key, key, data, "overwrite")

    def upload(self, key: str, path: os.PathLike[str]) -> None:
        """Create or replace an object with a local file, in parts if that is large."""
        self._call("upload", key, key, os.fspath(path), budget.UPLOAD_PARTS)

    def copy(self, old: str, new: str) -> None:
        """Copy an object within the store, without downloading it."""
        self._call("copy", new, old, new)

    def delete(self, key: str) -> None:
        self._call("delete", key, key)

    def list_all(self, prefix: str) -> list[tuple[str, int, Version]]:
        """Return the key, the size and the version of each object under a prefix, at any depth."""
        return list(self._call("list_all", prefix, prefix))

    def list(self, prefix: str) -> tuple[list[str], list[str]]:
        """Return the keys of the objects directly under a prefix, and the prefixes one level below it."""
        objects, prefixes = self._call("list", prefix, prefix)
        return objects, prefixes

    def _call(self, operation: str, key: str, *arguments: object) -> Any:
        """Perform one of the operations of calls.py. `key` is the object that an error names."""
        try:
            return relay.perform(Call(self.identity, self.root, self._options, operation, arguments))
        except CallFailed as failed:
            kind, text = failed.args
        raise self._error(f"cannot {_VERBS.get(operation, operation)} {self.url(key)}", kind, text)

    def _error(self, what: str, kind: str, text: str) -> Error:
        """Return the error to raise for an exception of obstore, given the name of its class and its text."""
        cause = self._without_secrets(_cause(text))
        if kind in ("FileNotFoundError", "NotFoundError") or cause.startswith("404"):
            return NotFoundError(f"{what}: {cause}")
        if kind in ("PermissionDeniedError", "UnauthenticatedError", "PermissionError") or cause[:3] in ("401", "403"):
            return DeniedError(f"{what}: {cause}")
        if kind in ("AlreadyExistsError", "PreconditionError"):
            return Conflict(f"{what}: {cause}")
        if re.search("RangeNotSupported|NotPartial|non-partial", text):
            return StorageError(f"{what}: the server ignores Range; copy the dataset, or use another server")
        if kind == "NotImplementedError" or cause.startswith("501"):
            return UnsupportedError(f"{what}: the store does not implement this ({cause})")
        if kind in ("UnknownConfigurationKeyError", "TypeError", "ValueError") or "Config error" in text:
            return ArgumentError(f"{what}: the URL or storage_options are wrong: {cause}")
        if kind == "ModuleNotFoundError":
            return StorageError(f"{what}: {cause}; install recordfmt with its extra `remote`")
        if "redirect without LOCATION" in text:
            return StorageError(f"{what}: the bucket is in another region; set AWS_REGION or the storage option region")
        return StorageError(f"{what}: {cause}" + (f" (at {self.service})" if self.service else ""))

    def _without_secrets(self, text: str) -> str:
        """Return a text with the value of every secret option and environment variable blanked out."""
        settings = [*self._options.items(), *(pair for pair in os.environ.items() if pair[0].startswith(_VARIABLES))]
        for name, value in settings:
            for secret in map(str, value.values() if isinstance(value, Mapping) else [value]):
                if _SECRET.search(name) and len(secret) > 3:
                    text = text.replace(secret, "***")
        return text


def _cause(text: str) -> str:
    """Return the gist of obstore's error message. The rest may hold a signed URL, or a key that was refused."""
    summary, _, details = text.partition("\n\nDebug source:")
    retries = re.search(r"after [0-9]+ retries", summary)
    if status := re.search(r"status code: ([0-9]{3}[\w ]*)", summary):
        code = re.search(r"<Code>(\w{1,80})</Code>", summary)
        cause = status[1] + (f" ({code[1]})" if code else "")
    elif refused := re.search(r"InvalidCertificate\(\s*(\w+)", details):
        cause = f"the server's certificate is not trusted ({refused[1]}); see the storage option root_certificate"
    elif "InvalidContentType" in details:
        cause = "the server does not speak TLS; try http://"
    elif re.search(r"kind: Timeout|TimedOut", details):
        cause = "it timed out"
    elif re.search(r"kind: Interrupted|IncompleteMessage|UnexpectedEof", details):
        cause = "the connection was cut"
    else:
        cause = re.sub(r"(://)[^/\s]*@|\?\S+", r"\1", summary.partition("\n")[0].rpartition(" - ")[2])[:300]
        cause += "".join(f" ({why})" for why in re.findall(r'(?:message|error): "([^"?@]{1,200})"', details)[-1:])
    return cause + (f", {retries[0]}" if retries else "")
