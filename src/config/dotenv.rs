//! Dotenv files. Nothing here reads the host's environment, and no error quotes the file.

use std::collections::BTreeMap;
use std::path::Path;

use super::{file, mistake};
use crate::error::{Error, Result};

/// Linux refuses to start a program with a longer `NAME=VALUE`.
const VARIABLE_LIMIT: usize = 128 * 1024 - 1;
/// References let a small file describe a huge environment.
const TOTAL_LIMIT: usize = 1 << 20;

/// Variables by name.
pub type Variables = BTreeMap<String, String>;

/// Adds the variables of `text` to `variables`, which is also all that `${NAME}` can refer to.
/// `file` is only for naming in errors.
pub fn parse(file: &Path, text: &str, variables: &mut Variables) -> Result<()> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut rest = text.trim_start();
    let mut total = 0;
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let fail = |cause| mistake::at(file, Some(file::line_at(text.as_bytes(), start)), cause);
        match statement(&mut rest, variables) {
            Ok(None) => {}
            Ok(Some((name, value))) => {
                total += value.len();
                if name.len() + value.len() >= VARIABLE_LIMIT {
                    return fail(too_long());
                } else if total > TOTAL_LIMIT {
                    return fail(Error::new(
                        "the values add up to more than the limit of 1 MiB",
                    ));
                } else if value.contains('\0') {
                    return fail(Error::new("the value holds a NUL character"));
                }
                variables.insert(name.to_owned(), value);
            }
            Err(cause) => return fail(cause),
        }
        rest = rest.trim_start();
    }
    Ok(())
}

/// Takes a comment, a bare name or an assignment off the front of `rest`.
fn statement<'a>(rest: &mut &'a str, known: &Variables) -> Result<Option<(&'a str, String)>> {
    let mut name = take_name(rest);
    if name == "export" && !rest.starts_with('=') {
        name = take_name(rest);
    }
    let Some(after) = rest.strip_prefix('=').filter(|_| !name.is_empty()) else {
        // A bare name asks Compose for the host's value, which is never given here.
        return take_comment(rest).then_some(None).ok_or_else(|| {
            Error::new("it is not NAME=VALUE").hint("put a value of several lines in quotes")
        });
    };
    *rest = after.trim_start_matches(is_blank);
    let value = match rest.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => quoted(rest, quote, known)?,
        _ => {
            // The blanks after `=` count, so that `A= # note` is empty and `A=#fff` is not.
            *rest = after;
            let line = take_line(rest);
            let comment = line
                .match_indices('#')
                .find(|(at, _)| line[..*at].ends_with(is_blank));
            expand(
                line[..comment.map_or(line.len(), |(at, _)| at)].trim(),
                false,
                known,
            )?
        }
    };
    Ok(Some((name, value)))
}

fn quoted(rest: &mut &str, quote: char, known: &Variables) -> Result<String> {
    let inside = &rest[1..];
    let mut escaped = false;
    let end = inside.find(|c| {
        let closes = c == quote && !escaped;
        escaped = quote == '"' && c == '\\' && !escaped;
        closes
    });
    let end = end.ok_or_else(|| Error::new(format!("the quote {quote} is never closed")))?;
    *rest = inside[end + 1..].trim_start_matches(is_blank);
    if !take_comment(rest) {
        return Err(Error::new("text follows the closing quote")
            .hint("put the whole value in double quotes, with \\\" for a quote inside it"));
    }
    match quote {
        '"' => expand(&inside[..end], true, known),
        _ => Ok(inside[..end].to_owned()),
    }
}

/// Replaces `${NAME}` and `${NAME:-DEFAULT}`, and with `escapes` the likes of `\n`.
/// A reference to a name that no dotenv file has set stays as it is written.
fn expand(mut text: &str, escapes: bool, known: &Variables) -> Result<String> {
    let mut value = String::new();
    while let Some(first) = text.chars().next() {
        let escape = || {
            let meaning = match text.strip_prefix('\\').filter(|_| escapes)?.get(..1)? {
                "n" => "\n",
                "r" => "\r",
                "t" => "\t",
                itself @ ("\\" | "\"" | "$") => itself,
                _ => return None,
            };
            Some((meaning, 2))
        };
        let reference = || {
            let body = text.strip_prefix("${")?;
            let body = &body[..body
                .find(['}', '{'])
                .filter(|&end| body[end..].starts_with('}'))?];
            let meaning = match body.split_once(":-") {
                Some((name, default)) => known
                    .get(name)
                    .filter(|set| !set.is_empty())
                    .map_or(default, |set| set),
                None => known.get(body)?,
            };
            Some((meaning, body.len() + "${}".len()))
        };
        let plain = (&text[..first.len_utf8()], first.len_utf8());
        let (meaning, length) = escape().or_else(reference).unwrap_or(plain);
        value.push_str(meaning);
        text = &text[length..];
        if value.len() > VARIABLE_LIMIT {
            return Err(too_long());
        }
    }
    Ok(value)
}

