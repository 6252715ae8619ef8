//! The parts that only read text. `tests/suite/workspaces` builds images.

use std::cell::Cell;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::chmod::Chmod;
use super::ignore::{Rules, Verdict};
use super::instruction::{Command, Instruction, Setting};
use super::recipe::Recipe;
use super::trim;
use super::words::Scope;
use crate::error::Result;

fn instructions(text: &str) -> Vec<Instruction> {
    let sections = Recipe::parse(text).unwrap().sections.into_iter();
    sections
        .flat_map(|section| section.lines)
        .map(|line| line.asks)
        .collect()
}

fn command(lines: &str) -> Command {
    match instructions(&format!("FROM a\n{lines}")).remove(0) {
        Instruction::Run(run) => run.command,
        other => panic!("{other:?}"),
    }
}

fn in_scope<T>(act: impl FnOnce(&Scope) -> T) -> T {
    let variables = [
        ("A", "a b"),
        ("EMPTY", ""),
        ("V", "1.2.3"),
        ("TRICKY", "$A'\"\\"),
    ]
    .into();
    act(&Scope {
        variables,
        escape: '\\',
        spent: &Cell::new(0),
    })
}

fn word(text: &str) -> Result<String> {
    in_scope(|scope| scope.word(text))
}

#[test]
fn lines_join_and_here_documents_follow() {
    for (lines, script) in [
        ("run a \\ \t\n# note\n\n  b\\\nc", "a   bc"),
        ("RUN a \\\\\nRUN b", "a \\\\"),
        ("RUN a # kept \\", "a # kept"),
        ("RUN [ -f a ]", "[ -f a ]"),
        ("RUN <<E\na \\\n# b\n\nE", "a \\\n# b\n\n"),
        ("RUN <<-'E'\n\t\ta\n\tE", "a\n"),
        ("RUN cat >f << E\nENV a\nE", "cat >f << E\nENV a\nE"),
        ("RUN a <<A 3<<B\n1\nA\n2\nB", "a <<A 3<<B\n1\nA\n2\nB"),
        (
            "RUN a '<<E' <<<b $(( 1 << N ))",
            "a '<<E' <<<b $(( 1 << N ))",
        ),
    ] {
        assert_eq!(command(lines), Command::Shell(script.into()), "{lines}");
    }
    let words = vec!["a".into(), "$b c".into()];
    assert_eq!(
        command("RUN --network=none [\"a\", \\\n \"$b c\"]"),
        Command::Exec(words)
    );
    assert_eq!(
        command("RUN <<E\n#!/a\nE"),
        Command::Script("#!/a\n".into())
    );
}

#[test]
fn directives_count_only_at_the_top() {
    let rest = "FROM a\nENV a=c:\\ `\n b=2";
    let top = "# syntax=mirror:5000/docker/dockerfile:1.7\n#ESCAPE = `\n";
    let pairs = vec![("a".into(), "c:\\".into()), ("b".into(), "2".into())];
    assert_eq!(
        instructions(&format!("{top}{rest}")),
        [Instruction::Set(Setting::Env(pairs))]
    );
    assert!(Recipe::parse(&format!("# note\n{top}{rest}")).is_err());
}

