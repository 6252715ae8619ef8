//! The host's own programs, as the content of an image.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use super::Layer;
use crate::support::Run;

impl Layer {
    /// Adds each program as `/bin/NAME`, with the loader and libraries at the host's paths.
    pub fn host_programs(self, names: &str) -> Self {
        let (mut layer, mut libraries) = (self, BTreeSet::new());
        for name in names.split(' ') {
            let paths = ["/usr/bin", "/bin", "/usr/sbin"].map(|folder| format!("{folder}/{name}"));
            let path = paths.iter().find(|path| fs::exists(path).unwrap());
            let path = path.unwrap_or_else(|| panic!("the host has no {name}"));
            layer = layer.executable(&format!("bin/{name}"), fs::read(path).unwrap());
            let needed = Command::new("ldd").arg(path).run().ok();
            let needed = needed
                .split_whitespace()
                .filter(|word| word.starts_with('/'));
            libraries.extend(needed.map(String::from));
        }
        libraries.iter().fold(layer, |layer, path| {
            layer.executable(&path[1..], fs::read(path).unwrap())
        })
    }
}
