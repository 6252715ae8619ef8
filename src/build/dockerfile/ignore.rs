//! `.dockerignore`: the last pattern that matches a path, or a folder above it, decides.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_ignore::glob::wildmatch::Mode;

use super::state::clean;
use crate::error::{Context, Error, Result};

pub const WILDCARDS: [char; 4] = ['*', '?', '[', '\\'];

#[derive(Debug, Default)]
pub struct Rules(Vec<Rule>);

#[derive(Debug)]
struct Rule {
    pattern: Pattern,
    /// It starts with `!`.
    includes: bool,
}

/// Which rule decides a path. What is below it need only be held against the later ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    rules_done: usize,
    pub is_ignored: bool,
}

/// Go's wildcards, and `**` for any number of folders.
#[derive(Debug)]
pub struct Pattern {
    text: String,
    /// How much of its start, and of its end, is plain text. Most paths differ there.
    plain: (usize, usize),
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        if !is_closed(text) {
            let cause = format!("the pattern {text:?} has a [ that is not closed, or ends in \\");
            return Err(Error::new(cause).hint("write [[] for a [ in a name"));
        }
        // git, whose matcher this uses, would take that as a negation.
        let text = text.replace("[!", "[\\!");
        let start = text.find(WILDCARDS).unwrap_or(text.len());
        // `**/` may stand for nothing, slash and all.
        let end = text
            .rfind(['*', '?', ']', '\\', '/'])
            .map_or(0, |last| last + 1);
        let plain = (start, text.len() - end);
        Ok(Self { text, plain })
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        let (text, (start, end)) = (self.text.as_bytes(), self.plain);
        path.starts_with(&text[..start])
            && path.ends_with(&text[text.len() - end..])
            && gix_ignore::glob::wildmatch(text.into(), path.into(), Mode::NO_MATCH_SLASH_LITERAL)
    }

    fn may_match_below(&self, folder: &[u8]) -> bool {
        let (start, folder) = (
            &self.text.as_bytes()[..self.plain.0],
            [folder, b"/"].concat(),
        );
        let goes_deeper = self.text.contains("**")
            || self.text.matches('/').count() >= folder.iter().filter(|&&c| c == b'/').count();
        goes_deeper && (start.starts_with(&folder) || folder.starts_with(start))
    }
}

fn is_closed(pattern: &str) -> bool {
    let (mut chars, mut in_class) = (pattern.chars(), false);
    while let Some(c) = chars.next() {
        match c {
            '\\' if chars.next().is_none() => return false,
            '[' | ']' => in_class = c == '[',
            _ => {}
        }
    }
    !in_class
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self> {
        let mut rules = Vec::new();
        for (number, line) in super::syntax::lines(text)? {
            if line.starts_with('#') || line.trim().is_empty() {
                continue;
            }
            let exception = line.trim().strip_prefix('!');
            let (path, leaves) = clean(exception.unwrap_or(line).trim().as_ref());
            let path = path.to_string_lossy();
            let pattern = match path[1..].strip_prefix("**") {
                // As in `**.log`.
                Some(end) if !end.is_empty() && !end.starts_with('/') => &format!("**/*{end}"),
                _ => &path[1..],
            };
            let pattern = Pattern::new(pattern).context(|| format!("line {number}"))?;
            let includes = exception.is_some();
            rules.extend((!leaves).then_some(Rule { pattern, includes }));
        }
        Ok(Self(rules))
    }

    /// `path` starts at the context, and `parent` is the verdict on the folder that it is in.
    pub fn judge(&self, path: &Path, parent: Verdict) -> Verdict {
        let mut later = self.0.iter().enumerate().skip(parent.rules_done);
        let found = later.rfind(|(_, rule)| rule.pattern.matches(path.as_os_str().as_bytes()));
        found.map_or(parent, |(index, rule)| Verdict {
            rules_done: index + 1,
            is_ignored: !rule.includes,
        })
    }

    pub fn judge_from_the_top(&self, path: &Path) -> Verdict {
        let steps: Vec<_> = path.ancestors().collect();
        let below_the_top = steps.into_iter().rev().skip(1);
        below_the_top.fold(Verdict::default(), |parent, path| self.judge(path, parent))
    }

    /// Whether a folder can be passed over unread.
    pub fn hides_all_below(&self, folder: &Path, verdict: Verdict) -> bool {
        let folder = folder.as_os_str().as_bytes();
        let mut later = self.0[verdict.rules_done..].iter();
        verdict.is_ignored
            && !later.any(|rule| rule.includes && rule.pattern.may_match_below(folder))
    }
}
