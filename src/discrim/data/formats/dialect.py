"""How the cells of a text file are separated and quoted, as CleverCSV finds it."""

from typing import NamedTuple

from ...runtime.errors import DiscrimError

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 150, 2**14
_DELIMITERS = ",", ";", "\t", "|"
_NO_DELIMITER = "\x1f"  # parsers need one for a single column too, and text has no such character


class Dialect(NamedTuple):
    delimiter: str
    quote: str
    escape: str | None


def find_dialect(lines: list[str], delimiter: str | None) -> Dialect:
    """From the first lines of a file, and the delimiter if the user gave one."""
    sample = _sample(lines)
    candidates = [delimiter] if delimiter else _possible_delimiters(sample)
    if len(candidates) == 1 and not set(sample) & set("'\\"):
        return Dialect(candidates[0], '"', None)  # nothing to choose, and the import takes 0.15 s
    import clevercsv

    found = clevercsv.Detector().detect(sample, candidates, method="consistency")
    if found is None:
        if delimiter is None:
            raise DiscrimError("The delimiter is unclear. Set the delimiter option (--delimiter).")
        return Dialect(delimiter, '"', None)
    return Dialect(
        delimiter or found.delimiter or _NO_DELIMITER,
        found.quotechar or '"',  # rows below the sample may have quotes
        "\\" if found.escapechar == "\\" else None,  # no program writes any other
    )


def _sample(lines: list[str]) -> str:
    """The start of the text. It ends before any NUL, which CleverCSV refuses."""
    text = "".join(lines[:_SAMPLE_LINES])[:_SAMPLE_CHARACTERS].partition("\0")[0]
    whole_lines = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
    return whole_lines if 2 * len(whole_lines) > len(text) else text


def _possible_delimiters(sample: str) -> list[str]:
    """Those in the sample. Spaces are common in names and titles, so most lines must have them."""
    present = [mark for mark in _DELIMITERS if mark in sample]
    lines = [line.strip() for line in sample.splitlines() if line.strip()]
    if 2 * sum(" " in line for line in lines) > len(lines):
        return [*present, " "]
    return present or [_NO_DELIMITER]
