"""The general translation, which knows nothing about any value and is right for every program.

Each call, operator and subscript is resolved when it is reached, by `calls` (see `adjoint.dynamic`) or by a shortcut.
Derivatives travel through the store by identity, so variables, cells and containers need no code of their own.
Pullbacks go on one tape in the order of their calls, so control flow needs none either, and one text serves every mode.
"""

from __future__ import annotations

import builtins
import operator
import types

from adjoint import errors
from adjoint.dynamic import footprint
from adjoint.dynamic.arithmetic import Arithmetic, Expression
from adjoint.dynamic.shortcuts.expressions import expression_shortcut
from adjoint.dynamic.shortcuts.scalars import ON_NUMBERS, scalar_shortcut
from adjoint.dynamic.shortcuts.table import SHORTCUTS
from adjoint.dynamic.ties.hearing import sizes_for_signs, sizes_only_compared
from adjoint.frontend.callees import is_library, is_ours
from adjoint.frontend.lower import Lowered
from adjoint.frontend.outlined_loops import OutlinedLoop, Unset, outline_loops
from adjoint.ir import ops
from adjoint.ir.nodes import (
    FALSE,
    NONE,
    TRUE,
    Atom,
    Block,
    Const,
    Effect,
    Function,
    Handler,
    If,
    Loop,
    Op,
    Stmt,
    Try,
    Var,
    Watch,
    With,
    map_atom,
    walk,
)
from adjoint.ir.ops import Local
from adjoint.runtime import language, private_names
from adjoint.runtime.trees import OPAQUE_LIBRARIES

# Whatever their operands are, these give nothing that has a derivative and run none of the user's code.
INERT = (operator.is_, operator.is_not)


def shortcut_for(callee: Atom, count: int) -> object:
    """What to call in place of an operator or a built-in, if there is anything."""
    if not isinstance(callee, Const) or count >= len(SHORTCUTS):
        return None
    f = callee.value
    return SHORTCUTS[count].get(id(f)) or (scalar_shortcut(f, count) if id(f) in ON_NUMBERS else None)


