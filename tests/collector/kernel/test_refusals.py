"""Settings that cannot be changed on a shared machine. The guest tests level 3 for real."""

import errno

import pytest

from collector.kernel import refusals
from collector.kernel.descriptor import Site
from collector.kernel.host import Capability

OWN, OTHER, WHOLE_CPU = Site(tid=0), Site(tid=77), Site(cpu=0)


@pytest.mark.parametrize(
    ("level", "capabilities", "site", "expected"),
    [
        (3, [], OWN, ["Debian", "paranoid=2", "CAP_SYS_ADMIN"]),
        (4, [], WHOLE_CPU, ["Ubuntu", "paranoid=0"]),
        (3, [Capability.PERFMON], WHOLE_CPU, ["paranoid=2", "CAP_PERFMON is not enough"]),
        (1, [], WHOLE_CPU, ["whole CPUs", "paranoid=0", "CAP_PERFMON"]),
        (2, [], OTHER, ["task 77 is another user's"]),
        (2, [Capability.PERFMON, Capability.SYS_ADMIN], OWN, ["security module"]),
    ],
)
def test_each_cause_of_permission_denied_has_its_remedy(monkeypatch, level, capabilities, site, expected):
    monkeypatch.setattr(refusals, "setting", lambda name: level)
    monkeypatch.setattr(refusals, "has_capability", capabilities.__contains__)
    refusal = refusals.explain(OSError(errno.EACCES, ""), None, {"exclude_kernel": True}, site)
    assert refusal.reason == "permission"
    assert [words for words in expected if words not in str(refusal)] == []
