//! Starting processes in new namespaces, without libc's fork handlers.
//!
//! The code that these functions start must not allocate, lock or use thread-local storage: it
//! runs in a copy of a process that may have had threads, or beside its parent in the same memory.
//! Debug builds abort on an allocation there.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use rustix::io::{Errno, Result};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use super::entry::exit;
use super::syscall;

/// Like `fork`, into new `namespaces`. The child runs `child` and exits with what it returns.
pub fn fork_into(namespaces: UnshareFlags, child: impl FnOnce() -> u8) -> Result<Pid> {
    fork_with(namespaces.bits(), child)
}

/// The same, but the child belongs to this process's parent.
pub fn fork_sibling(child: impl FnOnce() -> u8) -> Result<Pid> {
    fork_with(libc::CLONE_PARENT as u32, child)
}

fn fork_with(flags: u32, child: impl FnOnce() -> u8) -> Result<Pid> {
    let flags = flags | libc::SIGCHLD as u32;
    // SAFETY: without CLONE_VM or a stack, the child has its own copy of all memory. It never
    // returns from here, so nothing of the parent's is dropped twice.
    let pid = unsafe { syscall!(clone, flags, 0, 0, 0, 0) }?;
    Pid::from_raw(pid as _).ok_or(()).or_else(|()| {
        #[cfg(debug_assertions)]
        allocation_guard::FORBIDDEN.store(true, std::sync::atomic::Ordering::Relaxed);
        exit(child())
    })
}

/// The stack of a process started by [`spawn_beside`].
pub struct Stack(Box<[MaybeUninit<u128>]>);

impl Default for Stack {
    fn default() -> Self {
        // Only the pages that get used cost anything. The code that runs on it does not recurse.
        Self(Box::new_uninit_slice((64 << 10) / size_of::<u128>()))
    }
}

/// Runs `child` as a process that shares this one's memory until it execs, which spares copying
/// page tables, while this one goes on with `parent`. Each exits with what its function returns.
pub fn spawn_beside<F: Fn() -> u8 + Sync>(
    stack: &mut Stack,
    child: &F,
    parent: impl FnOnce(Result<Pid>) -> u8,
) -> ! {
    extern "C" fn enter<F: Fn() -> u8>(child: *mut c_void) -> c_int {
        // SAFETY: this is the `&F` below, whose frame is never left.
        exit(unsafe { &*child.cast::<F>() }())
    }
    let top = stack.0.as_mut_ptr_range().end.cast();
    let argument = std::ptr::from_ref(child).cast_mut().cast();
    // SAFETY: this function never returns, so the stack and all that `child` borrows outlive it.
    // `F` is `Sync`, so both processes may use what it borrows.
    let pid = unsafe { libc::clone(enter::<F>, top, libc::CLONE_VM | libc::SIGCHLD, argument) };
    exit(parent(match pid {
        ..=0 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::AGAIN)),
        _ => Pid::from_raw(pid).ok_or(Errno::SRCH),
    }))
}

pub fn unshare(namespaces: UnshareFlags) -> Result<()> {
    assert!(!namespaces.contains(UnshareFlags::FILES));
    // SAFETY: only a new descriptor table could invalidate what other code holds.
    unsafe { rustix::thread::unshare_unsafe(namespaces) }
}

/// The process group of `pid`, or zero if its leader is outside this pid namespace.
pub fn group_of(pid: libc::pid_t) -> Result<libc::pid_t> {
    // SAFETY: no memory is passed.
    unsafe { syscall!(getpgid, pid) }.map(|group| group as _)
}

/// The CPU that this process is on. rustix's own way allocates on older kernels.
pub fn current_cpu() -> Result<usize> {
    let mut cpu = 0u32;
    // SAFETY: the first pointer is to a live integer, and the others may be null.
    unsafe { syscall!(getcpu, &raw mut cpu, 0, 0) }?;
    Ok(cpu as usize)
}

/// C strings with the pointer array that `execve` wants.
pub struct CStrings {
    _strings: Vec<CString>,
    pointers: Vec<*const c_char>,
}

// SAFETY: the pointers lead into the strings, which this value owns and never changes.
unsafe impl Sync for CStrings {}

impl From<Vec<CString>> for CStrings {
    fn from(strings: Vec<CString>) -> Self {
        let pointers = strings.iter().map(|string| string.as_ptr());
        Self {
            pointers: pointers.chain([std::ptr::null()]).collect(),
            _strings: strings,
        }
    }
}

/// Returns only if it fails.
pub fn exec(program: &CStr, args: &CStrings, env: &CStrings) -> Errno {
    // SAFETY: both arrays hold live C strings and end with a null pointer.
    unsafe {
        syscall!(
            execve,
            program.as_ptr(),
            args.pointers.as_ptr(),
            env.pointers.as_ptr()
        )
    }
    .err()
    .unwrap_or(Errno::INVAL)
}

