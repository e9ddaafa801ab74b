"""From offsets in mapped files to function names, for as long as a service runs."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Hashable
from functools import partial
from pathlib import Path

import numpy as np

from collector.binaries import cache, locate
from collector.binaries.debugfiles import find_debug_file, stripped_symbols
from collector.binaries.elf import SHT_SYMTAB, Elf, addresses_of, same_build
from collector.binaries.files import File, Root
from collector.binaries.jit import JitNames
from collector.binaries.kernel import KernelNames
from collector.binaries.locate import NotBinaryError, RewrittenError, UnusableError, plain_path
from collector.binaries.mapped import MappedFile, Resolved, named_alike, named_by_offset
from collector.binaries.processes import GRACE_SECONDS, ProcessRoots
from collector.binaries.recent import Recent
from collector.binaries.symbols import SymbolTable
from collector.binaries.vdso import VDSO_PATH, own_vdso
from collector.profile.model import NO_ADDRESS, NO_INDEX, Integers, Module, ModuleKind, as_text

MAX_WARNINGS = 20
_LIVE_TABLE_BYTES = 32 << 20
_RECORDED_TABLE_BYTES = 128 << 20
_MAX_OPEN_FILES = 64
_MAX_REMEMBERED = 4096


@dataclasses.dataclass
class _Known:
    """A mapping whose file was found and verified."""

    mapped: MappedFile
    identity: str
    version: Hashable


class Symbolizer:
    """Never raises for a bad file: it warns, and names what it can. For one thread at a time."""

    def __init__(self, *, live: bool, symfs: Path | None = None) -> None:
        self.warnings: list[str] = []
        """One line each, said once. The caller drains the list."""
        self._live = live
        self._warned: Recent[bool] = Recent(_MAX_REMEMBERED)
        self._roots = ProcessRoots()
        self._symfs = locate.roots_at([symfs] if symfs else [])
        self._kernel = KernelNames(self._warn)
        self._jit = JitNames(self._warn, self._roots if live else None, [*self._symfs, self._roots.host])
        self._known: Recent[_Known] = Recent(_MAX_REMEMBERED)
        self._open: Recent[Elf] = Recent(_MAX_OPEN_FILES, GRACE_SECONDS if live else math.inf)
        self._tables: Recent[SymbolTable] = Recent(_LIVE_TABLE_BYTES if live else _RECORDED_TABLE_BYTES)

    def prefetch_kernel(self) -> None:
        """Starts reading the kernel's symbols in the background."""
        self._kernel.prefetch()

    def resolve(self, mapped: MappedFile, offsets: Integers) -> list[Resolved]:
        """Together, the answers cover each offset once."""
        if not len(offsets):
            return []
        try:
            if mapped.is_kernel and self._live:
                return self._kernel.resolve_live(offsets)
            if mapped.is_kernel:
                return self._kernel.resolve_recorded(mapped, offsets)
            if _has_file(mapped):
                return self._resolve_file(mapped, offsets)
            return self._resolve_generated(mapped, offsets, offsets)
        finally:
            self.expire()

    def open_file(self, mapped: MappedFile) -> int | None:
        """A verified descriptor of the binary, which the caller closes; None where there is none."""
        with contextlib.suppress(UnusableError, OSError):
            if _has_file(mapped) and (elf := self._locate(mapped)[1]):
                return os.dup(elf.file.number)
        return None

    def keep_binaries(self, folder: Path | None = None) -> None:
        """Copies the binaries sampled so far into the cache or, with their debug files, into `folder`."""
        target, has_grown = folder or cache.cache_folder(), False
        try:
            for known in {known.version: known for known in self._known.values()}.values():
                for file, suffix in self._files_to_keep(known, is_cache=folder is None):
                    has_grown |= cache.store(file, target, known.identity, suffix)
            if has_grown and folder is None:
                cache.trim(target)
        except OSError as error:
            self._warn(
                f"cannot copy the sampled binaries to {target} ({error.strerror}), so annotating will need "
                f"the originals; make room there{'' if folder else ', or set XDG_CACHE_HOME'}"
            )

    def expire(self) -> None:
        """Closes what has gone unused for a few seconds. `resolve` does this too."""
        for holder in (self._open, self._roots, self._jit):
            holder.expire()

    def close(self) -> None:
        self._open.clear()
        self._tables.clear()
        self._roots.close()
        self._jit.close()

    def _warn(self, message: str) -> None:
        message = message if message.isprintable() else ascii(message)[1:-1]
        if self._warned.get(message) or len(self.warnings) > MAX_WARNINGS:
            return
        if len(self.warnings) == MAX_WARNINGS:
            message = "further warnings about binaries are left out"
        self._warned.put(message, True)
        if message not in self.warnings:
            self.warnings.append(message)

    def _resolve_generated(
        self, mapped: MappedFile, offsets: Integers, addresses: Integers
    ) -> list[Resolved]:
        rest = named_alike(Module(ModuleKind.UNKNOWN, plain_path(mapped.path)), offsets)
        named = None
        if mapped.pid > 0 and mapped.path != b"[unknown]":
            with contextlib.suppress(OSError):
                named = self._jit.resolve(mapped.pid, addresses)
        if named is None or not len(named.rows):
            return [rest]
        rows = np.delete(rest.rows, named.rows)
        return [named, named_alike(rest.module, offsets[rows])._replace(rows=rows)] if len(rows) else [named]

    def _resolve_file(self, mapped: MappedFile, offsets: Integers) -> list[Resolved]:
        path = plain_path(mapped.path)
        try:
            known, table = self._table(mapped)
        except NotBinaryError:
            shift = np.uint64((mapped.start - mapped.pgoff) % 2**64)
            return self._resolve_generated(
                mapped, offsets, (offsets.astype(np.uint64) + shift).astype(np.int64)
            )
        except (UnusableError, OSError) as error:
            fault = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else error
            remedy = (
                "leave it in place, or run as root to read it through the process"
                if self._live
                else "point --symfs at a copy"
            )
            self._warn(f"{as_text(path)} {fault}, so its samples are named by file offset; {remedy}")
            return [named_by_offset(Module(ModuleKind.ELF, path, mapped.build_id), offsets)]
        return [_named(Module(ModuleKind.ELF, path, known.identity), table, offsets)]

    def _table(self, mapped: MappedFile) -> tuple[_Known, SymbolTable]:
        known = self._known.get(_key(mapped))
        # A build ID settles what the contents are, so nothing needs to be looked at again.
        if known and mapped.build_id and (table := self._tables.get(known.version)):
            known.mapped = mapped
            self._open.get(known.version)
            return known, table
        known, elf = self._locate(mapped)
        if table := self._tables.get(known.version):
            return known, table
        if elf is None:
            raise UnusableError("is gone")
        debug_file = None if elf.section_of_type(SHT_SYMTAB) else self._debug_file(elf, mapped)
        table = SymbolTable(elf, stripped_symbols(elf, debug_file))
        if damage := elf.damage or (debug_file and debug_file.damage):
            self._warn(
                f"{'' if elf.damage else 'the debug file of '}{as_text(plain_path(mapped.path))} {damage}, "
                "so some of its functions may have no names; reinstall or rebuild it"
            )
        return known, self._tables.put(known.version, table, table.nbytes + 4096)

    def _locate(self, mapped: MappedFile) -> tuple[_Known, Elf | None]:
        """The file is None where it is gone, but was seen earlier."""
        known = self._known.get(_key(mapped))
        try:
            elf = self._find(mapped)
        except UnusableError as error:
            if known is None or isinstance(error, RewrittenError):
                raise
            held = self._open.get(known.version)
            return known, None if held is None or held.file.was_rewritten() else held
        version = elf.file.version
        identity = known.identity if known and known.version == version else elf.identity
        return self._known.put(_key(mapped), _Known(mapped, identity, version)), self._open.put(version, elf)

    def _find(self, mapped: MappedFile) -> Elf:
        path, build_id = plain_path(mapped.path), mapped.build_id
        if path == VDSO_PATH and (vdso := own_vdso()):
            # A 32-bit process has a vDSO of its own.
            is_ours = self._live and not 0 < mapped.end <= 1 << 32
            if same_build(vdso.identity, build_id) or (is_ours and not build_id):
                return vdso
        openers = list(locate.copies(self._symfs, path, build_id))
        if path != VDSO_PATH and self._live:
            openers += locate.live_files(mapped, self._roots.likely(mapped.pid))
        elif path != VDSO_PATH:
            openers.append(partial(locate.open_by_path, self._roots.host, mapped))
        if build_id:
            openers.append(partial(cache.open_cached, build_id))
        return locate.first_usable(openers)

    def _debug_file(self, elf: Elf, mapped: MappedFile) -> Elf | None:
        roots: list[Root] = self._roots.likely(mapped.pid) if self._live else [self._roots.host]
        return find_debug_file(elf, plain_path(mapped.path), [*self._symfs, *roots])

    def _files_to_keep(self, known: _Known, *, is_cache: bool) -> list[tuple[File, str]]:
        elf = self._open.get(known.version)
        if elf is None or elf.file.was_rewritten():
            try:
                elf = self._find(dataclasses.replace(known.mapped, build_id=known.identity))
            except UnusableError as error:
                if not is_cache:
                    name = as_text(known.mapped.path)
                    self._warn(
                        f"{name} {error}, so the profile has no copy of it; keep it until the run ends"
                    )
                return []
        if is_cache:
            return [(elf.file, "")] if elf.file.size <= cache.MAX_CACHED_FILE_BYTES else []
        debug_file = None if elf.section(b".debug_info") else self._debug_file(elf, known.mapped)
        return [(elf.file, ""), *([(debug_file.file, ".debug")] if debug_file else [])]


