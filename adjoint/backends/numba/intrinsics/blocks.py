"""A large tape grows in a block of its own, by `realloc`.

In the workspace it would leave its old copies behind, and each time that filled up the kernel would start again.
The kernel's caller frees the blocks, which it finds on a list that starts in the workspace's header.
"""

from __future__ import annotations

from llvmlite import ir
from numba.core import cgutils

from adjoint.backends.numba.intrinsics.checks import I8, I64
from adjoint.backends.numba.intrinsics.memory import (
    ALIGNMENT,
    BLOCKS,
    END,
    FIRST,
    FREE,
    HELD,
    LACKED,
    LIMIT,
    SIZES,
    ask_for_huge_pages,
    field_of,
    larger,
    mover,
)

LARGE = 2**15
NEXT, BLOCK, GROWTH = range(3)
"""An entry of the list. The last is how much more the workspace would need, to hold the tape."""
PAGE, OVERHEAD, OFFSET = 4096, 32, 48
"""A block fills whole pages with the allocator's overhead, so its elements start on a cache line."""
RECORD = I64.as_pointer()


def _reallocated(b: ir.IRBuilder, address: ir.Value, size: ir.Value) -> ir.Value:
    """Python's allocator needs no lock, and `tracemalloc` sees it."""
    pointer = I8.as_pointer()
    realloc = cgutils.get_or_insert_function(
        b.module, ir.FunctionType(pointer, [pointer, I64]), "PyMem_RawRealloc"
    )
    return b.ptrtoint(b.call(realloc, [b.inttoptr(address, pointer), size]), I64)


def tape_mover(module: ir.Module) -> ir.Function:
    """Like `mover`, but nothing may point into the old block afterwards. It fails if the tapes pass their limit."""
    if "move_tape" in module.globals:
        return module.globals["move_tape"]
    function = ir.Function(module, (plain := mover(module)).ftype, "move_tape")
    function.linkage = "internal"
    function.attributes.add("noinline")
    b, (work, start, capacity, used, needed, slot) = (
        ir.IRBuilder(function.append_basic_block()),
        function.args,
    )
    free, end, first, held = (b.load(field_of(b, work, k)) for k in (FREE, END, FIRST, HELD))
    sizes = b.inttoptr(b.load(field_of(b, work, SIZES)), RECORD)
    limit, hint = b.load(field_of(b, sizes, LIMIT)), b.load(b.gep(sizes, [slot]))

    def less(x: ir.Value, y: ir.Value) -> ir.Value:
        return b.icmp_signed("<", x, y)

    def fail_if(cond: ir.Value, total: ir.Value) -> None:
        with b.if_then(cond):
            b.store(total, field_of(b, work, LACKED))
            b.ret(function.ftype.return_type(None))

    with b.if_then(b.or_(cgutils.is_null(b, limit), less(larger(b, needed, hint), I64(LARGE)))):
        b.ret(b.call(plain, function.args))
    others = larger(b, b.sub(held, capacity), I64(0))
    fail_if(less(limit, total := b.add(others, needed)), total)
    hint = b.select(less(limit, b.add(others, hint)), I64(0), hint)
    fits = b.and_(less(needed, b.add(hint, I64(1))), less(b.add(free, b.add(hint, I64(2 * ALIGNMENT))), end))
    is_cramped = less(b.sub(end, first), b.load(sizes))  # some tapes would fit, but leave no room for scratch
    with b.if_then(b.and_(b.and_(cgutils.is_null(b, start), fits), b.not_(is_cramped))):
        b.store(b.add(others, hint), field_of(b, work, HELD))
        b.ret(b.call(plain, function.args))

    wanted = larger(b, b.add(needed, b.lshr(needed, I64(3))), hint)
    pages = b.and_(b.add(wanted, I64(OVERHEAD + OFFSET + PAGE - 1)), I64(-PAGE))
    size, entry = b.sub(pages, I64(OVERHEAD + OFFSET)), cgutils.alloca_once(b, I64)
    is_own = b.and_(less(I64(0), capacity), b.icmp_unsigned(">", b.sub(start, first), b.sub(end, first)))
    with b.if_else(is_own) as (own, other):
        with own:
            b.store(b.load(b.inttoptr(b.sub(start, I64(OFFSET)), RECORD)), entry)
        with other:
            fail_if(cgutils.is_null(b, new := _reallocated(b, I64(0), I64(24))), total)
            for k, value in {NEXT: b.load(field_of(b, work, BLOCKS)), BLOCK: I64(0), GROWTH: I64(0)}.items():
                b.store(value, field_of(b, b.inttoptr(new, RECORD), k))
            b.store(new, field_of(b, work, BLOCKS))
            b.store(new, entry)
    address, growth = (field_of(b, b.inttoptr(b.load(entry), RECORD), k) for k in (BLOCK, GROWTH))
    fail_if(cgutils.is_null(b, block := _reallocated(b, b.load(address), b.add(size, I64(OFFSET)))), total)
    b.store(block, address)
    b.store(b.add(b.load(growth), b.sub(size, capacity)), growth)
    b.store(b.load(entry), b.inttoptr(block, RECORD))
    ask_for_huge_pages(b, b.inttoptr(block, RECORD), pages)
    elements = b.add(block, I64(OFFSET))
    with b.if_then(b.not_(is_own)):
        cgutils.raw_memcpy(b, *(b.inttoptr(x, I8.as_pointer()) for x in (elements, start)), used, 1)
    b.store(size, b.gep(sizes, [slot]))
    b.store(b.add(others, size), field_of(b, work, HELD))
    b.ret(b.insert_value(b.insert_value(function.ftype.return_type(None), elements, 0), size, 1))
    return function
