"""Forward mode on typed IR: each active statement gains its tangent, in place."""

from __future__ import annotations

import operator
from dataclasses import replace

from adjoint.analysis import inference
from adjoint.analysis.derivative_types import derivative_type
from adjoint.ir import ops
from adjoint.ir.calls import is_call
from adjoint.ir.dynamic_calls import DynamicCall
from adjoint.ir.nodes import Atom, Block, Const, Effect, If, Loop, Op, Pack, Var, pack, substitute
from adjoint.ir.types import Number, Seq, is_inexact
from adjoint.runtime import arrays
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.autodiff import dynamic_calls
from adjoint.transforms.autodiff.derivatives import Differentiation, carrier, derivative_name
from adjoint.transforms.autodiff.reverse.pullback import IDENTITIES
from adjoint.transforms.formulas import apply_formula


class Forward(Differentiation):
    def __init__(self, inliner: Inliner, active: set[Var]) -> None:
        super().__init__(inliner, active)
        self.tangents: dict[Var, Atom] = {}

    def push(self, region: Block, inputs: list[Var], outputs: list[Atom], seeds: list[Atom]) -> list[Atom]:
        self.tangents.update(zip(inputs, seeds))
        self.forwards(region)
        with self.builder.block(region):
            region.outs = [*map(self.tangent, outputs)]
        substitute(region, self.aliases)
        return region.outs

    def tangent(self, atom: Atom) -> Atom:
        if isinstance(atom, Pack):
            return Pack(atom.cls if atom.cls is list else tuple, tuple(map(self.tangent, atom.items)))
        return self.tangents[atom] if isinstance(atom, Var) and atom in self.tangents else self.zeros(atom)

    def set(self, var: Var, t: Atom) -> None:
        if var in self.active:
            t = self.tangents[var] = self.fit(t, var)
            if isinstance(t, Var) and t.name is None:
                t.name = derivative_name(var)

    def forwards(self, block: Block) -> None:
        stmts, block.stmts = block.stmts, []
        with self.builder.block(block):
            for stmt in stmts:
                self.builder.where = stmt.where or self.builder.where
                if all(x in self.tangents or x not in self.active for x in stmt.results):
                    self.builder.stmts.append(stmt)
                elif isinstance(stmt, If):
                    self.follow_branch(stmt)
                elif isinstance(stmt, Loop):
                    self.follow_loop(stmt)
                elif isinstance(stmt, Op) and type(stmt.fn) is DynamicCall:
                    tangents = dynamic_calls.push(stmt, self.tangent)
                    self.builder.stmts.append(stmt)
                    for result, t in tangents:
                        self.set(result, t)
                elif is_call(stmt):
                    self.follow_callee(stmt)
                elif isinstance(stmt, Op) and stmt.effect is Effect.WRITE:
                    self.follow_write(stmt)  # first, while the old value is still there
                    self.builder.stmts.append(stmt)
                elif isinstance(stmt, Op):
                    self.builder.stmts.append(stmt)
                    self.follow_operation(
                        stmt, stmt.results[0] if len(stmt.results) == 1 else pack(*stmt.results)
                    )

    def pass_on(self, atoms: list[Atom], targets: list[Var], carried: list[int]) -> None:
        for k in carried:
            t, typ = self.tangent(atoms[k]), targets[k].type
            if isinstance(typ, Number):  # only its type must fit: the lengths may change between iterations
                t = self.fit(t, Var(Number(typ.scalars, None, None)))
            atoms.append(t)

    def receive(self, targets: list[Var], carried: list[int]) -> None:
        carriers = {targets[k]: carrier(targets[k]) for k in carried}
        self.tangents.update(carriers)
        targets += carriers.values()

    def follow_branch(self, stmt: If) -> None:
        carried = [k for k, result in enumerate(stmt.results) if result in self.active]
        for block in (stmt.then, stmt.orelse):
            self.forwards(block)
            with self.builder.block(block):
                self.pass_on(block.outs, stmt.results, carried)
        self.receive(stmt.results, carried)
        self.builder.stmts.append(stmt)

    def follow_loop(self, loop: Loop) -> None:
        carried = [k for k, param in enumerate(loop.params) if param in self.active]
        self.pass_on(loop.inits, loop.params, carried)
        self.receive(loop.params, carried)
        self.forwards(loop.body)
        with self.builder.block(loop.body):
            self.pass_on(loop.body.outs, loop.params, carried)
        self.receive(loop.results, carried)
        self.builder.stmts.append(loop)

    def follow_callee(self, op: Op) -> None:
        derived = self.callees.of(op, is_forward=True)
        self.pass_on(op.args, derived.original.params, derived.inputs)
        self.receive(op.results, derived.outputs)
        op.fn = derived.function
        self.builder.stmts.append(op)

    def follow_write(self, op: Op) -> None:
        target = op.args[0]
        if op.fn in ops.IN_PLACE:
            plain, typ = ops.IN_PLACE[op.fn], op.results[0].type
            found = getattr(inference.infer(plain, op.args, {}), "type", None)
            if isinstance(typ, Number) and isinstance(found, Number):
                typ = replace(typ, scalars=found.scalars)  # it is not yet rounded to the array's type
            self.follow_operation(op, self.builder.emit(plain, op.args[:], typ))
        elif op.fn is ops.pop:
            types = [derivative_type(result.type) for result in op.results]
            popped = self.builder.emit_several(ops.pop, [self.tangent(target)], {}, types, Effect.WRITE)
            for result, t in zip(op.results, popped):
                self.set(result, t)
        elif op.fn in (ops.add_item, ops.sub_item, ops.add_at) and not self.is_active(op.args[-1]):
            self.set(op.results[0], self.tangent(target))
        else:
            value = op.args[-1]
            given = (
                self.tangent(value) if self.is_active(value) or isinstance(target.type, Seq) else Const(0.0)
            )
            self.set(op.results[0], self.builder.write(op.fn, self.tangent(target), *op.args[1:-1], given))

    def follow_operation(self, op: Op, ans: Atom) -> None:
        fn, result = op.fn, op.results[0]
        if fn is ops.begin:
            for source, variable in zip(op.args, op.results):
                self.set(variable, self.tangent(source))
        elif fn in IDENTITIES:
            self.set(result, self.tangent(op.args[0]))
        elif fn is operator.getitem:
            self.set(result, self.builder.subscript(self.tangent(op.args[0]), op.args[1]))
        else:
            self.follow_call(op, ans)

    def follow_call(self, op: Op, ans: Atom) -> None:
        rule, totals = self.rule(op), None
        for k, operand in enumerate(op.args[: len(rule.formulas)]):
            if not self.is_active(operand):
                continue
            t = self.tangent(operand)
            if rule.partials:
                share = self.scaled(op, rule, k, t, ans)
            elif rule.linear:
                types = [self.result_type(op, t, var) for var in op.results]
                results = self.builder.emit_several(
                    op.fn, [t, *op.args[1:]], dict(op.kwargs), types, op.effect
                )
                share = results[0] if len(results) == 1 else pack(*results)
            else:
                types = [self.result_type(op, t, var, rule.broadcasts) for var in op.results]
                like = types if len(types) > 1 else types[0]
                share = apply_formula(self.inliner, rule.jvps[k], [t, ans, *op.args], op.kwargs, like)
            shares = list(share.items) if isinstance(share, Pack) and len(op.results) > 1 else [share]
            totals = (
                shares if totals is None else [self.plus(*parts) for parts in zip(totals, shares, op.results)]
            )
        for result, t in zip(op.results, totals or ()):
            if result in self.active:
                self.set(result, self.shaped(arrays.expand, t, ans) if rule.broadcasts else t)

    def plus(self, a: Atom, b: Atom, like: Var) -> Atom:
        if not is_inexact(like.type):
            return a
        return (
            self.total(a, b, like) if isinstance(like.type, Seq) else self.builder.apply(operator.add, a, b)
        )

    def result_type(self, op: Op, t: Atom, result: Var, may_be_smaller: bool = False) -> Number | Seq:
        typ, widest = result.type, self.widest(op, t)
        if isinstance(typ, Seq):
            return typ
        assert isinstance(typ, Number)
        if op.fn is float or op.fn is complex:  # these give Python's numbers, which adapt to a single
            return typ
        if may_be_smaller:
            return widest
        is_scalar = typ.array is False and self.rule(op).linear
        return Number(widest.scalars, typ.shape, True if typ.shape else False if is_scalar else None, True)
