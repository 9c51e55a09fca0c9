"""URI templates (RFC 6570): parsing at level 4, and matching, which the RFC leaves to us.

Matching never backtracks. A template is a row of pieces, and a set of places in the URI is one integer,
in which bit k stands for "k characters remain". A pass from the right finds the places from which each
piece and those after it can reach the end; a pass from the left then lets each piece take as much as it
can. Both cost a few integer operations a piece, so the time is linear in the length of the URI.

What is matched often becomes a file name, so a value that could climb out of its place does not match:

- `{name}`, `{.name}`, `{/name}`, `{;name}` and each item of a list: no slash or backslash, not `.` or `..`
- `{+path}`, `{#path}`, `{/path*}`: no `..` segment, and no root or drive at the start
- `{?name}`, `{&name}`: free text, but no `..` segment
- none may hold NUL, or bytes that are not UTF-8
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

__all__ = ["UriTemplate"]

MAX_URI_LENGTH = 65_536
"""A longer URI matches no template."""
MAX_TEMPLATE_LENGTH = 2048
"""A match costs the product of the two lengths, and a gateway's templates come from its backends."""

_RESERVED = ":/?#[]@!$&'()*+,;="
_NAME_PART = r"(?:[A-Za-z0-9_]|%[0-9A-Fa-f]{2})+"
_VARIABLE = rf"({_NAME_PART}(?:\.{_NAME_PART})*)(?:(\*)|:([1-9][0-9]{{0,3}}))?"
_ONE_CHARACTER = r"(?:%[0-9A-F]{2}(?:%[89AB][0-9A-F])*+|.)"


class _Operator(NamedTuple):
    """A row of the table in the RFC's appendix A."""

    first: str
    separator: str
    named: bool = False
    if_empty: str = ""
    reserved: bool = False


_OPERATORS = {
    "": _Operator("", ","),
    "+": _Operator("", ",", reserved=True),
    "#": _Operator("#", ",", reserved=True),
    ".": _Operator(".", "."),
    "/": _Operator("/", "/"),
    ";": _Operator(";", ";", named=True),
    "?": _Operator("?", "&", named=True, if_empty="="),
    "&": _Operator("&", "&", named=True, if_empty="="),
}


class _Variable(NamedTuple):
    """A variable with its modifier, as in `name*` or `name:3`."""

    name: str
    explode: bool
    prefix: int | None


class _Expression(NamedTuple):
    """What stands between one pair of braces."""

    operator: _Operator
    variables: tuple[_Variable, ...]


class _Piece(NamedTuple):
    """The text `lead`; then, unless it is only a literal, one or more characters that are not in `stops`."""

    lead: str
    expression: _Expression | None = None
    stops: str = ""
    dependents: int = 0
    """How many of the next pieces are absent if this one is: `{#a,b}` cannot start at its comma."""

    @property
    def optional(self) -> bool:
        # An undefined variable expands to nothing, but a URI with a bare `{name}` missing is another URI.
        return self.expression is not None and bool(self.lead)


class UriTemplate:
    """A parsed template. Raises ValueError if `text` is malformed, or longer than 2,048 characters."""

    __slots__ = ("_pieces", "text", "variables")

    def __init__(self, text: str) -> None:
        if len(text) > MAX_TEMPLATE_LENGTH:
            raise ValueError(f"A URI template may have {MAX_TEMPLATE_LENGTH} characters, not {len(text)}")
        self.text = text
        parts = tuple(_parse(text))
        self._pieces = _pieces(parts)
        names = (each.name for part in parts if not isinstance(part, str) for each in part.variables)
        self.variables: tuple[str, ...] = tuple(dict.fromkeys(names))

    def __repr__(self) -> str:
        return f"UriTemplate({self.text!r})"

    def match(self, uri: str) -> dict[str, str | list[str]] | None:
        """The decoded values in `uri`, with a list for each exploded variable, or None.

        A variable that has a leading character (`{/a}`, `{.a}`, `{?a}`) may be absent, and is then left out.
        Named ones come in any order, and names that the template lacks are ignored.
        """
        if len(uri) > MAX_URI_LENGTH:
            return None
        try:
            spans = _divide(self._pieces, _canonical(uri))
            if spans is None:
                return None
            return _agreed(found for expression, text in spans for found in _read(expression, text))
        except ValueError:
            return None


