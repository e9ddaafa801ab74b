"""The functions with the most cost of their own."""

import numpy as np

from analyzers.export.frames import frame_name
from analyzers.export.html.markup import Content, Html, bar, fold, join, note, table, tag
from analyzers.export.html.words import amount, clipped
from analyzers.intervals import share_intervals, squared_weights
from collector.profile.model import Profile

SHOWN = 12
LISTED = 100
_HEADERS = ("share", "", "95% interval", "cost", "samples", "function", "binary")


def build(profile: Profile, event: int) -> Html:
    samples = profile.samples.take(profile.samples.event == event)
    function = profile.locations.function[samples.location]
    values, squares, counts = (
        np.bincount(function, column).astype(np.float64)
        for column in (samples.weight, squared_weights(samples.weight, samples.count), samples.count)
    )
    share, low, high = share_intervals(values, squares)

    def cells(i: int) -> list[Content]:
        name = clipped(frame_name(profile, profile.functions[i]))
        return [
            f"{share[i]:.1%}",
            bar(share[i], low[i], high[i], full=high.max()),
            tag("span", f"{low[i]:.1%} to {high[i]:.1%}", class_="muted"),
            amount(profile.info.events[event], values[i]),
            f"{counts[i]:,.0f}",
            tag("button", name, type="button", class_="find"),
            tag("span", clipped(profile.modules[profile.functions[i].module].short_name), class_="muted"),
        ]

    rows = [cells(i) for i in np.argsort(-values, kind="stable")[:LISTED].tolist() if counts[i]]
    first, rest = rows[:SHOWN], rows[SHOWN:]
    return join(
        [
            table(_HEADERS, first, left=2),
            fold(f"The next {len(rest)}", table(_HEADERS, rest, left=2)) if rest else "",
            note(
                "Each function's own cost, without its callees. Click a name to find it in the flame graph."
            ),
        ]
    )
