"""Reads one stored hour for either engine, as Arrow rows.

The engines' own Parquet readers stop the whole query at one bad file, and cannot list a folder again when
compaction has replaced it. Here a part counts whole or not at all, and is summed as it is read, so that
memory stays flat and little crosses into Spark's JVM.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from analyzers.fleet.places import Place, reason
from analyzers.fleet.question import Question
from collector.profile import PmuscopeError
from collector.profile.info import RecordingInfo
from collector.profile.manifest import MANIFEST, decode_manifest
from collector.profile.merge import empty_profile
from collector.profile.model import as_text
from collector.profile.store import JOINED, PARTS, add_up, middle, parts_of

_LISTINGS = 3
_Sums = tuple[Any, list[int]]
"""A row group's summed rows, and the times of the parts that it holds."""


@dataclass
class Receipt:
    """All that an hour has to say besides its rows."""

    host: str = ""
    event_names: list[str] = field(default_factory=list)
    """Whether asked for or not."""
    has_event: bool = False
    totals: dict[int, tuple[RecordingInfo, int]] = field(default_factory=dict)
    """For each period: the events that were asked for, and the nanoseconds that the parts cover."""
    unread: list[RecordingInfo] = field(default_factory=list)
    """Parts that the manifest has, and `totals` leaves out."""
    problems: list[str] = field(default_factory=list)
    failure: str = ""
    """The server failed, so there is no point in going on."""


def row_schema(question: Question) -> Any:
    names = [(name, pa.string()) for name in ("event", *question.fields)]
    sums = [("weight", pa.int64()), ("count", pa.int64()), ("squares", pa.float64())]
    return pa.schema([("period", pa.int64()), *names, *sums])


def read_hour(hour: Place, question: Question) -> tuple[list[Any], Receipt]:
    """Record batches of `row_schema`."""
    reader = _Reader(hour, question)
    try:
        return reader.read(), reader.receipt
    except PmuscopeError as error:
        return [], Receipt(failure=str(error))
    except OSError as error:
        return [], Receipt(problems=[f"cannot read {hour}: {reason(error)}"])


