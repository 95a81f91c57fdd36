"""Text that is safe to print: a terminal shows it, and finds no commands in it."""

import re

# Control characters except tab and line feed; those that separate lines or change the direction
# of text; and the surrogates that replace bytes of a file name that are not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    r"""The text with each control character spelled out, as in `\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))
