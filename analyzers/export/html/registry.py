"""The analyzers' sections, in the page's order. They follow the flame graph and the hot functions."""

from analyzers.export.html import branches
from analyzers.export.html.section import Section

ANALYZER_SECTIONS: list[Section] = [
    # One `Section("Title", module.build)` for each.
    Section("Branches", branches.build),
]