def _key(mapped: MappedFile) -> Hashable:
    is_32_bit = 0 < mapped.end <= 1 << 32 and mapped.path == VDSO_PATH
    return mapped.path, mapped.device, mapped.inode, mapped.generation, mapped.build_id, is_32_bit


def _has_file(mapped: MappedFile) -> bool:
    if mapped.path == VDSO_PATH:
        return True
    is_path = mapped.path.startswith(b"/") and not mapped.path.startswith(b"//")
    return is_path and not (mapped.is_anonymous or mapped.is_kernel)


def _named(module: Module, table: SymbolTable, offsets: Integers) -> Resolved:
    binary = module.short_name
    addresses = addresses_of(table.loads, offsets)
    symbols = table.find(addresses)
    # What no symbol or FDE covers is a function of its own, under a key that no row has.
    rows = np.arange(len(offsets))
    keys, function = np.unique(np.where(symbols == NO_INDEX, ~rows, symbols), return_inverse=True)

    def name(key: int) -> str:
        if key >= 0:
            return table.name(key, binary)
        if addresses[~key] == NO_ADDRESS:
            return named_by_offset(module, offsets[[~key]]).names[0]
        return f"{binary}+{addresses[~key]:#x}"

    return Resolved(module, rows, offsets, addresses, function, [name(key) for key in keys.tolist()])
