"""Runs a command one instruction at a time, and prints the addresses that it reaches, in hex.

The first line is for its child processes, up to their exec, and the second for itself. For x86-64.
"""
import ctypes
import os
import signal
import sys

TRACEME, PEEKUSER, SINGLESTEP, DETACH, SETOPTIONS = 0, 3, 9, 17, 0x4200
FOLLOW_FORK_CLONE_AND_EXEC = 0x2 | 0x8 | 0x10
EVENT_EXEC = 4
INSTRUCTION_POINTER = 16 * 8
ANY_CHILD = 0x40000000

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes = [ctypes.c_long] * 4
ptrace.restype = ctypes.c_ulong

# Steps are quicker when both sides share a CPU.
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
first = os.fork()
if first == 0:
    os.dup2(2, 1)
    ptrace(TRACEME, 0, 0, 0)
    os.execv(sys.argv[1], sys.argv[1:])
os.waitpid(first, 0)
ptrace(SETOPTIONS, first, 0, FOLLOW_FORK_CLONE_AND_EXEC)
ptrace(SINGLESTEP, first, 0, 0)

by_children, by_first = set(), set()
while True:
    pid, status = os.waitpid(-1, ANY_CHILD)
    if not os.WIFSTOPPED(status):
        if pid == first:
            break
    elif status >> 16 == EVENT_EXEC:
        ptrace(DETACH, pid, 0, 0)
    else:
        reached = by_first if pid == first else by_children
        reached.add(ptrace(PEEKUSER, pid, INSTRUCTION_POINTER, 0))
        stop = os.WSTOPSIG(status)
        ptrace(SINGLESTEP, pid, 0, 0 if stop in (signal.SIGTRAP, signal.SIGSTOP) else stop)
for reached in by_children, by_first:
    print(*(f"{address:x}" for address in reached))
sys.exit(os.waitstatus_to_exitcode(status))