#[test]
fn mistakes_name_their_line() {
    for (line, cause) in [
        ("COPPY a b", "COPPY is not an instruction"),
        ("RUN", "needs an argument"),
        ("RUN []", "needs a command"),
        ("RUN <<E\nE ", "does not end"),
        (
            "RUN --security=insecure a",
            "RUN --security is not supported",
        ),
        (
            "RUN --mount=type=secret,id=a b",
            "type=secret is not supported",
        ),
        (
            "RUN --mount=type=cache,from=a,dst=/a b",
            "\"from\" in a cache mount",
        ),
        ("RUN --mount=type=cache b", "needs a target"),
        ("RUN --mount=dst=/a,ro=maybe b", "cannot read ro"),
        ("COPY --parents a b", "COPY --parents is not supported"),
        ("ADD --from=a b c", "ADD --from is not supported"),
        ("COPY --from a b", "from needs a value"),
        ("COPY --from=a --from=b c d", "given twice"),
        ("COPY a", "a source and a destination"),
        ("ENV a", "not NAME=VALUE"),
        ("LABEL a=b c", "not NAME=VALUE"),
        ("SHELL bash -c", "takes a list"),
        ("HEALTHCHECK true", "CMD and a command"),
        ("ONBUILD FROM a", "cannot follow"),
        ("ONBUILD COPY --exclude=a b c", "--exclude is not supported"),
        ("FROM a b", "write FROM IMAGE"),
        ("FROM a AS First", "a stage first already"),
        ("RUN a\0", "NUL"),
    ] {
        let text = format!("FROM a \\\n AS first\n\n{line}\n");
        let error = Recipe::parse(&text).unwrap_err().to_string();
        assert!(
            error.starts_with("line 4: ") && error.contains(cause),
            "{line}: {error}"
        );
    }
    for (text, cause) in [
        ("# nothing\n", "it has no FROM"),
        ("FROM a\rRUN b", "its lines end in CR alone"),
        ("ENV a=b\nFROM a", "line 1: only ARG"),
        (
            "#syntax=example.org/other\nFROM a",
            "line 1: only the syntax",
        ),
        (
            &"FROM a\n".repeat(1001),
            "line 1001: that is past the limit",
        ),
    ] {
        let error = Recipe::parse(text).unwrap_err().to_string();
        assert!(error.starts_with(cause), "{error}");
    }
}

