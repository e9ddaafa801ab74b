"""sysfs trees as the kernel's drivers write them."""

import pytest

INTEL_FORMAT = {
    "event": "config:0-7",
    "umask": "config:8-15",
    "edge": "config:18",
    "any": "config:21",
    "inv": "config:23",
    "cmask": "config:24-31",
    "ldlat": "config1:0-15",
    "offcore_rsp": "config1:0-63",
}
INTEL_EVENTS = {
    "cpu-cycles": "event=0x3c",
    "instructions": "event=0xc0",
    "mem-loads": "event=0xcd,umask=0x1,ldlat=3",
}
ARM_EVENTS = {"cpu_cycles": "event=0x0011", "inst_retired": "event=0x0008", "inst_spec": "event=0x001b"}
ARM_FORMAT = {"event": "config:0-15", "long": "config1:0"}
MEMORY_CONTROLLER = {
    "cpumask": "0,8",
    "format": {"event": "config:0-7", "umask": "config:8-15"},
    "events": {
        "cas_count_read": "event=0x04,umask=0x03",
        "cas_count_read.scale": "6.103515625e-5",
        "cas_count_read.unit": "MiB",
        "clockticks": "event=0x00",
    },
}
PMUS = {
    "intel": {
        "cpu": {
            "type": 4,
            "caps": {"pmu_name": "skylake"},
            "format": INTEL_FORMAT,
            "events": INTEL_EVENTS
            | {
                "topdown-total-slots": "event=0x3c,umask=0x0,any=1",
                "topdown-total-slots.scale": 2,
                "topdown-slots-issued": "event=0xe,umask=0x1",
                "topdown-slots-retired": "event=0xc2,umask=0x2",
                "topdown-fetch-bubbles": "event=0x9c,umask=0x1",
                "topdown-recovery-bubbles": "event=0xd,umask=0x1,any=1",
                "topdown-recovery-bubbles.scale": 2,
            },
        },
        "uncore_imc_0": MEMORY_CONTROLLER | {"type": 13},
        "uncore_imc_1": MEMORY_CONTROLLER | {"type": 14},
        "uncore_cha_0": {
            "type": 15,
            "cpumask": "0,8",
            "format": {"event": "config:0-7", "tid": "config1:0-8"},
            "events": {"clockticks": "event=0x00", "by_thread": "event=0x35,tid=?"},
        },
    },
    "hybrid": {
        "cpu_core": {
            "type": 4,
            "cpus": "0-3",
            "caps": {"pmu_name": "alderlake_hybrid"},
            "format": INTEL_FORMAT,
            "events": INTEL_EVENTS
            | {
                "slots": "event=0x00,umask=0x4",
                "topdown-retiring": "event=0x00,umask=0x80",
                "topdown-bad-spec": "event=0x00,umask=0x81",
                "topdown-fe-bound": "event=0x00,umask=0x82",
                "topdown-be-bound": "event=0x00,umask=0x83",
            },
        },
        "cpu_atom": {
            "type": 7,
            "cpus": "4-6,8",
            "caps": {"pmu_name": "alderlake_hybrid"},
            "format": INTEL_FORMAT,
            "events": INTEL_EVENTS
            | {
                "mem-loads": "event=0xd0,umask=0x5,ldlat=3",
                "topdown-retiring": "event=0xc2,umask=0x0",
                "topdown-bad-spec": "event=0x73,umask=0x0",
                "topdown-fe-bound": "event=0x71,umask=0x0",
                "topdown-be-bound": "event=0x74,umask=0x0",
            },
        },
    },
    "amd": {
        "cpu": {
            "type": 4,
            "format": {"event": "config:0-7,32-35", "umask": "config:8-15", "cmask": "config:24-31"},
            "events": {"cpu-cycles": "event=0x76", "instructions": "event=0xc0"},
        },
        "ibs_op": {"type": 11, "format": {"cnt_ctl": "config:19"}},
    },
    "arm": {
        "armv8_pmuv3_0": {"type": 8, "cpus": "0-3", "format": ARM_FORMAT, "events": ARM_EVENTS},
        "arm_spe_0": {
            "type": 9,
            "cpumask": "0-3",
            "format": {"min_latency": "config2:0-11", "inv_event_filter": "config3:0-63"},
        },
    },
    "big.little": {
        "armv8_cortex_a55": {"type": 7, "cpus": "0-3", "format": ARM_FORMAT, "events": ARM_EVENTS},
        "armv8_cortex_a76": {"type": 8, "cpus": "4-5", "format": ARM_FORMAT, "events": ARM_EVENTS},
    },
    "none": {},
}
TRACEPOINTS = {
    "sched": {"sched_switch": {"id": 316}, "sched_wakeup": {"id": 318}, "enable": 0},
    "xhci-hcd": {"xhci_Setup": {"id": 900}},
}


def write_tree(path, content):
    if isinstance(content, dict):
        path.mkdir(parents=True, exist_ok=True)
        for name, inner in content.items():
            write_tree(path / name, inner)
    else:
        path.write_text(f"{content}\n")


@pytest.fixture(scope="session")
def sysfs(tmp_path_factory):
    """`sysfs("intel")` is the root of such a machine's tree. `model` goes in its CPU's modalias."""

    def write(machine, model="ven0000fam0006mod0055"):
        root = tmp_path_factory.mktemp("sysfs")
        others = {"software": {"type": 1}, "tracepoint": {"type": 2}, "breakpoint": {"type": 5}}
        write_tree(root / "bus/event_source/devices", PMUS[machine] | others)
        if machine != "none":
            write_tree(root / "kernel/tracing/events", TRACEPOINTS)
        if machine in ("arm", "big.little"):
            write_tree(
                root / "devices/system/cpu/cpu0/regs/identification", {"midr_el1": "0x00000000413fd0c1"}
            )
        else:
            write_tree(root / "devices/system/cpu", {"modalias": f"cpu:type:x86,{model}:feature:,0000"})
        return root

    return write
