"""What a release wrote opens, whole, in every later one. Add to tests/released/, and never rewrite it."""

import json

import pytest

import pmuscope
from tests.support import ROOT

RELEASED = sorted((ROOT / "tests" / "released").iterdir())


@pytest.mark.parametrize("name", ["profile.pmu", "store"])
@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_it_opens_whole(folder, name):
    profile = pmuscope.open_profile(folder / name)
    found = {
        event["name"]: {
            "total": event["total"],
            "stacks": {";".join(row["stack"]): [row["samples"], row["value"]] for row in event["rows"]},
        }
        for event in profile.report("stack")
    }
    assert found == json.loads((folder / "expected.json").read_text())[name]
    assert profile.warnings == []
