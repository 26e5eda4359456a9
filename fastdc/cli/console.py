"""Messages for the user, on standard error."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Console:
    quiet: bool

    def say(self, *lines: str) -> None:
        if not self.quiet:
            self.always(*lines)

    def always(self, *lines: str) -> None:
        for line in lines:
            # A name from a file may hold line breaks or terminal codes.
            print("".join(letter if letter.isprintable() else " " for letter in line), file=sys.stderr)
