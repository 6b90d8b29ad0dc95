"""Recovers how the user spelled a memory access, for the audit. Nothing is proved from it."""

from __future__ import annotations

from xcc.cfe.tokens import Source, is_name

_ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})
_STEPS = ("++", "--")
_KEYWORDS = frozenset({"if", "while", "for", "switch", "return", "else", "do", "sizeof"})
_LONGEST = 60


def spell_access(source: Source, offset: int) -> tuple[int, str]:
    """The start and the text of the lvalue that clang locates at `offset`.

    clang puts a store at its operator, a member at its name, and other loads at their start.
    """
    number = source.token_at(offset)
    if number is None:
        return offset, ""
    word = source.word(number)
    if word in _ASSIGNMENTS or (word in _STEPS and _ends_operand(source, number - 1)):
        first, last = _start(source, number - 1), number - 1
        while word in _ASSIGNMENTS and source.word(first - 1) == "*" and not _ends_operand(source, first - 2):
            first -= 1
    else:
        number += word in _STEPS
        is_member = source.word(number - 1) in (".", "->")
        first, last = (_start(source, number), number) if is_member else (number, _end(source, number))
    text = " ".join(source.text[source.starts[first] : source.ends[last]].split())
    text = text.encode("latin-1").decode(errors="replace")
    return source.starts[first], text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def operator_on(source: Source, name: int) -> str:
    """The operator that assigns to this variable, or to its member or element; or nothing."""
    after = name + 1
    while source.word(after) in (".", "->", "[", ")"):
        after = (
            source.partner.get(after, after) + 1
            if source.word(after) == "["
            else after + 1 + (source.word(after) != ")")
        )
    found = (word for word in (source.word(after), source.word(name - 1)) if word in ("++", "--"))
    return source.word(after) if source.word(after) in _ASSIGNMENTS else next(found, "")


def _ends_operand(source: Source, number: int) -> bool:
    word = source.word(number)
    if word == ")":
        return source.word(source.partner.get(number, 0) - 1) not in _KEYWORDS
    return word == "]" or (bool(word) and is_name(word) and word not in _KEYWORDS)


def _start(source: Source, number: int) -> int:
    """The first token of the postfix expression that ends at `number`."""
    while number > 0:
        if source.word(number) in _STEPS:
            number -= 1
        elif source.word(number) in (")", "]"):
            number = source.partner.get(number, number)
            if not _ends_operand(source, number - 1):
                break
            number -= 1
        elif source.word(number - 1) in (".", "->"):
            number -= 2
        else:
            break
    return max(number, 0)


def _end(source: Source, number: int) -> int:
    """The last token of the unary expression that starts at `number`."""
    while source.word(number) in ("*", *_STEPS):
        number += 1
    if source.word(number) == "(":
        number = source.partner.get(number, number)
    while True:
        follower = source.word(number + 1)
        if follower in ("[", "(") and number + 1 in source.partner:
            number = source.partner[number + 1]
        elif follower in (".", "->"):
            number += 2
        elif follower in _STEPS:
            number += 1
        else:
            return min(number, len(source.words) - 1)
