//! Keeps `kill(0, ...)` inside the sandbox where Landlock cannot: on older kernels, and in a
//! workspace, whose commands may signal each other.
//!
//! The tool stays in the caller's process group, so that it shares the terminal with the rest of
//! its pipeline, and a signal to "my group" crosses the pid namespace. A filter hands that one call
//! to init, which signals only the members that are inside.

use rustix::io::{Errno, Result};

use super::family;
use crate::sys::seccomp::{self, Instruction, Listener, op};
use crate::sys::{process, signal};

/// The main filter deals with other architectures.
const fn on_kill_zero(verdict: u32) -> [Instruction; 6] {
    const LOAD: u16 = 0x20;
    const JUMP_IF_EQUAL: u16 = 0x15;
    const RETURN: u16 = 0x06;
    const NUMBER: u32 = 0;
    const FIRST_ARGUMENT: u32 = 16;
    [
        op(LOAD, 0, 0, NUMBER),
        op(JUMP_IF_EQUAL, 0, 3, libc::SYS_kill as u32),
        op(LOAD, 0, 0, FIRST_ARGUMENT),
        op(JUMP_IF_EQUAL, 0, 1, 0),
        op(RETURN, 0, 0, verdict),
        op(RETURN, 0, 0, libc::SECCOMP_RET_ALLOW),
    ]
}

/// Installs the filter in init, for the tool to inherit.
pub fn intercept() -> Result<Option<Listener>> {
    match Listener::install(&on_kill_zero(libc::SECCOMP_RET_USER_NOTIF)) {
        // A process can have one listener, and whatever boks itself runs in has taken it.
        Err(Errno::BUSY | Errno::INVAL) => {
            let refuse = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
            seccomp::install(&on_kill_zero(refuse)).map(|()| None)
        }
        listener => listener.map(Some),
    }
}

/// Serves one call. Each error on the way means that its process has gone or was interrupted.
pub fn answer(listener: &Listener) {
    let Ok(call) = listener.receive() else { return };
    let (sender, signal) = (call.pid as libc::pid_t, call.data.args[1] as i32);
    if process::group_of(sender).is_ok_and(|group| group != 0) {
        // A group made inside has no member outside, and the caller's cannot be joined again.
        let _ = listener.pass(&call);
        return;
    }
    let result = if (0..=64).contains(&signal) {
        Ok(())
    } else {
        Err(Errno::INVAL)
    };
    // The answer goes first: a signal would interrupt the waiting call, and it would be made again.
    if listener.answer(&call, result).is_ok() {
        let _ = signal_callers_group(signal);
    }
}

fn signal_callers_group(signal: i32) -> Result<()> {
    family::for_each_descendant(|pid| {
        if process::group_of(pid) == Ok(0) {
            let _ = signal::send(pid, signal);
        }
    })
}
