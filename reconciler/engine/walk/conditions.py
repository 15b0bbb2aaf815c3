"""Validations, preconditions, postconditions and assertions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from reconciler.configuration.model import Condition
from reconciler.engine.graph.nodes import CheckNode, Node, OutputNode, ResourceNode, VariableNode
from reconciler.engine.plan import CheckResult, CheckStatus
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, Severity, error
from reconciler.language.scope import Scope
from reconciler.language.types import BOOL, STRING
from reconciler.language.values import HAS_SENSITIVE, Null, Sensitive, Unknown, unmark


class Conditions:
    """Checks conditions, and keeps the worst result for each instance of a block."""

    def __init__(self, warnings: list[Diagnostic]) -> None:
        self._warnings = warnings
        self._results: dict[tuple[str, str], CheckResult] = {}

    @property
    def results(self) -> list[CheckResult]:
        return list(self._results.values())

    def note_unchecked(self, nodes: Iterable[Node], status: CheckStatus) -> None:
        """Records this status for each block that has conditions and no result yet."""
        checked = {block for block, _ in self._results}
        for node in nodes:
            if (kind := _kind_of_checks(node)) and node.id not in checked:
                self._results[node.id, ""] = CheckResult(kind, node.id, "", status)

    def check(
        self,
        node: Node,
        instance: str,
        summary: str,
        conditions: Sequence[Condition],
        scope: Scope,
        severity: Severity,
    ) -> None:
        earlier = self._results.get((node.id, instance))
        status = earlier.status if earlier else CheckStatus.PASS
        failures = []
        for condition in conditions:
            holds = _holds(condition, scope)
            if holds is None and status is CheckStatus.PASS:
                status = CheckStatus.UNKNOWN
            elif holds is False:
                status = CheckStatus.FAIL
                detail, where = _message(condition, scope), condition.condition.range
                failures.append(Diagnostic(summary, detail, where, severity, instance))
        messages = (*(earlier.messages if earlier else ()), *(each.detail for each in failures))
        kind = _kind_of_checks(node)
        self._results[node.id, instance] = CheckResult(kind, node.id, instance, status, messages)
        if failures and severity is Severity.ERROR:
            raise DiagnosticError(*failures)
        self._warnings += failures


def _kind_of_checks(node: Node) -> str:
    if isinstance(node, VariableNode):
        return "var" if node.variable.validations else ""
    if isinstance(node, ResourceNode):
        return "resource" if node.has_conditions else ""
    if isinstance(node, OutputNode):
        return "output_value" if node.output.preconditions else ""
    return "check" if isinstance(node, CheckNode) else ""


def _holds(condition: Condition, scope: Scope) -> bool | None:
    try:
        result = convert(unmark(condition.condition.evaluate(scope)), BOOL)
    except ConversionError:
        result = Null()
    if isinstance(result, Null):
        detail = "A condition must be true or false."
        raise error("Invalid condition result", detail, condition.condition.range)
    return None if isinstance(result, Unknown) else bool(result)


def _message(condition: Condition, scope: Scope) -> str:
    try:
        message = convert(condition.error_message.evaluate(scope), STRING)
    except ConversionError:
        message = Null()
    if isinstance(message, Sensitive):
        marked = "a sensitive" if message.marks & HAS_SENSITIVE else "an ephemeral"
        return f"The error message holds {marked} value, so it is not shown."
    if isinstance(message, str):
        return message.strip()
    return "The condition is false, and its error message is not a known string."