class General:
    def __init__(self, lowered: Lowered, module: types.ModuleType) -> None:
        self.lowered, self.module = lowered, module
        self.calls = Var(name="calls")
        self.builtins_read: set[str] = set()
        self.atoms: dict[Var, Atom] = {}
        self.modules: dict[Atom, types.ModuleType] = {}
        self.out: list[Stmt] = []
        self.where = lowered.where
        package = str(getattr(module, "__name__", "")).partition(".")[0]
        is_core = is_library(lowered.code) and package in OPAQUE_LIBRARIES
        self.outlined = {} if is_ours(lowered.code) or is_core else outline_loops(lowered, vars(module))
        loads = (s for s in walk(lowered.body) if isinstance(s, Op) and s.fn is ops.load)
        self.wrappers = dict.fromkeys(sizes_only_compared(lowered.body), language.only_compared)
        self.wrappers.update(dict.fromkeys(sizes_for_signs(lowered.body), language.for_sign))
        sees_every_op = type(self).translate_Op is not General.translate_Op
        self.arithmetic = (
            None if sees_every_op else Arithmetic(lowered.body, vars(module), set(self.wrappers))
        )
        self.loaded = {self.local_of(op) for op in loads}

    @staticmethod
    def local_of(op: Op) -> Local:
        assert isinstance(op.args[0], Const)
        return op.args[0].value

    def function(self, name: str) -> Function:
        params = [*map(self.rename, self.lowered.params)]
        body = self.block(self.lowered.body)
        if self.lowered.is_generator and not any(
            getattr(stmt, "fn", None) is ops.yield_ for stmt in walk(body)
        ):
            body.stmts.append(
                If([], FALSE, Block([Op([], ops.yield_, [NONE], effect=Effect.OPAQUE)]), Block())
            )
        return Function(f"{name}_primal", [self.calls, *params], body, nests_calls=True)

    def rename(self, var: Var) -> Var:
        new = self.atoms[var] = Var(name=var.name)
        return new

    def atom(self, atom: Atom) -> Atom:
        return map_atom(atom, self.atoms.__getitem__)

    def emit(self, fn: object, *args: Atom, effect: Effect = Effect.PURE) -> Var:
        self.out.append(Op([result := Var()], fn, list(args), {}, effect, self.where))
        return result

    def do(self, fn: object, *args: Atom) -> None:
        self.out.append(Op([], fn, list(args), {}, Effect.OPAQUE, self.where))

    def method(self, name: str) -> Var:
        return self.emit(getattr, self.calls, Const(name))

    def block(self, block: Block) -> Block:
        outer, self.out = self.out, []
        stmts, expressions = iter(block.stmts), self.arithmetic.expressions(block) if self.arithmetic else {}
        for stmt in stmts:
            self.where = stmt.where or self.where
            if (outlined := self.outlined.get(stmt)) is not None and outlined.body is not block:
                self.try_outlined_loop(outlined)
                for _ in outlined.body.stmts[1:]:
                    next(stmts)
            elif (expression := expressions.get(stmt)) is not None:
                self.try_at_once(expression)
                for _ in expression.stmts[1:]:
                    next(stmts)
            else:
                getattr(self, f"translate_{type(stmt).__name__}")(stmt)
        translated, self.out = Block(self.out, [*map(self.atom, block.outs)]), outer
        return translated

    def try_at_once(self, expression: Expression) -> None:
        """The operations follow one by one, for when the shortcut gives None."""
        self.translate_all(expression.reads)
        last, value = expression.stmts[-1], Const(Local("value", is_temporary=True))
        where = self.where = last.where or self.where
        shortcut = expression_shortcut(
            expression.root, len(expression.arguments), f"at_once_line_{where.line}"
        )
        leaves = map(self.atom, expression.arguments.values())
        self.do(
            ops.store, value, self.emit(ops.call, Const(shortcut), self.calls, *leaves, effect=Effect.OPAQUE)
        )
        declined = self.emit(operator.is_, self.emit(ops.load, value), NONE)
        outer, self.out = self.out, []
        self.translate_all(expression.stmts)
        self.do(ops.store, value, self.atom(last.results[0]))
        outer.append(If([], declined, Block(self.out), Block(), where))
        self.out = outer
        self.atoms[last.results[0]] = self.emit(ops.load, value)

    def translate_all(self, operations: list[Op]) -> None:
        for op in operations:
            self.where = op.where or self.where
            self.translate_Op(op)

    def try_outlined_loop(self, outlined: OutlinedLoop) -> None:
        """By now the types of a loop's variables are known, so it may well compile to static code."""
        self.where = outlined.where
        inputs = [self.if_bound(local) if local in outlined.unsure else local for local in outlined.inputs]
        found = self.lazy_call(
            [Const(outlined), *(self.emit(ops.load, Const(local)) for local in inputs)], {}
        )
        found.name = "outputs"
        declined = self.emit(operator.is_, found, NONE)
        general = self.block(outlined.body)
        outer, self.out, self.where = self.out, [], outlined.where
        for k, local in enumerate(outlined.outputs):
            value = self.emit(operator.getitem, found, Const(k))
            store = Op([], ops.store, [Const(local), value], {}, Effect.OPAQUE, self.where)
            self.out.append(If([], self.emit(operator.is_not, value, Const(Unset)), Block([store]), Block()))
        taken, self.out = Block(self.out), outer
        self.out.append(If([], declined, general, taken, self.where))

    def if_bound(self, local: Local) -> Local:
        """A variable with the same value, or with `Unset`."""
        copy, outer, self.out = Local(f"{local.name}_or_unset"), self.out, []
        self.do(ops.store, Const(copy), self.emit(ops.load, Const(local)))
        unset = Block([Op([], ops.store, [Const(copy), Const(Unset)], effect=Effect.OPAQUE)])
        handler = Handler(Block([], [Const(NameError)]), Var(), unset)
        outer.append(Try(Block(self.out), [handler], Block(), Block(), self.where))
        self.out = outer
        return copy

    def lazy_call(self, args: list[Atom], kwargs: dict[str, Atom]) -> Var:
        shortcut = None if kwargs else shortcut_for(args[0], len(args) - 1)
        args = [self.method("apply"), *args] if shortcut is None else [Const(shortcut), self.calls, *args[1:]]
        self.out.append(Op([result := Var()], ops.call, args, kwargs, Effect.OPAQUE, self.where))
        return result

    def translate_Op(self, op: Op) -> None:
        args = [*map(self.atom, op.args)]
        if op.fn is ops.write_cell and self.lowered.code.co_freevars:
            self.do(ops.call, self.method("changing"), args[0])
        if op.fn is ops.call:
            args = [Const(self.wrappers[op]), *args] if op in self.wrappers else args
            self.atoms[op.results[0]] = self.call(args, {k: self.atom(v) for k, v in op.kwargs.items()})
        elif op.fn is ops.read_global:
            assert isinstance(args[0], Const)
            self.atoms[op.results[0]] = self.read_global(args[0].value)
        elif op.fn is ops.write_global:
            self.do(ops.call, self.method("changing"), Const(self.module), args[0])
            self.do(setattr, Const(self.module), *args)
        elif op.fn is ops.new_cell:
            self.atoms[op.results[0]] = self.emit(ops.call, Const(language.new_cell))
        elif op.fn is ops.read_cell:
            self.atoms[op.results[0]] = self.emit(getattr, args[0], Const("cell_contents"))
        elif op.fn is ops.closure:
            self.atoms[op.results[0]] = self.emit(
                language.make_function, args[0], Const(self.module), *args[1:]
            )
        elif op.fn is ops.unsupported:
            self.do(errors.refuse, *args)
        elif op.fn is not ops.store or self.local_of(op) in self.loaded or not self.local_of(op).is_flag:
            effect = Effect.PURE if op.fn is ops.bind else op.effect
            self.out.append(Op([*map(self.rename, op.results)], op.fn, args, {}, effect, self.where))

    def call(self, args: list[Atom], kwargs: dict[str, Atom]) -> Atom:
        callee = args[0].value if isinstance(args[0], Const) else None
        if callee is operator.not_:
            return self.emit(callee, self.truth(args[1]))
        if any(callee is inert for inert in INERT) and sum(isinstance(x, Var) for x in args[1:]) < 2:
            return self.emit(callee, *args[1:])
        if callee is breakpoint and len(args) == 1 and not kwargs:  # it stops in the frame that calls it
            return self.emit(callee, effect=Effect.OPAQUE)
        if callee is globals and len(args) == 1 and not kwargs:
            return self.emit(vars, Const(self.module))
        if callee is getattr and len(args) == 3 and args[1] in self.modules:
            return self.emit(getattr, *args[1:])
        return self.lazy_call(args, kwargs)

    def read_global(self, name: str) -> Atom:
        scope = vars(self.module)
        if name in scope:
            value = self.emit(getattr, Const(self.module), Const(name))
            if type(scope[name]) is types.ModuleType:
                self.modules[value] = scope[name]
            return value
        if hasattr(builtins, name):
            self.builtins_read.add(name)
            return Const(getattr(builtins, name))
        return self.emit(language.read_global, Const(self.module), Const(name))

    def translate_If(self, stmt: If) -> None:
        where = self.where
        then, orelse = self.block(stmt.then), self.block(stmt.orelse)
        self.where = where
        self.out.append(If([], self.truth(self.atom(stmt.cond)), then, orelse, where))

    def truth(self, x: Atom) -> Atom:
        """The truth of a float is a comparison with zero, which `calls` must hear of."""
        last = self.out[-1] if self.out else None
        if isinstance(last, Op) and last.results == [x]:
            if last.fn in (*INERT, operator.not_) or (last.fn is ops.load and self.local_of(last).is_flag):
                return x
        return self.emit(ops.call, self.method("truth"), x, effect=Effect.OPAQUE)

    def translate_Loop(self, loop: Loop) -> None:
        where, outer, self.out = self.where, self.out, []
        item, over, done = None, None, Local("done", True)
        if loop.test is not None:
            test, body = self.block(loop.test), self.block(loop.body)
            self.out = test.stmts
            self.do(ops.call, self.emit(getattr, self.method("hearing"), Const("iterates")))
            body.stmts.append(
                Op([], ops.store, [Const(done), self.atom(loop.stop or FALSE)], effect=Effect.OPAQUE)
            )
            ended = Block([Op([], ops.store, [Const(done), TRUE], effect=Effect.OPAQUE)])
            self.where = where
            self.out.append(If([], self.truth(test.outs[0]), body, ended, where))
            stop: Atom | None = self.emit(ops.load, Const(done))
        else:
            assert loop.item is not None and loop.over is not None
            item, over = self.rename(loop.item), self.atom(loop.over)
            self.out = self.block(loop.body).stmts
            stop = loop.stop and self.atom(loop.stop)
        body, self.out, self.where = Block(self.out), outer, where
        watch = Watch(footprint.look, footprint.FIRST_LOOK, (self.calls,))
        self.out.append(Loop([], [], [], body, item, over, stop=stop, where=where, watch=watch))
        if stop is not None:
            self.do(ops.call, self.emit(getattr, self.method("hearing"), Const("left_loop")))

    def translate_Try(self, stmt: Try) -> None:
        where, body = self.where, self.block(stmt.body)
        handlers = [self.reraising_refusals()] if stmt.handlers else []
        for handler in stmt.handlers:
            handlers.append(
                Handler(self.matches(handler), self.rename(handler.error), self.block(handler.body))
            )
        region: Stmt = Try(body, handlers, self.block(stmt.orelse), self.block(stmt.final), stmt.where)
        self.where = where
        if handlers and not self.lowered.is_generator:  # that is resumed elsewhere
            region = With(self.emit(ops.call, self.method("catches")), Var(), Block([region]), where)
        self.out.append(region)

    def reraising_refusals(self) -> Handler:
        again = Op([], ops.raise_, [], effect=Effect.OPAQUE, where=self.where)
        match = Op([cls := Var()], ops.call, [Const(private_names.uncatchable)], where=self.where)
        return Handler(Block([match], [cls]), Var(), Block([again]))

    def matches(self, handler: Handler) -> Block:
        """The class to catch, as one plain expression."""
        block = self.block(handler.matches)
        for stmt in block.stmts:
            if isinstance(stmt, Op):
                stmt.effect = Effect.PURE
        return block

    def translate_With(self, stmt: With) -> None:
        where, managed = self.where, self.emit(ops.call, self.method("manage"), self.atom(stmt.manager))
        entered = self.rename(stmt.entered)
        self.out.append(With(managed, entered, self.block(stmt.body), stmt.where))
        self.where = where
