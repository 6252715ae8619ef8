//! The manual says what boks does.

use std::path::Path;

use boks::config::dotenv::{self, Variables};
use boks::config::project::Project;
use boks::config::user::Config;
use serde_json::Value;

use crate::support::{Fixture, Run};

const REFERENCE: &str = include_str!("../../../docs/configuration.md");

/// The code blocks of the configuration reference that are in `language`.
pub fn examples(language: &str) -> Vec<&'static str> {
    blocks(REFERENCE, language)
}

fn blocks(page: &'static str, language: &str) -> Vec<&'static str> {
    let blocks = page.split("```").skip(1).step_by(2);
    let blocks: Vec<_> = blocks
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect();
    assert!(!blocks.is_empty(), "no {language} example");
    blocks
}

#[test]
fn the_guide_can_be_followed_from_top_to_bottom() {
    let lines = blocks(include_str!("../../../docs/guide.md"), "console").concat();
    let (mut script, mut expected) = ("set -e\n".to_owned(), String::new());
    for line in lines.split_inclusive('\n') {
        match line.strip_prefix("$ ") {
            Some(command) => script += command,
            None => expected += line,
        }
    }
    assert_eq!(Fixture::new().sh(&script).run().ok(), expected);
}

#[test]
fn the_examples_of_the_reference_are_valid() {
    let file = Path::new("example");
    for toml in examples("toml") {
        assert!(!Config::parse(file, toml).unwrap().tools.is_empty());
    }
    for yaml in examples("yaml") {
        assert!(!Project::parse(file, yaml).unwrap().tools.is_empty());
    }
    let mut variables = Variables::new();
    dotenv::parse(file, examples("dotenv")[0], &mut variables).unwrap();
    assert_eq!(
        variables.values().collect::<Vec<_>>(),
        [
            "localhost",
            "two\nlines, or\nreal ones",
            "as $written",
            "postgres://localhost:5432/app"
        ]
    );
}

#[test]
fn the_reference_has_every_key() {
    const PAGES: [&str; 3] = [
        REFERENCE,
        include_str!("../../../docs/workspaces.md"),
        include_str!("../../../docs/agents.md"),
    ];

    fn check(schema: &Value) {
        for (name, part) in schema.as_object().into_iter().flatten() {
            for key in part
                .as_object()
                .filter(|_| name == "properties")
                .into_iter()
                .flat_map(|keys| keys.keys())
            {
                let mentions = [
                    format!("`{key}`"),
                    format!("{key} = "),
                    format!(".{key}`"),
                    format!("`{key}."),
                    format!("[{key}."),
                    format!("[{key}]"),
                ];
                assert!(
                    mentions
                        .iter()
                        .any(|mention| PAGES.iter().any(|page| page.contains(mention))),
                    "{key}"
                );
            }
            check(part);
        }
    }
    for schema in [
        include_str!("../../../schemas/boks.toml.schema.json"),
        include_str!("../../../schemas/boksrc.schema.json"),
    ] {
        check(&serde_json::from_str(schema).unwrap());
    }
}
