//! The payload of the sandbox tests: a static program that tries one thing and says how it went.
//!
//! `probe VERB ARGS... [then VERB ARGS...]`. A refused action prints the error on stderr and
//! exits 1. It uses only the standard library, because the tests build it with a bare `rustc`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::{env, fs, process};

fn main() {
    let words: Vec<OsString> = env::args_os().skip(1).collect();
    for step in words.split(|word| word == "then") {
        let Some((verb, args)) = step.split_first() else {
            continue;
        };
        if let Err(error) = act(verb.to_str().unwrap(), args) {
            eprintln!("probe {}: {error}", verb.display());
            process::exit(1);
        }
    }
}

fn act(verb: &str, args: &[OsString]) -> io::Result<()> {
    let mut out = io::stdout();
    match verb {
        "args" => {
            for arg in args {
                out.write_all(&[arg.as_bytes(), b"\n"].concat())?;
            }
        }
        "env" => {
            for (name, value) in env::vars_os() {
                println!("{}={}", name.display(), value.display());
            }
        }
        "cat" => out.write_all(&fs::read(&args[0])?)?,
        "write" => fs::write(&args[0], args[1].as_bytes())?,
        "exit" => process::exit(args[0].to_str().unwrap().parse().unwrap()),
        "sleep" => std::thread::sleep(std::time::Duration::from_millis(
            args[0].to_str().unwrap().parse().unwrap(),
        )),
        _ => panic!("unknown verb {verb}"),
    }
    out.flush()
}
