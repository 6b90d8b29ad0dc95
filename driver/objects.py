"""Reads the undefined symbols of a 64-bit, little-endian object: ELF, COFF or Mach-O. The names are C's."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

ELF = b"\x7fELF"
_MACH_O = b"\xcf\xfa\xed\xfe"
_BIG_COFF = b"\0\0\xff\xff"  # for over 65,279 sections

_SHT_SYMTAB, _SHT_RELA, _STT_FUNC, _STB_GLOBAL = 2, 4, 2, 1
_SECTION = struct.Struct("<IIQQQQIIQQ")  # Elf64_Shdr
_SYMBOL = struct.Struct("<IBBHQQ")  # Elf64_Sym
_RELOCATION = struct.Struct("<QIIq")  # Elf64_Rela, with the type and the symbol of r_info apart
_LC_SYMTAB = 2
_NLIST = struct.Struct("<IBBHQ")  # nlist_64
_N_EXT = 1  # the whole of n_type, for an undefined symbol
_CLASS_EXTERNAL = 2


def undefined_symbols(data: bytes) -> set[str]:
    read = _of_elf if data.startswith(ELF) else _of_mach_o if data.startswith(_MACH_O) else _of_coff
    return {name.decode(errors="replace") for name in read(data)}


def _string(data: bytes, start: int) -> bytes:
    return data[start : data.index(b"\0", start)]


class Function(NamedTuple):
    name: str
    size: int  # in bytes
    is_exported: bool  # to other objects, and not weak
    uses: list[str]  # the undefined symbol of each reference in it


def functions_of_elf(data: bytes) -> list[Function]:
    sections = _sections(data)
    _, _, _, _, offset, size, link, *_ = next(section for section in sections if section[1] == _SHT_SYMTAB)
    symbols = list(_SYMBOL.iter_unpack(data[offset : offset + size]))
    names = [_string(data, sections[link][4] + symbol[0]).decode(errors="replace") for symbol in symbols]
    placed: dict[int, dict[int, Function]] = {}  # by section, and by offset in that
    for name, (_, info, _, section, start, length) in zip(names, symbols, strict=True):
        if info & 0xF == _STT_FUNC:
            placed.setdefault(section, {})[start] = Function(name, length, info >> 4 == _STB_GLOBAL, [])
    for _, kind, _, _, offset, size, _, section, *_ in sections:
        if kind == _SHT_RELA and section in placed:
            starts = sorted(placed[section])
            for place, _, symbol, _ in _RELOCATION.iter_unpack(data[offset : offset + size]):
                start = starts[bisect_right(starts, place) - 1]
                if not symbols[symbol][3] and 0 <= place - start < placed[section][start].size:
                    placed[section][start].uses.append(names[symbol])
    return [function for functions in placed.values() for function in functions.values()]


def _sections(data: bytes) -> list[tuple[int, ...]]:
    (table,) = struct.unpack_from("<Q", data, 0x28)
    (count,) = struct.unpack_from("<H", data, 0x3C)
    count = count or _SECTION.unpack_from(data, table)[5]  # past 65,279 sections, the first holds the count
    return list(_SECTION.iter_unpack(data[table : table + count * _SECTION.size]))


def _of_elf(data: bytes) -> Iterator[bytes]:
    sections = _sections(data)
    for _, kind, _, _, offset, size, link, *_ in sections:
        if kind == _SHT_SYMTAB:
            for name, _, _, section, _, _ in _SYMBOL.iter_unpack(data[offset : offset + size]):
                if name and section == 0:
                    yield _string(data, sections[link][4] + name)


def _of_mach_o(data: bytes) -> Iterator[bytes]:
    at = 32  # after mach_header_64
    for _ in range(struct.unpack_from("<I", data, 16)[0]):
        command, size = struct.unpack_from("<II", data, at)
        if command == _LC_SYMTAB:
            table, count, strings = struct.unpack_from("<III", data, at + 8)
            for name, kind, _, _, value in _NLIST.iter_unpack(data[table : table + count * _NLIST.size]):
                if kind == _N_EXT and value == 0:  # with a value, it is a common symbol
                    yield _string(data, strings + name).removeprefix(b"_")
        at += size


def _of_coff(data: bytes) -> Iterator[bytes]:
    is_big = data.startswith(_BIG_COFF)
    table, count = struct.unpack_from("<II", data, 48 if is_big else 8)
    symbol = struct.Struct("<8sIiHBB" if is_big else "<8sIhHBB")
    at, strings = table, table + count * symbol.size
    while at < strings:
        name, value, section, _, storage, auxiliaries = symbol.unpack_from(data, at)
        if (storage, section, value) == (_CLASS_EXTERNAL, 0, 0):
            is_long = name.startswith(bytes(4))
            name = _string(data, strings + int.from_bytes(name[4:], "little")) if is_long else name.rstrip(b"\0")
            yield name.removeprefix(b"__imp_")
        at += (1 + auxiliaries) * symbol.size
