"""Against a mock that enforces Pyroscope's default limits. No real Pyroscope is involved."""

import base64
import gzip
import json
import re
import signal
import threading
import time
import uuid
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from analyzers.export.pprof import encode_pprof
from analyzers.export.pprof_schema import ProfileMessage
from collector.errors import PmuscopeError
from collector.profile.info import EventInfo, Machine
from pmuscope.service import pyroscope
from pmuscope.service.config import PyroscopeConfig, read_config
from tests.fleets import free_ports
from tests.profiles import make_profile
from tests.serving import QUICK, serving
from tests.support import wait_until


def validate(request):
    """The labels and the profile, if Pyroscope would take them."""
    ((series,),) = request.values()
    (sample,) = series["samples"]
    uuid.UUID(sample["ID"])
    plain = gzip.decompress(base64.b64decode(sample["rawProfile"], validate=True))
    profile = ProfileMessage.FromString(plain)
    text = profile.string_table  # parsing has checked that it is UTF-8
    labels = {label["name"]: label["value"] for label in series["labels"]}
    assert re.fullmatch(r"[a-zA-Z_:][\w:]*", labels["__name__"]) and labels["service_name"]
    assert len(plain) <= 2 * 2**20, "the rate limiter's burst, which is below the 4 MiB of a profile"
    assert 0 < len(profile.sample) <= 16_000
    assert -600 < time.time() - profile.time_nanos / 1e9 < 3600
    assert not any("-" in text[kind.type] for kind in profile.sample_type)
    assert all(each.id for each in (*profile.location, *profile.function))
    for row in profile.sample:
        own = labels | {text[label.key]: text[label.str] for label in row.label}
        assert len(own) <= 30
        assert all(re.fullmatch(r"[a-zA-Z_]\w*", name) and len(own[name].encode()) <= 2048 for name in own)
    return labels, profile


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.requests.append((self.headers, request))
        mock.is_awake.wait()
        try:
            assert (self.path, self.headers["Content-Type"]) == (
                "/push.v1.PusherService/Push",
                "application/json",
            )
            taken = validate(request)
            status = mock.statuses.pop(0) if mock.statuses else 200
        except Exception:
            status = 400
        mock.taken += [taken] if status == 200 else []
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.taken, server.statuses, server.is_awake = [], [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.is_awake.set()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.is_awake.set()
        server.shutdown()


@pytest.fixture
def pusher(mock, monkeypatch):
    monkeypatch.setattr(pyroscope, "_FIRST_DELAY_SECONDS", 0.01)
    log = []
    pusher = pyroscope.Pusher(PyroscopeConfig(url=mock.url), log.append)
    pusher.log = log
    yield pusher
    pusher.close()


def part(stacks=None, age=60, **options):
    profile = make_profile(stacks or {"main;walk": 3}, start=time.time_ns() - age * 10**9, **options)
    return replace(profile, info=replace(profile.info, machine=Machine("web1")))


def figure(pusher, name, **labels):
    found = [s for family in pusher.families() for s in family.samples if s.labels == labels]
    return next(s.value for s in found if s.name == f"pmuscope_pyroscope_{name}")


def total(profile):
    return sum(row.value[0] for row in profile.sample)


def test_a_push_has_the_labels_the_tenant_and_the_password(mock, pusher):
    url = mock.url.replace("//", "//me:p%40ss@") + "/"
    pusher.config = PyroscopeConfig(url=url, tenant="team-a", service_name="shop")
    profile = part()
    profile.info.events.append(EventInfo("page-faults"))
    pusher.accept(profile)
    pusher.close()
    wait_until(lambda: figure(pusher, "pushed_total"))
    ((headers, _),), ((labels, taken),) = mock.requests, mock.taken
    assert labels == {"__name__": "pmuscope", "host": "web1", "service_name": "shop"}
    assert (headers["X-Scope-OrgID"], headers["Authorization"]) == ("team-a", "Basic bWU6cEBzcw==")
    assert total(taken) == 3000


@pytest.mark.parametrize(("functions", "length"), [(17_000, 1), (1500, 3000)])
def test_a_part_past_the_limits_is_folded_and_keeps_its_total(mock, pusher, functions, length):
    huge = part({f"{'f' * length}{n}": 1 for n in range(functions)}, binary=b"/opt/\xff")
    sample = {"ID": str(uuid.uuid4()), "rawProfile": base64.b64encode(encode_pprof(huge))}
    labels = [{"name": name, "value": "x"} for name in ("__name__", "service_name")]
    with pytest.raises(AssertionError):
        validate({"series": [{"labels": labels, "samples": [sample]}]})
    pusher.accept(replace(huge, tasks=[huge.tasks[0]._replace(cgroup="/é" * 1000)]))
    wait_until(lambda: figure(pusher, "pushed_total"))
    assert total(mock.taken[0][1]) == functions * 1000


def test_a_busy_server_is_tried_again_ever_later(mock, pusher, monkeypatch):
    delays = []
    monkeypatch.setattr(pusher._closing, "wait", delays.append)
    mock.statuses = [503, 503, 429, 429, 500]
    pusher.accept(part())
    wait_until(lambda: len(pusher.log) == 4)
    assert (figure(pusher, "pushed_total"), figure(pusher, "failures_total")) == (1, 5)
    assert all(0.005 * 2**n <= delay <= 0.01 * 2**n for n, delay in enumerate(delays)) and len(delays) == 5
    assert len({json.dumps(request) for _, request in mock.requests}) == 1


def test_what_is_rejected_or_too_old_is_dropped(mock, pusher):
    mock.statuses = [401]
    for age in (60, 4000, 60):
        pusher.accept(part(age=age))
    wait_until(lambda: figure(pusher, "pushed_total"))
    assert [figure(pusher, "dropped_total", reason=reason) for reason in ("rejected", "too_old")] == [1, 1]
    assert len(mock.requests) == 2 and "401" in pusher.log[0]


def test_a_hung_server_costs_the_oldest_parts(mock, pusher, monkeypatch):
    monkeypatch.setattr(pyroscope, "MOST_QUEUED_BYTES", 3000)
    mock.is_awake.clear()
    for weight in range(1, 41):
        pusher.accept(part(weight=weight))
        assert figure(pusher, "queued_bytes") <= 3000
    dropped = figure(pusher, "dropped_total", reason="queue_full")
    assert dropped > 25
    mock.is_awake.set()
    wait_until(lambda: figure(pusher, "pushed_total") == 40 - dropped)
    assert total(mock.taken[-1][1]) == 3 * 40


@pytest.mark.parametrize(
    "line",
    [
        'url = "localhost:4040"',
        'url = "http://a:port"',
        'url = "http://a/b c"',
        'tenant = "a\\nb"',
        'service_name = ""',
    ],
)
def test_bad_settings_are_refused(tmp_path, line):
    (tmp_path / "c.toml").write_text(f"[pyroscope]\n{line}\n")
    with pytest.raises(PmuscopeError, match=rf"pyroscope\.{line.split()[0]}"):
        read_config(tmp_path / "c.toml")


def test_the_service_pushes_once_asked_and_outlives_a_dead_server(tmp_path, mock):
    def push_to(url):
        service.config.write_text(f"{QUICK}[pyroscope]\nurl = '{url}'\n")
        service.process.send_signal(signal.SIGHUP)

    with serving(tmp_path, config=QUICK) as service:
        assert "pyroscope" not in "".join(sample.name for sample in service.metrics().samples)
        push_to(f"http://127.0.0.1:{free_ports(1)[0]}")
        wait_until(lambda: service.metrics().sum("pmuscope_pyroscope_failures_total"))
        mock.is_awake.clear()
        push_to(mock.url)
        wait_until(lambda: mock.requests)
        before = service.metrics().sum("pmuscope_samples_total")
        wait_until(lambda: service.metrics().sum("pmuscope_samples_total") > before)
        assert service.get("/healthz")[0] == 200 and not mock.taken
        mock.is_awake.set()
        wait_until(lambda: service.metrics().sum("pmuscope_pyroscope_pushed_total") > 1)
        assert service.stop() == 0
    wait_until(lambda: len(mock.taken) == len(mock.requests))
    assert any("cpu_clock" in profile.string_table for _, profile in mock.taken)
