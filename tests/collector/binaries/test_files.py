import pytest

from collector.binaries.files import Root


@pytest.mark.parametrize("target", ["{outside}", "../../../../../../../../../..{outside}", "../../secret"])
def test_links_stay_inside_a_root(tmp_path, target):
    (tmp_path / "secret").write_text("outside")
    (tmp_path / "root/lib").mkdir(parents=True)
    (tmp_path / "root/lib/link").symlink_to(target.format(outside=tmp_path / "secret"))
    with pytest.raises(FileNotFoundError):
        Root(tmp_path / "root").open(b"/lib/link")
    assert Root(tmp_path / "root", is_trusted=True).open(b"/lib/link").read(0, 99) == b"outside"


def test_an_absolute_link_starts_at_the_root(tmp_path):
    (tmp_path / "usr/lib").mkdir(parents=True)
    (tmp_path / "usr/lib/file").write_text("inside")
    (tmp_path / "usr/lib64").symlink_to("/usr/./lib/")
    assert Root(tmp_path).open(b"/../usr/lib64/../lib/file", follow=False).read(0, 99) == b"inside"
