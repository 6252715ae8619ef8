//! The command line: parsing, one file per verb, and the one place that prints errors.

mod agent;
mod doctor;
mod explain;
mod flags;
mod grammar;
mod install;
mod list;
mod prune;
mod pull;
mod trust;
mod workspace;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use clap::{Args, CommandFactory, Parser};

use crate::config::spec::ToolSpec;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::origin::Origin;
use crate::run::request::{Options, Request};
use crate::run::{self, Exit};
use crate::tools::shims;
use crate::ui;
use crate::workspace::nearest;
use flags::Flags;
use grammar::{CommandLine, OnlyFlags};

const OPTIONS_HELP: &str = "boks --help lists the options";

pub fn main() -> Exit {
    let words: Vec<_> = crate::sys::entry::arguments().collect();
    dispatch(&words).unwrap_or_else(|error| {
        let hints = error.hints().iter().map(|hint| format!("\nhint: {hint}"));
        ui::alert(format_args!("{error}{}", hints.collect::<String>()));
        Exit::Code(error.status() as u8)
    })
}

fn dispatch(argv: &[OsString]) -> Result<Exit> {
    if let Some(name) = argv.first().and_then(|argv0| shims::name_in(argv0)) {
        return run_shim(name, &argv[1..]).map_err(|error| say_where_options_go(error, name));
    }
    if let Some((flags, words)) = argv.get(1..).and_then(Flags::skim) {
        return run_tool(words, options(flags)?).map_err(|error| suggest_verb(error, words));
    }
    match CommandLine::try_parse_from(argv) {
        Ok(line) => perform(line),
        Err(error) if error.use_stderr() => Err(usage_error(&error, OPTIONS_HELP)),
        Err(help) => print(help.to_string()).map(|()| Exit::Code(0)),
    }
}

fn run_tool(words: &[OsString], options: Options) -> Result<Exit> {
    let request = request(words, options)?;
    run::run(&request, &Dirs::from_env()?, &run::work_directory()?)
}

fn run_shim(name: &str, args: &[OsString]) -> Result<Exit> {
    let (dirs, cwd) = (Dirs::from_env()?, run::work_directory()?);
    let request = Request {
        options: Options {
            through_shim: true,
            ..options(Flags::default())?
        },
        tool: shims::spec_of(name, &dirs)?,
        args: args.to_vec(),
    };
    match nearest::intercept(&request, &dirs, &cwd)? {
        Some(exit) => Ok(exit),
        None => run::run(&request, &dirs, &cwd),
    }
}

/// A hint that names an option is of no use as it stands to someone who typed a shim's name.
fn say_where_options_go(error: Error, shim: &str) -> Error {
    let names_option = |hint: &String| hint.contains("--") && !hint.contains("boks -");
    match error.hints().iter().any(names_option) {
        true => error.hint(format!(
            "{shim} is a shim, so options go in front: BOKS_ARGS=\"OPTIONS\" {shim} ..."
        )),
        false => error,
    }
}

/// Other programs spell their verbs as words, which here are the names of tools.
fn suggest_verb(error: Error, words: &[OsString]) -> Error {
    let verbs = grammar::Verb::augment_args(clap::Command::new("boks"));
    let verbs = verbs.get_arguments().filter_map(clap::Arg::get_long);
    let is_typed = |verb: &&str| words.first().is_some_and(|word| word == verb);
    match verbs.chain(["help", "version"]).find(is_typed) {
        Some(verb) => error.hint(format!("boks's own verbs are options: boks --{verb}")),
        None => error,
    }
}

