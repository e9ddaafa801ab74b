from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analyzers.code import arm64, x86
from analyzers.code.disassembly import disassemble
from analyzers.code.instructions import Kind as K


@pytest.mark.parametrize(
    ("mnemonic", "operands", "kind"),
    [
        ("mov", "rax, qword ptr [rax]", K.LOAD),
        ("mov", "qword ptr [rip + 0x10], 1", K.STORE),
        ("add", "dword ptr [rdi], eax", K.MEMORY),
        ("cmp", "qword ptr [rdi + 8], 5", K.LOAD),
        ("mov", "rax, qword ptr [rbp - 8]", K.LOAD | K.STACK),
        ("lea", "rax, [rdi + 8]", 0),
        ("nop", "word ptr cs:[rax + rax]", K.NOP),
        ("div", "qword ptr [rsi]", K.DIVIDE | K.LOAD),
        ("vsqrtsd", "xmm0, xmm1, xmm1", K.DIVIDE | K.VECTOR),
        ("movsd", "qword ptr [rax], xmm0", K.STORE | K.VECTOR),
        ("fstp", "xword ptr [rax]", K.STORE),
        ("lock xadd", "qword ptr [rdi], rcx", K.MEMORY | K.SERIALIZING),
        ("xchg", "rax, rdx", 0),
        ("rep movsb", "byte ptr [rdi], byte ptr [rsi]", K.MEMORY | K.REPEATED),
        ("repz ret", "", K.RETURN | K.LOAD | K.STACK),
        ("notrack jmp", "rax", K.JUMP | K.INDIRECT),
        ("jne", "0x1200", K.CONDITIONAL),
        ("call", "0x1200", K.CALL | K.STORE | K.STACK),
        ("prefetcht0", "byte ptr [rax]", K.PREFETCH),
    ],
)
def test_x86_kinds(mnemonic, operands, kind):
    assert x86.classify(mnemonic, operands) == kind


@pytest.mark.parametrize(
    ("mnemonic", "operands", "kind"),
    [
        ("ldr", "x0, [x0]", K.LOAD),
        ("stp", "x29, x30, [sp, #-0x10]!", K.STORE | K.STACK),
        ("ldaddal", "w1, w0, [x2]", K.MEMORY | K.SERIALIZING),
        ("udiv", "x0, x0, x1", K.DIVIDE),
        ("b.ne", "#0x700", K.CONDITIONAL),
        ("tbz", "w0, #3, #0x700", K.CONDITIONAL),
        ("bic", "w0, w0, w1", 0),
        ("blr", "x2", K.CALL | K.INDIRECT),
        ("retaa", "", K.RETURN),
    ],
)
def test_arm64_kinds(mnemonic, operands, kind):
    assert arm64.classify(mnemonic, operands) == kind


def test_branch_targets():
    assert [it.target for it in disassemble("x86_64", bytes.fromhex("75fe e803000000 ffe0"), 0)] == [
        0,
        10,
        -1,
    ]
    assert [it.target for it in disassemble("aarch64", bytes.fromhex("40001836 c0035fd6"), 0x700)] == [
        0x708,
        -1,
    ]


def test_decoding_goes_on_after_bad_bytes():
    code = disassemble("x86_64", bytes.fromhex("90 06 c3"), 0x10)
    assert [it.text for it in code] == ["nop", "(undecoded) 06", "ret"]


@pytest.mark.parametrize(
    "code",
    [
        "62f2 6d48 50d9",
        "62f2 6d48 505c 2401",
        "62f3 7d20 3f07 00",
        "62f2 7d48 5005 00100000",
        "c4e2 6d50 4801",
    ],
)
def test_the_length_of_a_vector_instruction_follows_from_its_layout(code):
    assert x86.undecoded(bytes.fromhex(code) + bytes(8))[0] == len(bytes.fromhex(code))


@given(st.sampled_from(["x86_64", "aarch64"]), st.binary(max_size=6000))
def test_any_bytes_are_covered_exactly(architecture, code):
    instructions = disassemble(architecture, code, 0x1000)
    assert sum(it.size for it in instructions) == len(code)
    assert all(first.end == second.address for first, second in pairwise(instructions))
