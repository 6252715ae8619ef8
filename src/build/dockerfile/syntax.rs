//! A Dockerfile's text as statements: directives, comments, continued lines and here-documents.

use std::iter::Peekable;

use super::words;
use crate::error::{Context, Error, Result};

/// The values of `# syntax=` that mean the language of this module, less any tag.
const FRONTENDS: [&str; 2] = ["docker/dockerfile", "docker/dockerfile-upstream"];

/// One instruction, whatever lines it takes up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub line: usize,
    /// In upper case.
    pub keyword: String,
    pub rest: String,
    pub documents: Vec<Document>,
    pub escape: char,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// The word that ends it.
    pub name: String,
    pub text: String,
    /// Quotes around the name turn variables off.
    pub expands: bool,
}

/// With their numbers. Text that only looks like lines is refused.
pub fn lines(text: &str) -> Result<impl Iterator<Item = (usize, &str)>> {
    if let Some(offset) = text.find('\0') {
        let line = crate::config::file::line_at(text.as_bytes(), offset);
        let cause = format!("line {line}: it has a NUL character");
        return Err(Error::new(cause).hint("save the file as UTF-8"));
    }
    if text.contains('\r') && !text.contains('\n') {
        return Err(Error::new("its lines end in CR alone").hint("save the file with LF or CRLF"));
    }
    Ok((1..).zip(text.lines()))
}

pub fn statements(text: &str) -> Result<Vec<Statement>> {
    let mut lines = lines(text)?.peekable();
    let escape = directives(&mut lines)?;
    let mut statements = Vec::new();
    while let Some((line, first)) = lines.find(|(_, text)| is_code(text)) {
        let mut following = lines.by_ref().map(|(_, text)| text);
        let joined = join(first, &mut following, escape);
        let (keyword, rest) = first_word(&joined);
        let (keyword, rest) = (keyword.to_ascii_uppercase(), rest.to_owned());
        let documents = markers(&keyword, &rest, escape).into_iter();
        let documents = documents.map(|marker| document(&marker, &mut following));
        let documents = documents.collect::<Result<_>>();
        statements.push(Statement {
            line,
            keyword,
            rest,
            documents: documents.context(|| format!("line {line}"))?,
            escape,
        });
    }
    Ok(statements)
}

/// The first word and what follows it, both trimmed.
pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

/// Reads the `# name=value` lines at the very top, and gives the escape character.
fn directives<'a>(lines: &mut Peekable<impl Iterator<Item = (usize, &'a str)>>) -> Result<char> {
    let mut escape = '\\';
    while let Some((line, text)) = lines.peek()
        && let Some(comment) = text.trim_start().strip_prefix('#')
        && let Some((name, value)) = comment.split_once('=')
    {
        let wrong = |cause: &str| Err(Error::new(format!("line {line}: {cause}")));
        match (&*name.trim().to_ascii_lowercase(), value.trim()) {
            ("escape", "\\") => escape = '\\',
            ("escape", "`") => escape = '`',
            ("escape", _) => return wrong("the escape character has to be \\ or `"),
            ("syntax", image) if !is_standard(image) => {
                return wrong("only the syntax docker/dockerfile is supported");
            }
            ("syntax" | "check", _) => {}
            _ => break,
        }
        lines.next();
    }
    Ok(escape)
}

/// From whichever registry or mirror.
fn is_standard(image: &str) -> bool {
    let image = image.split('@').next().unwrap_or(image);
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let name = std::path::Path::new(tagged.map_or(image, |(name, _)| name));
    FRONTENDS.iter().any(|known| name.ends_with(known))
}

fn is_code(line: &str) -> bool {
    !matches!(line.trim_start().chars().next(), None | Some('#'))
}

/// Comments and empty lines do not end a continued instruction.
fn join<'a>(first: &'a str, following: &mut impl Iterator<Item = &'a str>, escape: char) -> String {
    let (mut joined, mut next) = (String::new(), Some(first));
    while let Some(line) = next {
        let continued = line.trim_end_matches([' ', '\t']).strip_suffix(escape);
        let continued = continued.filter(|start| !start.ends_with(escape));
        joined += continued.unwrap_or(line);
        next = continued.and_then(|_| following.find(|line| is_code(line)));
    }
    joined
}

/// What follows `<<` in a word that starts a here-document.
pub fn marker(word: &str) -> Option<&str> {
    let word = word.trim_start_matches(|c: char| c.is_ascii_digit());
    word.strip_prefix("<<").filter(|rest| !rest.contains('<'))
}

fn markers(keyword: &str, rest: &str, escape: char) -> Vec<String> {
    let keyword = match keyword {
        "ONBUILD" => &first_word(rest).0.to_ascii_uppercase(),
        keyword => keyword,
    };
    if !matches!(keyword, "RUN" | "COPY" | "ADD") {
        return Vec::new();
    }
    let (mut words, mut markers) = (words::split(rest, escape), Vec::new());
    let mut in_arithmetic = false;
    while let Some(word) = words.next() {
        match marker(word).filter(|_| !in_arithmetic) {
            Some(dash @ ("" | "-")) if keyword == "RUN" => {
                markers.extend(words.next().map(|name| format!("{dash}{name}")));
            }
            Some("" | "-") | None => {}
            Some(marker) => markers.push(marker.into()),
        }
        in_arithmetic = (in_arithmetic || word.contains("((")) && !word.contains("))");
    }
    markers
}

fn document<'a>(marker: &str, lines: &mut impl Iterator<Item = &'a str>) -> Result<Document> {
    let (quoted, indents) = match marker.strip_prefix('-') {
        Some(quoted) => (quoted, &['\t'][..]),
        None => (marker, &[][..]),
    };
    let name = quoted.replace(['"', '\'', '\\'], "");
    let mut text = String::new();
    for line in lines.map(|line| line.trim_start_matches(indents)) {
        if line == name {
            let expands = name == quoted;
            return Ok(Document {
                name,
                text,
                expands,
            });
        }
        text.extend([line, "\n"]);
    }
    let cause = format!("the here-document {name:?} does not end");
    Err(Error::new(cause).hint("end it with a line that has that word alone"))
}

impl Statement {
    pub fn place(&self) -> String {
        format!("line {}", self.line)
    }

    /// `start`, then the here-documents as a shell would read them.
    pub fn with_documents(&self, start: &str) -> String {
        let ending = |document: &Document| format!("\n{}{}", document.text, document.name);
        start.to_owned() + &self.documents.iter().map(ending).collect::<String>()
    }
}
