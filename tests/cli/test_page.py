"""The commands that the manual shows."""

import re
import shlex

from harness import ROOT, Cli


def test_each_command_prints_what_the_page_shows(cli: Cli) -> None:
    page = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    steps = re.findall(r"^\$ rooflight run (.*)\n([^$`]*)", page, re.MULTILINE)
    assert len(steps) == page.count("\n$ ") > 0
    for command, shown in steps:
        assert cli.text(*shlex.split(command)) == shown
