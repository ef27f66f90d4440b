"""Reads the manual's Markdown."""

import re
import textwrap
from collections import Counter
from dataclasses import dataclass

from support import ROOT

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
USERS_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL_PAGES = [*USERS_PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*/**/*.md"))]


@dataclass(frozen=True)
class Snippet:
    name: str  # its page, its section and its number there, as in "c-api.md#kernels/1"
    language: str
    text: str

    def commands(self):
        """A console's are the lines after its prompts."""
        if self.language != "console":
            return self.text
        return "\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", self.text, re.MULTILINE))


def prose_of(text):
    return FENCE.sub("", text)


def anchors_of(text):
    """In order, as GitHub makes them."""
    seen, anchors = Counter(), []
    for title in re.findall(r"^#+ (.*)", prose_of(text), re.MULTILINE):
        anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
        anchors.append(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return anchors


def snippets_of(page):
    text, seen, snippets = page.read_text(), Counter(), []
    for fence in FENCE.finditer(text):
        section = f"{page.name}#{anchors_of(text[: fence.start()])[-1]}"
        seen[section] += 1
        snippets.append(Snippet(f"{section}/{seen[section]}", fence[1], textwrap.dedent(fence[2])))
    return snippets


def code_spans_of(page):
    return [" ".join(span.split()) for span in re.findall("`([^`]+)`", prose_of(page.read_text()))]


def relative_links_of(page):
    prose = re.sub("`[^`]+`", "", prose_of(page.read_text()))
    return [link for link in re.findall(r"\]\(([^)]*)\)", prose) if "://" not in link]
