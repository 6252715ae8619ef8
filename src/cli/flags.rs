//! The options of a run: how they are spelled, and what they mean.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use clap::Args;

use crate::error::{Context, Error, Result};
use crate::grants::ExtraMount;
use crate::origin::Origin;
use crate::run::request::Options;
use crate::ui::{self, Verbosity};

#[derive(Args, Debug, Default, PartialEq)]
pub struct Flags {
    /// Grant capabilities: rw, ro, net, no-net, paths, project, git, ssh-agent, ptrace
    #[arg(long, value_name = "LIST")]
    cap: Vec<String>,
    /// Run TOOL as a command inside this image
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    /// Put tools or groups on PATH, or install the packages of @PROVIDER:FILE
    #[arg(short = 'e', value_name = "LIST")]
    extras: Vec<String>,
    /// Pass or set one variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Show one more host path, read-only unless :rw
    #[arg(long, value_name = "PATH[:rw]", value_hint = clap::ValueHint::AnyPath)]
    mount: Vec<OsString>,
    /// Publish a TCP port on the host's loopback; HOSTPORT may be auto
    #[arg(short = 'p', value_name = "[HOSTPORT:]PORT")]
    publish: Vec<String>,
    /// Allow connections to a host, to *.DOMAIN or to the hosts of a @PRESET
    #[arg(long, value_name = "NAME[:PORT]")]
    allow_host: Vec<String>,
    /// Make an outside TCP service reachable on the sandbox's loopback
    #[arg(long, value_name = "PORT[:HOST:PORT]")]
    forward: Vec<String>,
    /// How to sandbox: auto, native, podman, docker or landlock
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Make no request to a registry
    #[arg(long)]
    offline: bool,
    /// Ignore the project's .boksrc
    #[arg(long)]
    no_project: bool,
    /// Say less on stderr
    #[arg(short, long, overrides_with = "verbose")]
    quiet: bool,
    /// Say more on stderr
    #[arg(short, long)]
    verbose: bool,
}

impl Flags {
    /// Reads plainly spelled options from the front of `words`, and gives the words after them.
    ///
    /// Building clap's tree would cost a run more than all of its config does. `None` leaves
    /// verbs, rarer spellings and mistakes to clap; a test holds the two to the same result.
    pub fn skim(mut words: &[OsString]) -> Option<(Self, &[OsString])> {
        let is_option = |word: &OsString| word.as_bytes().starts_with(b"-");
        let mut flags = Self::default();
        while let Some(word) = words.first().filter(|word| is_option(word)) {
            words = &words[1..];
            let word = word.to_str()?;
            let joined = word.split_once('=').filter(|_| word.starts_with("--"));
            let (name, mut joined) =
                joined.map_or((word, None), |(name, value)| (name, Some(value)));
            let mut value = || {
                let next = || {
                    words
                        .split_off_first()
                        .filter(|word| !is_option(word))?
                        .to_str()
                };
                joined.take().or_else(next).map(str::to_owned)
            };
            match name {
                "--cap" => flags.cap.push(value()?),
                "--image" => flags.image = Some(value()?),
                "-e" => flags.extras.push(value()?),
                "--env" => flags.env.push(value()?.into()),
                "--mount" => flags.mount.push(value()?.into()),
                "-p" => flags.publish.push(value()?),
                "--allow-host" => flags.allow_host.push(value()?),
                "--forward" => flags.forward.push(value()?),
                "--backend" => flags.backend = Some(value()?),
                "--offline" => flags.offline = true,
                "--no-project" => flags.no_project = true,
                "-q" | "--quiet" => (flags.quiet, flags.verbose) = (true, false),
                "-v" | "--verbose" => (flags.quiet, flags.verbose) = (false, true),
                _ => return None,
            }
            if joined.is_some() {
                return None;
            }
        }
        Some((flags, words))
    }

    /// Whether any of these would change a run.
    pub fn shape_a_run(&self) -> bool {
        let Self {
            offline,
            no_project,
            quiet,
            verbose,
            ..
        } = *self;
        *self
            != Self {
                offline,
                no_project,
                quiet,
                verbose,
                ..Self::default()
            }
    }