/// Marks every descriptor above the standard three to be closed at exec.
pub fn close_extras_on_exec() -> Result<()> {
    // SAFETY: this changes flags only.
    unsafe { syscall!(close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) }.map(drop)
}

/// Closes every descriptor that `keep` does not yield. Only for a process made by [`fork_into`],
/// which then uses and drops no other.
pub fn close_all_but(keep: impl Iterator<Item = RawFd> + Clone) -> Result<()> {
    let mut first = 0;
    loop {
        let kept = keep.clone().filter(|&fd| fd >= first).min();
        if kept != Some(first) {
            // SAFETY: the owners of these descriptors are in frames that are never returned to.
            unsafe { syscall!(close_range, first, kept.map_or(RawFd::MAX, |fd| fd - 1), 0) }?;
        }
        let Some(kept) = kept else { return Ok(()) };
        first = kept + 1;
    }
}

/// Makes the inherited descriptor `number` refer to what `fd` does.
pub fn replace_inherited(number: RawFd, fd: BorrowedFd) -> Result<()> {
    // SAFETY: nothing in boks owns an inherited descriptor, and the number stays open.
    unsafe { syscall!(dup3, fd.as_raw_fd(), number, 0) }.map(drop)
}

/// Moves this process into the network namespace that `socket` was made in.
pub fn join_network_of(socket: BorrowedFd) -> Result<()> {
    use std::os::fd::{AsFd, FromRawFd, OwnedFd};

    const SIOCGSKNS: c_int = 0x894c;
    // SAFETY: the request takes no memory, and gives a new descriptor that nothing else owns.
    let network = unsafe {
        OwnedFd::from_raw_fd(syscall!(ioctl, socket.as_raw_fd(), SIOCGSKNS, 0)? as RawFd)
    };
    let kind = rustix::thread::LinkNameSpaceType::Network;
    rustix::thread::move_into_link_name_space(network.as_fd(), Some(kind))
}

/// Brings up `lo` in this process's network namespace.
pub fn raise_loopback() -> Result<()> {
    use rustix::net::{AddressFamily, SocketFlags, SocketType};

    let socket = rustix::net::socket_with(
        AddressFamily::INET,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    // SAFETY: zero is valid for `ifreq`, both requests take a pointer to one, and the first
    // fills in the flags.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as c_char, b'o' as c_char]);
        syscall!(
            ioctl,
            socket.as_raw_fd(),
            libc::SIOCGIFFLAGS,
            &raw mut request
        )?;
        // gVisor starts with it up, and refuses to be told.
        if request.ifr_ifru.ifru_flags & libc::IFF_UP as i16 == 0 {
            request.ifr_ifru.ifru_flags |= libc::IFF_UP as i16;
            syscall!(
                ioctl,
                socket.as_raw_fd(),
                libc::SIOCSIFFLAGS,
                &raw const request
            )?;
        }
    }
    Ok(())
}

/// Drops all but `kept` from the bounding set, including capabilities newer than this program.
pub fn limit_bounding_set(kept: rustix::thread::CapabilitySet) -> Result<()> {
    for capability in (0..64).filter(|bit| kept.bits() >> bit & 1 == 0) {
        // SAFETY: no memory is passed.
        match unsafe { syscall!(prctl, libc::PR_CAPBSET_DROP, capability, 0, 0, 0) } {
            Err(Errno::INVAL) if capability > 0 => break,
            other => other?,
        };
    }
    Ok(())
}

#[cfg(debug_assertions)]
mod allocation_guard {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    pub static FORBIDDEN: AtomicBool = AtomicBool::new(false);

    struct Guard;

    #[global_allocator]
    static GUARD: Guard = Guard;

    fn check() {
        if FORBIDDEN.load(Relaxed) {
            let _ = rustix::io::write(rustix::stdio::stderr(), b"boks: allocation after clone\n");
            super::exit(99);
        }
    }

    // SAFETY: every request goes to the system allocator unchanged.
    unsafe impl GlobalAlloc for Guard {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            check();
            // SAFETY: the caller's promises are passed on.
            unsafe { System.alloc(layout) }
        }

        unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
            check();
            // SAFETY: the caller's promises are passed on.
            unsafe { System.dealloc(pointer, layout) }
        }
    }
}

/// Unmaps the pages of boks's code that have been used so far. They come back when needed.
pub fn release_code() {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let start = (&raw const __executable_start).addr();
    let length = ((&raw const etext).addr() - start) & !0xffff;
    // SAFETY: the linker puts only read-only parts of the file between these two symbols, so the
    // kernel reads the same bytes again. A failure only leaves them mapped.
    let _ = unsafe { syscall!(madvise, start, length, libc::MADV_DONTNEED) };
}
