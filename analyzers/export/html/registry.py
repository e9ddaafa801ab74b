"""The analyzers' sections, in the page's order. They follow the flame graph and the hot functions."""

from analyzers.export.html import branches, pipeline, skid
from analyzers.export.html.section import Section

ANALYZER_SECTIONS: list[Section] = [
    # One `Section("Title", module.build)` for each.
    Section("Source and assembly", skid.build),
    Section("Branches", branches.build),
    Section("Pipeline", pipeline.build),
]
