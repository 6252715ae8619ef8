//! Warm start: `true` from a Debian root, in a project of 20 folders.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use crate::bubblewrap::{Bubblewrap, Filter};
use crate::support::registry::podman::Podman;
use crate::support::registry::real;
use crate::support::{Fixture, Run};
use crate::timing::{medians, milliseconds};

const TRUE: &str = "/usr/bin/true";
pub const ROUNDS: usize = 600;

/// An account in a project of 20 folders, which has pulled the Debian image and has a tool `t`
/// that runs `true` from it.
pub fn account() -> Fixture {
    let fixture = Fixture::new();
    fill(&fixture, &fixture.work, 20);
    fixture.config(config(1));
    fixture.boks(["-q", "t"]).run().ok();
    fixture
}

fn config(tools: usize) -> String {
    let image = real::reference("debian:latest");
    let others = (1..tools).map(|index| {
        format!("tool{index} = {{ image = 'example.org/tool{index}', capabilities = ['rw'], pass_env = ['A_*'] }}\n")
    });
    format!(
        "[tools]\nt = {{ image = '{image}', command = '{TRUE}' }}\n{}",
        others.collect::<String>()
    )
}

/// Ten folders to a folder, each with three files.
fn fill(fixture: &Fixture, top: &Path, folders: usize) {
    let mut paths = vec![top.to_owned()];
    for index in 1..folders {
        paths.push(paths[(index - 1) / 10].join(format!("folder{index}")));
    }
    for path in paths {
        for name in ["a.rs", "b.rs", "README"] {
            fixture.write(path.join(name), "");
        }
    }
}

pub fn report() {
    let fixture = account();
    let bubblewrap = Bubblewrap::on(&fixture, "debian");
    beside_peers(&fixture, &bubblewrap);
    variants(&fixture);
    burst(&fixture, &bubblewrap);
}

fn beside_peers(fixture: &Fixture, bubblewrap: &Bubblewrap) {
    let image = real::reference("debian:latest");
    let plain = || fixture.boks(["--image", &image, TRUE]);
    let [native, boks, bare, tree, default] = medians(
        ROUNDS,
        [
            &|| fixture.command(TRUE),
            &plain,
            &|| bubblewrap.run(Filter::None, TRUE),
            &|| bubblewrap.run(Filter::Tree, TRUE),
            &|| bubblewrap.run(Filter::Default, TRUE),
        ],
    );
    println!(
        "Warm start: medians of {ROUNDS}, in turn with {}",
        bubblewrap.version()
    );
    println!("  {:32}{native:7.2} ms", "native");
    let rows = [
        ("boks", boks),
        ("bubblewrap, no filter", bare),
        ("bubblewrap, tree-mode filter", tree),
        ("bubblewrap, default-mode filter", default),
    ];
    crate::chart::draw(&rows.map(|(name, wall)| (name, wall - native)));
    for (name, wall) in rows {
        let (added, share) = (wall - native, (boks - native) / (wall - native));
        let share = if name == "boks" {
            String::new()
        } else {
            format!("; boks adds {share:.2} of that")
        };
        println!("  {name:32}{wall:7.2} ms, adds {added:.2} ms{share}");
    }

    // Apart from the others, whose times its leftovers would disturb; boks runs in bursts between.
    let podman = Podman::beside(fixture);
    let work = fixture.work.display();
    let same_sandbox = format!(
        "-i --read-only --userns=keep-id --cap-drop=all --security-opt=no-new-privileges -v {work}:{work}:ro -w {work}"
    );
    for (name, flags) in [
        ("with the same sandbox", &*same_sandbox),
        ("with only --network=none", ""),
    ] {
        let flags: Vec<_> = flags.split_whitespace().collect();
        let round = |_| {
            (
                milliseconds(&mut podman.run_with(&flags, &image, &[TRUE])),
                medians(20, [&plain])[0],
            )
        };
        let (theirs, ours): (Vec<_>, Vec<_>) = (0..16).map(round).skip(1).unzip();
        let [theirs, ours] = [theirs, ours].map(crate::timing::median);
        println!(
            "  {}, {name}: {theirs:.0} ms, {:.0} times boks's {ours:.2} ms",
            podman.version(),
            theirs / ours
        );
    }
}