fn perform(
    CommandLine {
        words,
        flags,
        json,
        verb,
    }: CommandLine,
) -> Result<Exit> {
    let tools = |listed: Vec<OsString>| -> Result<Vec<_>> {
        listed.iter().chain(&words).map(|word| tool(word)).collect()
    };
    let some_tools = |listed, verb: &str| match tools(listed)? {
        none if none.is_empty() => Err(Error::new(format!("{verb} needs the name of a tool"))),
        tools => Ok(tools),
    };
    if verb.install.is_some() && flags.shape_a_run() {
        return Err(
            Error::new("cannot install a shim with options: a shim is only a name")
                .hint("give the tool an entry or an alias in boks.toml, and install that"),
        );
    }
    let options = options(flags)?;
    // Completions and the manual are made where packages are built, perhaps with no home.
    let dirs = Dirs::from_env;
    if let Some(listed) = verb.install {
        install::install(&some_tools(listed, "--install")?, &options, &dirs()?)?;
    } else if let Some(listed) = verb.uninstall {
        install::uninstall(&some_tools(listed, "--uninstall")?, &dirs()?)?;
    } else if verb.workspace {
        return workspace::perform(&words, &options, &dirs()?, json);
    } else if verb.trust {
        trust::trust(&dirs()?)?;
    } else if verb.untrust {
        trust::untrust(&dirs()?)?;
    } else if verb.explain {
        explain::explain(&request(&words, options)?, &dirs()?, json)?;
    } else if verb.list {
        list::list(&dirs()?, json)?;
    } else if let Some(listed) = verb.pull {
        pull::pull(&tools(listed)?, &options, &dirs()?)?;
    } else if let Some(listed) = verb.update {
        pull::update(&tools(listed)?, &options, &dirs()?)?;
    } else if verb.clean {
        prune::clean(&dirs()?)?;
    } else if verb.doctor {
        return doctor::doctor(&options, &dirs()?, json);
    } else if let Some(age) = verb.prune {
        prune::prune(age, &dirs()?)?;
    } else if let Some(shell) = verb.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut CommandLine::command(), "boks", &mut script);
        print(script)?;
    } else if verb.man {
        let mut page = Vec::new();
        clap_mangen::Man::new(CommandLine::command()).render(&mut page)?;
        print(page)?;
    } else {
        return run_tool(&words, options);
    }
    Ok(Exit::Code(0))
}

/// `BOKS_ARGS`, and over it the command line's `flags`.
fn options(flags: Flags) -> Result<Options> {
    let mut options = Options::default();
    if let Some(name) = env::var_os("BOKS_BACKEND").filter(|name| !name.is_empty()) {
        options.backend = Some(
            name.to_string_lossy()
                .parse()
                .context(|| "cannot use BOKS_BACKEND")?,
        );
    }
    if let Some(line) = env::var_os("BOKS_ARGS") {
        standing_flags(&line)
            .and_then(|flags| flags.apply(Origin::BoksArgs, &mut options))
            .context(|| "BOKS_ARGS")?;
    }
    flags.apply(Origin::CommandLine, &mut options)?;
    Ok(options)
}

fn standing_flags(line: &OsStr) -> Result<Flags> {
    let words =
        shlex::bytes::split(line.as_bytes()).ok_or_else(|| Error::new("a quote is not closed"))?;
    let words: Vec<_> = words.into_iter().map(OsString::from_vec).collect();
    let only = "it holds options only, not verbs or tools";
    match Flags::skim(&words) {
        Some((flags, [])) => Ok(flags),
        // The word is not shown: it may be the rest of a secret that lost its quotes.
        Some(_) => Err(Error::new("one of its words is not an option").hint(only)),
        None => match OnlyFlags::try_parse_from(words) {
            Ok(parsed) => Ok(parsed.flags),
            Err(error) => Err(usage_error(&error, OPTIONS_HELP).hint(only)),
        },
    }
}

fn request(words: &[OsString], options: Options) -> Result<Request> {
    let Some((first, args)) = words.split_first() else {
        return Err(Error::new("no tool was named")
            .hint("usage: boks [OPTIONS] TOOL [ARGS]...; boks --help says more"));
    };
    Ok(Request {
        tool: tool(first)?,
        args: args.to_vec(),
        options,
    })
}

fn tool(word: &OsStr) -> Result<ToolSpec> {
    let not_text = || {
        Error::new(format!(
            "cannot use `{}` as a tool: it is not UTF-8",
            word.display()
        ))
    };
    word.to_str().ok_or_else(not_text)?.parse()
}

/// clap's complaint and its suggestion, in the form of boks's other errors.
fn usage_error(error: &clap::Error, otherwise: &str) -> Error {
    use clap::error::ContextKind::{SuggestedArg, SuggestedValue};

    let text = error.to_string();
    let complaint = text.trim_start_matches("error: ").split("\n\n").next();
    let usage = Error::new(complaint.unwrap_or_default().trim_end());
    match error.get(SuggestedArg).or(error.get(SuggestedValue)) {
        Some(nearest) => usage.hint(format!("did you mean {nearest}?")),
        None => usage.hint(otherwise),
    }
}

/// Prints `value` as JSON, or as its `text`.
fn show<T: serde::Serialize>(json: bool, value: &T, text: impl Fn(&T) -> String) -> Result<()> {
    print(match json {
        true => serde_json::to_string_pretty(value)? + "\n",
        false => text(value),
    })
}

/// Writes a verb's result to stdout. A reader that has seen enough is no error.
fn print(output: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout();
    match stdout
        .write_all(output.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context(|| "cannot write to stdout"),
    }
}
