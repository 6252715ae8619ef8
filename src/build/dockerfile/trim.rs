//! `${NAME#pattern}`, `${NAME%pattern}` and `${NAME/pattern/text}`, with `*` and `?` as wildcards.

use crate::error::{Error, Result};

/// Replacing takes up to the square of the first, times the second.
const LONGEST_VALUE: usize = 4096;
const LONGEST_PATTERN: usize = 127;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Any,
    One,
    Literal(char),
}

pub fn start(value: &str, pattern: &str, longest: bool) -> Result<String> {
    let (value, pattern) = prepare(value, pattern)?;
    let cut = matched(&value, &pattern, longest).unwrap_or(0);
    Ok(value[cut..].iter().collect())
}

pub fn end(value: &str, pattern: &str, longest: bool) -> Result<String> {
    let (mut value, mut pattern) = prepare(value, pattern)?;
    value.reverse();
    pattern.reverse();
    let cut = matched(&value, &pattern, longest).unwrap_or(0);
    Ok(value[cut..].iter().rev().collect())
}

pub fn replace(value: &str, pattern: &str, with: &str, everywhere: bool) -> Result<String> {
    let (value, pattern) = prepare(value, pattern)?;
    within("replacement", with.len(), LONGEST_VALUE)?;
    let (mut rest, mut text) = (&value[..], String::new());
    while let Some(first) = rest.first() {
        let length = matched(rest, &pattern, true).unwrap_or(0);
        rest = &rest[length.max(1)..];
        match length {
            0 => text.push(*first),
            _ if everywhere => text += with,
            _ => return Ok(text + with + &String::from_iter(rest)),
        }
    }
    Ok(text)
}

fn prepare(value: &str, pattern: &str) -> Result<(Vec<char>, Vec<Token>)> {
    within("value", value.len(), LONGEST_VALUE)?;
    within("pattern", pattern.len(), LONGEST_PATTERN)?;
    let mut chars = pattern.chars();
    let tokens = std::iter::from_fn(|| {
        Some(match chars.next()? {
            '*' => Token::Any,
            '?' => Token::One,
            '\\' => Token::Literal(chars.next()?),
            c => Token::Literal(c),
        })
    });
    let mut tokens: Vec<_> = tokens.collect();
    tokens.dedup_by(|a, b| [*a, *b] == [Token::Any; 2]);
    Ok((value.chars().collect(), tokens))
}

fn within(what: &str, length: usize, limit: usize) -> Result<()> {
    if length > limit {
        let cause = format!("in a substitution, the {what} is over the limit of {limit} bytes");
        return Err(Error::new(cause));
    }
    Ok(())
}

/// The length of the shortest or the longest start of `text` that is `pattern`.
fn matched(text: &[char], pattern: &[Token], longest: bool) -> Option<usize> {
    // Bit N of a set stands for the place before token N.
    let places = |test: &dyn Fn(Token) -> bool| -> u128 {
        let tokens = pattern.iter().enumerate();
        tokens.map(|(n, &token)| u128::from(test(token)) << n).sum()
    };
    let stars = places(&|token| token == Token::Any);
    let (mut reached, mut found) = (1, None);
    for length in 0..=text.len() {
        reached |= (reached & stars) << 1;
        if reached >> pattern.len() == 1 {
            found = Some(length);
        }
        if reached == 0 || length == text.len() || (found.is_some() && !longest) {
            break;
        }
        let fitting = places(&|token| [Token::One, Token::Literal(text[length])].contains(&token));
        reached = (reached & fitting) << 1 | (reached & stars);
    }
    found
}
