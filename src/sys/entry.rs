//! The first and last things that the process does.
//!
//! boks skips Rust's own start-up, which costs time and hides two things that the tool must
//! inherit as they were: closed standard descriptors and the disposition of SIGPIPE.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit};

static ARGV: AtomicPtr<*mut c_char> = AtomicPtr::new(std::ptr::null_mut());
static CALLER_IGNORES_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// # Safety
///
/// `argv` must be the array that the C runtime passed to `main`.
pub unsafe fn start(argv: *mut *mut c_char) {
    ARGV.store(argv, Relaxed);
    for fd in 0..3 {
        if rustix::io::fcntl_getfd(super::inherited(fd)).is_err() {
            // Holds the number, so that no file of boks's gets it, and closes again at exec.
            let flags = OFlags::RDWR | OFlags::CLOEXEC;
            let Ok(filler) = rustix::fs::open(c"/dev/null", flags, Mode::empty()) else {
                std::process::exit(crate::error::Status::Failure as i32);
            };
            let _ = filler.into_raw_fd();
        }
    }
    // SAFETY: no handler is installed, only dispositions. An ignored SIGCHLD would break waiting.
    let sigpipe = unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::signal(libc::SIGPIPE, libc::SIG_IGN)
    };
    CALLER_IGNORES_SIGPIPE.store(sigpipe == libc::SIG_IGN, Relaxed);
}

/// What `env::args_os` would give, which without Rust's own start-up not every C library fills in.
pub fn arguments() -> impl Iterator<Item = OsString> {
    // SAFETY: each is a C string of the C runtime's, and only init ever changes them.
    raw_arguments().map(|word| OsStr::from_bytes(unsafe { CStr::from_ptr(word) }.to_bytes()).into())
}

fn raw_arguments() -> impl Iterator<Item = *mut c_char> {
    let array = ARGV.load(Relaxed);
    // SAFETY: `start` was given the C runtime's array, which goes on up to a null pointer.
    let word = move |index| (!array.is_null()).then(|| unsafe { *array.add(index) });
    (0..).map_while(word).take_while(|word| !word.is_null())
}

pub fn caller_ignores_sigpipe() -> bool {
    CALLER_IGNORES_SIGPIPE.load(Relaxed)
}

/// A static binary must not load the host's name-service plug-ins, which were built for another
/// glibc and crash in it. Call this before looking up a host name or an account.
pub fn use_built_in_resolver() {
    #[cfg(static_glibc)]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: both arguments are C strings, and glibc copies what it keeps.
        ONCE.call_once(|| unsafe {
            __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
            __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr());
        });
    }
}

/// Empties this process's line in `ps`, so that `pkill -f` finds the real boks only.
pub fn blank_command_line() {
    for word in raw_arguments() {
        // SAFETY: the C runtime's strings are writable. Only the sandbox's init calls this, in its
        // own copy of the memory, and it reads no argument.
        unsafe { word.write_bytes(0, libc::strlen(word)) };
    }
}

/// Skips the C library's exit handlers, of which boks has none. All output is flushed by now.
pub fn exit(status: u8) -> ! {
    // SAFETY: it ends the process and touches no memory.
    unsafe { libc::_exit(status.into()) }
}

/// Ends the process by `signal`, so that the caller sees what it would have seen of the tool.
pub fn die_of(signal: c_int) -> ! {
    // A dump of boks would help nobody, and would hold the caller's environment.
    let no_core = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    let _ = rustix::process::setrlimit(Resource::Core, no_core);
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    // SAFETY: `sigemptyset` initialises the set before it is read, and no handler is installed.
    unsafe {
        let mut set = std::mem::MaybeUninit::uninit();
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::kill(libc::getpid(), signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, set.as_ptr(), std::ptr::null_mut());
    }
    // The first process of a container cannot be killed from inside it.
    std::process::exit(128 + signal)
}

/// Blocks the signals that ask a process to end, in this thread and those that it starts, and
/// gives a function that waits for one.
pub fn catch_ending_signals() -> impl FnOnce() + Send {
    // SAFETY: zero is valid for the set, which `sigemptyset` then initialises.
    let set = unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            libc::sigaddset(&raw mut set, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
        set
    };
    move || {
        let mut signal = 0;
        // SAFETY: both pointers are to live values.
        unsafe { libc::sigwait(&raw const set, &raw mut signal) };
    }
}

/// Closes what the caller left open beyond the standard three. Call it before opening anything.
pub fn close_inherited() -> std::io::Result<()> {
    let names: Vec<_> = std::fs::read_dir("/dev/fd")?
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    for fd in names
        .iter()
        .filter_map(|name| name.to_str()?.parse().ok())
        .filter(|&fd| fd > 2)
    {
        // SAFETY: nothing in boks owns a descriptor yet. The listing's own is closed already.
        unsafe { libc::close(fd) };
    }
    Ok(())
}
