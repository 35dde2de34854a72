"""The manual's links resolve, its command lines parse, and its generated tables are current."""

import itertools
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from cap_cli.parser import parse_command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page):
    """Return the fragments that GitHub derives from the headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def link_resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


def find_cap_commands(page):
    """Yield the arguments of each `cap` in the page's shell blocks."""
    scripts = [text for language, text in CODE_BLOCK.findall(page.read_text(encoding="utf-8")) if language == "sh"]
    for line in "".join(scripts).replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True) if re.search(r"\bcap ", line) else []
        for _, group in itertools.groupby(words, lambda word: word in ("&", "&&", "|", ">")):
            program, *arguments = group
            if Path(program).name == "cap":
                yield shlex.join(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", read_prose(page))
    assert [link for link in links if not link_resolves(page, link)] == []


def test_cap_command_lines_parse():
    lines = sorted({line for page in PAGES for line in find_cap_commands(page) if "--help" not in line})
    assert lines
    for line in lines:
        print("cap", line)  # The parser exits on the first invalid line.
        assert callable(parse_command(shlex.split(line)).run)


def test_option_tables_are_current():
    subprocess.run([sys.executable, ROOT / "scripts" / "generate_options.py", "--check"], check=True)


def test_manual_is_within_its_word_limit():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in PAGES) <= 14_000


def test_source_refers_only_to_existing_pages():
    command = ["git", "grep", "--only-matching", "-hIE", r"docs/[a-z0-9/_-]+\.md", "--", ".", ":!tests"]
    paths = set(subprocess.check_output(command, cwd=ROOT, text=True).split())
    assert [path for path in paths if not (ROOT / path).exists()] == []
