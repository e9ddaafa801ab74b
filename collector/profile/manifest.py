"""`_manifest.json`: the format version and the `RecordingInfo`."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from types import GenericAlias
from typing import Any, TypeVar, get_origin

from collector.errors import PmuscopeError
from collector.profile.files import publish
from collector.profile.info import EventInfo, Machine, RecordingInfo

FORMAT_VERSION = 1
MANIFEST = "_manifest.json"
Record = TypeVar("Record", Machine, EventInfo, RecordingInfo)


def write_manifest(profile: Path, info: RecordingInfo, mode: int = 0o600) -> None:
    text = json.dumps({"format": "pmuscope", "version": FORMAT_VERSION, **asdict(info)}, indent=1)
    publish(profile / MANIFEST, mode, lambda file: file.write(text.encode()))


def _record(kind: type[Record], values: dict[str, Any]) -> Record:
    """Fields that a later release added are passed over."""
    known = {}
    for field in fields(kind):
        if field.name in values:
            known[field.name] = value = values[field.name]
            expected = get_origin(field.type) if isinstance(field.type, GenericAlias) else field.type
            if isinstance(expected, type) and not isinstance(
                value, (int, float) if expected is float else expected
            ):
                raise TypeError(f"'{field.name}' is not of type {expected.__name__}")
    return kind(**known)


def decode_manifest(raw: bytes, profile_name: str) -> RecordingInfo:
    try:
        values = json.loads(raw)
        if values["version"] > FORMAT_VERSION:
            raise PmuscopeError(
                f"{profile_name} has format version {values['version']}, and this pmuscope reads up to "
                f"{FORMAT_VERSION}; upgrade pmuscope"
            )
        values["machine"] = _record(Machine, values["machine"])
        values["events"] = [_record(EventInfo, event) for event in values["events"]]
        return _record(RecordingInfo, values)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise PmuscopeError(
            f"{profile_name}/{MANIFEST} is damaged ({error}); restore it from a copy, or record again"
        ) from error


def read_manifest(profile: Path) -> RecordingInfo:
    try:
        return decode_manifest((profile / MANIFEST).read_bytes(), str(profile))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise PmuscopeError(
            f"{profile} is not a profile: it has no {MANIFEST}; make one with `pmuscope collect -o PATH`"
        ) from error