class _Reader:
    def __init__(self, hour: Place, question: Question) -> None:
        self._hour, self._question = hour, question
        self.receipt = Receipt()
        self._period_at: dict[int, int] = {}
        """By the time of each part that was asked for."""
        self._events: list[str] = []
        self._is_aggregated = True

    def read(self) -> list[Any]:
        # The manifest comes first: a running service has published every part that it names.
        parts = self._read_manifest()
        periods = {middle(part): self._question.period_of(middle(part)) for part in parts}
        self._period_at = {moment: period for moment, period in periods.items() if period is not None}
        if not self._period_at or not self._events:
            return []
        sums = self._read_parts()
        if not sums and not _exists(self._hour / MANIFEST):
            return []  # it has just expired
        self._account(parts, {moment for _, times in sums for moment in times})
        return [batch for table, _ in sums for batch in table.to_batches()]

    def _account(self, parts: list[RecordingInfo], times_read: set[int]) -> None:
        """A part that was not read covers no time, or its loss would look like a quiet spell."""
        read: dict[int, list[RecordingInfo]] = {}
        for part in (part for part in parts if middle(part) in self._period_at):
            part.events = [event for event in part.events if event.name in self._events]
            if middle(part) in times_read or not any(event.samples for event in part.events):
                read.setdefault(self._period_at[middle(part)], []).append(part)
            else:
                self.receipt.unread.append(part)
        for period, own in read.items():
            self.receipt.totals[period] = add_up(own), sum(part.end - part.start for part in own)
        missing = sum(event.samples for part in self.receipt.unread for event in part.events)
        if missing and not self.receipt.problems:
            self.receipt.problems.append(f"{self._hour} lacks the parts that held {missing:,} samples")

    def _read_manifest(self) -> list[RecordingInfo]:
        try:
            raw = (self._hour / MANIFEST).read()
        except FileNotFoundError:
            if self._list_parts():  # else it was just made, or has just expired
                self.receipt.problems.append(f"{self._hour} has no {MANIFEST}")
            return []
        try:
            info = decode_manifest(raw, str(self._hour))
            self._is_aggregated = PARTS in info.notes
            parts = parts_of(info) if self._is_aggregated else [info]
        except PmuscopeError as error:
            self.receipt.problems.append(str(error))
            return []
        except (KeyError, TypeError, ValueError, OverflowError):
            self.receipt.problems.append(f"{self._hour / MANIFEST} is damaged")
            return []
        hosts = [name.removeprefix("host=") for name in self._hour.names if name.startswith("host=")]
        host = unquote(hosts[-1], errors="surrogateescape") if hosts else info.machine.host
        self.receipt.host = as_text(host.encode(errors="surrogateescape"))
        self.receipt.event_names = [event.name for event in info.events]
        self._events = _events_named(info, self._question.event)
        self.receipt.has_event = bool(self._events)
        return parts

    def _list_parts(self) -> list[Place]:
        folder = self._hour / "samples"
        try:
            names = sorted(name for name in folder.entries() if name.endswith(".parquet") and name[0] != ".")
        except FileNotFoundError:
            return []
        # A copy that never deletes keeps the minutes beside the file that they were joined into.
        return [folder / name for name in ([JOINED] if JOINED in names else names)]

    def _read_parts(self) -> list[_Sums]:
        for _ in range(_LISTINGS):
            self.receipt.problems.clear()
            try:
                return [sums for part in self._list_parts() for sums in self._read_part(part)]
            except FileNotFoundError:
                continue  # compaction replaced the folder, so all that was read is in another file now
        return []

    def _read_part(self, part: Place) -> list[_Sums]:
        try:
            with part.open() as file:
                # On S3, a row group's columns are fetched together.
                parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=bool(part.s3))
                return list(self._sum_row_groups(parquet))
        except FileNotFoundError:
            raise
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
            cause = isinstance(error, OSError) and error.strerror
            self.receipt.problems.append(f"cannot read {part}: {cause}" if cause else f"{part} is damaged")
            return []

    def _sum_row_groups(self, file: Any) -> Iterator[_Sums]:
        labels = ["event", *(name for name in self._question.fields if name != "host")]
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, [*labels, "time", "weight", "count"], use_threads=False)
            if any(column.null_count for column in rows.columns):
                raise ValueError("a value is missing")
            times = pc.unique(rows["time"]).to_pylist() if self._is_aggregated else list(self._period_at)
            yield self._sum(rows.unify_dictionaries(), labels, times), times

    def _sum(self, rows: Any, labels: list[str], times: list[int]) -> Any:
        weight, count = (rows[name].cast(pa.float64(), safe=False) for name in ("weight", "count"))
        columns = {name: rows[name] for name in (*labels, "weight", "count")}
        columns |= {
            "period": self._periods(rows["time"], times),
            "squares": pc.divide_checked(pc.multiply(weight, weight), count),
        }
        figures = ("weight", "count", "squares")
        grouped = pa.table(columns).group_by(["period", *labels], use_threads=False)
        sums = grouped.aggregate([(name, "sum") for name in figures])
        sums = sums.rename_columns([name.removesuffix("_sum") for name in sums.column_names])
        # Names are spelled out last, since that is the costly step.
        is_asked_for = pc.is_in(sums["event"], pa.array(self._events, pa.string()))
        is_kept = pc.and_(is_asked_for, pc.is_valid(sums["period"]))
        sums = sums if pc.all(is_kept).as_py() else sums.filter(is_kept)
        sums.validate(full=True)
        if "host" in self._question.fields:
            sums = sums.append_column("host", pa.repeat(self.receipt.host, len(sums)))
        schema = row_schema(self._question)
        return sums.select(schema.names).cast(schema)

    def _periods(self, times: Any, distinct: list[int]) -> Any:
        """Null for a row that was not asked for, or that the manifest does not know yet."""
        if len(present := {self._period_at.get(moment) for moment in distinct}) == 1:
            return pa.repeat(pa.scalar(present.pop(), pa.int64()), len(times))
        periods = pa.array(list(self._period_at.values()), pa.int64())
        return periods.take(pc.index_in(times, pa.array(list(self._period_at), pa.int64())))


def _events_named(info: RecordingInfo, name: str | None) -> list[str]:
    try:
        return [info.events[index].name for index in empty_profile(info).find_events(name)]
    except PmuscopeError:
        return []  # other hosts may have it


def _exists(file: Place) -> bool:
    try:
        file.read()
    except FileNotFoundError:
        return False
    return True
