//! Writes `build/warm-path.ld`, by tracing which code a warm start runs.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::support::{Fixture, Run};

const HEAD: &str = "\
/* Written by `cargo bench -- order`. Puts the code of a warm start side by side, so that fewer pages
   are mapped and unmapped. What is missing here only costs speed. */
SECTIONS {
  .text.warm : {
";
const TAIL: &str = "  }\n} INSERT BEFORE .text;\n";

/// A line of lld's link map.
struct Section<'a> {
    addresses: std::ops::Range<u64>,
    file: &'a str,
    name: &'a str,
}

impl<'a> Section<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let [start, _, size, _, place] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (file, name) = place.strip_suffix(')')?.split_once(":(")?;
        let [start, size] = [start, size].map(|number| u64::from_str_radix(number, 16).ok());
        Some(Self {
            addresses: start?..start? + size?,
            file,
            name,
        })
    }

    /// Without the hashes in a function's name, which change with the compiler and the lock file.
    fn pattern(&self) -> Option<String> {
        if let Some((archive, member)) = self.file.split_once('(') {
            let archive = archive.rsplit('/').next()?.split(['-', '.']).next()?;
            let member = member.strip_suffix(')')?;
            return (!self.file.contains(".rlib"))
                .then(|| format!("*/{archive}*.a:{member}(.text .text.* .rodata)"));
        }
        let function = self.name.strip_prefix(".text.")?;
        let function = match function.rsplit_once("17h") {
            Some((name, _hash)) => format!("{name}17h"),
            None => without_crate_hashes(function.split(".llvm").next()?),
        };
        Some(format!("*(.*.{function}*)"))
    }
}

/// In the newer mangling a crate is `Cs`, its hash, `_` and its name.
fn without_crate_hashes(symbol: &str) -> String {
    let parts: Vec<_> = symbol.split("Cs").collect();
    let later = parts[1..]
        .iter()
        .map(|part| part.split_once('_').map_or("", |(_hash, rest)| rest));
    later.fold(parts[0].into(), |whole, rest| format!("{whole}Cs*_{rest}"))
}

pub fn write() {
    let Some(map) = option_env!("BOKS_LINK_MAP") else {
        panic!("this build is not linked statically, so it has no link map");
    };
    let map = fs::read_to_string(map).unwrap();
    let sections: Vec<_> = map.lines().filter_map(Section::parse).collect();
    let (mut script, mut listed) = (String::from(HEAD), BTreeSet::new());
    let fixture = crate::start::account();
    for (name, command) in starts(&fixture) {
        script += &format!("    /* {name} */\n");
        for reached in trace(&fixture, command) {
            let patterns: BTreeSet<_> = sections
                .iter()
                .filter(|section| reached.range(section.addresses.clone()).next().is_some())
                .filter_map(Section::pattern)
                .collect();
            for pattern in patterns.difference(&listed) {
                script += &format!("    {pattern}\n");
            }
            listed.extend(patterns);
        }
    }
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/build/warm-path.ld");
    fs::write(file, script + TAIL).unwrap();
    println!("Wrote {} patterns to {file}", listed.len());
}

/// The most common first.
fn starts(fixture: &Fixture) -> [(&'static str, Command); 6] {
    let image = crate::support::registry::real::reference("debian:latest");
    fixture.boks(["--install", "t"]).run().ok();
    let shim = || fixture.command(fixture.home.join(".local/share/boks/bin/t"));

    let mut in_project = shim();
    let project = fixture.mkdir("../repository");
    fixture.write(project.join(".boksrc"), "tools: { t: { env: { A: b } } }");
    fixture.write(project.join(".env"), "");
    fixture.mkdir(project.join(".git"));
    fixture.boks(["--trust"]).current_dir(&project).run().ok();
    in_project.current_dir(project).env("LANG", "en_US.UTF-8");
    in_project.env("BOKS_ARGS", "--cap rw").args(["-n", "file"]);

    let mut older_cpu = shim();
    older_cpu.env("GLIBC_TUNABLES", "glibc.cpu.hwcaps=-AVX512F,-AVX512VL");
    [
        ("A shim", shim()),
        ("A tool by name", fixture.boks(["t"])),
        ("An image", fixture.boks(["--image", &image, "true"])),
        ("Without AVX-512", older_cpu),
        ("In a project, with grants", in_project),
        ("A tool of the host", fixture.boks(["true@host"])),
    ]
}

/// The sandbox's own processes come first, since they map their pages a second time.
fn trace(fixture: &Fixture, mut command: Command) -> Vec<BTreeSet<u64>> {
    // A memo is kept only once its inputs have settled.
    std::thread::sleep(std::time::Duration::from_millis(50));
    command.run().ok();
    let tracer = fixture.write("../trace.py", include_str!("trace.py"));
    let steps = format!("exec /usr/bin/python3 {}", tracer.display());
    let addresses = fixture.after(&steps, &command).run().ok();
    let parse = |word| u64::from_str_radix(word, 16).unwrap();
    let lines = addresses.lines();
    lines
        .map(|line| line.split(' ').map(parse).collect())
        .collect()
}