def _encode(text: str, reserved: bool) -> str:
    if not reserved:
        return quote(text, safe="")
    return re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", quote(text, safe=_RESERVED + "%"))


def _canonical(text: str) -> str:
    """One spelling, in ASCII, in which every percent sign starts an escape."""
    text = _encode(text, reserved=True)
    return re.sub(r"%(?:[a-f].|.[a-f])", lambda escape: escape[0].upper(), text) if "%" in text else text


def _parse(text: str) -> Iterator[str | _Expression]:
    for index, part in enumerate(re.split(r"\{([^{}]*)\}", text)):
        if index % 2 == 0:
            if stray := re.search(r"[{}\x00-\x1f\x7f\ud800-\udfff]", part):
                raise ValueError(f"Malformed URI template {text!r}: stray {stray[0]!r}")
            if part:
                yield _encode(part, reserved=True)
            continue
        symbol = part[:1] if part[:1] in _OPERATORS else ""
        variables = []
        for spec in part[len(symbol) :].split(","):
            found = re.fullmatch(_VARIABLE, spec)
            if found is None:
                raise ValueError(f"Malformed URI template {text!r}: {spec!r} is not a variable")
            variables.append(_Variable(found[1], bool(found[2]), int(found[3]) if found[3] else None))
        yield _Expression(_OPERATORS[symbol], tuple(variables))


def _pieces(parts: tuple[str | _Expression, ...]) -> tuple[_Piece, ...]:
    marks = [part if isinstance(part, str) else part.operator.first for part in parts]
    pieces: list[_Piece] = []
    for index, part in enumerate(parts):
        if isinstance(part, str):
            pieces.append(_Piece(_canonical(part)))
            continue
        operator, variables = part
        if operator.named:
            # One piece for a whole run of names, since they may come in any order.
            lead = operator.first
            last = pieces[-1].expression if pieces else None
            if last and last.operator.separator == operator.separator:
                lead, variables = pieces.pop().lead, last.variables + variables
            pieces.append(_Piece(lead, _Expression(operator, variables), "/?#" if lead == ";" else "#"))
            continue
        before, after = "".join(marks[:index]), "".join(marks[index + 1 :])
        stops = {mark for mark in "?#" if mark in after} if operator.reserved else set("/?#")
        if "?" in before and "#" not in before + operator.first:
            stops.add("&")
        if after.startswith(";"):
            stops.add(";")
        for position, variable in enumerate(variables):
            own = stops
            if variable.explode:
                own = stops - {operator.separator}
            elif position + 1 < len(variables):
                own = stops | {operator.separator}
            lead = operator.separator if position else operator.first
            dependents = len(variables) - 1 if lead == "#" else 0
            pieces.append(_Piece(lead, _Expression(operator, (variable,)), "".join(own), dependents))
    return tuple(pieces)