#[test]
fn variables_are_filled_in_once() {
    for (text, expected) in [
        (r#"$A-${A}x$Ax"$A"'$A'\$A"#, "a b-a bxa b$A$A"),
        (r#""\a\"\\\$'" \a $ $1$@"#, r#"\a"\$' a $ "#),
        ("$TRICKY", "$A'\"\\"),
        (
            "${EMPTY:-x}|${EMPTY-x}|${NONE-${V}}|${A:-x}",
            "x||1.2.3|a b",
        ),
        ("${EMPTY:+x}|${EMPTY+x}|${NONE+x}|${EMPTY?}", "|x||"),
        (
            "${V%.*} ${V%%.*} ${V#*.} ${V##*.} ${V#x}",
            "1.2 1 2.3 3 1.2.3",
        ),
        (
            r"${V/./-} ${V//./-} ${V//.?} ${V#\*}",
            "1-2.3 1-2-3 1 1.2.3",
        ),
    ] {
        assert_eq!(word(text).unwrap(), expected, "{text}");
    }
    let document = in_scope(|scope| scope.document(r#"'$V' "\$V" \n\\"#));
    assert_eq!(document.unwrap(), r#"'1.2.3' "$V" \n\"#);
    for (text, cause) in [
        ("${NONE:?set it}", "NONE: set it"),
        ("${V:0:1}", "not supported"),
        ("${V", "closing }"),
        ("${}", "name"),
        ("'a", "closing '"),
        ("\"a", "closing \""),
        (&"${N:-\"".repeat(10_000), "nest past the limit"),
    ] {
        let error = word(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn ignore_rules_are_dockers() {
    for (rules, ignored, kept) in [
        (
            "*.md\n!README*.md\nREADME-x.md",
            "a.md README-x.md a.md/b",
            "README.md d/a.md",
        ),
        ("/a/\n ./b/../c \n#d\n../e", "a a/x c", "x/a b #d e"),
        ("**/t\n*/u?", "t a/b/t/c a/u1", "tt u1 a/b/u1"),
        (
            "a/**\nb/**/c\n**.log",
            "a/x/y b/c b/x/y/c x.log d/x.log",
            "a b/x",
        ),
        (
            "*\n!src\nsrc/*.o",
            "a .git/x src/a.o",
            "src src/a src/d/a.o",
        ),
        ("[a-c]\n[^x]y\n[!z]z\n\\*", "b ay !z zz *", "d xy az"),
        (".", "", "a"),
    ] {
        let parsed = Rules::parse(rules).unwrap();
        for (paths, expected) in [(ignored, true), (kept, false)] {
            for path in paths.split_whitespace() {
                let verdict = parsed.judge_from_the_top(path.as_ref());
                assert_eq!(verdict.is_ignored, expected, "{path} by {rules:?}");
            }
        }
    }
    assert!(Rules::parse("a\rb").is_err());
    assert!(
        Rules::parse("a\n[b")
            .unwrap_err()
            .to_string()
            .starts_with("line 2: ")
    );
}

#[test]
fn modes_change_as_with_chmod() {
    for (text, before, is_folder, after) in [
        ("0640", 0o755, false, 0o640),
        ("+x", 0o644, false, 0o755),
        ("u=rwX,go=rX", 0o600, false, 0o644),
        ("u=rwX,go=rX", 0o700, false, 0o755),
        ("a+X,o-r", 0o644, true, 0o751),
    ] {
        assert_eq!(
            Chmod::parse(text).unwrap().apply(before, is_folder),
            after,
            "{text}"
        );
    }
    for text in ["888", "17777", "+7", "z+x", "u+x,"] {
        assert!(Chmod::parse(text).is_err(), "{text}");
    }
}

const LINES: &[&str] = &[
    "RUN a && b",
    "ENV a=\"b c\" d=e",
    "COPY --from=x a b /c/",
    "CMD [\"a\", \"b\"]",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_instruction_may_be_broken_anywhere(
        line in proptest::sample::select(LINES),
        place: proptest::sample::Index,
        gap in "\\\\[ \t]{0,2}\r?\n( *(# note\\\\?)?\r?\n){0,2}",
    ) {
        let (start, end) = line.split_at(1 + place.index(line.len() - 1));
        let broken = instructions(&format!("FROM a\r\n{start}{gap}{end}\r\n"));
        prop_assert_eq!(broken, instructions(&format!("FROM a\n{line}")));
    }

    #[test]
    fn trimming_agrees_with_trying_every_cut(value in "[abé]{0,8}", pattern in "[abé*?]{0,5}") {
        let matcher = wildmatch::WildMatch::new(&pattern);
        let cuts = || (0..=value.len()).filter_map(|at| value.split_at_checked(at));
        let ends: Vec<_> = cuts().filter(|cut| matcher.matches(cut.0)).map(|cut| cut.1).collect();
        let starts: Vec<_> = cuts().filter(|cut| matcher.matches(cut.1)).map(|cut| cut.0).collect();
        let or_all = |cut: Option<&&str>| cut.map_or(value.clone(), |cut| cut.to_string());
        prop_assert_eq!(trim::start(&value, &pattern, false).unwrap(), or_all(ends.first()));
        prop_assert_eq!(trim::start(&value, &pattern, true).unwrap(), or_all(ends.last()));
        prop_assert_eq!(trim::end(&value, &pattern, false).unwrap(), or_all(starts.last()));
        prop_assert_eq!(trim::end(&value, &pattern, true).unwrap(), or_all(starts.first()));
    }

    #[test]
    fn a_folder_is_passed_over_only_if_all_in_it_is_ignored(
        rules in "(!?(a|b|ab|\\*|\\*\\*|a\\*|\\?)(/(a|b|\\*|\\*\\*|\\[ab\\])){0,2}\n){1,5}",
        paths in proptest::collection::vec("(a|b|ab)(/(a|b|ab)){0,3}", 20),
    ) {
        let rules = Rules::parse(&rules).unwrap();
        let verdict = |path: &Path| -> Verdict { rules.judge_from_the_top(path) };
        for path in paths.iter().map(Path::new) {
            let is_hidden = path.ancestors().any(|above| rules.hides_all_below(above, verdict(above)));
            prop_assert!(!is_hidden || verdict(path).is_ignored, "{path:?}");
        }
    }
}
