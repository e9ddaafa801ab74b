import pytest

from analyzers.tuning.space import read_space
from collector.errors import PmuscopeError

TEXT = """baseline = "-O2"
[choices.a]
off = ""
on = "-x -y"
[choices.b]
1 = ["-b", "'one word'"]
2 = "-c"
"""


def space_from(tmp_path, text, encoding="utf-8"):
    (tmp_path / "space.toml").write_bytes(text.encode(encoding))
    return read_space(tmp_path / "space.toml")


def test_the_default_space_spans_every_kind_of_optimization():
    space = read_space()
    assert space.baseline == ("-O3",)
    assert len(set(space.combinations)) == len(space.combinations) >= 100
    flags = {flag for combination in space.combinations for flag in combination}
    assert flags >= {"-polly-loopfusion-greedy", "-polly-tiling=false", "-polly-default-tile-size=64"}
    assert flags >= {"-fno-unroll-loops", *(f"-unroll-max-count={n}" for n in (2, 4, 8)), "-fno-vectorize"}
    assert all(("-lgomp" in flags) == ("-polly-parallel" in flags) for flags in space.combinations)


def test_without_products_every_choice_is_combined(tmp_path):
    assert space_from(tmp_path, TEXT).combinations == [
        ("-O2", "-b", "one word"),
        ("-O2", "-c"),
        ("-O2", "-x", "-y", "-b", "one word"),
        ("-O2", "-x", "-y", "-c"),
    ]


def test_products_leave_out_repeats_and_the_baseline_and_take_in_probes(tmp_path):
    text = (
        TEXT
        + '[[products]]\na = ["off", "on"]\n[[products]]\nb = 2\na = "on"\n[[products]]\na = "on"\nb = "2"\n'
    )
    space = space_from(tmp_path, text + "[[probes]]\nb = 2")
    assert space.combinations == [("-O2", "-x", "-y"), ("-O2", "-x", "-y", "-c"), ("-O2", "-c")]
    assert space.probes == [("-O2", "-c")]


def test_a_file_pasted_or_saved_on_windows_reads_the_same(tmp_path):
    assert space_from(tmp_path, TEXT.replace(" ", "\xa0")) == space_from(tmp_path, TEXT)
    assert space_from(tmp_path, TEXT.replace("\n", "\r\n"), "utf-8-sig") == space_from(tmp_path, TEXT)
    with pytest.raises(PmuscopeError, match="save it as UTF-8"):
        space_from(tmp_path, TEXT, "utf-16")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no combination"),
        ("baseline = -O3", "line 1"),
        ("baseline = 3", "flags in quotes"),
        ("baseline = 'O3'", "start with a flag"),
        ("choises = 1", "unknown key 'choises'"),
        ("choices = 1", "expected a table"),
        (TEXT + "[[products]]\na = 'of'", r"\[choices.a\] has no 'of'"),
        (TEXT + "[[products]]\na = []", "no choice of a"),
        ("".join(f"[choices.d{n}]\na = '-a'\nb = '-b'\n" for n in range(40)), "more than 5000"),
    ],
)
def test_a_bad_space_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(PmuscopeError, match=cause):
        space_from(tmp_path, text)


def test_no_default_combination_runs_pollys_racy_matrix_product_in_parallel():
    safe = {"-polly-pattern-matching-based-opts=false", "-polly-reschedule=false"}
    assert all(safe & set(flags) for flags in read_space().combinations if "-polly-parallel" in flags)
