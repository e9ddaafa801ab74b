"""The guest's second disk: the checkout as it is now, with its C cross-compiled."""

import ast
import contextlib
import shutil
import subprocess

from cffi_build.build import SOURCES, builder
from tests.guest.plugin import program_path
from tests.guest.system import compile_python, make_disk
from tests.support import ROOT, WORKLOADS

COMPILER = "aarch64-linux-gnu-gcc"
PACKAGES = ("analyzers", "collector", "pmuscope", "tests")


def project_disk(system, scratch, start_script):
    tree, image = scratch / "project", scratch / "project.ext4"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tree / package, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    shutil.copy(ROOT / "pyproject.toml", tree)
    (tree / "start").write_text(start_script)
    compile_python(system.python, tree)
    _compile_extension(system, scratch, tree)
    for name, *flags in _workloads_named_in(ROOT / "tests/hardware"):
        program = program_path(tree, name, flags)
        program.parent.mkdir(parents=True)
        defaults = ["-O1", "-g", "-fno-omit-frame-pointer", "-pthread"]
        source = WORKLOADS / (name if "." in name else f"{name}.c")
        subprocess.run([COMPILER, *defaults, source, *flags, "-o", program], check=True)
    make_disk(tree, image)
    return image


def _compile_extension(system, scratch, tree):
    with contextlib.redirect_stdout(None):
        builder.emit_c_code(str(scratch / "extension.c"))
    options = ["-O2", "-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE=1", f"-I{ROOT / 'cffi_build'}"]
    options += [f"-I{system.headers / system.python}", "-idirafter", system.headers]
    output = tree / "collector/_native.abi3.so"
    subprocess.run([COMPILER, *options, scratch / "extension.c", *SOURCES, "-lm", "-o", output], check=True)


def _workloads_named_in(folder):
    """The arguments of every `build("name", "-flag")` call. The guest has no compiler of its own."""
    nodes = (node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    return {
        tuple(argument.value for argument in node.args)
        for node in nodes
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "build"
        and all(isinstance(argument, ast.Constant) for argument in node.args)
    }
