//! Real programs in the sandbox.

mod git;
mod runtimes;
mod same_as_native;
mod terminal;

use crate::support::registry::real;
use crate::support::{Fixture, Run};

/// An account in which `boks NAME` runs that program from the `tools` image.
fn account() -> Fixture {
    let fixture = real::account();
    let image = real::reference("tools:latest");
    let names =
        "bash gcc git java jq less node python3 rg sh shfmt ssh ssh-add strace tar vim whoami";
    let entry = |name| format!("{name} = {{ image = '{image}', command = '{name}' }}\n");
    let entries: String = names.split(' ').map(entry).collect();
    fixture.config(format!("[tools]\n{entries}"));
    fixture.boks(["--pull", "git"]).run().ok();
    fixture
}

/// Makes the work directory a repository with one commit, using the host's git.
fn repository(fixture: &Fixture) {
    fixture.write("src/main.rs", "fn main() {} // TODO: é\n");
    fixture.write(".gitignore", ".env\n");
    let script = "git init -qb main && git config user.name Test && git config user.email test@example.org \
                  && git add -A && git commit -qm first";
    fixture.sh(script).run().ok();
}
