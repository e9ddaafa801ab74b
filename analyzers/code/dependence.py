"""Which instruction waits for an integer division's result."""

import re

from analyzers.code.graph import Graph
from analyzers.code.instructions import Kind

_LOOK_AHEAD = 16
# One group matches, and is the same for every width of a general register, on x86-64 or arm64.
_REGISTER = re.compile(r"\b(?:[re]?([abcd])[xlh]|[re]?(si|di|bp)l?|[rwx](\d+)[dwb]?)\b")


def division_users(graph: Graph) -> dict[int, int]:
    """From each one-cycle instruction that is the first to use a quotient or remainder, to its division."""
    code = graph.instructions
    divisions = (i for i, it in enumerate(code) if it.kind & Kind.DIVIDE and it.mnemonic.endswith("div"))
    users = {_first_user(graph, i): i for i in divisions if not code[i].kind & Kind.VECTOR}
    return {user: division for user, division in users.items() if user is not None and not code[user].kind}


def _registers(operands: str) -> list[str]:
    return ["".join(groups) for groups in _REGISTER.findall(operands)]


def _first_user(graph: Graph, index: int) -> int | None:
    """Follows the likely path: a branch is taken if it goes backwards."""
    it = graph.instructions[index]
    results = {"a", "d"} if it.mnemonic in ("div", "idiv") else set(_registers(it.operands)[:1])
    for _ in range(_LOOK_AHEAD):
        is_taken = it.kind & Kind.JUMP or (it.kind & Kind.CONDITIONAL and it.target <= it.address)
        following = graph.index_of.get(it.target if is_taken else it.end)
        if following is None or it.kind & (Kind.CALL | Kind.RETURN):
            break
        it = graph.instructions[following]
        written, *read = _registers(it.operands) or [""]
        if it.mnemonic == "mov" and not it.kind:  # A copy costs nothing, and passes the wait on.
            results = results | {written} if results.intersection(read) else results - {written}
        elif it.mnemonic == "xor" and read == [written]:
            results.discard(written)
        elif results.intersection([written, *read]):
            return following
    return None
