//! A git config file as a list of sections, and back.

use std::path::Path;

use gix_config::parse::{EventRef, Events};

use crate::error::{Error, Result};
use crate::small_file;

pub struct Section {
    /// In lower case.
    pub name: String,
    pub subsection: Option<Vec<u8>>,
    pub settings: Vec<Setting>,
}

pub struct Setting {
    /// In lower case.
    pub name: String,
    /// With its quotes and escapes. A bare name, which means true, has none.
    written: Option<Vec<u8>>,
}

impl Setting {
    pub fn value(&self) -> Vec<u8> {
        gix_config::value::normalize(self.written.as_deref().unwrap_or_default()).to_vec()
    }

    pub fn set(&mut self, value: &[u8]) {
        self.written = Some(quoted(value));
    }
}

/// The error does not quote the file, which may hold a token.
pub fn read(file: &Path) -> Result<Vec<Section>> {
    let shown = file.display();
    let text = small_file::read(file).ok_or_else(|| {
        Error::new(format!(
            "cannot read {shown}: it is not a readable file of at most 4 MiB"
        ))
    })?;
    let events = Events::from_bytes(&text, None).map_err(|error| {
        let line = error.line_number();
        Error::new(format!(
            "cannot use {shown}, line {line}: it is not valid git config"
        ))
    })?;
    let lower = |name: &[u8]| String::from_utf8_lossy(name).to_ascii_lowercase();
    let mut sections: Vec<Section> = Vec::new();
    for event in events.iter() {
        let settings = sections.last_mut().map(|section| &mut section.settings);
        match (event, settings) {
            (
                EventRef::SectionHeader {
                    name,
                    separator,
                    subsection_name,
                },
                _,
            ) => {
                let is_dotted = separator.is_some_and(|separator| separator == ".");
                sections.push(Section {
                    name: lower(name),
                    subsection: subsection_name.map(|name| match is_dotted {
                        true => name.to_ascii_lowercase(),
                        false => name.to_vec(),
                    }),
                    settings: Vec::new(),
                });
            }
            (EventRef::SectionValueName(name), Some(settings)) => settings.push(Setting {
                name: lower(name),
                written: None,
            }),
            (event, Some(settings)) => {
                match (event, settings.last_mut().map(|last| &mut last.written)) {
                    (EventRef::KeyValueSeparator, Some(written)) => *written = Some(Vec::new()),
                    (
                        EventRef::Value(part)
                        | EventRef::ValueNotDone(part)
                        | EventRef::ValueDone(part),
                        Some(Some(written)),
                    ) => written.extend(part.iter()),
                    _ => {}
                }
            }
            _ => {}
        }
    }
    Ok(sections)
}

pub fn write(sections: &[Section]) -> Vec<u8> {
    let mut text = Vec::new();
    for section in sections
        .iter()
        .filter(|section| !section.settings.is_empty())
    {
        text.extend(format!("[{}", section.name).bytes());
        if let Some(subsection) = &section.subsection {
            text.extend([b" ", &*quoted(subsection)].concat());
        }
        text.extend(b"]\n");
        for setting in &section.settings {
            text.extend(format!("\t{}", setting.name).bytes());
            if let Some(written) = &setting.written {
                text.extend([b" = ", &**written].concat());
            }
            text.push(b'\n');
        }
    }
    text
}

fn quoted(value: &[u8]) -> Vec<u8> {
    let mut text = vec![b'"'];
    for &byte in value {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            b'\n' => text.extend(b"\\n"),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
    text
}
