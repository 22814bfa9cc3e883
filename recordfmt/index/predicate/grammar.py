"""The tree of one expression's operators and operands, as sqlglot's parser arranges them.

sqlglot is made to translate between databases, so it rewrites functions, casts and literals, and it groups some
operators otherwise than SQLite does. It is therefore shown a stand-in for each operand, and for each operator one
with the same precedence. What the user wrote is put back as its tree is converted to ours.
"""

import collections
from typing import TypeGuard

from sqlglot import exp
from sqlglot.dialects.sqlite import SQLite
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token, TokenType

from recordfmt.index.predicate.tree import PRECEDENCE, Case, Clauses, Group, Literal, Node, Operation, join

# The stand-in for each level of precedence. sqlglot has fewer levels above `+`, and `_infix` sorts those out.
_LEVEL_TOKENS = {
    PRECEDENCE["="]: TokenType.EQ,
    PRECEDENCE["<"]: TokenType.LTE,
    PRECEDENCE["&"]: TokenType.AMP,
    PRECEDENCE["+"]: TokenType.PLUS,
    PRECEDENCE["*"]: TokenType.STAR,
    PRECEDENCE["||"]: TokenType.STAR,
    PRECEDENCE["COLLATE"]: TokenType.STAR,
}
_WORD_TOKENS = {word: TokenType[word] for word in ("AND", "OR", "NOT", "CASE", "WHEN", "THEN", "ELSE", "END")}


class Expression:
    """Collects one expression from left to right, and builds its tree. What is in parentheses is one operand."""

    def __init__(self) -> None:
        self._tokens: list[Token] = []
        self._operands: list[Node] = []
        # The signs and infix operators in order. `BETWEEN low AND` counts as one, and has its lower bound with it.
        self._operators: collections.deque[tuple[str, list[Node]]] = collections.deque()
        self._lower_bound: Expression | None = None  # while a BETWEEN waits for its AND
        self._open_cases = 0
        self._last_operator = "", 0  # with its start in the text, for a syntax error
        self.ends_in_operand = False

    def __bool__(self) -> bool:
        return bool(self._tokens)

    def add_operand(self, node: Node) -> None:
        """Append an operand."""
        if self._lower_bound is not None:
            self._lower_bound.add_operand(node)
        else:
            self._tokens.append(Token.string(str(len(self._operands))))
            self._operands.append(node)
        self.ends_in_operand = True

    def add_operator(self, operator: str, start: int) -> None:
        """Append an operator or a word of CASE, with its place. Where no operand comes before it, + or - is a sign."""
        self._last_operator = operator, start
        bound = self._lower_bound
        if bound is not None and operator == "AND" and not bound._open_cases and bound._lower_bound is None:
            self._operators[-1][1].append(bound.build())
            self._lower_bound = None
        elif bound is not None:
            bound.add_operator(operator, start)
        elif operator in _WORD_TOKENS:
            self._tokens.append(Token(_WORD_TOKENS[operator], operator))
            self._open_cases += {"CASE": 1, "END": -1}.get(operator, 0)
        else:
            stand_in = _LEVEL_TOKENS[PRECEDENCE[operator]] if self.ends_in_operand else TokenType.DASH
            self._tokens.append(Token(stand_in, operator))
            self._operators.append((operator, []))
            if operator in ("BETWEEN", "NOT BETWEEN"):
                self._lower_bound = Expression()
        self.ends_in_operand = operator == "END"

    def build(self) -> Node:
        """Return the tree, or the operands as `Clauses` if they do not make an expression."""
        if len(self._tokens) == len(self._operands) == 1:
            return self._operands[0]
        try:
            (parsed,) = SQLite().parser().parse_into(exp.Condition, self._tokens, "")
            return self._convert(parsed)
        except ParseError:
            return Clauses(tuple(self._operands), *self._last_operator)

    def _convert(self, parsed: exp.Expr | None) -> Node:
        """Return our node for one of sqlglot's. It goes from left to right, so it meets the operators in order."""
        match parsed:
            case exp.Literal():
                return self._operands[int(parsed.name)]
            case exp.And() | exp.Or():
                return join(parsed.key.upper(), [self._convert(operand) for operand in _chain(parsed)])
            case exp.Not():
                return Operation("NOT", (self._convert(parsed.this),))
            case exp.Neg():
                sign, _ = self._operators.popleft()
                return Operation(sign, (self._convert(parsed.this),))
            case exp.Case():
                return self._convert_case(parsed)
            case exp.Binary():
                first, *others = _chain(parsed)
                node = self._convert(first)
                for other in others:
                    operator, lower_bound = self._operators.popleft()
                    node = _infix(operator, node, *lower_bound, self._convert(other))
                return node
        raise ParseError("not an expression")

    def _convert_case(self, parsed: exp.Case) -> Node:
        """Return a CASE in its general form: `CASE x WHEN 1` becomes `CASE WHEN x = 1`."""
        subject = self._convert(parsed.this) if parsed.this else None
        operands: list[Node] = []
        for branch in parsed.args["ifs"]:
            condition = self._convert(branch.this)
            operands.append(condition if subject is None else Operation("=", (Group((subject,)), Group((condition,)))))
            operands.append(self._convert(branch.args["true"]))
        default = parsed.args.get("default")
        return Case((*operands, self._convert(default) if default else Literal(None)))


def _chain(parsed: exp.Binary) -> list[exp.Expr]:
    """Return the operands of a run such as `a + b + c`, which may be longer than Python's stack is deep."""
    operands, left = [parsed.expression], parsed.this
    while type(left) is type(parsed):
        operands.append(left.expression)
        left = left.this
    return [left, *reversed(operands)]


def _infix(operator: str, left: Node, *others: Node) -> Node:
    """Return the node for an infix operator, grouped as SQLite groups it where the stand-ins could not say so."""
    right = others[-1]
    if operator == "ESCAPE":
        if not (isinstance(left, Operation) and left.operator.endswith("LIKE") and len(left.operands) == 2):
            raise ParseError("ESCAPE follows no LIKE")
        return Operation(left.operator, (*left.operands, right))
    if operator in ("||", "->", "->>", "COLLATE") and _is_infix(left) and left.precedence < PRECEDENCE[operator]:
        return Operation(left.operator, (left.operands[0], _infix(operator, left.operands[1], right)))
    if operator in ("IN", "NOT IN") and _is_infix(right):  # IN ends with its list, so `a IN (1) + 2` adds to its result
        return Operation(right.operator, (_infix(operator, left, right.operands[0]), right.operands[1]))
    return Operation(operator, (left, *others))


def _is_infix(node: Node) -> TypeGuard[Operation]:
    return isinstance(node, Operation) and len(node.operands) == 2
