"""The natural loops of a control-flow graph whose entry is block 0."""


def innermost_loops(successors: list[list[int]]) -> tuple[list[int | None], list[int]]:
    """For each block, the header of the smallest loop that holds it, and how many loops do."""
    predecessors: list[list[int]] = [[] for _ in successors]
    for block, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(block)
    bodies = {
        header: _body(header, latches, predecessors) for header, latches in _latches(successors).items()
    }
    headers: list[int | None] = [None] * len(successors)
    depths = [0] * len(successors)
    for header in sorted(bodies, key=lambda header: -len(bodies[header])):
        if header and 0 in bodies[header]:
            continue  # a goto leads into its middle
        for block in bodies[header]:
            headers[block] = header
            depths[block] += 1
    return headers, depths


def _latches(successors: list[list[int]]) -> dict[int, list[int]]:
    """For each header, the blocks that jump back to it."""
    latches: dict[int, list[int]] = {}
    seen = {0}
    path = {0: iter(successors[0])}
    while path:
        block = next(reversed(path))
        target = next(path[block], None)
        if target is None:
            path.popitem()
        elif target in path:
            latches.setdefault(target, []).append(block)
        elif target not in seen:
            seen.add(target)
            path[target] = iter(successors[target])
    return latches


def _body(header: int, latches: list[int], predecessors: list[list[int]]) -> set[int]:
    body = {header}
    pending = list(latches)
    while pending:
        block = pending.pop()
        if block not in body:
            body.add(block)
            pending += predecessors[block]
    return body
