"""Sentences for a reader, which a program can tell apart without reading them."""

from typing import Self


class Note(str):
    """Plain text with a `code`, such as "not_converged". The wording may change between releases; the code does not."""

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        note = super().__new__(cls, text)
        note.code = code
        return note

    def __reduce__(self) -> tuple:
        return type(self), (self.code, str(self))
