import gzip
import os
import resource
import stat

import pytest

from collector.profile.info import RecordingInfo
from collector.profile.merge import merge
from collector.profile.writer import ProfileWriter
from tests.profiles import make_profile
from tests.support import pmuscope


@pytest.fixture
def profile(tmp_path):
    parts = [make_profile({"main;walk": 3}), make_profile({"main;touch": 2}, event="page-faults", weight=5)]
    path = tmp_path / "profile.pmu"
    path.mkdir()
    ProfileWriter(path).append(merge(parts, RecordingInfo(events=[part.info.events[0] for part in parts])))
    return path


def test_folded_stacks_hold_one_event_and_say_which(profile):
    result = pmuscope("export", profile, "--format", "folded")
    assert result.stdout == "main;walk 3000\n" and "choose page-faults with --event" in result.stderr
    result = pmuscope("export", profile, "--format", "folded", "--event", "page-faults", "--processes")
    assert (result.stdout, result.stderr) == ("program;main;touch 10\n", "")


def test_the_format_follows_the_ending_and_files_are_private(profile, tmp_path):
    page, pprof = tmp_path / "Page.HTML", tmp_path / "cpu.pb.gz"
    page.write_text("older")
    for output in (page, pprof):
        pmuscope("export", profile, "-o", output)
        assert stat.S_IMODE(output.stat().st_mode) == 0o600
    assert page.read_text().startswith("<!doctype html>")
    assert b"page_faults" in gzip.decompress(pprof.read_bytes())
    assert "give --format" in pmuscope("export", profile, "-o", tmp_path / "x.svg", status=2).stderr


def test_the_profile_is_never_overwritten(profile, tmp_path):
    manifest = profile / "_manifest.json"
    (tmp_path / "link").symlink_to(manifest)
    before = manifest.read_bytes()
    for output in (manifest, tmp_path / "link"):
        assert "inside it" in pmuscope("export", profile, "--format", "html", "-o", output, status=1).stderr
    assert manifest.read_bytes() == before


def test_a_failed_write_leaves_the_older_file(profile, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    page = tmp_path / "page.html"
    page.write_text("older")
    no_bytecode = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    result = pmuscope("export", profile, "-o", page, status=1, preexec_fn=limit_file_size, env=no_bytecode)
    assert f"{page}: File too large" in result.stderr
    assert page.read_text() == "older" and set(tmp_path.iterdir()) == {page, profile}


def test_a_pipe_is_written_to_not_replaced(profile, tmp_path):
    pipe = tmp_path / "pipe.folded"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        pmuscope("export", profile, "-o", pipe)
        assert reader.read() == b"main;walk 3000\n"


def test_a_missing_folder(profile, tmp_path):
    assert "does not exist" in pmuscope("export", profile, "-o", tmp_path / "no" / "x.html", status=1).stderr