def _divide(pieces: tuple[_Piece, ...], uri: str) -> list[tuple[_Expression, str]] | None:
    """The text that each expression takes, in the way that the module's docstring describes."""
    if pieces and not pieces[0].expression:  # the cheap way to turn away most URIs
        if not uri.startswith(pieces[0].lead):
            return None
        uri, pieces = uri[len(pieces[0].lead) :], pieces[1:]
    data = uri.encode("ascii")
    everywhere = (1 << len(data)) - 1

    known: dict[str, int] = {}

    def after(characters: str) -> int:
        """The places that follow one of these characters."""
        if characters not in known:
            table = bytearray(b"0" * 256)
            for character in characters:
                table[ord(character)] = ord("1")
            known[characters] = int(b"0" + data.translate(table), 2)
        return known[characters]

    percents = after("%")
    whole = ~(percents | percents >> 1)  # not inside an escape
    onward = preferred = 1
    plans: list[tuple[_Piece, int, int, int]] = []
    for piece in reversed(pieces):
        places = onward
        if piece.expression:
            allowed = everywhere & ~after(piece.stops)
            places = (places & allowed) << 1
            # The carry of an addition runs through a row of allowed characters.
            places |= ((places & allowed) + allowed) ^ allowed
            if piece.expression.operator.named:
                places |= onward
            places &= whole
        for character in reversed(piece.lead):
            places = (places & after(character)) << 1
        places &= whole
        plans.append((piece, places, preferred, onward))
        # `{name}{.ext}` should find an extension where there is one.
        preferred, onward = places, places | plans[-1 - piece.dependents][3] if piece.optional else places
    if not onward >> len(data) & 1:
        return None

    spans = []
    at = 0
    while plans:
        piece, starts, preferred, onward = plans.pop()
        if not starts >> (len(data) - at) & 1:
            del plans[len(plans) - piece.dependents :]
            continue
        at += len(piece.lead)
        if piece.expression:
            shortest, longest = at + (not piece.expression.operator.named), _furthest(piece, uri, at)
            window = (1 << (len(data) - shortest + 1)) - (1 << (len(data) - longest))
            ends = preferred & window or onward & window
            if not ends:
                return None
            end = len(data) - ((ends & -ends).bit_length() - 1)
            spans.append((piece.expression, uri[at:end]))
            at = end
    return spans


def _furthest(piece: _Piece, uri: str, at: int) -> int:
    end = min((found for stop in piece.stops if (found := uri.find(stop, at)) >= 0), default=len(uri))
    if piece.expression and not piece.expression.operator.named:
        prefix = piece.expression.variables[0].prefix
        if prefix and (taken := re.compile(f"{_ONE_CHARACTER}{{1,{prefix}}}").match(uri, at, end)):
            return taken.end()
    return end


def _read(expression: _Expression, text: str) -> Iterator[tuple[_Variable, str | list[str]]]:
    """Decode one piece. Raises ValueError for a value that must not match."""
    operator, variables = expression
    given: dict[str, list[str]] = {}
    for pair in text.split(operator.separator) if operator.named else ():
        name, _, value = pair.partition("=")
        given.setdefault(name, []).append(value)
    for variable in dict.fromkeys(variables):
        if operator.named:
            texts = given.get(variable.name, [])
        else:
            texts = text.split(operator.separator) if variable.explode else [text]
        values = [unquote(each, errors="strict") for each in texts]
        if not values:
            continue
        if len(values) > 1 and not variable.explode:
            raise ValueError("given twice")
        if variable.prefix and len(values[0]) > variable.prefix:
            raise ValueError("longer than its prefix")
        if any(_climbs(operator, variable, value) for value in values):
            raise ValueError("climbs out of its place")
        if operator.first == "/" and not values[0]:
            raise ValueError("starts at the root")
        yield variable, values if variable.explode else values[0]


def _climbs(operator: _Operator, variable: _Variable, value: str) -> bool:
    segments = value.replace("\\", "/").split("/")
    if "\0" in value or ".." in segments:
        return True
    if operator.separator == "&":
        return False
    drive = value[1:2] == ":"  # To Windows, any character can name one.
    if operator.reserved:
        return drive or value.startswith(("/", "\\"))
    if operator.first == "/" and variable.explode:
        return drive or len(segments) > 1
    return len(segments) > 1 or value == "."


def _agreed(found: Iterable[tuple[_Variable, str | list[str]]]) -> dict[str, str | list[str]] | None:
    """One value for each name, provided that every use of the name says the same."""
    values: dict[str, str | list[str]] = {}
    for variable, value in sorted(found, key=lambda each: -(each[0].prefix or MAX_URI_LENGTH)):
        if values.setdefault(variable.name, value)[: variable.prefix] != value:
            return None
    return values
