"""Writes the kernel's records and perf.data files, so that odd inputs stay readable as code."""

import struct
from dataclasses import dataclass

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (
    1 << n for n in range(12)
)
REGS_USER, STACK_USER, WEIGHT, DATA_SRC, IDENTIFIER, TRANSACTION, REGS_INTR = (1 << n for n in range(12, 19))
PHYS_ADDR, CGROUP = 1 << 19, 1 << 21
USUAL = IDENTIFIER | IP | TID | TIME | CPU | PERIOD | CALLCHAIN
KERNEL, USER = 1, 2
KERNEL_CONTEXT, USER_CONTEXT = 2**64 - 128, 2**64 - 512
SAMPLE_ID_ALL = 1 << 18


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def pair(low, high):
    return struct.pack("<ii", low, high)


def padded(text):
    return text + bytes(8 - len(text) % 8)


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


FINISHED_ROUND = record(68)


def sample(time, pid, ip, *, tid=None, period=1, chain=(), event_id=1, cpu=0, mode=USER, read=b"", rest=b""):
    """In the USUAL layout; `read` and `rest` are for the fields that a test adds to it."""
    head = words(event_id, ip) + pair(pid, tid or pid) + words(time, cpu, period)
    return record(9, head + read + words(len(chain), *chain) + rest, mode)


def news(kind, body, time, pid=0, misc=0, event_id=1):
    return record(kind, body + pair(pid, pid) + words(time, 0, event_id), misc)


def mapping(time, pid, path, start=0x1000, size=0x1000, pgoff=0, mode=USER):
    return news(1, pair(pid, pid) + words(start, size, pgoff) + padded(path), time, pid, mode)


def name(time, pid, text, *, is_exec=False):
    return news(3, pair(pid, pid) + padded(text), time, pid, is_exec << 13)


def fork(time, pid, parent, tid=None):
    return news(7, pair(pid, parent) + pair(tid or pid, parent) + words(time), time, parent)


def exit_of(time, pid):
    return news(4, pair(pid, 1) + pair(pid, 1) + words(time), time, pid)


@dataclass
class Attr:
    type: int = 1
    config: int = 0
    ids: tuple = (1,)
    period: int = 1000
    sample_type: int = USUAL
    read_format: int = 0
    flags: int = SAMPLE_ID_ALL | 1 << 20
    branch_sample_type: int = 0
    sample_regs_user: int = 0
    size: int = 128

    def __bytes__(self):
        head = struct.pack("<II", self.type, self.size)
        fields = words(self.config, self.period, self.sample_type, self.read_format, self.flags, 0, 0, 0)
        fields += words(self.branch_sample_type, self.sample_regs_user)
        return (head + fields).ljust(self.size, b"\0")[: self.size]


def file_format(records, attrs=None, features=None, *, data_size=None):
    attrs, features = attrs or [Attr()], dict(sorted((features or {}).items()))
    ids = entries = b""
    for attr in attrs:
        entries += bytes(attr) + words(104 + len(ids), 8 * len(attr.ids))
        ids += words(*attr.ids)
    start, data = 104 + len(ids) + len(entries), b"".join(records)
    table, at = b"", start + len(data) + 16 * len(features)
    for section in features.values():
        table += words(at, len(section))
        at += len(section)
    size = len(data) if data_size is None else data_size
    header = b"PERFILE2" + words(104, attrs[0].size + 16, 104 + len(ids), len(entries), start, size, 0, 0)
    bits = sum(1 << feature for feature in features).to_bytes(32, "little")
    return header + bits + ids + entries + data + table + b"".join(features.values())


def pipe_format(records, attrs=None, features=None):
    described = [record(64, bytes(attr) + words(*attr.ids)) for attr in attrs or [Attr()]]
    described += [record(80, words(feature) + data) for feature, data in (features or {}).items()]
    return b"PERFILE2" + words(16) + b"".join([*described, *records])


def build_id(path, identity, mode=USER):
    return record(67, struct.pack("<i20sB3x", -1, identity, len(identity)) + padded(path), mode | 1 << 15)


def compressed(records, kind=81, piece=40):
    """One zstd stream, cut into records without regard for those inside."""
    import pyarrow

    packed = pyarrow.compress(b"".join(records), "zstd", asbytes=True)
    pieces = [packed[at : at + piece] for at in range(0, len(packed), piece)]
    return [record(kind, part if kind == 81 else words(len(part)) + padded(part)) for part in pieces]


def varied_recording():
    """The records, attributes and features of a small recording that has some of everything."""
    branches = words(2, 0x1100, 0x1200, 1, 0, 0, 0)
    stack = words(2, 0x7010, 0x7000, 0x1100) + words(32, 0, 0, 0x7020, 0x1300, 32)
    attrs = [
        Attr(),
        Attr(0, 0, (2,), sample_type=USUAL | BRANCH_STACK | WEIGHT | DATA_SRC),
        Attr(0, 1, (3,), sample_type=USUAL | REGS_USER | STACK_USER, sample_regs_user=0x1C0),
        Attr(9, 0, (4,), sample_type=USUAL | READ | RAW, read_format=15),
    ]
    records = [
        mapping(0, -1, b"[kernel.kallsyms]_text", 2**63, 2**20, 2**63, KERNEL),
        name(1, 7, b"first", is_exec=True),
        mapping(2, 7, b"/no/such/program"),
        mapping(2, 7, b"//anon", 0x1800),
        sample(3, 7, 2**63 + 5, chain=[KERNEL_CONTEXT, 2**63 + 5, USER_CONTEXT, 0x1010, 0x1900], mode=KERNEL),
        fork(4, 8, 7),
        FINISHED_ROUND,
        sample(5, 8, 0x1020, event_id=2, rest=branches + words(30, 0x42)),
        sample(6, 8, 0x1100, event_id=3, rest=stack),
        sample(7, 8, 0x1100, event_id=4, read=words(2, 9, 9, 50, 4, 70, 1), rest=pair(12, 0) + words(5)),
        news(2, words(1, 3), 8),
        news(5, words(8, 1, 1), 8),
        news(19, words(5) + padded(b"/group"), 8),
        exit_of(9, 8),
        record(71, words(8, 0, 0, 0, 0)) + bytes(8),
    ]
    features = {
        2: build_id(b"/no/such/program", b"\1" * 20) + build_id(b"[kernel.kallsyms]", b"\2" * 20, KERNEL),
        3: string(b"host"),
        6: string(b"x86_64"),
        7: pair(2, 2),
        11: struct.pack("<I", 2) + string(b"perf") + string(b"record"),
        12: pair(1, 128) + bytes(attrs[0]) + struct.pack("<I", 1) + string(b"clock") + words(1),
        16: pair(1, 9) + string(b"ibs_op"),
        29: pair(1, 1) + words(10**18, 0),
    }
    return records, attrs, features
