"""What the costliest instructions cost, the data that they wait for, and the hot paths."""

from analyzers.export.html.markup import Content, Html, fold, join, note, table, tag
from analyzers.export.html.section import Subject
from analyzers.pipeline import layout
from analyzers.pipeline.analysis import Request, analyze, has_pipeline_data

_ROWS = 20


def build(subject: Subject) -> Html | None:
    if not has_pipeline_data(subject.profile):
        return None
    found = analyze(subject.profile, Request(subject.events, limit=_ROWS))
    parts = [
        note("A ~ marks an estimate."),
        *map(note, layout.bases(found)),
        *(note(tag("span", warning, class_="warning")) for warning in found.warnings),
    ]
    for number, view in enumerate(layout.views(found)):
        figures = len(view.headers) - view.left
        rows: list[list[Content]] = [
            [*row[:figures], *(tag("code", cell) for cell in row[figures:])] for row in view.rows
        ]
        parts.append(fold(view.title, table(view.headers, rows, left=view.left), is_open=not number))
    return join(parts)
