"""The machine code that hands a job to the workers, and waits for them.

A worker spins for a moment after a job, so the next step of a time loop finds it awake. Then it sleeps on a lock.
The caller runs chunks too, and takes a job back from a worker that has not begun it. So a worker that is slow
to wake, or has no core, delays nothing. One that loses its core in the middle of a brief job does, so it
is left to rest for a while. The locks are CPython's, which are portable and need no GIL.

This is LLVM's own text because it compiles in milliseconds, while Numba would add most of a second to each process.
"""

from __future__ import annotations

import ctypes
import functools
import platform
from typing import NamedTuple

from llvmlite import binding

from adjoint.backends.numba.intrinsics.tasks import AMOUNT, CLAIMED, COUNT, RUN, STOP, TEAM_SIZE

SEAT = 16
"""The integers of one worker's record, and of the team's own before those. No two share a cache line."""
JOB, FIRST, WAKE, DONE, SPINS, PENALTY, REST = range(1, 8)
"""They follow its state."""
IDLE, ASLEEP, POSTED, RUNNING, AWAITED = range(5)
BRIEF, PATIENCE = 20_000_000, 10
"""The work of a job of about 2 ms; and how many times longer than a worker its caller spins."""

TEXT = """
declare void @llvm.x86.sse2.pause()

define internal i64 @get(i64* %record, i64 %field) {{
  %place = getelementptr i64, i64* %record, i64 %field
  %value = load atomic i64, i64* %place monotonic, align 8
  ret i64 %value
}}

define internal void @set(i64* %record, i64 %field, i64 %value) {{
  %place = getelementptr i64, i64* %record, i64 %field
  store i64 %value, i64* %place
  ret void
}}

; Waits for at most so many microseconds, or for ever if they are -1. Says whether it has the lock.
define internal i1 @acquire(i64* %seat, i64 %field, i64 %limit) {{
  %lock = call i64 @get(i64* %seat, i64 %field)
  %status = call i32 inttoptr (i64 {acquire} to i32 (i64, i64, i32)*)(i64 %lock, i64 %limit, i32 0)
  %acquired = icmp eq i32 %status, 1
  ret i1 %acquired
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

; Spins until a seat leaves a state. If that takes too long, it sets a sleeping state, and says that it has.
define internal i1 @tires(i64* %seat, i64 %state, i64 %sleeping, i64 %patience) {{
entry:
  %usual = call i64 @get(i64* %seat, i64 {SPINS})
  %spins = mul i64 %usual, %patience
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
  ret i1 %sleeps
end:
  ret i1 false
}}

define internal void @run(i64* %job, i64 %first) {{
  %address = call i64 @get(i64* %job, i64 {RUN})
  %function = inttoptr i64 %address to void (i64*, i64)*
  call void %function(i64* %job, i64 %first)
  ret void
}}

define internal void @post(i64* %seat, i64 %job, i64 %first) {{
  call void @set(i64* %seat, i64 {JOB}, i64 %job)
  call void @set(i64* %seat, i64 {FIRST}, i64 %first)
  call void @signal(i64* %seat, i64 {POSTED}, i64 {ASLEEP}, i64 {WAKE})
  ret void
}}

; A worker's whole life. It ends when it is given no job.
define void @serve(i64* %seat) {{
  br label %idle
idle:
  %sleeps = call i1 @tires(i64* %seat, i64 {IDLE}, i64 {ASLEEP}, i64 1)
  br i1 %sleeps, label %sleep, label %awake
sleep:
  call i1 @acquire(i64* %seat, i64 {WAKE}, i64 -1)
  br label %awake
awake:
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
  call i1 @acquire(i64* %seat, i64 {DONE}, i64 -1)
  ret void
}}

; Runs every chunk of a job. Each thread starts at its own share, which is in its cache from the last step.
define void @share(i64* %team, i64* %job) {{
entry:
  %size = call i64 @get(i64* %team, i64 {TEAM_SIZE})
  %count = call i64 @get(i64* %job, i64 {COUNT})
  %amount = call i64 @get(i64* %job, i64 {AMOUNT})
  %if_known = sub i64 %amount, 1
  %brief = icmp ult i64 %if_known, {BRIEF}
  %few = icmp slt i64 %count, %size
  %threads = select i1 %few, i64 %count, i64 %size
  %address = ptrtoint i64* %job to i64
  br label %posting
posting:
  %k = phi i64 [1, %entry], [%next, %ask], [%next, %post]
  %next = add i64 %k, 1
  %more = icmp slt i64 %k, %threads
  br i1 %more, label %ask, label %own
ask:
  %offset = mul i64 %k, {SEAT}
  %seat = getelementptr i64, i64* %team, i64 %offset
  %due = call i64 @get(i64* %seat, i64 {REST})
  %rest = sub i64 %due, %amount
  %tired = icmp sgt i64 %rest, 0
  %rests = and i1 %tired, %brief
  %left = select i1 %rests, i64 %rest, i64 0
  call void @set(i64* %seat, i64 {REST}, i64 %left)
  br i1 %rests, label %posting, label %post
post:
  %scaled = mul i64 %k, %count
  %first = udiv i64 %scaled, %threads
  call void @post(i64* %seat, i64 %address, i64 %first)
  br label %posting
own:
  call void @run(i64* %job, i64 0)
  br label %collecting
collecting:
  %after = phi i64 [%threads, %own], [%j, %collect], [%j, %busy], [%j, %stalled]
  %j = sub i64 %after, 1
  %any = icmp sgt i64 %j, 0
  br i1 %any, label %collect, label %end
collect:
  %place = mul i64 %j, {SEAT}
  %other = getelementptr i64, i64* %team, i64 %place
  %unused = call i1 @change(i64* %other, i64 {POSTED}, i64 {IDLE})
  br i1 %unused, label %collecting, label %busy
busy:
  %sleeps = call i1 @tires(i64* %other, i64 {RUNNING}, i64 {AWAITED}, i64 {PATIENCE})
  br i1 %sleeps, label %sleep, label %collecting
sleep:
  %finished = call i1 @acquire(i64* %other, i64 {DONE}, i64 100000)
  br i1 %finished, label %stalled, label %poll
poll:  ; Only this thread can see Ctrl-C. The worker then finds it in the job's status.
  %stopper = call i64 @get(i64* %job, i64 {STOP})
  %must_stop = inttoptr i64 %stopper to i8 (i64)*
  call i8 %must_stop(i64 %address)
  br label %sleep
stalled:
  %penalty = call i64 @get(i64* %other, i64 {PENALTY})
  %owed = select i1 %brief, i64 %penalty, i64 0
  call void @set(i64* %other, i64 {REST}, i64 %owed)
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
        acquire=python_function("PyThread_acquire_lock_timed"),
        release=python_function("PyThread_release_lock"),
        pause="call void @llvm.x86.sse2.pause()" * can_pause(),
        **dict(IDLE=IDLE, ASLEEP=ASLEEP, POSTED=POSTED, RUNNING=RUNNING, AWAITED=AWAITED, SEAT=SEAT),
        **dict(JOB=JOB, FIRST=FIRST, WAKE=WAKE, DONE=DONE, SPINS=SPINS, PENALTY=PENALTY, REST=REST),
        **dict(CLAIMED=CLAIMED, COUNT=COUNT, RUN=RUN, AMOUNT=AMOUNT, TEAM_SIZE=TEAM_SIZE),
        **dict(STOP=STOP, BRIEF=BRIEF, PATIENCE=PATIENCE),
    )
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(opt=1, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(text), machine)
    engine.finalize_object()
    serve, dismiss, share, claim = map(engine.get_function_address, Dispatch._fields[:-1])
    return Dispatch(serve, dismiss, share, claim, engine)
