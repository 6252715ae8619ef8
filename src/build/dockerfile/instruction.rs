//! What each statement asks for. Variables are filled in later, when their values are known.

use super::syntax::{self, Document, Statement, first_word};
use super::words;
use crate::error::{Context, Error, Result};

const KEYWORDS: &str = "ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL MAINTAINER \
                        ONBUILD RUN SHELL STOPSIGNAL USER VOLUME WORKDIR";

#[derive(Debug, PartialEq, Eq)]
pub enum Instruction {
    Run(Run),
    Copy(Transfer),
    Add(Transfer),
    Workdir(String),
    Set(Setting),
}

/// The instructions that change no file.
#[derive(Debug, PartialEq, Eq)]
pub enum Setting {
    Arg(Vec<(String, Option<String>)>),
    Env(Vec<(String, String)>),
    Label(Vec<(String, String)>),
    User(String),
    Shell(Vec<String>),
    Entrypoint(Command),
    Cmd(Command),
    Expose(Vec<String>),
    Volume(Vec<String>),
    StopSignal(String),
    OnBuild(String),
    /// HEALTHCHECK and MAINTAINER, which nothing in boks reads.
    Nothing,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Start {
    pub image: String,
    /// In lower case.
    pub name: Option<String>,
    pub platform: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    Exec(Vec<String>),
    Shell(String),
    /// A here-document that starts with `#!`.
    Script(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Run {
    pub command: Command,
    pub mounts: Vec<Mount>,
    pub network: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Mount {
    pub kind: MountKind,
    pub target: String,
    pub writable: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum MountKind {
    Bind {
        from: Option<String>,
        source: String,
    },
    Cache {
        id: Option<String>,
    },
    Tmpfs,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Transfer {
    pub sources: Vec<Operand>,
    pub destination: String,
    pub from: Option<String>,
    pub chmod: Option<String>,
    pub chown: Option<String>,
    pub checksum: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Operand {
    Word(String),
    Document(Document),
}

impl Start {
    pub fn parse(statement: &Statement) -> Result<Self> {
        let (flags, rest) = Options::flags(statement, &["platform"])?;
        let (image, name) = match words::split(rest, statement.escape).collect::<Vec<_>>()[..] {
            [image] => (image, None),
            [image, word, name] if word.eq_ignore_ascii_case("as") => (image, Some(name)),
            _ => return Err(Error::new("write FROM IMAGE or FROM IMAGE AS NAME")),
        };
        if name.is_some_and(|name| !name.starts_with(|c: char| c.is_ascii_alphabetic())) {
            return Err(Error::new("a stage's name has to start with a letter"));
        }
        Ok(Self {
            image: image.into(),
            name: name.map(str::to_lowercase),
            platform: flags.value("platform")?,
        })
    }
}

impl Instruction {
    pub fn parse(statement: &Statement) -> Result<Self> {
        let (keyword, rest) = (&*statement.keyword, &statement.rest);
        let words = || split(rest, statement.escape);
        if !KEYWORDS.split(' ').any(|known| known == keyword) {
            return Err(unknown(keyword));
        }
        if rest.is_empty() {
            return Err(Error::new(format!("{keyword} needs an argument")));
        }
        Ok(Self::Set(match keyword {
            "RUN" => return run(statement).map(Self::Run),
            "COPY" => return transfer(statement, "from").map(Self::Copy),
            "ADD" => return transfer(statement, "checksum").map(Self::Add),
            "WORKDIR" => return Ok(Self::Workdir(rest.clone())),
            "ARG" => Setting::Arg(words().iter().map(|word| assignment(word)).collect()),
            "ENV" => Setting::Env(pairs(statement)?),
            "LABEL" => Setting::Label(pairs(statement)?),
            "USER" => Setting::User(rest.clone()),
            "SHELL" => match json(rest) {
                Some(shell) if !shell.is_empty() => Setting::Shell(shell),
                _ => {
                    return Err(Error::new(
                        r#"SHELL takes a list, as in ["/bin/bash", "-c"]"#,
                    ));
                }
            },
            "ENTRYPOINT" => Setting::Entrypoint(command(rest)),
            "CMD" => Setting::Cmd(command(rest)),
            "EXPOSE" => Setting::Expose(words()),
            "VOLUME" => Setting::Volume(json(rest).unwrap_or_else(words)),
            "STOPSIGNAL" => Setting::StopSignal(rest.clone()),
            "ONBUILD" => trigger(statement)?,
            "HEALTHCHECK" => health_check(statement)?,
            "MAINTAINER" => Setting::Nothing,
            _ => return Err(Error::new(format!("{keyword} is not allowed here"))),
        }))
    }

    /// The stages or images that it reads.
    pub fn origins(&self) -> Vec<&String> {
        match self {
            Self::Copy(transfer) => transfer.from.iter().collect(),
            Self::Run(run) => (run.mounts.iter())
                .filter_map(|mount| match &mount.kind {
                    MountKind::Bind { from, .. } => from.as_ref(),
                    _ => None,
                })
                .collect(),
            _ => Vec::new(),
        }
    }
}

fn unknown(keyword: &str) -> Error {
    let error = Error::new(format!("{keyword:.40} is not an instruction"));
    let is_close = |known: &&str| keyword.len() < 20 && strsim::osa_distance(known, keyword) == 1;
    match KEYWORDS.split(' ').find(is_close) {
        Some(known) => error.hint(format_args!("did you mean {known}?")),
        None => error.hint("to continue an instruction, end the line before with \\"),
    }
}

fn split(text: &str, escape: char) -> Vec<String> {
    words::split(text, escape).map(String::from).collect()
}

fn json(text: &str) -> Option<Vec<String>> {
    serde_json::from_str(text).ok()
}

fn command(text: &str) -> Command {
    json(text).map_or_else(|| Command::Shell(text.into()), Command::Exec)
}

fn assignment(word: &str) -> (String, Option<String>) {
    match word.split_once('=') {
        Some((name, value)) => (name.into(), Some(value.into())),
        None => (word.into(), None),
    }
}

/// `NAME=VALUE...`, or the older `NAME VALUE`.
fn pairs(statement: &Statement) -> Result<Vec<(String, String)>> {
    let words = split(&statement.rest, statement.escape);
    if let [name, _, ..] = &words[..]
        && !name.contains('=')
    {
        let value = statement.rest[name.len()..].trim_start();
        return Ok(vec![(name.clone(), value.into())]);
    }
    let pair = |word: &String| match assignment(word) {
        (name, Some(value)) => Ok((name, value)),
        _ => Err(Error::new(format!("{word:.40} is not NAME=VALUE"))
            .hint("put quotes around a value that has spaces")),
    };
    words.iter().map(pair).collect()
}

fn run(statement: &Statement) -> Result<Run> {
    let (flags, rest) = Options::flags(statement, &["mount", "network"])?;
    let is_alone = syntax::marker(rest).is_some() && words::split(rest, '\\').nth(1).is_none();
    let command = match &statement.documents[..] {
        [] => command(rest),
        [only] if is_alone && only.text.starts_with("#!") => Command::Script(only.text.clone()),
        [only] if is_alone => Command::Shell(only.text.clone()),
        _ => Command::Shell(statement.with_documents(rest)),
    };
    if rest.is_empty() || command == Command::Exec(Vec::new()) {
        return Err(Error::new("RUN needs a command"));
    }
    let network = match flags.value("network")?.as_deref() {
        None | Some("default" | "host") => true,
        Some("none") => false,
        Some(other) => return Err(unsupported(format_args!("--network={other}"))),
    };
    let mounts = flags.0.iter().filter(|(name, _)| name == "mount");
    let mounts = mounts.map(|(_, value)| mount(value.as_deref().unwrap_or_default()));
    Ok(Run {
        command,
        mounts: mounts.collect::<Result<_>>()?,
        network,
    })
}

fn mount(text: &str) -> Result<Mount> {
    let unquoted = text
        .strip_prefix('"')
        .and_then(|text| text.strip_suffix('"'));
    let mut options = Options(
        unquoted
            .unwrap_or(text)
            .split(',')
            .map(assignment)
            .collect(),
    );
    for (name, _) in &mut options.0 {
        *name = match &*name.to_ascii_lowercase() {
            "dst" | "destination" => "target",
            "src" => "source",
            "readonly" => "ro",
            "readwrite" => "rw",
            other => other,
        }
        .into();
    }
    let name = options.value("type")?.unwrap_or("bind".into());
    let (kind, own): (_, &[&str]) = match &*name {
        "bind" => {
            let source = options.value("source")?.unwrap_or(".".into());
            let from = options.value("from")?;
            (MountKind::Bind { from, source }, &["from", "source"])
        }
        "cache" => {
            let id = options.value("id")?;
            let own = &["id", "sharing", "mode", "uid", "gid"];
            (MountKind::Cache { id }, own)
        }
        "tmpfs" => (MountKind::Tmpfs, &[]),
        _ => return Err(unsupported(format_args!("--mount=type={name}"))),
    };
    let access: &[_] = if name == "tmpfs" { &[] } else { &["ro", "rw"] };
    if let Some(other) = options.other_than(&[&["type", "target"], access, own].concat()) {
        return Err(unsupported(format_args!("{other:?} in a {name} mount")));
    }
    let target = options.value("target")?;
    let writable = options
        .switch("rw")?
        .or(options.switch("ro")?.map(|ro| !ro));
    Ok(Mount {
        target: target.ok_or_else(|| Error::new("--mount needs a target"))?,
        writable: writable.unwrap_or(name != "bind"),
        kind,
    })
}

fn transfer(statement: &Statement, own_flag: &str) -> Result<Transfer> {
    let (flags, rest) = Options::flags(statement, &["chmod", "chown", "link", own_flag])?;
    let mut words = json(rest).unwrap_or_else(|| split(rest, statement.escape));
    let is_document = |word: &str| syntax::marker(word).is_some();
    let destination = words
        .pop()
        .filter(|last| !words.is_empty() && !is_document(last));
    let Some(destination) = destination else {
        let cause = format!("{} needs a source and a destination", statement.keyword);
        return Err(Error::new(cause));
    };
    let mut documents = statement.documents.iter().cloned();
    let operand = |word: String| {
        let document = is_document(&word).then(|| documents.next()).flatten();
        document.map_or(Operand::Word(word), Operand::Document)
    };
    Ok(Transfer {
        sources: words.into_iter().map(operand).collect(),
        destination,
        from: flags.value("from")?,
        chmod: flags.value("chmod")?,
        chown: flags.value("chown")?,
        checksum: flags.value("checksum")?,
    })
}

fn trigger(statement: &Statement) -> Result<Setting> {
    let (keyword, rest) = first_word(&statement.rest);
    let inner = Statement {
        keyword: keyword.to_ascii_uppercase(),
        rest: rest.into(),
        ..statement.clone()
    };
    if ["ONBUILD", "FROM", "MAINTAINER"].contains(&&*inner.keyword) {
        return Err(Error::new(format!("{keyword} cannot follow ONBUILD")));
    }
    Instruction::parse(&inner)?;
    Ok(Setting::OnBuild(statement.with_documents(&statement.rest)))
}

fn health_check(statement: &Statement) -> Result<Setting> {
    let known = [
        "interval",
        "timeout",
        "start-period",
        "start-interval",
        "retries",
    ];
    let (kind, command) = first_word(Options::flags(statement, &known)?.1);
    match (&*kind.to_ascii_uppercase(), command.is_empty()) {
        ("NONE", true) | ("CMD", false) => Ok(Setting::Nothing),
        _ => Err(Error::new("HEALTHCHECK takes CMD and a command, or NONE")),
    }
}

fn unsupported(what: std::fmt::Arguments) -> Error {
    Error::new(format!("{what} is not supported"))
}

/// An instruction's flags, or a mount's fields.
struct Options(Vec<(String, Option<String>)>);

impl Options {
    /// The flags, and what follows them.
    fn flags<'a>(statement: &'a Statement, known: &[&str]) -> Result<(Self, &'a str)> {
        let (mut flags, mut rest) = (Self(Vec::new()), &*statement.rest);
        while let Some(word) = words::split(rest, statement.escape).next()
            && let Some(flag) = word.strip_prefix("--")
        {
            rest = rest[word.len()..].trim_start();
            if flag.is_empty() {
                break;
            }
            flags.0.push(assignment(flag));
        }
        match flags.other_than(known) {
            Some(other) => Err(unsupported(format_args!("{} --{other}", statement.keyword))),
            None => Ok((flags, rest)),
        }
    }

    fn other_than(&self, known: &[&str]) -> Option<&str> {
        let mut names = self.0.iter().map(|(name, _)| name.as_str());
        names.find(|name| !known.contains(name))
    }

    fn find(&self, name: &str) -> Result<Option<&Option<String>>> {
        let mut given = self.0.iter().filter(|(given, _)| given == name);
        match (given.next(), given.next()) {
            (first, None) => Ok(first.map(|(_, value)| value)),
            _ => Err(Error::new(format!("{name} is given twice"))),
        }
    }

    fn value(&self, name: &str) -> Result<Option<String>> {
        match self.find(name)? {
            Some(None) => Err(Error::new(format!("{name} needs a value, after a ="))),
            given => Ok(given.cloned().flatten()),
        }
    }

    fn switch(&self, name: &str) -> Result<Option<bool>> {
        let parse = |value: &Option<String>| value.as_deref().map_or(Ok(true), str::parse);
        let given = self.find(name)?.map(parse).transpose();
        given.context(|| format!("cannot read {name}"))
    }
}