fn too_long() -> Error {
    Error::new("the variable is longer than the 128 KiB that a program can be given")
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() && c != '\n'
}

/// Takes a name, which may be empty, and the blanks after it.
fn take_name<'a>(rest: &mut &'a str) -> &'a str {
    let after = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_.-".contains(c));
    let name = &rest[..rest.len() - after.len()];
    *rest = after.trim_start_matches(is_blank);
    name
}

fn take_line<'a>(rest: &mut &'a str) -> &'a str {
    let line;
    (line, *rest) = rest.split_once('\n').unwrap_or((rest, ""));
    line
}

/// Takes what is left of the line, and says whether that was at most a comment.
fn take_comment(rest: &mut &str) -> bool {
    let line = take_line(rest);
    line.is_empty() || line.starts_with('#')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parsed(text: &str) -> Result<Variables> {
        let mut variables = Variables::new();
        parse(Path::new(".env"), text, &mut variables).map(|()| variables)
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        let cases = [
            ("A=1", "1"),
            ("\t export\tA = two words  # note", "two words"),
            ("A=#fff", "#fff"),
            ("A= # note", ""),
            ("A=x=y#z", "x=y#z"),
            ("A=it's", "it's"),
            (r"A=C:\new", r"C:\new"),
            ("A=1\nA=2", "2"),
            ("# A=0\nB\nexport C\nexport=1\nA=1", "1"),
            (r#"A="a\n\"b\" \d \\" # note"#, "a\n\"b\" \\d \\"),
            (r"A='\n ${B} # \'", r"\n ${B} # \"),
            ("A=\"one\r\ntwo\"\r\n", "one\ntwo"),
            ("A=`'\"`", "'\""),
            ("B=b\nA=${B}/${C:-c}/$B", "b/c/$B"),
            ("B=b\nA=\"\\${B}${B:-c}\"", "${B}b"),
            ("A=${PATH}$HOME", "${PATH}$HOME"),
        ];
        for (text, value) in cases {
            assert_eq!(parsed(text).unwrap()["A"], value, "{text}");
        }
    }

    #[test]
    fn a_mistake_has_a_line_and_no_quotation() {
        let cases = [
            (
                "A=1\n\nB=\"hunter2\n",
                "line 3: the quote \" is never closed",
            ),
            ("A='hunter2' x", "line 1: text follows the closing quote"),
            ("A=1\r\nB: hunter2", "line 2: it is not NAME=VALUE"),
            ("=hunter2", "line 1: it is not NAME=VALUE"),
            ("A=hunter2\0", "line 1: the value holds a NUL character"),
        ];
        for (text, cause) in cases {
            assert_eq!(
                parsed(text).unwrap_err().to_string(),
                format!("cannot use .env, {cause}")
            );
        }
    }

    #[test]
    fn references_cannot_blow_up() {
        let doubling = format!("A=x\n{}", "A=${A}${A}\n".repeat(64));
        assert!(
            parsed(&doubling)
                .unwrap_err()
                .to_string()
                .contains("128 KiB")
        );
        let copies = format!("A={}\n{}", "x".repeat(100_000), "B=${A}\n".repeat(64));
        assert!(parsed(&copies).unwrap_err().to_string().contains("1 MiB"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_value_survives_quoting(
            variables in prop::collection::btree_map("[A-Z_]{1,4}", "[\n\r\t\"'`#$\\\\{}=An é]{0,12}", 0..5),
            prefix in "|export |\t",
            end in "\n|\r\n| # note\n\n",
        ) {
            let lines = variables.iter().map(|(name, value)| {
                let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$");
                format!("{prefix}{name}=\"{}\"{end}", value.replace('\r', "\\r"))
            });
            prop_assert_eq!(parsed(&lines.collect::<String>()).unwrap(), variables);
        }

        #[test]
        fn any_text_gives_an_error_or_usable_variables(text in "(A=|export |\\$\\{A|:-|[\n\r\0\"'`#\\\\}é =]){0,16}") {
            for (name, value) in parsed(&text).unwrap_or_default() {
                prop_assert!(!name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'));
            }
        }
    }
}
