"""Gives values to variables, locals, outputs and module calls, and runs checks.

Plan, apply, validate and console all extend this, and differ in what they do at a resource.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from reconciler.configuration.inputs import prepare
from reconciler.configuration.model import Condition, ModuleCall, Output
from reconciler.engine.graph.nodes import (
    CallNode,
    CheckNode,
    LocalNode,
    ModuleNode,
    Node,
    OutputNode,
    VariableNode,
)
from reconciler.engine.walk.expansion import block_value, is_repeated
from reconciler.engine.walk.scopes import ModuleScope, as_input, interned, marked_as_declared
from reconciler.engine.walk.walk import Walk, as_warnings
from reconciler.language.addresses import InstanceKey, ModulePath, ModuleStep, module_text
from reconciler.language.diagnostics import DiagnosticError, Range, Severity, error
from reconciler.language.values import (
    Object,
    Value,
    has_ephemeral,
    has_sensitive,
    identical,
)


class Evaluation(Walk):
    def evaluate(self, node: Node) -> None:
        """Gives a value to anything but a resource or a provider."""
        self.limits.check()
        if node.inputs is None:
            self.reading_for(node, self._evaluate, node)
        else:
            self._evaluate(node)
        if self.plan_time.reaches(node) and isinstance(node, OutputNode) and not node.tree.path:
            name = node.output.name
            self.outputs[name] = self.plan_time.stable(
                self.outputs[name], lambda moment: moment.value(self.root, node.subject)
            )

    def _evaluate(self, node: Node) -> None:
        modules = self.modules[node.tree.path]
        match node:
            case LocalNode():
                self._local(node, modules)
            case VariableNode():
                self._variable(node, modules)
            case OutputNode():
                self._output(node, modules)
            case CallNode():
                self._call(node, modules)
            case ModuleNode():
                outputs = node.tree.children[node.call.name].module.outputs
                for subject in (node.subject, *node.aliases):
                    self._expose(node.call, modules, subject, list(outputs))
            case CheckNode():
                self._check(node, modules)

    def _local(self, node: LocalNode, modules: Sequence[ModuleScope]) -> None:
        subject, expression = node.subject, node.local.expression

        def compute(module: ModuleScope) -> Value:
            return self._counted(expression.evaluate(module.scope), node.local.range)

        written = as_input(expression)
        for module in modules:
            inputs = module.inputs_of(node.inputs, *written)
            module.symbols[subject] = module.cached(subject, inputs, compute, identical)

    def _variable(self, node: VariableNode, modules: Sequence[ModuleScope]) -> None:
        variable, argument, subject = node.variable, node.argument, node.subject

        def compute(module: ModuleScope) -> Value:
            if module.parent is None:
                value = self.context.variables[variable.name]
            elif argument is None:
                value = prepare(variable, None, variable.range)
            else:
                given = argument.evaluate(module.parent.scope_with(module.names))
                if not variable.ephemeral and has_ephemeral(given):
                    detail = f'Set ephemeral = true on the module\'s variable "{variable.name}".'
                    summary = "Variable does not allow an ephemeral value"
                    raise error(summary, detail, argument.range)
                value = prepare(variable, given, argument.range)
            return self._counted(marked_as_declared(variable, value), variable.range)

        written = as_input(argument)
        for module in modules:
            caller, names = module.parent, module.names
            inputs = caller.inputs_of(node.inputs, variable, names, *written) if caller else None
            module.symbols[subject] = module.cached(subject, inputs, compute, identical)
            if variable.validations:
                summary = "Invalid value for variable"
                self._conditions(node, module, summary, variable.validations, Severity.ERROR)

    def _output(self, node: OutputNode, modules: Sequence[ModuleScope]) -> None:
        output, subject = node.output, node.subject

        def compute(module: ModuleScope) -> Value:
            return self._counted(_output_value(output, module), output.range)

        for module in modules:
            if output.preconditions:
                summary, severity = "Output precondition failed", self.condition_severity
                self._conditions(node, module, summary, output.preconditions, severity)
            inputs = module.inputs_of(node.inputs, output)
            module.symbols[subject] = module.cached(subject, inputs, compute, identical)
        if not node.tree.path:
            self.outputs[output.name] = self.root.symbols[subject]
        elif node.wanted and (callers := self.modules[node.tree.path[:-1]]):
            call = self._call_of(node.tree.path)
            self._expose(call, callers, f"module.{call.name}.{output.name}", [output.name])

    def _call(self, node: CallNode, modules: Sequence[ModuleScope]) -> None:
        name = node.call.name
        tree = node.tree.children[name]
        called: list[ModuleScope] = []
        self.modules[tree.path] = called
        for module in modules:
            module.called[name] = {
                key: self.new_module_scope(
                    tree, (*module.address, ModuleStep(name, key)), module, names
                )
                for key, names in self.expansion(node, node.call, module).items()
            }
            called += module.called[name].values()

    def _call_of(self, path: ModulePath) -> ModuleCall:
        tree = self.graph.configuration.root
        for name in path[:-1]:
            tree = tree.children[name]
        return tree.module.calls[path[-1]]

    def _expose(
        self, call: ModuleCall, callers: Sequence[ModuleScope], subject: str, outputs: Sequence[str]
    ) -> None:
        """Gives each caller the called module's value, with these outputs in it."""
        symbols = {name: f"output.{name}" for name in outputs}

        def compute(caller: ModuleScope) -> Value:
            instances = {
                key: Object({name: module.symbols[symbol] for name, symbol in symbols.items()})
                for key, module in caller.called[call.name].items()
                # OpenTofu finds a repeated module's instances through their outputs.
                if outputs or not is_repeated(call)
            }
            return self.call_value(call, instances)

        for caller in callers:
            called = caller.called[call.name]
            values = [each.symbols[key] for each in called.values() for key in symbols.values()]
            inputs = [call, *map(interned, (*called, *outputs)), *values]
            caller.symbols[subject] = caller.cached(subject, inputs, compute, identical)

    def call_value(self, call: ModuleCall, instances: Mapping[InstanceKey, Value]) -> Value:
        return block_value(call, instances)

    def _check(self, node: CheckNode, modules: Sequence[ModuleScope]) -> None:
        for module in modules:
            try:
                summary = "Check block assertion failed"
                self._conditions(node, module, summary, node.check.assertions, Severity.WARNING)
            except DiagnosticError as failure:
                self.diagnostics.extend(as_warnings(failure))

    def _conditions(
        self,
        node: Node,
        module: ModuleScope,
        summary: str,
        conditions: Sequence[Condition],
        severity: Severity,
    ) -> None:
        name = ".".join(node.id.split(".")[-2:])
        instance = f"{module_text(module.address)}.{name}" if module.address else name
        self.conditions.check(node, instance, summary, conditions, module.scope, severity)

    def _counted(self, value: Value, where: Range) -> Value:
        """Counts a new value against the limits, and learns the secrets in it."""
        self.limits.value(value, where)
        self.secrets.learn(value)
        return value


def _output_value(output: Output, module: ModuleScope) -> Value:
    value = output.value.evaluate(module.scope)
    if not module.address and output.ephemeral:
        detail = "The outputs of the root module are stored in the state, so none can be ephemeral."
        raise error("Invalid output configuration", detail, output.range)
    if not output.ephemeral and has_ephemeral(value):
        detail = (
            "This output is stored in the state, so its value cannot be ephemeral. Use "
            "ephemeralasnull() to replace the ephemeral parts with null."
        )
        if module.address:
            detail = "Set ephemeral = true on the output, or use ephemeralasnull()."
        raise error("Output does not allow an ephemeral value", detail, output.range)
    if not module.address and not output.sensitive and has_sensitive(value):
        detail = "To export a sensitive value, set sensitive = true on the output."
        raise error("Output refers to sensitive values", detail, output.range)
    return marked_as_declared(output, value)
