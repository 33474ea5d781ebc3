"""Every relative link in the documentation names an existing file and, if it has a fragment, one of its headings."""

from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.anchors import anchors_plugin

from tests.running import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PARSER = MarkdownIt().enable("table").use(anchors_plugin, max_level=6)  # generates heading IDs as GitHub does


def find_attribute_values(page, *names):
    tree = SyntaxTreeNode(PARSER.parse(page.read_text(encoding="utf-8")))
    return [node.attrs[name] for node in tree.walk(include_self=False) for name in names if name in node.attrs]


def is_broken_link(page, link):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = page.parent / unquote(url.path) if url.path else page
    if not target.exists():
        return True
    return bool(url.fragment) and unquote(url.fragment) not in find_attribute_values(target, "id")


def find_broken_links(page):
    return [link for link in find_attribute_values(page, "href", "src") if is_broken_link(page, link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_has_no_broken_link(page):
    assert find_broken_links(page) == []


def test_missing_files_images_and_headings_are_reported(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `A`, b\n[1](#a-b) [2](page.md#a-b) [3](#c) [4](other.md) ![5](image.png) `[6](code.md)`")
    assert find_broken_links(page) == ["#c", "other.md", "image.png"]


def test_readme_links_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in find_attribute_values(ROOT / "README.md", "href")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()
