"""libpfm4 can encode for CPUs that are not here. It reads that request once, so each case is a process."""

import json
import os
import platform
import subprocess
import sys

import pytest

from collector.events import libpfm
from collector.events.presets import preset_groups

pytestmark = pytest.mark.skipif(
    not libpfm.is_installed() or platform.machine() != "x86_64", reason="needs libpfm4 with its x86 tables"
)
SCRIPT = """
import json, pathlib, sys
from collector.errors import PmuscopeError
from collector.events.parser import parse_events

def describe(text):
    try:
        ((event,),) = parse_events(text, pathlib.Path(sys.argv[1]))
    except PmuscopeError as error:
        return str(error)
    return [event.name, event.encodings[0].config, event.encodings[0].config1, sorted(event.exclude)]

print(json.dumps([describe(text) for text in sys.argv[2:]]))
"""


def parsed(root, *texts, **variables):
    environment = os.environ | (variables or {"LIBPFM_ENCODE_INACTIVE": "1"})
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, root, *texts], env=environment))


def test_vendor_names(sysfs):
    texts = (
        "INST_RETIRED.ANY_P:u",
        "skl::uops_issued:any:c=1:i:kD",
        "mem_trans_retired:load_latency:ldlat=30",
        "cpu/UOPS_ISSUED.ANY,cmask=2/",
        "br_misp_retired.all_branchs",
        "br_misp_retird.all_branches",
    )
    plain, modified, latency, with_terms, *misspelled = parsed(sysfs("intel"), *texts, LIBPFM_FORCE_PMU="skl")
    assert plain == ["inst_retired.any_p:u", 0xC0, 0, ["hv", "kernel"]]
    assert modified == ["skl::uops_issued:any:c=1:i:kD", 0x180010E, 0, ["hv", "user"]]
    assert latency[1:3] == [0x1CD, 30]
    assert with_terms[:2] == ["cpu/uops_issued.any,cmask=2/", 0x200010E]
    assert all("did you mean 'br_misp_retired.all_branches'" in message for message in misspelled)


@pytest.mark.parametrize(
    ("machine", "model", "names"),
    [
        ("intel", "", ["spr::fp_arith_inst_retired:scalar", "spr::fp_arith_inst_retired:vector"]),
        ("hybrid", "", ["bdw::fp_arith_inst_retired:scalar", "bdw::fp_arith_inst_retired:packed"]),
        ("amd", "ven0002fam0017mod0031", ["amd64_fam17h_zen2::retired_sse_avx_flops:any"]),
        ("amd", "ven0002fam0019mod0001", ["amd64_fam19h_zen3::retired_sse_avx_flops:any"]),
    ],
)
def test_raw_codes_in_presets_match_libpfm(sysfs, machine, model, names):
    root = sysfs(machine, model)
    ((_, *events),) = preset_groups("fp", root)
    assert [event.encodings[0].config for event in events] == [found[1] for found in parsed(root, *names)]
