//! Entering a workspace beside `podman exec`, and bringing one up.

use crate::support::registry::podman::Podman;
use crate::support::registry::real;
use crate::support::{Run, Workspaces};
use crate::timing::{median, medians, milliseconds};

pub fn report() {
    let account = Workspaces(crate::start::account());
    let image = real::reference("debian:latest");
    account.define(&format!(
        "image: {image}\nimage_setup: ['touch /installed']"
    ));
    account.w("up").run().ok();
    let podman = Podman::beside(&account);
    let container = podman
        .run_with(&["--detach"], &image, &["sleep", "600"])
        .run()
        .ok();
    let exec = || podman.command(&["exec", container.trim(), "true"]);
    let round = |_| {
        (
            milliseconds(&mut exec()),
            medians(20, [&|| account.w("run true")])[0],
        )
    };
    let (theirs, ours): (Vec<_>, Vec<_>) = (0..16).map(round).skip(1).unzip();
    let [theirs, ours] = [theirs, ours].map(median);
    podman
        .command(&["rm", "--force", "--time=0", container.trim()])
        .run()
        .ok();
    println!("Workspaces, in turn with {}", podman.version());
    println!(
        "  boks -w run true {ours:.2} ms, podman exec {theirs:.0} ms: {:.0} times as long",
        theirs / ours
    );

    let up_in_new_worktree = |index| {
        let worktree = account.mkdir(format!("../worktree{index}"));
        account.write(worktree.join(".boksrc"), account.read(".boksrc"));
        account.boks(["--trust"]).current_dir(&worktree).run().ok();
        milliseconds(account.w("up").current_dir(&worktree))
    };
    println!(
        "  up in another worktree: {:.0} ms",
        median((0..15).map(up_in_new_worktree).collect())
    );
    cached_build(&account, &image);
}

fn cached_build(account: &Workspaces, image: &str) {
    const FILES: usize = 20_000;
    for index in 0..FILES {
        account.write(format!("context/{}/{index}", index / 20), [b'x'; 8192]);
    }
    account.write(
        "context/Dockerfile",
        format!("FROM {image}\nCOPY . /app\nRUN touch /built"),
    );
    let up = || milliseconds(&mut account.w("up --recreate"));
    let without = median((0..9).map(|_| up()).collect());
    account.define("build: context/Dockerfile");
    let (first, cached) = (up(), median((0..9).map(|_| up()).collect()));
    println!(
        "  up --recreate with a Dockerfile that copies {FILES} files of 8 KiB: {first:.0} ms at first, \
         then {cached:.0} ms ({without:.0} ms with no Dockerfile)"
    );
}
