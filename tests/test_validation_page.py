"""The validation page can be regenerated."""

import re

import pytest

from validation.studies.__main__ import find_sections, main, write_page


@pytest.mark.parametrize("name", find_sections())
def test_section_in_quick_mode(name, tmp_path):
    write_page(tmp_path, find_sections(), [name], quick=True)
    text = (tmp_path / "tables" / f"validation_{name}.md").read_text(encoding="utf-8")
    assert text.startswith("## ")
    assert f"validation_{name}.md" in (tmp_path / "validation.md").read_text(encoding="utf-8")
    assert all((tmp_path / image).exists() for image in re.findall(r"\((figures/.*?)\)", text))


def test_an_unknown_section_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["--quick", "fitz"])
    assert "choose from fits" in capsys.readouterr().err
