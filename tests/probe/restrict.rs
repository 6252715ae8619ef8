//! Verbs that set the scene for a later `exec` or `run`: namespaces, mounts and missing calls.

use std::ffi::{CString, OsString, c_char, c_int, c_ulong};
use std::os::unix::ffi::OsStrExt;
use std::{fs, io};

use super::kernel::checked;
use super::{number, text};

unsafe extern "C" {
    safe fn unshare(flags: c_int) -> c_int;
    safe fn geteuid() -> u32;
    safe fn getegid() -> u32;
    safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn mount(
        source: *const c_char,
        target: *const c_char,
        kind: *const c_char,
        flags: c_ulong,
        data: *const c_char,
    ) -> c_int;
}

pub fn act(verb: &str, args: &[OsString]) -> Option<io::Result<()>> {
    Some(match verb {
        "unshare" => enter(args),
        // SOURCE TARGET TYPE [FLAG...] [OPTION=VALUE,...]
        "mount" => mount_with(args),
        // NUMBER ERRNO
        "refuse-call" => refuse(number(&args[0]) as u32, number(&args[1]) as u32),
        // CLONE UNSHARE: the numbers of those calls
        "refuse-user-namespaces" => args
            .iter()
            .try_for_each(|call| refuse_new_user(number(call) as u32)),
        _ => return None,
    })
}

/// New user and mount namespaces, and with `net` a network of its own. The uid stays, or is 0 with
/// `root`.
fn enter(args: &[OsString]) -> io::Result<()> {
    const USER_AND_MOUNT: c_int = 0x1002_0000;
    const NET: c_int = 0x4000_0000;

    let has = |word: &str| args.iter().any(|arg| arg == word);
    let (uid, gid) = (geteuid(), getegid());
    checked(unshare(USER_AND_MOUNT | if has("net") { NET } else { 0 }))?;
    let map = |id| format!("{} {id} 1", if has("root") { 0 } else { id });
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", map(uid))?;
    fs::write("/proc/self/gid_map", map(gid))?;
    if has("net") {
        const SIOCSIFFLAGS: c_ulong = 0x8914;
        let mut request = [0u8; 40];
        request[..2].copy_from_slice(b"lo");
        request[16] = 1;
        // SAFETY: that is an `ifreq` with IFF_UP.
        checked(unsafe { ioctl(socket(2, 2 | 0x80000, 0), SIOCSIFFLAGS, request.as_ptr()) })?;
    }
    Ok(())
}

fn mount_with(args: &[OsString]) -> io::Result<()> {
    let flag = |word| match text(word) {
        "ro" => 1,
        "nosuid" => 2,
        "nodev" => 4,
        "noexec" => 8,
        "remount" => 32,
        "noatime" => 1024,
        "bind" => 4096,
        "shared" => 1 << 20,
        options if options.contains('=') => 0,
        other => panic!("unknown flag {other}"),
    };
    let [source, target, kind] =
        [0, 1, 2].map(|index| CString::new(args[index].as_bytes()).unwrap());
    let flags = args[3..].iter().map(flag).sum();
    let options = args[3..].iter().map(text).find(|word| word.contains('='));
    let options = CString::new(options.unwrap_or_default()).unwrap();
    // SAFETY: all are C strings.
    checked(unsafe {
        mount(
            source.as_ptr(),
            target.as_ptr(),
            kind.as_ptr(),
            flags,
            options.as_ptr(),
        )
    })
    .map(drop)
}

#[repr(C)]
struct Instruction(u16, u8, u8, u32);

/// Makes one system call fail, from now on and in all that is started.
fn refuse(call: u32, errno: u32) -> io::Result<()> {
    install(&[
        Instruction(0x20, 0, 0, 0),
        Instruction(0x15, 0, 1, call),
        Instruction(0x06, 0, 0, 0x0005_0000 | errno),
        Instruction(0x06, 0, 0, 0x7fff_0000),
    ])
}

/// As Docker's default filter does: EPERM if the call's flags have CLONE_NEWUSER.
fn refuse_new_user(call: u32) -> io::Result<()> {
    install(&[
        Instruction(0x20, 0, 0, 0),
        Instruction(0x15, 0, 3, call),
        Instruction(0x20, 0, 0, 16),
        Instruction(0x45, 0, 1, 0x1000_0000),
        Instruction(0x06, 0, 0, 0x0005_0001),
        Instruction(0x06, 0, 0, 0x7fff_0000),
    ])
}

fn install(instructions: &[Instruction]) -> io::Result<()> {
    #[repr(C)]
    struct Program(u16, *const Instruction);

    let program = Program(instructions.len() as u16, instructions.as_ptr());
    // SAFETY: these are PR_SET_NO_NEW_PRIVS, and PR_SET_SECCOMP with a live `sock_fprog`.
    unsafe {
        checked(prctl(38, 1u64, 0u64, 0u64, 0u64))?;
        checked(prctl(22, 2u64, &raw const program)).map(drop)
    }
}
