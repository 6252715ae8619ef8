//! The values that settings take. Each is checked as it is read, so a mistake has a line.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Deref;
use std::path::{Component, Path};
use std::str::FromStr;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Error, Result};
use crate::grants::{Dotfile, DotfileKind};

/// A value that files spell as text. A bare `true` or `false` counts as that text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parsed<T>(pub T);

impl<T> Deref for Parsed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Display> Serialize for Parsed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FromText<T>(PhantomData<T>);

        impl<T: FromStr<Err: Display>> Visitor<'_> for FromText<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                if text.contains('\0') {
                    return Err(E::custom("a value cannot hold a NUL character"));
                }
                text.parse().map_err(E::custom)
            }

            fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
                self.visit_str(&value.to_string())
            }
        }

        deserializer
            .deserialize_string(FromText(PhantomData))
            .map(Self)
    }
}

/// Any text.
pub type Text = Parsed<String>;

/// Declares a string type that holds only text for which `$is_valid` is true.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $is_valid:expr, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(String);

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let is_valid: fn(&str) -> bool = $is_valid;
                if is_valid(text) {
                    Ok(Self(text.to_owned()))
                } else {
                    Err(Error::new(format!("`{text}` is not {}", $what)))
                }
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for Parsed<$name> {
            fn borrow(&self) -> &str {
                self
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self)
            }
        }
    };
}

checked_text!(
    /// The name of a tool or a group, which is also fit to be a shim's.
    ToolName,
    |name| {
        let is_plain = |c: char| c.is_alphanumeric() || "._-+[".contains(c);
        (1..=128).contains(&name.len()) && !name.starts_with(['-', '.']) && name.chars().all(is_plain)
    },
    "a tool's name, which is made of letters, digits and `._-+`"
);

checked_text!(
    /// The name of a variable, or a glob of such names.
    VariableName,
    |name| !name.is_empty() && !name.contains(|c: char| c == '=' || c == ',' || c.is_whitespace()),
    "the name of a variable"
);

checked_text!(
    /// One component of a path.
    FileName,
    |name| !name.contains('/') && !["", ".", ".."].contains(&name),
    "the name of a file, without a folder"
);

checked_text!(
    /// `~/REL` or `REL`.
    HomePath,
    |path| {
        let mut below = below_home(path).components().peekable();
        below.peek().is_some() && below.all(|part| matches!(part, Component::Normal(_)))
    },
    "a path below the home directory, such as `~/.config/gh`"
);

impl HomePath {
    pub fn relative(&self) -> std::path::PathBuf {
        below_home(self).components().collect()
    }
}

fn below_home(path: &str) -> &Path {
    let path = Path::new(path);
    let prefixes = ["~", "$HOME", "${HOME}"];
    let stripped = prefixes
        .iter()
        .find_map(|home| path.strip_prefix(home).ok());
    stripped.unwrap_or(path)
}

/// A program and its first arguments: a list, or one string split as a shell would.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CommandLine(pub Vec<Text>);

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let words: Vec<Text> = short_or_long(deserializer, "a string or a list", |line| {
            let words = shlex::split(line).ok_or_else(|| Error::new("a quote is not closed"))?;
            Ok(words.into_iter().map(Parsed).collect())
        })?;
        match words.first() {
            Some(program) if !program.is_empty() => Ok(Self(words)),
            _ => Err(de::Error::custom("the command is empty")),
        }
    }
}

/// A file or folder of the home directory that the tool gets under its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DotfileTable {
    /// Such as `~/.vimrc`.
    path: Parsed<HomePath>,
    /// What to create if it is missing: `dir` (the default) or `file`.
    #[serde(default = "folder")]
    #[cfg_attr(test, schemars(with = "String", extend("enum" = ["dir", "file"])))]
    kind: DotfileKind,
    /// Whether the tool may only read it.
    #[serde(default)]
    readonly: bool,
}

fn folder() -> DotfileKind {
    DotfileKind::Dir
}

/// A [`DotfileTable`], or just its path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DotfileEntry(DotfileTable);

impl<'de> Deserialize<'de> for DotfileEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = short_or_long(deserializer, "a path or a table", |path| {
            Ok(DotfileTable {
                path: Parsed(path.parse()?),
                kind: folder(),
                readonly: false,
            })
        });
        table.map(Self)
    }
}

impl From<&DotfileEntry> for Dotfile {
    fn from(DotfileEntry(table): &DotfileEntry) -> Self {
        Self {
            path: table.path.relative(),
            kind: table.kind,
            readonly: table.readonly,
        }
    }
}

/// Reads a `T` in its own form, or from a string through `short`.
pub(super) fn short_or_long<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    expected: &'static str,
    short: fn(&str) -> Result<T>,
) -> Result<T, D::Error> {
    struct Either<T>(&'static str, fn(&str) -> Result<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            let text = Text::deserialize(de::value::StrDeserializer::<E>::new(text))?;
            self.1(&text).map_err(E::custom)
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<T, A::Error> {
            T::deserialize(SeqAccessDeserializer::new(list))
        }

        fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(table))
        }
    }

    // Memos hold the long form, in a format that cannot say which form comes next.
    if deserializer.is_human_readable() {
        deserializer.deserialize_any(Either(expected, short))
    } else {
        T::deserialize(deserializer)
    }
}
