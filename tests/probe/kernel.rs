//! Verbs for signals, terminals and bare system calls.

use std::ffi::{CString, OsString, c_int, c_long, c_ulong};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;

use super::{command, number};

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setsid() -> c_int;
    safe fn close(fd: c_int) -> c_int;
    fn signal(signal: c_int, handler: usize) -> usize;
    fn write(fd: c_int, bytes: *const u8, count: usize) -> isize;
    fn ttyname(fd: c_int) -> *const std::ffi::c_char;
}

const TIOCSCTTY: c_ulong = 0x540e;
const TIOCGWINSZ: c_ulong = 0x5413;

pub fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

extern "C" fn announce(signal: c_int) {
    let digits = [signal / 10, signal % 10].map(|digit| b'0' + digit as u8);
    let message = [b'g', b'o', b't', b' ', digits[0], digits[1], b'\n'];
    // SAFETY: the buffer is live and of that length.
    unsafe { write(1, message.as_ptr(), message.len()) };
}

pub fn act(verb: &str, args: &[OsString]) -> io::Result<()> {
    let int = |index: usize| number(&args[index]) as c_int;
    match verb {
        "kill" => drop(checked(kill(int(0), int(1)))?),
        "raise" => drop(checked(kill(std::process::id() as c_int, int(0)))?),
        "close" => drop(checked(close(int(0)))?),
        // SAFETY: the handler only writes, and the others are SIG_DFL and SIG_IGN.
        "trap" | "default" | "ignore" => unsafe {
            let handler = match verb {
                "trap" => announce as *const () as usize,
                other => usize::from(other == "ignore"),
            };
            (0..args.len()).for_each(|index| _ = signal(int(index), handler));
        },
        "lead-session" => {
            checked(setsid())?;
            // SAFETY: the request takes an integer.
            checked(unsafe { ioctl(0, TIOCSCTTY, 0) })?;
            return Err(command(args).exec());
        }
        // SAFETY: it is getpid, and the registers that the kernel may change are named.
        #[cfg(target_arch = "x86_64")]
        "i386-call" => unsafe {
            std::arch::asm!("int 0x80", inout("eax") 20 => _, out("r8") _, out("r9") _, out("r10") _, out("r11") _);
        },
        "window" => {
            let mut size = [0u16; 4];
            // SAFETY: the request fills in four shorts.
            checked(unsafe { ioctl(0, TIOCGWINSZ, size.as_mut_ptr()) })?;
            println!("{}x{}", size[0], size[1]);
        }
        // SAFETY: the result is null or a C string.
        "tty" => match unsafe {
            ttyname(0)
                .as_ref()
                .map(|name| std::ffi::CStr::from_ptr(name))
        } {
            Some(name) => println!("{}", name.to_string_lossy()),
            None => return Err(io::Error::last_os_error()),
        },
        // An argument that starts with `=` is passed as a pointer to that string.
        "syscall" => {
            let strings: Vec<_> = args
                .iter()
                .map(|arg| CString::new(&arg.as_bytes()[1..]).unwrap())
                .collect();
            let value = |index: usize| match args.get(index) {
                Some(arg) if arg.as_bytes()[0] == b'=' => strings[index].as_ptr() as i64,
                arg => arg.map_or(0, number),
            };
            let [call, a, b, c, d, e, f] = std::array::from_fn(value);
            // SAFETY: none that the tests ask for writes to memory.
            println!("{}", checked(unsafe { syscall(call, a, b, c, d, e, f) })?);
        }
        _ => panic!("unknown verb {verb}"),
    }
    Ok(())
}
