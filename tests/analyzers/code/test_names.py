import pytest

from analyzers.code.names import is_named


@pytest.mark.parametrize(
    ("function", "name", "expected"),
    [
        ("walk", "walk", True),
        ("walker", "walk", False),
        ("walk.constprop.0", "walk", True),
        ("walk@plt", "walk", False),
        ("walk@plt", "walk@plt", True),
        ("ns::walk(int)@plt", "ns::walk", False),
        ("ns::walk(int) [clone .cold]", "ns::walk", True),
        ("ns::walk[abi:cxx11](int)", "ns::walk", True),
        ("unsigned long ns::total<long>(std::list<long> const&)", "ns::total", True),
        ("unsigned long ns::total<long>(std::list<long> const&)", "ns::total<long>", True),
        ("long ns::total<long>(int, std::list<long> const&)", "std::list", False),
        ("std::list<long> ns::make<long>(int)", "std::list", False),
        ("std::list<long>::sort()", "std::list", False),
        ("std::list<long>::sort()", "std::list<long>::sort", True),
        ("std::list<long, std::allocator<long>>::sort()", "std::allocator", False),
    ],
)
def test_what_a_name_stands_for(function, name, expected):
    assert is_named(function, name) == expected
