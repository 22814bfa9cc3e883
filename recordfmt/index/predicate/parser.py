"""From SQL text to a tree that still has names and parameters in it.

This module reads the operands, and matches parentheses with a stack, so that they may nest deeply. What lies
between one pair goes to `grammar`, for sqlglot to arrange.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from recordfmt.format.key_paths import NamePart
from recordfmt.index.predicate.grammar import Expression
from recordfmt.index.predicate.normalize import normalize
from recordfmt.index.predicate.tokens import Kind, Token, UnreadableSql, tokenize
from recordfmt.index.predicate.tree import (
    CONSTANTS,
    PRECEDENCE,
    RESERVED_WORDS,
    Call,
    Cast,
    Clauses,
    Group,
    Keyword,
    Literal,
    Name,
    Node,
    Parameter,
    SqlMistake,
)

_NULL_TESTS = {"ISNULL": "IS", "NOTNULL": "IS NOT", "NOT NULL": "IS NOT"}
# Everything that can follow an operand, with its one spelling in the tree.
_INFIX = {word: word for word in (*PRECEDENCE, "WHEN", "THEN", "ELSE", "END") if word != "NOT"}
_INFIX |= {"==": "=", "<>": "!=", "IS DISTINCT FROM": "IS NOT", "IS NOT DISTINCT FROM": "IS", **_NULL_TESTS}
_CONDITION_SYMBOLS = {*_INFIX, "(", ")", ",", "~"}
_MOST_OPERATOR_WORDS = 4
_NAMES = {Kind.WORD, Kind.QUOTED_NAME}
_PREFIX = ("NOT", "CASE", "WHEN", "+", "-")
# Where an operand is due, the other reserved words can only be the name of a field or a function.
_NEVER_NAMES = RESERVED_WORDS - {"END", "FROM", "DISTINCT", "SELECT", "LIKE", "GLOB", "CAST"}
# The words of a SELECT after which an expression or an alias starts.
_CLAUSE_WORDS = ("SELECT", "DISTINCT", "ALL", "FROM", "JOIN", "ON", "WHERE", "BY", "HAVING", "LIMIT", "AS")


def parse_condition(sql: str) -> Node:
    """Return the normalized tree of a condition. What is no expression becomes `Clauses`, which `resolve` refuses."""
    try:
        tokens = tokenize(sql)
        if not tokens:
            raise SqlMistake("the query is empty")
        for at, token in enumerate(tokens):
            if token.kind is Kind.SYMBOL and token.key not in _CONDITION_SYMBOLS and not _joins_names(tokens, at):
                raise UnreadableSql(sql, token.span[0])
        return normalize(_Parser(sql, tokens, ()).parse())
    except UnreadableSql as error:
        raise SqlMistake(f"{error}; it must be one SQL condition", error.at) from None


def _joins_names(tokens: list[Token], at: int) -> bool:
    """Return whether a token is the dot in a name such as `meta.source`."""
    return tokens[at].key == "." and 0 < at < len(tokens) - 1 and {tokens[at - 1].kind, tokens[at + 1].kind} <= _NAMES


def parse_statement(sql: str, tokens: list[Token]) -> Node:
    """Return the normalized expressions of a whole statement, as `Clauses`. SQLite judges the rest of its syntax."""
    return normalize(_Parser(sql, tokens, _CLAUSE_WORDS).parse())


@dataclass
class _Level:
    """What has been read so far inside one pair of parentheses, or outside all."""

    start: int = 0  # where the opening parenthesis is in the text
    function: Token | None = None  # the word before the parenthesis, if it starts a call
    items: list[Node] = field(default_factory=list)  # finished by a comma
    clauses: list[Node] = field(default_factory=list)  # the finished expressions of the current item
    interruption: Token | None = None  # the first token in the current item that an expression cannot have there
    comma: int = 0  # where the latest comma is in the text
    expression: Expression = field(default_factory=Expression)
    type_start: int | None = None  # where the type of a CAST starts in the text

    def interrupt(self, token: Token) -> None:
        """End the current expression at a token that cannot go on with it."""
        self._end_expression()
        if self.interruption is None:
            self.interruption = token

    def end_item(self) -> None:
        """End the current item of the list."""
        self._end_expression()
        is_single = self.interruption is None and len(self.clauses) == 1
        near, at = (self.interruption.text, self.interruption.span[0]) if self.interruption else (",", self.comma)
        self.items.append(self.clauses[0] if is_single else Clauses(tuple(self.clauses), near, at))
        self.clauses, self.interruption = [], None

    def finish(self) -> tuple[Node, ...]:
        """Return all items."""
        if self.items or self.expression or self.interruption is not None:
            self.end_item()
        return tuple(self.items)

    def _end_expression(self) -> None:
        if self.expression:
            self.clauses.append(self.expression.build())
            self.expression = Expression()


class _Parser:
    """Reads the tokens of one text from left to right."""

    def __init__(self, sql: str, tokens: list[Token], clause_words: Collection[str]) -> None:
        self._sql, self._tokens, self._clause_words = sql, tokens, clause_words
        self._at = 0
        self._levels = [_Level()]
        self._last_parameter = 0

    def parse(self) -> Node:
        """Return the tree of the whole text."""
        while self._at < len(self._tokens):
            token, level = self._tokens[self._at], self._levels[-1]
            if token.key == "~":
                raise SqlMistake("in SQL ~ flips bits; write NOT", token.span[0])
            if token.key == ")":
                self._close(self._take())
            elif token.key == ",":
                level.comma = self._take().span[0]
                level.end_item()
            elif not level.expression.ends_in_operand:
                self._read_operand(level)
            elif token.key == "AS" and level.function and level.function.key == "CAST":
                self._skip_type(level)
            elif not self._read_infix(level.expression):
                level.interrupt(token)
                self._read_operand(level, follows_operand=True)
        if len(self._levels) > 1:
            raise SqlMistake("the query lacks a closing parenthesis for the opening one", self._levels[-1].start)
        items = self._levels[0].finish()
        return items[0] if len(items) == 1 else Clauses(items, ",", self._levels[0].comma)

    def _take(self) -> Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _peek(self, ahead: int = 0) -> Token:
        """Return a token that has not been taken, or an empty one beyond the end."""
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else Token(Kind.SYMBOL, "", (0, 0))

    def _read_infix(self, expression: Expression) -> bool:
        """Read the longest operator that starts here, and return whether there was one."""
        keys = [token.key for token in self._tokens[self._at : self._at + _MOST_OPERATOR_WORDS]]
        while keys and " ".join(keys) not in _INFIX:
            keys.pop()
        if not keys:
            return False
        start = self._peek().span[0]
        self._at += len(keys)
        spelling, following = " ".join(keys), self._peek()
        expression.add_operator(_INFIX[spelling], start)
        tests_truth = spelling in ("IS", "IS NOT") and following.key in ("TRUE", "FALSE")  # and not being 1 or 0
        if spelling in _NULL_TESTS:
            expression.add_operand(Literal(None))
        elif tests_truth or (
            spelling == "COLLATE" and following.kind is Kind.WORD and following.key not in RESERVED_WORDS
        ):
            expression.add_operand(Keyword(self._take().key))
        return True

    def _read_operand(self, level: _Level, follows_operand: bool = False) -> None:
        """Read an operand, or something that can come before one."""
        is_alias = follows_operand or (self._at > 0 and self._tokens[self._at - 1].key == "AS")
        token, expression = self._take(), level.expression
        key, following = token.key, self._peek()
        if key == "(":
            self._levels.append(_Level(token.span[0]))
        elif following.key == "." and _joins_names(self._tokens, self._at):  # even if the first is a reserved word
            expression.add_operand(self._name(token, is_alias))
        elif key in ("+", "-") and isinstance(following.value, int | float):
            number = -following.value if key == "-" else following.value
            expression.add_operand(Literal(number, (token.span[0], self._take().span[1])))
        elif key in _PREFIX:
            expression.add_operator(key, token.span[0])
        elif token.kind is Kind.LITERAL or key in CONSTANTS:
            expression.add_operand(Literal(CONSTANTS.get(key, token.value), token.span))
        elif token.kind is Kind.PARAMETER:
            expression.add_operand(self._parameter(token.text))
        elif token.kind is Kind.SYMBOL or key in _NEVER_NAMES or key in self._clause_words:
            level.interrupt(token)
        elif token.kind is Kind.WORD and following.key == "(":
            self._levels.append(_Level(self._take().span[0], token))
        else:
            expression.add_operand(self._name(token, is_alias))

    def _parameter(self, text: str) -> Parameter:
        """Return a parameter. As in SQLite, a bare ? gets the number after the highest so far."""
        if not text.startswith("?"):
            return Parameter(text[1:])
        number = int(text[1:] or self._last_parameter + 1)
        self._last_parameter = max(self._last_parameter, number)
        return Parameter(number)

    def _name(self, first: Token, is_alias: bool) -> Name:
        """Return the name that starts with this token, and go past the rest of it if it has dots."""
        tokens = [first]
        while self._peek().key == "." and self._peek(1).kind in _NAMES:
            self._take()
            tokens.append(self._take())
        last, starts = tokens[-1], tuple([token.span[0] for token in tokens])
        parts = tuple([NamePart(token.text, token.kind is Kind.QUOTED_NAME) for token in tokens])
        return Name(last.text, last.span, self._sql[first.span[0] : last.span[0]], is_alias, parts, starts)

    def _skip_type(self, level: _Level) -> None:
        """Go from the AS of a CAST to its closing parenthesis. A type is words, and perhaps sizes: DECIMAL(9, 2)."""
        level.type_start = self._take().span[1]
        while self._peek().kind in (Kind.WORD, Kind.QUOTED_NAME) or isinstance(self._peek().value, str):
            self._take()
        if self._peek().key == "(":
            self._take()
            while isinstance(self._peek().value, int | float) or self._peek().key == ",":
                self._take()
            self._expect_closing()
            self._take()
        self._expect_closing()

    def _expect_closing(self) -> None:
        if self._peek().key != ")":
            raise UnreadableSql(self._sql, self._tokens[self._at - 1].span[0])

    def _close(self, parenthesis: Token) -> None:
        """Turn all that is inside the parentheses into one operand of the expression around them."""
        start, end = parenthesis.span
        if len(self._levels) == 1:
            raise UnreadableSql(self._sql, start)
        level = self._levels.pop()
        items = level.finish()
        node: Node
        if level.function is None:
            node = Group(items)
        elif level.type_start is not None and len(items) == 1:
            node = Cast(self._sql[level.type_start : start], items)
        else:
            node = Call(level.function.key, items, (level.function.span[0], end))
        self._levels[-1].expression.add_operand(node)
