//! Finding a program's libraries in its own root, as its loader would.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::elf::{Elf, Needs};
use crate::error::{Context, Error, Result};
use crate::image::View;

const ARCH: &str = env::consts::ARCH;
/// musl is one file, which is the loader, and answers to all these names.
const PARTS_OF_MUSL: [&str; 7] = ["c", "dl", "m", "pthread", "rt", "util", "xnet"];

/// A root that programs are taken from. Paths are as seen from inside it.
pub struct Source {
    pub root: View,
    /// From the image's LD_LIBRARY_PATH.
    first: Vec<PathBuf>,
    glibc_folders: Vec<PathBuf>,
    musl_folders: Vec<PathBuf>,
    known: BTreeMap<PathBuf, Needs>,
}

pub struct Library {
    /// As it is asked for.
    pub name: String,
    /// Where it was found, free of symlinks.
    pub folder: PathBuf,
    /// What that name leads to.
    pub file: PathBuf,
}

impl Source {
    pub fn new(root: View, library_path: Option<&OsStr>) -> Self {
        let multiarch = ["/lib", "/usr/lib"].map(|lib| format!("{lib}/{ARCH}-linux-gnu"));
        let built_in = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(String::from);
        let mut glibc_folders = configured(&root, "/etc/ld.so.conf".as_ref(), 0);
        glibc_folders.extend(multiarch.into_iter().chain(built_in).map(PathBuf::from));
        let list = root.text(format!("/etc/ld-musl-{ARCH}.path"));
        let list = list.as_deref().unwrap_or("/lib:/usr/local/lib:/usr/lib");
        Self {
            root,
            first: library_path.iter().flat_map(env::split_paths).collect(),
            glibc_folders,
            musl_folders: list.split([':', '\n']).map(PathBuf::from).collect(),
            known: BTreeMap::new(),
        }
    }

    /// Where `path` leads. A relative one would start at the work directory, so it leads nowhere.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        self.root.resolve(path).filter(|_| path.is_absolute())
    }

    /// `file` is free of symlinks.
    pub fn needs(&mut self, file: &Path) -> Result<Needs> {
        if let Some(needs) = self.known.get(file) {
            return Ok(needs.clone());
        }
        let path = self.root.on_host(file);
        if !path.is_file() {
            return Err(Error::new("it is not a file"));
        }
        let needs = Elf::parse(&fs::read(path)?)?.needs()?;
        self.known.insert(file.into(), needs.clone());
        Ok(needs)
    }

    /// The libraries `names`, which `file` loads, and all that those need, in the order of loading.
    pub fn libraries(
        &mut self,
        file: &Path,
        names: &[String],
        loader: &str,
    ) -> Result<Vec<Library>> {
        let loader = loader.rsplit('/').next().unwrap_or(loader);
        let is_musl = loader.starts_with("ld-musl");
        let is_loader = |name: &str| {
            let stem = name
                .strip_prefix("lib")
                .and_then(|rest| rest.split('.').next());
            name == loader || (is_musl && stem.is_some_and(|stem| PARTS_OF_MUSL.contains(&stem)))
        };
        let system = match is_musl {
            true => self.musl_folders.clone(),
            false => self.glibc_folders.clone(),
        };
        let needs = self.needs(file)?;
        let own = own_folders(&needs, file.parent().unwrap_or(file));
        let mut pending: VecDeque<_> = names.iter().map(|n| (n.clone(), own.clone())).collect();
        let mut found = Vec::<Library>::new();
        while let Some((name, asked)) = pending.pop_front() {
            if is_loader(&name) || found.iter().any(|library| library.name == name) {
                continue;
            }
            let folders = [&asked[..], &self.first, &system].concat();
            let mut candidates = folders.iter();
            let library = candidates.find_map(|folder| self.library(&name, folder, needs.machine));
            let library = library.ok_or_else(|| Error::new(format!("{name} is missing")))?;
            let further = self.needs(&library.file).context(|| &name)?;
            let asked = [own_folders(&further, &library.folder), asked].concat();
            pending.extend(
                further
                    .libraries
                    .into_iter()
                    .map(|name| (name, asked.clone())),
            );
            found.push(library);
        }
        Ok(found)
    }

    fn library(&mut self, name: &str, folder: &Path, machine: u16) -> Option<Library> {
        let folder = self.resolve(folder).filter(|_| !name.contains('/'))?;
        let file = self.resolve(&folder.join(name))?;
        (self.needs(&file).ok()?.machine == machine).then(|| Library {
            name: name.into(),
            folder,
            file,
        })
    }
}

/// The folders that an `ld.so.conf` lists.
fn configured(root: &View, file: &Path, depth: u8) -> Vec<PathBuf> {
    let text = root.text(file).filter(|_| depth < 3).unwrap_or_default();
    let folders = |line: &str| match line.strip_prefix("include") {
        Some(pattern) => {
            let files = root.matching(file.with_file_name("").join(pattern.trim()));
            let listed = files.iter().map(|file| configured(root, file, depth + 1));
            listed.flatten().collect()
        }
        None => vec![PathBuf::from(line)],
    };
    let lines = text.lines().filter_map(|line| line.split('#').next());
    let lines = lines.map(str::trim).filter(|line| !line.is_empty());
    lines.take(100).flat_map(folders).collect()
}

fn own_folders(needs: &Needs, origin: &Path) -> Vec<PathBuf> {
    let origin = origin.to_string_lossy();
    let expand = |folder: &String| {
        folder
            .replace("${ORIGIN}", "$ORIGIN")
            .replace("$ORIGIN", &origin)
    };
    needs
        .folders
        .iter()
        .map(expand)
        .map(PathBuf::from)
        .collect()
}
