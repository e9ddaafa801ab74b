"""Memory, descriptors and series over 20 minutes of process, binary and cgroup churn. Run as root.

It times nothing and uses little CPU, so it may run beside other work.
"""

import argparse
import contextlib
import itertools
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.service_cost import SCRAPE_SECONDS, build_tenant, peak_megabytes
from tests.serving import Cgroups, serving

CGROUPS_A_SECOND = 5
FLAT = 0.05


def come_and_go(number: int, tenant: Path, cgroups: Cgroups) -> None:
    """A new binary runs in a new cgroup, and both are removed."""
    name = f"docker-{number:064x}.scope"
    program = shutil.copy(tenant, tenant.with_name(f"tenant{number}"))
    subprocess.run([*cgroups.prefix(name), program, "fault", "500"], check=True)
    (cgroups.root / name).rmdir()
    tenant.with_name(f"tenant{number - 10 * CGROUPS_A_SECOND}").unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="twelve seconds")
    seconds, step = (12, 1) if parser.parse_args().quick else (1200, SCRAPE_SECONDS)
    figures: dict[str, list[float]] = {"memory, MB": [], "descriptors": [], "series": []}
    numbers, highest, falls = itertools.count(), {}, 0
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Cgroups()) as cgroups:
        tenant = build_tenant(Path(name))
        with serving(Path(name), "--store", Path(name, "store")) as service:
            for _ in range(seconds // step):
                for _ in range(step * CGROUPS_A_SECOND):
                    come_and_go(next(numbers), tenant, cgroups)
                    time.sleep(-time.monotonic() % (1 / CGROUPS_A_SECOND))
                scrape = service.metrics()
                figures["memory, MB"].append(scrape.sum("process_resident_memory_bytes") / 1e6)
                figures["descriptors"].append(scrape.sum("process_open_fds"))
                figures["series"].append(len(scrape.samples))
                falls += sum(value < highest.get(key, 0) for key, value in scrape.counters().items())
                highest.update(scrape.counters())
            peak = peak_megabytes(service)
    print(f"{next(numbers):,} cgroups, processes and binaries came and went; medians of each quarter:")
    for title, values in figures.items():
        size = len(values) // 4
        quarters = [statistics.median(values[i * size : (i + 1) * size]) for i in range(4)]
        growth = quarters[3] / quarters[1] - 1
        shown = "".join(f"{value:9,.1f}" for value in quarters)
        print(f"  {title:12}{shown}   last against second {growth:+.1%} (flat: {FLAT:.0%})")
    print(f"peak memory {peak:.0f} MB (target 150); counters that fell: {falls} (target 0)")


if __name__ == "__main__":
    main()
