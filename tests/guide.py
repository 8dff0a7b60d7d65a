"""Read the commands and files out of a page of the manual, so that tests run exactly what it says."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    """The text of each fenced block in that language."""
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.S | re.M)


def commands(page):
    """The words after `photic`, for each line of the `sh` blocks. Blocks marked `console` are not run."""
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("photic ")]


def run(photic, words):
    """Run one command in the working folder, expanding `*` as a shell would. It must succeed."""
    expanded = [name for word in words for name in (sorted(Path().glob(word)) if "*" in word else [word])]
    outcome = photic(*expanded)
    assert outcome.status == 0, (words, outcome.err)
    return outcome
