import pytest
from click.testing import CliRunner

from pmuscope.cli.main import VERBS, main
from tests.support import one_line, pmuscope


@pytest.mark.parametrize("verb", VERBS)
def test_each_verbs_help_has_an_example(verb):
    command = main.get_command(None, verb)
    text = CliRunner().invoke(command, ["--help"]).output
    assert f"pmuscope {verb}" in text.partition("Example")[2]


def test_an_unknown_verb_is_bad_usage():
    assert "reprot" in one_line(pmuscope("reprot", status=2))