fn variants(fixture: &Fixture) {
    const FOLDERS: usize = 5000;

    let large_config = fixture.write(fixture.home.join("large.toml"), config(200));
    let [with_boksrc, large_tree] = ["with-boksrc", "large"].map(|name| fixture.home.join(name));
    fill(fixture, &with_boksrc, 20);
    fill(fixture, &large_tree, FOLDERS);
    fixture.write(
        with_boksrc.join(".boksrc"),
        "tools:\n  t:\n    env: { DEBUG: '1' }\n    pass_env: [CI]\n",
    );
    fixture
        .boks(["--trust"])
        .current_dir(&with_boksrc)
        .run()
        .ok();
    fixture.boks(["--install", "t"]).run().ok();
    let shim = fixture.home.join(".local/share/boks/bin/t");
    let image = real::reference("debian:latest");
    let tool = |change: &dyn Fn(&mut Command) -> &mut Command| {
        let mut command = fixture.boks(["t"]);
        change(&mut command);
        command
    };
    let [plain, times @ .., large] = medians(
        ROUNDS,
        [
            &|| fixture.boks(["--image", &image, TRUE]),
            &|| fixture.boks(["t"]),
            &|| fixture.command(&shim),
            &|| tool(&|command| command.env("BOKS_CONFIG", &large_config)),
            &|| tool(&|command| command.current_dir(&with_boksrc)),
            &|| fixture.boks(["true@host"]),
            &|| tool(&|command| command.current_dir(&large_tree)),
        ],
    );
    println!("The same in other ways, against a plain start of {plain:.2} ms");
    let names = [
        "a configured tool",
        "through a shim",
        "with 200 tools configured",
        "with a .boksrc",
        "true@host",
    ];
    for (name, wall) in names.into_iter().zip(times) {
        println!(
            "  {name:32}{wall:7.2} ms, {:+.0}%",
            (wall / plain - 1.0) * 100.0
        );
    }
    let each = (large - times[0]) * 1e3 / (FOLDERS - 20) as f64;
    println!(
        "  {:32}{large:7.2} ms, {each:.2} µs more per folder",
        format!("in {FOLDERS} folders")
    );
}

fn burst(fixture: &Fixture, bubblewrap: &Bubblewrap) {
    const STARTS: usize = 2000;
    const AT_ONCE: usize = 8;
    /// The two take turns, so that a drift of the machine touches both alike.
    const TURNS: usize = 5;

    let seconds = |command: &(dyn Fn() -> Command + Sync)| {
        let start = Instant::now();
        let share = || {
            fixture.become_owner();
            (0..STARTS / AT_ONCE / TURNS).for_each(|_| _ = milliseconds(&mut command()));
        };
        std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| _ = scope.spawn(share)));
        let time = start.elapsed().as_secs_f64();
        // The kernel tears namespaces down later, which must not fall into the other's turn.
        std::thread::sleep(std::time::Duration::from_millis(300));
        time
    };
    let (mut ours, mut theirs) = (0.0, 0.0);
    for _ in 0..TURNS {
        ours += seconds(&|| fixture.boks(["t"]));
        theirs += seconds(&|| bubblewrap.run(Filter::Default, TRUE));
    }
    let [ours, theirs] = [ours, theirs].map(|seconds| STARTS as f64 / seconds);
    println!("{STARTS} starts, {AT_ONCE} at a time, none failed");
    println!(
        "  boks {ours:.0}/s, bubblewrap with the default-mode filter {theirs:.0}/s: {:.2} times the rate",
        ours / theirs
    );
}
