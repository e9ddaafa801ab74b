import csv

from tests.support import pmuscope, pmuscope_json


def test_what_is_listed_can_be_counted():
    events = pmuscope_json("list")["events"]
    names = [event["name"] for event in events if event["source"] == "software"]
    assert all(event["opens"] for event in events)
    assert {"cpu-clock", "page-faults"} <= set(names)
    pmuscope("stat", "-e", ",".join(names), "--", "true")


def test_what_does_not_open_has_its_reason():
    rows = list(csv.DictReader(pmuscope("list", "--all", "--format", "csv").stdout.splitlines()))
    refused = [row for row in rows if row["opens"] == "False"]
    assert {"cycles", "topdown"} <= {row["name"] for row in rows}
    assert refused
    assert all(row["note"] for row in refused)


def test_a_pattern_narrows_the_list():
    names = [line.split()[0] for line in pmuscope("list", "M*-Faults").stdout.splitlines()[1:]]
    assert names == ["minor-faults", "major-faults", "alignment-faults", "emulation-faults"]
    assert "no name holds 'nonesuch'" in pmuscope("list", "nonesuch").stderr