    /// Puts these over the `options` so far.
    pub fn apply(self, origin: Origin, options: &mut Options) -> Result<()> {
        let bad = |flag| move || format!("cannot use {flag}");
        let grants = &mut options.grants;
        for name in items(&self.cap) {
            grants
                .capabilities
                .push(origin.with(name.parse().context(bad("--cap"))?));
        }
        if let Some(image) = self.image {
            options.image = Some(origin.with(image.parse().context(bad("--image"))?));
        }
        for item in items(&self.extras) {
            if item.starts_with('@') {
                options
                    .package_files
                    .push(origin.with(item.parse().context(bad("-e"))?));
            } else {
                options
                    .compose
                    .push(origin.with(item.parse().context(bad("-e"))?));
            }
        }
        for variable in &self.env {
            let mut parts = variable
                .as_bytes()
                .splitn(2, |&byte| byte == b'=')
                .map(OsStr::from_bytes);
            let Some(name) = parts
                .next()
                .and_then(OsStr::to_str)
                .filter(|name| !name.is_empty())
            else {
                return Err(Error::new("it takes NAME or NAME=VALUE")).context(bad("--env"));
            };
            // The last word on a name wins, whichever form it has.
            grants.pass_env.retain(|earlier| earlier.value != name);
            grants.env.retain(|earlier| earlier.value.0 != name);
            match parts.next() {
                Some(value) => grants.env.push(origin.with((name.into(), value.into()))),
                None => grants.pass_env.push(origin.with(name.to_owned())),
            }
        }
        for mount in &self.mount {
            grants
                .mounts
                .push(origin.with(extra_mount(mount).context(bad("--mount"))?));
        }
        for port in items(&self.publish) {
            grants
                .ports
                .push(origin.with(port.parse().context(bad("-p"))?));
        }
        for service in items(&self.forward) {
            grants
                .forwards
                .push(origin.with(service.parse().context(bad("--forward"))?));
        }
        let hosts = items(&self.allow_host).map(|host| origin.with(host.to_owned()));
        grants.allow_hosts.extend(hosts);
        if let Some(name) = self.backend {
            options.backend = Some(name.parse().context(bad("--backend"))?);
        }
        options.offline |= self.offline;
        options.no_project |= self.no_project;
        if self.quiet {
            ui::set_verbosity(Verbosity::Quiet);
        } else if self.verbose {
            ui::set_verbosity(Verbosity::Verbose);
        }
        Ok(())
    }
}

/// The items of repeated, comma-separated lists.
fn items(lists: &[String]) -> impl Iterator<Item = &str> {
    let items = lists.iter().flat_map(|list| list.split(','));
    items.map(str::trim).filter(|item| !item.is_empty())
}

fn extra_mount(word: &OsStr) -> Result<ExtraMount> {
    let word = word.as_bytes();
    let writable = word.strip_suffix(b":rw");
    let path = writable.or(word.strip_suffix(b":ro")).unwrap_or(word);
    if path.is_empty() {
        return Err(Error::new("the path is empty"));
    }
    Ok(ExtraMount {
        path: Path::new(OsStr::from_bytes(path)).to_owned(),
        writable: writable.is_some(),
    })
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::grammar::{CommandLine, OnlyFlags, Verb};
    use super::*;

    fn words(line: &[&str]) -> Vec<OsString> {
        line.iter().map(OsString::from).collect()
    }

    /// Every spelling of every option, with a value if it takes one.
    fn spellings() -> Vec<Vec<String>> {
        let mut command = OnlyFlags::command();
        command.build();
        let mut all = Vec::new();
        for arg in command.get_arguments() {
            let long = arg.get_long().map(|long| format!("--{long}"));
            for name in long
                .into_iter()
                .chain(arg.get_short().map(|short| format!("-{short}")))
            {
                let value = arg.get_action().takes_values().then(|| "x".to_owned());
                all.push([name].into_iter().chain(value).collect());
            }
        }
        all
    }

    #[test]
    fn no_option_needs_clap() {
        for spelling in spellings() {
            let line: Vec<_> = spelling.iter().map(OsString::from).collect();
            assert!(Flags::skim(&line).is_some(), "{line:?}");
        }
    }

    #[test]
    fn clap_leaves_what_follows_the_tool_alone() {
        let line = ["boks", "-qv", "tool", "--", "--help", "-q", "--cap", "--"];
        assert_eq!(CommandLine::parse_from(line).words, words(&line[2..]));
    }

    fn pieces() -> impl Strategy<Value = Vec<String>> {
        let odd = [
            "tool",
            "",
            "-",
            "--",
            "--help",
            "--cap",
            "--cap=",
            "--env=A=b",
            "-e=x",
            "--offline=x",
            "-qv",
        ];
        let odd = odd.map(|word| vec![word.to_owned()]);
        prop::sample::select([spellings(), odd.to_vec()].concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn skimming_agrees_with_clap(pieces in prop::collection::vec(pieces(), 0..6)) {
            let line: Vec<_> = pieces.concat().iter().map(OsString::from).collect();
            if let Some((flags, rest)) = Flags::skim(&line) {
                let full = CommandLine::try_parse_from([words(&["boks"]), line.clone()].concat()).unwrap();
                prop_assert_eq!((flags, rest, Verb::default()), (full.flags, &*full.words, full.verb));
            }
        }
    }
}
