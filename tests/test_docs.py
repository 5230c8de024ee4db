"""The manual's code runs, and gives the output and the figures that its pages state."""

import re

import pytest

import qfit
from validation import manual

FRAMEWORK = re.compile(r"^import (torch|jax)$", re.MULTILINE)
TEXTS = {name: page.read_text("utf-8") for name, page in manual.PAGES.items()}


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if "```python" in text])
def test_a_page_says_what_its_code_gives(name, tmp_path, monkeypatch):
    for framework in FRAMEWORK.findall(TEXTS[name]):
        pytest.importorskip(f"qfit.{framework}")
    monkeypatch.chdir(tmp_path)
    checks = manual.run(TEXTS[name], str(manual.PAGES[name]))
    stale = [str(check) for check in checks if not check.holds()]
    assert not stale, "\n\n".join([*stale, f"Run `python -m validation.manual {name}`."])


@pytest.mark.parametrize(
    ("below", "holds"),
    [
        ("```text\nq = 1.5408   of 100\n```", True),
        ("```text\nq = 1.5409 of 100\n```", True),
        ("```text\nq = 1.5508 of 100\n```", False),
        ("```text\nq = 1.5408 of 101\n```", False),
        ("```text\nq < 1.5408 of 100\n```", False),
        ("```text\n```", False),
        ("Of 100 values, q is 1.54.\n<!-- figures: 100, q -->", True),
        ("Of 100 values, q is 1.55.\n<!-- figures: 100, q -->", False),
        ("It was 1.54.\n\nNow it is not.\n<!-- figures: q -->", False),
    ],
)
def test_only_the_last_digits_may_differ(below, holds):
    page = f"```python\nq = 1.5408\nprint('q =', q, 'of 100')\n```\n\n{below}\n"
    assert [check.holds() for check in manual.run(page, "page")] == [holds]


def test_the_reference_lists_every_public_name():
    listed = {line.strip().partition(".")[0] for line in TEXTS["api"].splitlines()}
    assert set(qfit.__all__) - {"regression"} <= listed  # its two classes are listed
