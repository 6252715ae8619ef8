//! Runs a command in a workspace's container.
//!
//! An engine's `exec` passes no signal on and ends nothing, so a shell inside sees to both.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use super::variables::Variables;
use super::{Engine, container, streams};
use crate::backend::attend::Attended;
use crate::backend::lasting::Visit;
use crate::backend::{Exit, Role};
use crate::error::{Context, Result};
use crate::plan::Plan;

/// Its first argument is a file for the number of its process group, or nothing for a service,
/// which may leave a daemon. While the workspace stops, all get their time to finish.
const ESCORT: &str = r#"mark=$1 ending=; shift
[ -z "$mark" ] || echo $$ >"$mark"
trap : HUP INT QUIT PIPE; trap ending=yes TERM
(exec "$@"); status=$?
[ -z "$mark" ] || rm -f "$mark"
[ -n "$ending" ] || [ "$mark$status" = 0 ] || kill -TERM -$$
exit $status"#;
/// Sends the signal `$2` to the group in the file `$1`, and SIGKILL five seconds later.
const MESSENGER: &str = r#"read -r group <"$1" || exit; kill "-$2" "-$group"; tries=50
while [ -e "$1" ]; do [ $((tries -= 1)) -gt 0 ] || { kill -KILL "-$group"; exit; }; sleep 0.1; done"#;

impl Engine {
    pub(in crate::backend) fn visit(&self, name: &str, plan: &Plan, visit: Visit) -> Result<Exit> {
        if let Some(&fd) = plan.descriptors.first() {
            return Err(self.no_descriptor(fd));
        }
        let cannot_start = || format!("cannot start {}", self.client.kind.name());
        let mut command = self.client.command(["exec"]);
        let role = match visit {
            Visit::Attended(role) => role,
            Visit::Service { output } => {
                streams::connect(&mut command, Role::Step { output })?;
                self.escort(&mut command, name, plan, "")?;
                let status = command.process_group(0).status().context(cannot_start)?;
                let code = status.code().unwrap_or_default() as u8;
                return Ok(status.signal().map_or(Exit::Code(code), Exit::Signal));
            }
        };
        let mark = format!("/run/.boks-visit-{}", std::process::id());
        let shares_group = streams::connect(&mut command, role)?;
        self.escort(&mut command, name, plan, &mark)?;
        let mut client = Attended::spawn(&mut command, shares_group).context(cannot_start)?;
        drop(command);

        // It fails if the command has ended, which is all that is wanted.
        let send = |signal: &str| {
            drop(self.client.ask([
                "exec", name, "/bin/sh", "-c", MESSENGER, "boks", &mark, signal,
            ]))
        };
        let output = client.child.stdout.take();
        let is_broken = output.map_or(Ok(false), |output| streams::relay(output, send))?;
        Ok(match client.wait()? {
            (_, Some(signal)) if crate::backend::ENDING_SIGNALS.contains(&signal) => {
                send(&signal.to_string());
                Exit::Signal(signal)
            }
            (Exit::Code(125..), _) if is_broken => Exit::Signal(libc::SIGPIPE),
            (exit, _) => exit,
        })
    }

    fn escort(&self, exec: &mut Command, name: &str, plan: &Plan, mark: &str) -> Result<()> {
        Variables::of(self, plan)?.attach(exec, 3)?;
        exec.arg(container::no_detaching(self));
        exec.arg(format!("--workdir={}", self.text(&plan.cwd)?));
        exec.args([name, "/bin/sh", "-c", ESCORT, "boks", mark]);
        for word in &plan.command {
            exec.arg(self.text(&word.value)?);
        }
        Ok(())
    }
}
