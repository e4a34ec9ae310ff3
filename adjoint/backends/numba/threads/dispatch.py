"""The machine code that hands a job to the workers, and waits for them.

A worker spins for a moment after a job, so the next step of a time loop finds it awake. Then it sleeps on a lock.
The caller runs chunks too, and takes a job back from a worker that has not begun it. So a worker that is slow
to wake, or has no core, delays nothing. The locks are CPython's, which are portable and need no GIL.

This is LLVM's own text because it compiles in milliseconds, while Numba would add most of a second to each process.
"""

from __future__ import annotations

import ctypes
import functools
import platform
from typing import NamedTuple

from llvmlite import binding

from adjoint.backends.numba.intrinsics.tasks import CLAIMED, COUNT, RUN, TEAM_SIZE

SEAT = 16
"""The integers of one worker's record, and of the team's own before those. No two share a cache line."""
JOB, FIRST, WAKE, DONE, SPINS = range(1, 6)
"""They follow its state."""
IDLE, ASLEEP, POSTED, RUNNING, AWAITED = range(5)

TEXT = """
declare void @llvm.x86.sse2.pause()

define internal i64 @get(i64* %record, i64 %field) {{
  %place = getelementptr i64, i64* %record, i64 %field
  %value = load atomic i64, i64* %place monotonic, align 8
  ret i64 %value
}}

define internal void @acquire(i64* %seat, i64 %field) {{
  %lock = call i64 @get(i64* %seat, i64 %field)
  call i32 inttoptr (i64 {acquire} to i32 (i64, i32)*)(i64 %lock, i32 1)
  ret void
}}

define internal void @release(i64* %seat, i64 %field) {{
  %lock = call i64 @get(i64* %seat, i64 %field)
  call void inttoptr (i64 {release} to void (i64)*)(i64 %lock)
  ret void
}}

; Changes a seat's state if it is the old one, and says whether it was.
define internal i1 @change(i64* %seat, i64 %old, i64 %new) {{
  %pair = cmpxchg i64* %seat, i64 %old, i64 %new seq_cst seq_cst
  %changed = extractvalue {{i64, i1}} %pair, 1
  ret i1 %changed
}}

; Sets a seat's state, and wakes the other side if the old state says that it sleeps.
define internal void @signal(i64* %seat, i64 %new, i64 %sleeping, i64 %lock) {{
  %old = atomicrmw xchg i64* %seat, i64 %new seq_cst
  %sleeps = icmp eq i64 %old, %sleeping
  br i1 %sleeps, label %wake, label %end
wake:
  call void @release(i64* %seat, i64 %lock)
  br label %end
end:
  ret void
}}

; Waits for a seat to leave a state: first by spinning, and then asleep.
define internal void @wait(i64* %seat, i64 %state, i64 %sleeping, i64 %lock) {{
entry:
  %spins = call i64 @get(i64* %seat, i64 {SPINS})
  br label %look
look:
  %left = phi i64 [%spins, %entry], [%fewer, %spin]
  %now = load atomic i64, i64* %seat acquire, align 8
  %same = icmp eq i64 %now, %state
  br i1 %same, label %spin, label %end
spin:
  {pause}
  %fewer = sub i64 %left, 1
  %patient = icmp sgt i64 %fewer, 0
  br i1 %patient, label %look, label %tired
tired:
  %sleeps = call i1 @change(i64* %seat, i64 %state, i64 %sleeping)
  br i1 %sleeps, label %sleep, label %end
sleep:
  call void @acquire(i64* %seat, i64 %lock)
  br label %end
end:
  ret void
}}

define internal void @run(i64* %job, i64 %first) {{
  %address = call i64 @get(i64* %job, i64 {RUN})
  %function = inttoptr i64 %address to void (i64*, i64)*
  call void %function(i64* %job, i64 %first)
  ret void
}}

define internal void @post(i64* %seat, i64 %job, i64 %first) {{
  %jobs = getelementptr i64, i64* %seat, i64 {JOB}
  store i64 %job, i64* %jobs
  %firsts = getelementptr i64, i64* %seat, i64 {FIRST}
  store i64 %first, i64* %firsts
  call void @signal(i64* %seat, i64 {POSTED}, i64 {ASLEEP}, i64 {WAKE})
  ret void
}}

; A worker's whole life. It ends when it is given no job.
define void @serve(i64* %seat) {{
  br label %idle
idle:
  call void @wait(i64* %seat, i64 {IDLE}, i64 {ASLEEP}, i64 {WAKE})
  %taken = call i1 @change(i64* %seat, i64 {POSTED}, i64 {RUNNING})
  br i1 %taken, label %begin, label %idle
begin:
  %address = call i64 @get(i64* %seat, i64 {JOB})
  %dismissed = icmp eq i64 %address, 0
  br i1 %dismissed, label %end, label %work
work:
  %job = inttoptr i64 %address to i64*
  %first = call i64 @get(i64* %seat, i64 {FIRST})
  call void @run(i64* %job, i64 %first)
  call void @signal(i64* %seat, i64 {IDLE}, i64 {AWAITED}, i64 {DONE})
  br label %idle
end:
  call void @release(i64* %seat, i64 {DONE})
  ret void
}}

define void @dismiss(i64* %seat) {{
  call void @post(i64* %seat, i64 0, i64 0)
  call void @acquire(i64* %seat, i64 {DONE})
  ret void
}}

; Runs every chunk of a job. Each thread starts at its own share, which is in its cache from the last step.
define void @share(i64* %team, i64* %job) {{
entry:
  %size = call i64 @get(i64* %team, i64 {TEAM_SIZE})
  %count = call i64 @get(i64* %job, i64 {COUNT})
  %few = icmp slt i64 %count, %size
  %threads = select i1 %few, i64 %count, i64 %size
  %address = ptrtoint i64* %job to i64
  br label %posting
posting:
  %k = phi i64 [1, %entry], [%next, %post]
  %more = icmp slt i64 %k, %threads
  br i1 %more, label %post, label %own
post:
  %offset = mul i64 %k, {SEAT}
  %seat = getelementptr i64, i64* %team, i64 %offset
  %scaled = mul i64 %k, %count
  %first = udiv i64 %scaled, %threads
  call void @post(i64* %seat, i64 %address, i64 %first)
  %next = add i64 %k, 1
  br label %posting
own:
  call void @run(i64* %job, i64 0)
  br label %collecting
collecting:
  %after = phi i64 [%threads, %own], [%j, %collect], [%j, %busy]
  %j = sub i64 %after, 1
  %any = icmp sgt i64 %j, 0
  br i1 %any, label %collect, label %end
collect:
  %place = mul i64 %j, {SEAT}
  %other = getelementptr i64, i64* %team, i64 %place
  %unused = call i1 @change(i64* %other, i64 {POSTED}, i64 {IDLE})
  br i1 %unused, label %collecting, label %busy
busy:
  call void @wait(i64* %other, i64 {RUNNING}, i64 {AWAITED}, i64 {DONE})
  br label %collecting
end:
  ret void
}}

declare i64 @llvm.ctlz.i64(i64, i1)

; Claims the wanted chunk if nobody has, or else the last that is left. Gives -1 if none is.
define i64 @claim(i64* %job, i64 %wanted) {{
  %claims = getelementptr i64, i64* %job, i64 {CLAIMED}
  br label %look
look:
  %claimed = load atomic i64, i64* %claims monotonic, align 8
  %free = xor i64 %claimed, -1
  %none = icmp eq i64 %free, 0
  br i1 %none, label %end, label %try
try:
  %own = and i64 %wanted, 63
  %shifted = lshr i64 %free, %own
  %is_free = trunc i64 %shifted to i1
  %zeros = call i64 @llvm.ctlz.i64(i64 %free, i1 false)
  %last = sub i64 63, %zeros
  %chunk = select i1 %is_free, i64 %own, i64 %last
  %bit = shl i64 1, %chunk
  %before = atomicrmw or i64* %claims, i64 %bit monotonic
  %clash = and i64 %before, %bit
  %won = icmp eq i64 %clash, 0
  br i1 %won, label %end, label %look
end:
  %result = phi i64 [-1, %look], [%chunk, %try]
  ret i64 %result
}}
"""


class Dispatch(NamedTuple):
    """The addresses of the functions above, and what keeps their code alive."""

    serve: int
    dismiss: int
    share: int
    claim: int
    engine: object


def can_pause() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def python_function(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


@functools.cache
def dispatch() -> Dispatch:
    text = TEXT.format(
        acquire=python_function("PyThread_acquire_lock"),
        release=python_function("PyThread_release_lock"),
        pause="call void @llvm.x86.sse2.pause()" * can_pause(),
        **dict(IDLE=IDLE, ASLEEP=ASLEEP, POSTED=POSTED, RUNNING=RUNNING, AWAITED=AWAITED),
        **dict(SEAT=SEAT, JOB=JOB, FIRST=FIRST, WAKE=WAKE, DONE=DONE, SPINS=SPINS),
        **dict(CLAIMED=CLAIMED, COUNT=COUNT, RUN=RUN, TEAM_SIZE=TEAM_SIZE),
    )
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(opt=1, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(text), machine)
    engine.finalize_object()
    serve, dismiss, share, claim = map(engine.get_function_address, Dispatch._fields[:-1])
    return Dispatch(serve, dismiss, share, claim, engine)
