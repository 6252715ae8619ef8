//! Quotes, escapes and variables in an instruction's words.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use super::trim;
use crate::error::{Error, Result};

/// How much the variables of one build may add up to, since each line can double a value.
const MOST_BYTES: usize = 16 << 20;
const DEEPEST: usize = 32;

/// Splits at the white space that is outside quotes. The words keep their quotes and escapes.
pub fn split(mut text: &str, escape: char) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let (mut quote, mut is_escaped) = (None, false);
        let end = text.find(|c: char| {
            match (quote, c) {
                _ if is_escaped => is_escaped = false,
                (None | Some('"'), _) if c == escape => is_escaped = true,
                (None, '"' | '\'') => quote = Some(c),
                (None, _) => return c.is_whitespace(),
                (Some(open), _) if c == open => quote = None,
                _ => {}
            }
            false
        });
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        text = rest;
        (!word.is_empty()).then_some(word)
    })
}

pub struct Scope<'a> {
    pub variables: BTreeMap<&'a str, &'a str>,
    pub escape: char,
    /// What has been used of `MOST_BYTES`.
    pub spent: &'a Cell<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Word,
    /// Its escapes stay, to be read with the wildcards.
    Pattern,
    DoubleQuotes,
    Document,
}

type Input<'a> = Peekable<Chars<'a>>;

impl Scope<'_> {
    /// Removes quotes and fills in variables. Their values are not read again.
    pub fn word(&self, text: &str) -> Result<String> {
        let input = &mut text.chars().peekable();
        Ok(self.until(&[], Within::Word, input, 0)?.0)
    }

    /// A word that must not come out empty. `what` it is goes in the message.
    pub fn filled(&self, text: &str, what: &str) -> Result<String> {
        match self.word(text)? {
            word if !word.is_empty() => Ok(word),
            _ if text.contains('$') => Err(Error::new(format!("{what}, {text}, is empty"))
                .hint("give the variable a value, with an ARG that is in force here")),
            _ => Err(Error::new(format!("{what} is empty"))),
        }
    }

    /// For a here-document, where quotes are text.
    pub fn document(&self, text: &str) -> Result<String> {
        let input = &mut text.chars().peekable();
        Ok(self.until(&[], Within::Document, input, 0)?.0)
    }

    /// Reads through one of `ends`, or to the end if there are none, and says which it was.
    fn until(
        &self,
        ends: &[char],
        within: Within,
        input: &mut Input,
        depth: usize,
    ) -> Result<(String, Option<char>)> {
        if depth > DEEPEST {
            let cause = format!("variables nest past the limit of {DEEPEST}");
            return Err(Error::new(cause));
        }
        let unclosed = |end: char| Error::new(format!("a closing {end} is missing"));
        let is_bare = matches!(within, Within::Word | Within::Pattern);
        let mut text = String::new();
        while let Some(c) = input.next() {
            match c {
                _ if ends.contains(&c) => return Ok((text, Some(c))),
                '$' => text += &self.variable(input, depth + 1)?,
                '"' if is_bare => {
                    text += &self.until(&['"'], Within::DoubleQuotes, input, depth)?.0;
                }
                '\'' if is_bare => {
                    text.extend(std::iter::from_fn(|| input.next_if(|&c| c != '\'')));
                    input.next().ok_or_else(|| unclosed('\''))?;
                }
                _ if c != self.escape => text.push(c),
                _ if within == Within::Word => text.extend(input.next()),
                _ if within == Within::Pattern => {
                    text.extend(['\\'].into_iter().chain(input.next()))
                }
                _ => {
                    let is_special = |next: &char| ['$', c].contains(next) || ends.contains(next);
                    text.push(input.next_if(is_special).unwrap_or(c));
                }
            }
        }
        ends.first()
            .map_or(Ok((text, None)), |&end| Err(unclosed(end)))
    }

    /// What follows a `$`.
    fn variable(&self, input: &mut Input, depth: usize) -> Result<String> {
        let has_braces = input.next_if_eq(&'{').is_some();
        let name = name(input);
        let value = self.variables.get(&*name).copied();
        let text = match (has_braces, name.is_empty()) {
            (false, true) => return Ok("$".into()),
            (false, false) => value.unwrap_or_default().into(),
            (true, true) => return Err(Error::new("${ has to be followed by a variable's name")),
            (true, false) => self.modify(&name, value, input, depth)?,
        };
        self.spend(text.len()).map(|()| text)
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.spent.set(self.spent.get() + bytes);
        if self.spent.get() > MOST_BYTES {
            let cause = format!(
                "variables add up past the limit of {} MiB",
                MOST_BYTES >> 20
            );
            return Err(Error::new(cause));
        }
        Ok(())
    }

    /// What follows `${NAME`.
    fn modify(
        &self,
        name: &str,
        value: Option<&str>,
        input: &mut Input,
        depth: usize,
    ) -> Result<String> {
        let has_colon = input.next_if_eq(&':').is_some();
        let operator = input.next();
        let is_doubled = matches!(operator, Some('#' | '%' | '/'))
            && input.next_if(|&next| Some(next) == operator).is_some();
        let value = value.filter(|value| !(has_colon && value.is_empty()));
        let text = value.unwrap_or_default();
        let mut read = |ends: &[char], within| self.until(ends, within, input, depth);
        match (operator, has_colon) {
            (Some('}'), false) => Ok(text.into()),
            (Some(operator @ ('-' | '+' | '?')), _) => {
                match (operator, value, read(&['}'], Within::Word)?.0) {
                    ('-', None, word) | ('+', Some(_), word) => Ok(word),
                    ('?', None, word) if word.is_empty() => {
                        Err(Error::new(format!("{name} has no value")))
                    }
                    ('?', None, word) => Err(Error::new(format!("{name}: {word}"))),
                    _ => Ok(text.into()),
                }
            }
            (Some('#'), false) => trim::start(text, &read(&['}'], Within::Pattern)?.0, is_doubled),
            (Some('%'), false) => trim::end(text, &read(&['}'], Within::Pattern)?.0, is_doubled),
            (Some('/'), false) => {
                let (pattern, with) = match read(&['}', '/'], Within::Pattern)? {
                    (pattern, Some('/')) => (pattern, read(&['}'], Within::Word)?.0),
                    (pattern, _) => (pattern, String::new()),
                };
                trim::replace(text, &pattern, &with, is_doubled)
            }
            (None, _) => Err(Error::new("a closing } is missing")),
            (Some(other), _) => {
                let colon = if has_colon { ":" } else { "" };
                let cause = format!("${{{name}{colon}{other}...}} is not supported");
                Err(Error::new(cause))
            }
        }
    }
}

/// As in a shell, `$1` and `$@` are variables too, though they never have a value.
fn name(input: &mut Input) -> String {
    if let Some(special) = input.next_if(|&c| "@*#?-$!".contains(c)) {
        return special.into();
    }
    let is_number = input.peek().is_some_and(char::is_ascii_digit);
    let belongs = |c: &char| c.is_ascii_digit() || (!is_number && (c.is_alphabetic() || *c == '_'));
    std::iter::from_fn(|| input.next_if(belongs)).collect()
}
