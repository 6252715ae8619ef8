//! The payload of the sandbox tests: a static program that tries one thing and says how it went.
//!
//! `probe VERB ARGS... [then VERB ARGS...]`. A refused action prints the error on stderr and
//! exits 1. It uses only the standard library, because the tests build it with a bare `rustc`.

#![allow(unsafe_code)]

mod kernel;
mod network;
mod restrict;

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::{env, fs, process};

fn main() {
    let mut words: Vec<_> = env::args_os().skip(1).collect();
    // So that it can be an image's /bin/sh.
    if words.first().is_some_and(|word| word == "-c") {
        words = text(&words[1]).split_whitespace().map(Into::into).collect();
    }
    let mut words = &words[..];
    while let Some((verb, rest)) = words.split_first() {
        let verb = verb.to_str().unwrap();
        // These take a whole command, which may have steps of its own.
        let takes_all = matches!(verb, "exec" | "run" | "spawn" | "lead-session");
        let end = rest.iter().position(|word| word == "then" && !takes_all);
        if let Err(error) = act(verb, &rest[..end.unwrap_or(rest.len())]) {
            eprintln!("probe {verb}: {error}");
            process::exit(1);
        }
        words = end.map_or(&[], |end| &rest[end + 1..]);
    }
}

fn text(word: &OsString) -> &str {
    word.to_str().unwrap()
}

fn number(word: &OsString) -> i64 {
    match text(word).strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).unwrap(),
        None => text(word).parse().unwrap(),
    }
}

fn line(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(&[bytes, b"\n"].concat())
}

fn command(words: &[OsString]) -> process::Command {
    let mut command = process::Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

fn act(verb: &str, args: &[OsString]) -> io::Result<()> {
    let mut out = io::stdout();
    match verb {
        "args" => args.iter().try_for_each(|arg| line(arg.as_bytes()))?,
        "argv0" => line(env::args_os().next().unwrap().as_bytes())?,
        "env" => {
            for (name, value) in env::vars_os() {
                println!("{}={}", name.display(), value.display());
            }
        }
        "getenv" => line(
            env::var_os(&args[0])
                .ok_or(io::ErrorKind::NotFound)?
                .as_bytes(),
        )?,
        "cwd" => line(env::current_dir()?.as_os_str().as_bytes())?,
        "pid" => println!("{}", process::id()),
        "cpus" => println!("{}", std::thread::available_parallelism()?),
        "thread" => std::thread::Builder::new()
            .spawn(|| println!("in a thread"))?
            .join()
            .unwrap(),

        "cat" => out.write_all(&fs::read(&args[0])?)?,
        "copy-stdin" => drop(io::copy(&mut io::stdin(), &mut out)?),
        "read-line" => line(
            io::stdin()
                .lock()
                .lines()
                .next()
                .unwrap_or(Ok(String::new()))?
                .as_bytes(),
        )?,
        "ls" => {
            let names = fs::read_dir(&args[0])?.map(|entry| Ok(entry?.file_name()));
            let mut names = names.collect::<io::Result<Vec<_>>>()?;
            names.sort();
            names.iter().try_for_each(|name| line(name.as_bytes()))?;
        }
        "stat" => {
            let meta = fs::metadata(&args[0])?;
            println!(
                "{:o} {} {} {}",
                meta.mode(),
                meta.uid(),
                meta.gid(),
                meta.len()
            );
        }
        "readlink" => line(fs::read_link(&args[0])?.as_os_str().as_bytes())?,
        "write" => fs::write(&args[0], args[1].as_bytes())?,
        "mkdir" => fs::create_dir_all(&args[0])?,
        "remove" => fs::remove_file(&args[0])?,
        "rename" => fs::rename(&args[0], &args[1])?,
        "link" => fs::hard_link(&args[0], &args[1])?,
        "symlink" => std::os::unix::fs::symlink(&args[0], &args[1])?,
        "chmod" => {
            let mode = u32::from_str_radix(text(&args[1]), 8).unwrap();
            fs::set_permissions(&args[0], fs::Permissions::from_mode(mode))?;
        }

        "exit" => process::exit(number(&args[0]) as i32),
        "sleep" => std::thread::sleep(std::time::Duration::from_millis(number(&args[0]) as u64)),
        "exec" => return Err(command(args).exec()),
        "run" => process::exit(command(args).status()?.code().unwrap_or(1)),
        #[allow(clippy::zombie_processes, reason = "it is meant to outlive the probe")]
        "spawn" => drop(command(args).process_group(0).spawn()?),
        _ => match network::act(verb, args).or_else(|| restrict::act(verb, args)) {
            Some(result) => result?,
            None => kernel::act(verb, args)?,
        },
    }
    out.flush()
}
