"""Writes podman's default allow list to stdout, compiled by libseccomp, for bubblewrap.

Usage: podman_filter.py default|tree
"""

import errno
import json
import sys

import seccomp

with open("/usr/share/containers/seccomp.json") as file:
    profile = json.load(file)

program = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
program.set_attr(seccomp.Attr.CTL_OPTIMIZE, {"default": 1, "tree": 2}[sys.argv[1]])
for rule in profile["syscalls"]:
    if rule["action"] != "SCMP_ACT_ALLOW" or rule["includes"].get("caps"):
        continue
    conditions = [
        seccomp.Arg(arg["index"], getattr(seccomp, arg["op"][len("SCMP_CMP_") :]), arg["value"])
        for arg in rule["args"] or []
    ]
    for name in rule["names"]:
        # A negative number is a call that this architecture lacks.
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            program.add_rule(seccomp.ALLOW, name, *conditions)
program.export_bpf(sys.stdout)
