"""The commands of getting started, which the lab runs as they are written."""

import re
import textwrap

from host.boot import REPOSITORY


def commands_with(words: str) -> str:
    """The one block of the steps on a cluster that has these words."""
    page = (REPOSITORY / "docs/getting-started.md").read_text()
    steps = page.partition("## A first page on a cluster")[2]
    blocks = re.findall(r"```sh\n(.*?) *```", steps, re.DOTALL)
    (block,) = (block for block in blocks if words in block)
    return textwrap.dedent(block)
