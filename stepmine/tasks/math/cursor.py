"""A position in a list of tokens."""

from stepmine.tasks.math.tokens import Kind, Token
from stepmine.tasks.math.tree import UnreadableAnswer

MAX_DEPTH = 32


class Cursor:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.position = 0
        self.depth = 0

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    def peek(self, offset: int) -> Token:
        return self.tokens[min(self.position + offset, len(self.tokens) - 1)]

    def advance(self) -> Token:
        token = self.token
        if token.kind is Kind.END:
            raise self.unexpected()
        self.position += 1
        return token

    def at(self, *signs: str) -> bool:
        token = self.tokens[self.position]
        return token.text in signs and token.kind is Kind.SIGN

    def take(self, *signs: str) -> str | None:
        """Consume and return the next token if it is one of these signs."""
        token = self.tokens[self.position]
        if token.text not in signs or token.kind is not Kind.SIGN:
            return None
        self.position += 1
        return token.text

    def expect(self, *signs: str) -> str:
        if not self.at(*signs):
            raise self.unexpected()
        return self.advance().text

    def split_digit(self) -> None:
        """Make the next digit a token of its own, as TeX does in `\\frac12`."""
        kind, text = self.token[:2]
        if kind is Kind.NUMBER and len(text) > 1 and text.isdigit():
            digits = [Token(kind, text[0]), Token(kind, text[1:])]
            self.tokens[self.position : self.position + 1] = digits

    def raw_group(self, opening: str, closing: str) -> str:
        """Consume a bracketed group, and return its content without spaces."""
        self.expect(opening)
        depth = 1
        pieces: list[str] = []
        while True:
            text = self.advance().text
            depth += (text == opening) - (text == closing)
            if not depth:
                return "".join(pieces)
            pieces.append(text)

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise UnreadableAnswer(f"it is nested more than {MAX_DEPTH} levels deep")

    def unexpected(self) -> UnreadableAnswer:
        if self.token.kind is Kind.END:
            return UnreadableAnswer("it ends too soon")
        return UnreadableAnswer(f"it cannot be read from {self.token.text[:20]!r} on")
