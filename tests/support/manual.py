"""The manual's pages, and the code blocks in them."""

import re

from support.commands import CHECKOUT

# That section of getting-started.md, up to the next one.
TUTORIAL = re.compile(r"^## Tutorial$.*?(?=^## )", re.MULTILINE | re.DOTALL)
PAGES = [
    *(CHECKOUT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")),
    *sorted((CHECKOUT / "docs").rglob("*.md")),
]


def all_blocks(markdown):
    """Each fenced block as (language, text), in order."""
    return re.findall(r"^```(\w+)\n(.*?)^```", markdown, re.MULTILINE | re.DOTALL)


def tutorial_blocks():
    return all_blocks(TUTORIAL.search((CHECKOUT / "docs/getting-started.md").read_text())[0])


def blocks(page, language):
    """Those outside the tutorial, whose steps only make sense together."""
    markdown = TUTORIAL.sub("", page.read_text())
    return [text for found, text in all_blocks(markdown) if found == language]
