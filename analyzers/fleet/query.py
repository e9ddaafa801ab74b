"""The one query that both engines run, over a table `hours` of `hours.row_schema`.

Only fixed names and whole numbers go into its text.
"""

from analyzers.fleet.question import Question

# A day of a large fleet's cycles overflows 64 bits.
_SUMMED = {"samples": "count", "value": "CAST(weight AS DECIMAL(28, 0))", "squares": "squares"}
FIGURES = tuple(_SUMMED)
_MOST_ROWS = 2**31 - 1


def query_text(question: Question, quote: str) -> str:
    """Each event's heaviest rows: the event, its number of rows, the fields, the row's FIGURES for each
    period, and the same for all of the event's rows."""
    fields = ", ".join(f"{quote}{name}{quote}" for name in question.fields)
    periods = range(len(question.periods))
    # A filter that keeps every row would cost a third of the query.
    only = " FILTER (WHERE period = {})" if len(periods) > 1 else ""
    sums = {
        f"{figure}_{period}": f"COALESCE(SUM({column}){only.format(period)}, 0)"
        for period in periods
        for figure, column in _SUMMED.items()
    }
    weight = " + ".join(f"value_{period}" for period in periods)
    limit = min(question.limit or _MOST_ROWS, _MOST_ROWS)
    return f"""
        WITH sums AS (
            SELECT event, {fields}, {", ".join(f"{text} AS {name}" for name, text in sums.items())}
            FROM hours GROUP BY event, {fields}
        ), ranked AS (
            SELECT event, COUNT(*) OVER (PARTITION BY event) AS all_rows, {fields}, {", ".join(sums)},
                {", ".join(f"SUM({name}) OVER (PARTITION BY event) AS all_{name}" for name in sums)},
                ROW_NUMBER() OVER (PARTITION BY event ORDER BY {weight} DESC, {fields}) AS place
            FROM sums
        )
        SELECT * FROM ranked WHERE place <= {limit:d} ORDER BY event, place
    """
