//! Finding a program's libraries in its own root, as its loader would.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::elf::{Elf, Needs};
use crate::error::{Context, Error, Result};
use crate::small_file;
use crate::symlinks::{self, under};

const ARCH: &str = std::env::consts::ARCH;
/// musl is one file, which is the loader, and answers to all these names.
const PARTS_OF_MUSL: [&str; 7] = ["c", "dl", "m", "pthread", "rt", "util", "xnet"];

/// A root that programs are taken from. Paths are as seen from inside it.
pub struct Source {
    pub root: PathBuf,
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
    pub fn new(root: &Path, library_path: Option<&std::ffi::OsStr>) -> Self {
        let mut source = Self {
            root: root.into(),
            first: library_path
                .iter()
                .flat_map(std::env::split_paths)
                .collect(),
            glibc_folders: Vec::new(),
            musl_folders: Vec::new(),
            known: BTreeMap::new(),
        };
        let multiarch = ["/lib", "/usr/lib"].map(|lib| format!("{lib}/{ARCH}-linux-gnu"));
        let built_in = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(String::from);
        let mut folders = source.configured("/etc/ld.so.conf".as_ref(), 0);
        folders.extend(multiarch.into_iter().chain(built_in).map(PathBuf::from));
        source.glibc_folders = folders;
        let list = source.text(format!("/etc/ld-musl-{ARCH}.path").as_ref());
        let list = list.as_deref().unwrap_or("/lib:/usr/local/lib:/usr/lib");
        source.musl_folders = list.split([':', '\n']).map(PathBuf::from).collect();
        source
    }

    /// Where `path` leads, if to anything.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let route = symlinks::follow_in(&self.root, path).ok()?;
        (route.exists && path.is_absolute()).then_some(route.end)
    }

    /// The paths that match `pattern`, in order. `*` stays within one name.
    pub fn matching(&self, pattern: &Path) -> Vec<PathBuf> {
        let mut paths = vec![PathBuf::from("/")];
        for part in pattern.iter().filter(|&part| part != "/") {
            let Some(glob) = part.to_str().filter(|part| part.contains('*')) else {
                paths.iter_mut().for_each(|path| path.push(part));
                continue;
            };
            let glob = WildMatch::new(glob);
            let within = |folder: &PathBuf| {
                let entries = under(&self.root, &self.resolve(folder)?).read_dir().ok()?;
                let names = entries.flatten().map(|entry| entry.file_name());
                let names = names.filter(|name| glob.matches(&name.to_string_lossy()));
                Some(names.map(|name| folder.join(name)).collect::<Vec<_>>())
            };
            paths = paths.iter().filter_map(within).flatten().collect();
        }
        paths.sort();
        paths
    }

    fn text(&self, path: &Path) -> Option<String> {
        let bytes = small_file::read(&under(&self.root, &self.resolve(path)?))?;
        String::from_utf8(bytes).ok()
    }

    /// The folders that an `ld.so.conf` lists.
    fn configured(&self, file: &Path, depth: u8) -> Vec<PathBuf> {
        let text = self.text(file).filter(|_| depth < 3).unwrap_or_default();
        let folders = |line: &str| match line.strip_prefix("include") {
            Some(pattern) => {
                let files = self.matching(&file.with_file_name("").join(pattern.trim()));
                let listed = files.iter().map(|file| self.configured(file, depth + 1));
                listed.flatten().collect()
            }
            None => vec![PathBuf::from(line)],
        };
        let lines = text.lines().filter_map(|line| line.split('#').next());
        let lines = lines.map(str::trim).filter(|line| !line.is_empty());
        lines.take(100).flat_map(folders).collect()
    }

    /// `file` is free of symlinks.
    pub fn needs(&mut self, file: &Path) -> Result<Needs> {
        if let Some(needs) = self.known.get(file) {
            return Ok(needs.clone());
        }
        let path = under(&self.root, file);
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
