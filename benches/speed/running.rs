//! What the sandbox costs once the tool runs.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::support::{Fixture, Run, Session};
use crate::timing::medians;

pub fn report() {
    let fixture = Fixture::new();
    println!("A running tool, the host's own in both cases");
    let compare = |name: &str, rounds, tool: &str, script: &str| {
        let boxed = format!("boks {tool}@host");
        let run = |tool: &str| fixture.sh(&script.replace("TOOL", tool));
        let start = |tool: &str| fixture.sh(&format!("{tool} --version"));
        let [native, ours] = medians(rounds, [&|| run(tool), &|| run(&boxed)]);
        let [natives_start, our_start] = medians(100, [&|| start(tool), &|| start(&boxed)]);
        let percent = |ours: f64| (ours / native - 1.0) * 100.0;
        println!(
            "  {name:32}{ours:7.0} ms against {native:.0} ms, {:+.1}%; {:+.1}% without the start",
            percent(ours),
            percent(ours - (our_start - natives_start))
        );
    };
    // Where the scheduler puts the three processes moves one run by a fifth.
    compare(
        "a 1 GB pipe",
        80,
        "cat",
        "head -c 1G /dev/zero | TOOL | wc -c",
    );
    compare(
        "rg over /usr, by absolute paths",
        30,
        "rg",
        "TOOL -c --no-messages 'fn main' /usr/share /usr/lib; test $? -le 2",
    );
    let cargo_home = std::env::var("CARGO_HOME").expect("cargo runs the benchmarks");
    Command::new("cp")
        .args(["-r", &format!("{cargo_home}/registry/src")])
        .arg(&fixture.work)
        .run()
        .ok();
    fixture.own(&fixture.work);
    compare(
        "rg over the crates' sources",
        80,
        "rg",
        r"TOOL -c '\w+_error\b' .",
    );
    at_rest(&fixture);
}

fn at_rest(fixture: &Fixture) {
    let mut session = Session::piped(fixture.probe("", "args ready then read-line"));
    session.expect("ready");
    let boks = session.pid().as_raw_pid().to_string();
    let init = fs::read_to_string(format!("/proc/{boks}/task/{boks}/children")).unwrap();
    let sum = |file: &str, key: &str| -> u64 {
        let texts =
            [&boks, init.trim()].map(|pid| fs::read_to_string(format!("/proc/{pid}/{file}")));
        let texts = texts.map(|text| text.expect("reading init's figures takes root"));
        let lines = texts.iter().flat_map(|text| text.lines());
        let values =
            lines.filter_map(|line| line.split_once(':').filter(|(name, _)| name.ends_with(key)));
        values
            .map(|(_, value)| value.trim().trim_end_matches(" kB").parse::<u64>().unwrap())
            .sum()
    };
    std::thread::sleep(Duration::from_secs(1));
    let before = sum("status", "ctxt_switches");
    std::thread::sleep(Duration::from_secs(3));
    let wake_ups = sum("status", "ctxt_switches") - before;
    let memory = sum("smaps_rollup", "Pss") as f64 / 1024.0;
    println!("  boks's two processes: {memory:.2} MiB PSS, {wake_ups} wake-ups in 3 s");
}
