//! Going through the stages that the target needs, and no others.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use serde::Serialize;

use super::Request;
use super::destination::Destination;
use super::instruction::Instruction;
use super::recipe::{self, Line, Recipe};
use super::source::Source;
use super::state::{Arguments, Snapshot, State};
use super::syntax::Statement;
use super::words::Scope;
use crate::build::stage::ROOT;
use crate::build::{Builder, Product, Stage, hash};
use crate::config::images::Settings;
use crate::error::{Context, Error, Result};
use crate::image::limits::Budget;
use crate::image::{self, Config, Platform, Reference, Tree};
use crate::store::{Key, Kind, Lease};
use crate::ui;

/// How much of an instruction a message shows.
const SHOWN: usize = 72;

pub struct Build<'a> {
    pub builder: &'a Builder<'a>,
    pub images: &'a Settings,
    pub request: &'a Request<'a>,
    recipe: &'a Recipe,
    arguments: Arguments<'a>,
    context: OnceCell<Rc<Source>>,
    /// One for each section of the recipe.
    finished: Vec<OnceCell<State>>,
    leases: RefCell<BTreeMap<Key, Lease>>,
}

/// One instruction, with all that comes before it done.
pub struct Task<'a> {
    pub build: &'a Build<'a>,
    pub state: &'a State,
    pub scope: Scope<'a>,
    statement: &'a Statement,
    section: usize,
}

pub fn build(
    builder: &Builder,
    images: &Settings,
    request: &Request,
    recipe: &Recipe,
) -> Result<(Stage, Config)> {
    let target = recipe.target(request.target)?;
    let name = recipe.sections[target].start.asks.name.as_deref();
    let mut arguments = Arguments::new(request.args, name);
    for Line { statement, asks } in &recipe.preamble {
        let declared = arguments.declare_global(asks, statement.escape);
        declared.context(|| statement.place())?;
    }
    let build = Build {
        builder,
        images,
        request,
        recipe,
        arguments,
        context: OnceCell::new(),
        finished: vec![OnceCell::new(); recipe.sections.len()],
        leases: RefCell::default(),
    };
    let state = build.finish(target)?;
    let mut stage = state.stage();
    // The store keeps what an entry in use is built on.
    stage
        .leases
        .extend(build.leases.borrow_mut().remove(state.files.key()));
    Ok((stage, state.config.clone()))
}

impl Build<'_> {
    fn finish(&self, section: usize) -> Result<&State> {
        if let Some(state) = self.finished[section].get() {
            return Ok(state);
        }
        let text = &self.recipe.sections[section];
        let from = &text.start.statement;
        let mut state = self.start(section)?;
        state.has_own_cmd = false;
        let triggers = recipe::triggers(&std::mem::take(&mut state.config.on_build), from.line);
        for line in &triggers.context(|| from.place())? {
            let place = format!("{}: ONBUILD {}", from.place(), summary(&line.statement));
            self.carry_out(section, line, &mut state, &place)?;
        }
        for line in &text.lines {
            self.carry_out(section, line, &mut state, &line.statement.place())?;
        }
        Ok(self.finished[section].get_or_init(|| state))
    }

    fn start(&self, section: usize) -> Result<State> {
        let Line { statement, asks } = &self.recipe.sections[section].start;
        let scope = self.arguments.global_scope(statement.escape);
        let name = check_platform(asks.platform.as_deref(), &scope)
            .and_then(|()| scope.filled(&asks.image, "the image's name"))
            .context(|| statement.place())?;
        match self
            .recipe
            .named(&name)
            .filter(|&earlier| earlier < section)
        {
            Some(earlier) => self.finish(earlier).cloned(),
            None => self.image(&name).context(|| statement.place()),
        }
    }

    fn image(&self, name: &str) -> Result<State> {
        if name == "scratch" {
            let make =
                |entry: &Path| Ok(Tree::create(&entry.join(ROOT), &Budget::new(0))?.finish()?);
            let files = self.obtain(None, &name, "FROM scratch", make)?;
            return Ok(State::new(files, Config::default()));
        }
        let reference = name.parse()?;
        if let Reference::Local(_) = reference {
            let cause = format!("{name} is an image on this machine, outside the context");
            return Err(Error::new(cause).hint("push it to a registry"));
        }
        let image = image::get(&self.builder.store, &reference, self.images)?;
        let files = Snapshot {
            root: image.root.clone(),
            name: image.digest.to_string(),
            parts: vec![image.key()],
        };
        let state = State::new(files, image.config.clone());
        self.leases
            .borrow_mut()
            .insert(image.key(), image.into_lease());
        Ok(state)
    }

    fn carry_out(
        &self,
        section: usize,
        Line { statement, asks }: &Line<Instruction>,
        state: &mut State,
        place: &str,
    ) -> Result<()> {
        if let Instruction::Set(setting) = asks {
            return state
                .set(setting, &self.arguments, statement.escape)
                .context(|| place);
        }
        let task = Task {
            build: self,
            state,
            scope: state.scope(&self.arguments, statement.escape),
            statement,
            section,
        };
        // Here, so that their errors name their own lines alone.
        for origin in asks.origins() {
            if let Some(earlier) = task.earlier_stage(origin).context(|| place)? {
                self.finish(earlier)?;
            }
        }
        let mut working_dir = state.config.working_dir.clone();
        let files = match asks {
            Instruction::Run(run) => task.run(run),
            Instruction::Copy(transfer) => task.copy(transfer, false),
            Instruction::Add(transfer) => task.copy(transfer, true),
            Instruction::Workdir(word) => task.scope.filled(word, "the folder").and_then(|path| {
                let path = state.absolute(&path);
                working_dir = Some(path.display().to_string());
                task.with_folder(&path)
            }),
            Instruction::Set(_) => unreachable!("that was dealt with above"),
        };
        state.files = files.context(|| place)?;
        state.config.working_dir = working_dir;
        Ok(())
    }

    /// `make` leaves a root in the entry that it is given. `inputs` are all else that decides it.
    fn obtain(
        &self,
        on: Option<&Snapshot>,
        inputs: &impl Serialize,
        description: &str,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Snapshot> {
        let product = Product {
            kind: Kind::Step,
            name: format!("boks-step-{}", hash(&(on.map(|on| &on.name), inputs))),
            parents: on.map(Snapshot::key).into_iter().cloned().collect(),
        };
        let built = self.builder.obtain(&product, description, None, make)?;
        let earlier = on.iter().flat_map(|on| &on.parts);
        let parts = earlier.chain([&built.key]).cloned().collect();
        self.leases.borrow_mut().insert(built.key, built.lease);
        Ok(Snapshot {
            root: built.path.join(ROOT),
            name: built.name,
            parts,
        })
    }
}

