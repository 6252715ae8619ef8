//! The JSON schemas in `schemas/`, generated from the types that read the files.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::entry::{Entry, EntryOrImage};
use super::project::Project;
use super::spec::{Package, PackageFile, Provider, ToolSpec};
use super::user::{Config, Depth, Freshness, Size};
use super::values::{
    CommandLine, DotfileEntry, DotfileTable, FileName, HomePath, Parsed, Text, ToolName,
    VariableName,
};
use crate::grants::{Capability, Publish};

macro_rules! schemas {
    ($($type:ty => |$generator:pat_param| $schema:tt,)*) => {$(
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    Text => |_| { "type": ["string", "number", "boolean"] },
    Parsed<ToolName> => |_| { "type": "string" },
    Parsed<ToolSpec> => |_| { "type": "string" },
    Parsed<VariableName> => |_| { "type": "string" },
    Parsed<FileName> => |_| { "type": "string" },
    Parsed<HomePath> => |_| { "type": "string" },
    Parsed<Freshness> => |_| { "type": "string" },
    Parsed<Package> => |_| { "type": "string", "pattern": format!("^{}:.", providers()) },
    Parsed<PackageFile> => |_| { "type": "string", "pattern": format!("^@?{}:.", providers()) },
    Parsed<Provider> => |_| { "enum": Provider::ALL.map(Provider::name) },
    Parsed<Capability> => |_| { "enum": Capability::ALL.map(Capability::name) },
    Parsed<Publish> => |_| { "type": ["string", "integer"], "pattern": "^((auto|[0-9]+):)?[0-9]+$" },
    Parsed<super::workspace::Span> => |_| { "type": ["string", "integer"] },
    Parsed<super::workspace::Volume> => |_| { "type": "string" },
    Parsed<super::workspace::Bind> => |_| { "type": "string" },
    Parsed<super::workspace::Mode> => |_| { "enum": ["off", "allowlist", "on", false, true] },
    Parsed<Depth> => |_| { "type": "integer", "minimum": 0, "maximum": u8::MAX },
    Parsed<Size> => |_| { "type": ["string", "integer"] },
    CommandLine => |all| { "anyOf": [{ "type": "string" }, all.subschema_for::<Vec<Text>>()] },
    DotfileEntry => |all| { "anyOf": [{ "type": "string" }, all.subschema_for::<DotfileTable>()] },
    EntryOrImage => |all| { "anyOf": [{ "type": "string" }, all.subschema_for::<Entry>()] },
}

fn providers() -> String {
    format!("({})", Provider::ALL.map(Provider::name).join("|"))
}

/// `BLESS=1 cargo test --lib schema` writes the files again.
#[test]
fn the_published_schemas_are_current() {
    // Draft 7 is the newest that the common TOML and YAML editor plug-ins share.
    let generator = || schemars::generate::SchemaSettings::draft07().into_generator();
    for (name, schema) in [
        ("boks.toml", generator().into_root_schema_for::<Config>()),
        ("boksrc", generator().into_root_schema_for::<Project>()),
    ] {
        let file = format!("{}/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
        let current = format!("{:#}\n", schema.as_value());
        if std::env::var_os("BLESS").is_some() {
            std::fs::write(&file, &current).unwrap();
        }
        assert!(
            std::fs::read_to_string(&file).unwrap() == current,
            "{file} is stale; run with BLESS=1"
        );
    }
}
