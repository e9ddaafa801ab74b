import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from collector.errors import PmuscopeError
from collector.profile.identity import location_ids, stack_ids
from collector.profile.merge import empty_profile, merge, select_samples
from collector.profile.reader import read_profile
from collector.profile.rows import distinct_rows
from collector.profile.writer import ProfileWriter
from tests.profiles import folded, make_profile

FIRST = {"main;walk": 3, "main;parse;read": 2}
SECOND = {"main;parse;read": 1, "main;print": 4}
BOTH = {"main;walk": 3, "main;parse;read": 3, "main;print": 4}


def with_branches(profile):
    """One row for the last sample, from its own location to nowhere."""
    last = len(profile.samples) - 1
    table = {"sample": [last], "from_location": [profile.samples.location[last]], "to_location": [-1]}
    return replace(profile, tables={"branches": {name: np.array(rows) for name, rows in table.items()}})


def branch_sources(profile):
    table = profile.tables["branches"]
    assert (profile.samples.location[table["sample"]] == table["from_location"]).all()
    assert (table["to_location"] == -1).all()
    return [profile.functions[f].name for f in profile.locations.function[table["from_location"]]]


@pytest.fixture
def written(tmp_path):
    writer = ProfileWriter(tmp_path)
    for stacks in (FIRST, SECOND):
        part = with_branches(make_profile(stacks, binary=b"/opt/\xff\n"))
        part.info.events[0].samples = 10
        writer.append(part)
    return tmp_path


def test_parts_read_back_as_one_profile(written):
    profile = read_profile(written)
    assert folded(profile) == BOTH
    assert branch_sources(profile) == ["read", "print"]
    assert profile.modules[-1].path == b"/opt/\xff\n"
    assert profile.info.warnings == []


def test_a_repeated_stack_is_stored_once(tmp_path):
    writer = ProfileWriter(tmp_path)
    writer.append(make_profile(FIRST))
    writer.append(make_profile(FIRST))
    assert pq.read_table(tmp_path / "stacks").num_rows == 2
    assert pq.read_table(tmp_path / "samples").num_rows == 10


def test_a_profile_without_samples_reads_back(tmp_path):
    info = make_profile({"main": 0}).info
    ProfileWriter(tmp_path).append(empty_profile(info))
    assert len(read_profile(tmp_path).samples) == 0


@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:-20], lambda raw: b"", lambda raw: raw[:40] + bytes(9) + raw[49:]]
)
def test_a_damaged_part_is_named_and_the_rest_is_kept(written, damage):
    part = written / "samples" / "00000001.parquet"
    part.write_bytes(damage(part.read_bytes()))
    profile = read_profile(written)
    assert folded(profile) == SECOND
    assert branch_sources(profile) == ["print"]
    assert "samples/00000001.parquet" in profile.info.warnings[0]


def test_lost_names_leave_the_weight(written):
    (written / "locations" / "00000002.parquet").write_bytes(b"junk")
    assert folded(read_profile(written)) == FIRST | {
        "[unknown];[unknown]": 4,
        "[unknown];[unknown];[unknown]": 1,
    }


@pytest.mark.parametrize(
    ("table", "message"), [("samples", "5 samples"), ("locations", "named"), ("stacks", "named")]
)
def test_a_missing_part_is_noticed(written, table, message):
    (written / table / "00000002.parquet").unlink()
    assert message in read_profile(written).info.warnings[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "upgrade pmuscope"),
        ({"events": 3}, "damaged"),
        ({"start": "x"}, "'start'"),
        ({"warnings": [1]}, "'warnings'"),
        ({"exit_status": "x"}, "'exit_status'"),
        *(
            ({"events": [{"name": "e", name: value}]}, name)
            for name, value in [("periods", []), ("running", float("nan")), ("total", 10**400)]
        ),
    ],
)
def test_a_bad_manifest_gives_one_line(written, change, message):
    manifest = written / "_manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(PmuscopeError, match=message):
        read_profile(written)


def test_merging_and_selecting_keep_the_links():
    parts = [with_branches(make_profile(stacks)) for stacks in (FIRST, SECOND)]
    profile = merge(parts, parts[0].info)
    assert folded(profile) == BOTH
    assert branch_sources(profile) == ["read", "print"]
    assert branch_sources(select_samples(profile, np.arange(10) > 6)) == ["print"]


def test_stack_ids_depend_on_order():
    profile = make_profile({"a;b": 1, "b;a": 1, "a;a;b": 1})
    assert len(set(stack_ids(profile.stacks, location_ids(profile)))) == 3


@given(st.lists(st.tuples(*[st.sampled_from([-(2**63), -1, 0, 7, 2**40, 2**63 - 1])] * 3), min_size=1))
def test_distinct_rows_match_a_set(rows):
    firsts, inverse = distinct_rows(list(np.array(rows).T))
    assert len(firsts) == len(set(rows))
    assert [rows[firsts[i]] for i in inverse] == rows
