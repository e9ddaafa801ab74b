"""Event names against a real driver's sysfs and tracefs."""

import pytest

from collector.events.parser import parse_events

pytestmark = pytest.mark.hardware


def test_every_way_to_name_an_event_agrees(guest):
    groups = parse_events("inst_retired,armv8_pmuv3/event=8/,r8,cpu/inst_retired/,arm_ac57::inst_retired")
    assert {event.encodings[0].config for (event,) in groups} == {8}
