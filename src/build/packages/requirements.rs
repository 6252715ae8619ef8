//! As much of pip's requirements format as it takes to find includes and local paths.

#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// For pip to read as it is.
    Plain,
    Include {
        option: &'static str,
        file: String,
    },
    /// It names a package or a folder of packages on this machine.
    Local,
}

/// The lines that say something, joined and without comments, each with the number it starts at.
pub fn lines(text: &str) -> Vec<(usize, String)> {
    let mut lines = Vec::new();
    let mut open: Option<(usize, String)> = None;
    for (number, line) in (1..).zip(text.lines().chain([""])) {
        let (start, mut joined) = open.take().unwrap_or((number, String::new()));
        if !line.trim_start().starts_with('#') {
            joined += line.trim_end_matches('\\');
            if line.ends_with('\\') {
                open = Some((start, joined));
                continue;
            }
        }
        let said = without_comment(&joined).trim();
        lines.extend((!said.is_empty()).then(|| (start, said.to_owned())));
    }
    lines
}

/// A `#` inside a word, as in an address, starts no comment.
pub fn without_comment(line: &str) -> &str {
    let starts_word = |&at: &usize| {
        line[..at]
            .chars()
            .next_back()
            .is_none_or(char::is_whitespace)
    };
    let mut signs = line.match_indices('#').map(|(at, _)| at);
    &line[..signs.find(starts_word).unwrap_or(line.len())]
}

pub fn classify(line: &str) -> Line {
    if !line.starts_with('-') {
        return if is_local(line) {
            Line::Local
        } else {
            Line::Plain
        };
    }
    let words = shlex::split(line).unwrap_or_default();
    let value = |short: &str, long: &str| {
        words.iter().enumerate().find_map(|(place, word)| {
            let attached = word.strip_prefix(short);
            match attached.or_else(|| word.strip_prefix(long)?.strip_prefix('=')) {
                _ if word == short || word == long => words.get(place + 1).map(String::as_str),
                attached => attached,
            }
        })
    };
    let is_remote = |place: &str| place.contains("://") && !place.contains("file:");
    for (option, long) in [("-r", "--requirement"), ("-c", "--constraint")] {
        if let Some(file) = value(option, long).filter(|file| !is_remote(file)) {
            let file = file.into();
            return Line::Include { option, file };
        }
    }
    let places = [value("-e", "--editable"), value("-f", "--find-links")];
    match places.into_iter().flatten().all(is_remote) {
        true => Line::Plain,
        false => Line::Local,
    }
}

/// Whether a requirement is a path.
pub fn is_local(requirement: &str) -> bool {
    let source = requirement.split(';').next().unwrap_or_default();
    let source = source.split(" --").next().unwrap_or_default().trim();
    let is_archive = [".whl", ".tar.gz", ".zip"].map(|ending| source.ends_with(ending));
    let is_path = source.starts_with('.') || source.contains('/') || is_archive.contains(&true);
    source.contains("file:") || (is_path && !source.contains("://"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_joined_and_comments_dropped() {
        let text = "# top \\\na==1 \\\n  --hash=x # why\n\nb @ https://h/b#egg=b\nc\\\n# end\nd\\";
        let expected = [
            (2, "a==1   --hash=x"),
            (5, "b @ https://h/b#egg=b"),
            (6, "c"),
            (8, "d"),
        ];
        assert_eq!(lines(text), expected.map(|(at, line)| (at, line.into())));
    }

    #[test]
    fn includes_are_found_however_they_are_spelled() {
        for line in [
            "-r 'a b'",
            "-r'a b'",
            "--requirement a\\ b",
            "--requirement=\"a b\"",
        ] {
            let (option, file) = ("-r", "a b".into());
            assert_eq!(classify(line), Line::Include { option, file }, "{line}");
        }
    }

    #[test]
    fn paths_are_told_from_names_and_addresses() {
        for line in [
            ".",
            "-e .[dev]",
            "lib/a",
            "a-1.whl",
            "a @ file:///a",
            "-f wheels",
        ] {
            assert_eq!(classify(line), Line::Local, "{line}");
        }
        for line in [
            "a[b]>=1; sys_platform != 'a/b'",
            "-e git+https://h/a#egg=a",
            "https://h/a-1.whl",
            "-r https://h/r.txt",
            "--require-hashes",
            "--extra-index-url https://h/",
        ] {
            assert_eq!(classify(line), Line::Plain, "{line}");
        }
    }
}
