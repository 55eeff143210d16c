"""MkDocs hooks that lay the site out like the repository.

The pages link to files outside docs/, such as the README, the measurements and the notebooks. With
every file at its path in the repository, one relative link works in both places.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parent.parent
_LINK = re.compile(r"\]\(([^():#\s]+)[)#]")  # the path of a relative link


def on_config(config: MkDocsConfig) -> None:
    """List the pages that `nav` does not name under a last heading."""
    listed = str(config.nav)
    if others := [page for page in _pages() if repr(page) not in listed]:
        config.nav = [*(config.nav or ()), {"More": others}]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The theme's files, the pages, and every file that their links lead to."""
    kept = Files([file for file in files if file.src_dir != config.docs_dir])
    waiting = _pages()
    while waiting:
        path = waiting.pop()
        source = ROOT / path
        # A link to a missing file is left for MkDocs to report.
        if path.startswith("..") or path in kept.src_uris or not source.is_file():
            continue
        # A page outside `nav`, such as a table of measurements, is reached by its links.
        inclusion = InclusionLevel.NOT_IN_NAV
        kept.append(File.generated(config, path, abs_src_path=str(source), inclusion=inclusion))
        if source.suffix == ".md":
            folder, links = posixpath.dirname(path), _LINK.findall(source.read_text("utf-8"))
            waiting += [posixpath.normpath(posixpath.join(folder, link)) for link in links]
    return kept


def _pages() -> list[str]:
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    return sorted(page.relative_to(ROOT).as_posix() for page in pages)