impl Task<'_> {
    /// The files that this instruction gives, from the store if it has been carried out before.
    pub fn step(
        &self,
        on: &Snapshot,
        inputs: &impl Serialize,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Snapshot> {
        let (statement, summary) = (self.statement, summary(self.statement));
        let inputs = (&statement.keyword, inputs);
        self.build.obtain(Some(on), &inputs, &summary, |entry| {
            let file = self.build.request.file.file_name().unwrap_or_default();
            ui::notice(format_args!(
                "{}:{}: {summary}",
                file.display(),
                statement.line
            ));
            make(entry)
        })
    }

    /// The stage's files, with a folder at `path`.
    pub fn with_folder(&self, path: &Path) -> Result<Snapshot> {
        let files = &self.state.files;
        if Destination::new(&files.root).has_folder(path) {
            return Ok(files.clone());
        }
        let inputs = ("folder", path);
        self.build.obtain(
            Some(files),
            &inputs,
            &format!("WORKDIR {}", path.display()),
            |entry| Destination::on(files, entry)?.folder(path).map(drop),
        )
    }

    /// `None` if `word` names an image.
    fn earlier_stage(&self, word: &str) -> Result<Option<usize>> {
        let name = self.scope.filled(word, "the stage's name")?;
        match name.parse().ok().or_else(|| self.build.recipe.named(&name)) {
            Some(section) if section >= self.section => Err(Error::new(format!(
                "stage {name} does not come before this one"
            ))),
            section => Ok(section),
        }
    }

    /// The stage or image that `from` names, or else the context.
    pub fn source(&self, from: Option<&str>) -> Result<Rc<Source>> {
        let build = self.build;
        let Some(word) = from else {
            if let Some(context) = build.context.get() {
                return Ok(context.clone());
            }
            let context = Source::context(build.request, build.builder)?;
            return Ok(build.context.get_or_init(|| Rc::new(context)).clone());
        };
        let name = self.scope.word(word)?;
        let files = match self.earlier_stage(word)? {
            Some(section) => build.finish(section)?.files.clone(),
            None => build.image(&name)?.files,
        };
        Source::image(&files, &name).map(Rc::new)
    }

    pub fn need_network(&self) -> Result<()> {
        if self.build.images.offline {
            return Err(Error::new("that needs the network, and boks is offline")
                .hint("build it once without --offline"));
        }
        Ok(())
    }
}

fn check_platform(word: Option<&str>, scope: &Scope) -> Result<()> {
    let (asked, host) = (scope.word(word.unwrap_or_default())?, Platform::host());
    let own = format!("{}/{}", host.os, host.architecture);
    let others = [
        format!("{}/{}", host.os, std::env::consts::ARCH),
        host.os,
        host.architecture,
    ];
    if asked.is_empty() || Path::new(&asked).starts_with(&own) || others.contains(&asked) {
        return Ok(());
    }
    let cause = format!("--platform={asked} is not supported: this machine runs {own}");
    Err(Error::new(cause).hint("leave the flag out"))
}

/// As it is written, so with no variable's value.
fn summary(statement: &Statement) -> String {
    let words = statement.rest.split_whitespace().take(SHOWN);
    let text = words.fold(statement.keyword.clone(), |text, word| text + " " + word);
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
