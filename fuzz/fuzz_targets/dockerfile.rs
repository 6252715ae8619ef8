//! No text breaks the readers of Dockerfiles and `.dockerignore`, line endings make no difference,
//! and a word means the same once it is written out in quotes.

#![no_main]

use std::cell::Cell;

use boks::build::dockerfile::{ignore::Rules, recipe::Recipe, syntax, words::Scope};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Recipe::parse(&format!("FROM a\n{text}"));
    if !text.contains('\r') {
        let read = |text: &str| syntax::statements(text).ok();
        assert_eq!(read(text), read(&text.replace('\n', "\r\n")));
    }

    let scope = Scope {
        variables: [("A", "a.b/é"), ("B", "")].into(),
        escape: '\\',
        spent: &Cell::new(0),
    };
    let _ = scope.document(text);
    if let Ok(word) = scope.word(text) {
        let quoted = format!("'{}'", word.replace('\'', r"'\''"));
        assert_eq!(scope.word(&quoted).unwrap(), word);
    }

    if let Ok(rules) = Rules::parse(text) {
        let verdict = |path: &str| rules.judge_from_the_top(path.as_ref());
        let is_hidden = rules.hides_all_below("a".as_ref(), verdict("a"));
        assert!(!is_hidden || (verdict("a/b").is_ignored && verdict("a/b/c.d").is_ignored));
    }
});
