//! The `boks` binary. It has its own entry point; `sys::entry` says why.

#![no_main]
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

use boks::backend::Exit;
use boks::sys::entry;

#[unsafe(no_mangle)]
extern "C" fn main(_argc: c_int, argv: *mut *mut c_char) -> c_int {
    // SAFETY: the C runtime passed this array.
    unsafe { entry::start(argv) };
    match boks::cli::main() {
        Exit::Code(code) => entry::exit(code),
        Exit::Signal(signal) => entry::die_of(signal),
    }
}
