//! A whole Dockerfile, in stages. Every line is checked before any is carried out.

use super::instruction::{Instruction, Setting, Start};
use super::syntax::{self, Statement};
use crate::error::{Context, Error, Result};

const MOST_INSTRUCTIONS: usize = 1000;

#[derive(Debug, Default)]
pub struct Recipe {
    /// The ARGs before the first FROM.
    pub preamble: Vec<Line<Setting>>,
    /// Never empty.
    pub sections: Vec<Section>,
}

/// The text of one stage.
#[derive(Debug)]
pub struct Section {
    pub start: Line<Start>,
    pub lines: Vec<Line<Instruction>>,
}

#[derive(Debug)]
pub struct Line<T> {
    pub statement: Statement,
    pub asks: T,
}

impl Recipe {
    pub fn parse(text: &str) -> Result<Self> {
        let mut recipe = Self::default();
        for statement in statements(text)? {
            let place = statement.place();
            recipe.add(statement).context(|| place)?;
        }
        if recipe.sections.is_empty() {
            return Err(Error::new("it has no FROM"));
        }
        Ok(recipe)
    }

    fn add(&mut self, statement: Statement) -> Result<()> {
        if statement.keyword == "FROM" {
            let asks = Start::parse(&statement)?;
            if let Some(name) = &asks.name
                && self.named(name).is_some()
            {
                return Err(Error::new(format!("there is a stage {name} already")));
            }
            let (start, lines) = (Line { statement, asks }, Vec::new());
            self.sections.push(Section { start, lines });
            return Ok(());
        }
        match (self.sections.last_mut(), Instruction::parse(&statement)?) {
            (Some(section), asks) => section.lines.push(Line { statement, asks }),
            (None, Instruction::Set(asks @ Setting::Arg(_))) => {
                self.preamble.push(Line { statement, asks });
            }
            (None, _) => return Err(Error::new("only ARG may come before the first FROM")),
        }
        Ok(())
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        let name = Some(name.to_lowercase());
        let mut sections = self.sections.iter();
        sections.position(|section| section.start.asks.name == name)
    }

    /// The stage to build.
    pub fn target(&self, name: Option<&str>) -> Result<usize> {
        let Some(name) = name else {
            return Ok(self.sections.len() - 1);
        };
        self.named(name).ok_or_else(|| {
            let names = self.sections.iter();
            let names: Vec<_> = names.flat_map(|s| s.start.asks.name.as_deref()).collect();
            Error::new(format!("it has no stage {name:?}")).hint(match &names[..] {
                [] => "name one with FROM IMAGE AS NAME".into(),
                names => format!("its stages are {}", names.join(", ")),
            })
        })
    }
}

/// An image's ONBUILD instructions, as if they were on the line of its FROM.
pub fn triggers(texts: &[String], line: usize) -> Result<Vec<Line<Instruction>>> {
    let parse = |statement| {
        let statement = Statement { line, ..statement };
        let asks = Instruction::parse(&statement)?;
        Ok(Line { statement, asks })
    };
    let lines = statements(&texts.join("\n")).and_then(|all| all.into_iter().map(parse).collect());
    lines.context(|| "in the image's ONBUILD instructions")
}

fn statements(text: &str) -> Result<Vec<Statement>> {
    let statements = syntax::statements(text)?;
    match statements.get(MOST_INSTRUCTIONS).map(Statement::place) {
        Some(place) => Err(Error::new(format!(
            "{place}: that is past the limit of {MOST_INSTRUCTIONS} instructions"
        ))),
        None => Ok(statements),
    }
}
