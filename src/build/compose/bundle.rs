//! Programs with all that they need of their root, in a folder of their own.
//!
//! Files keep their paths below that folder, so a program that looks beside itself finds what it
//! expects. Only programs are changed: each copy names the loader and the libraries in the folder.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::elf::{self, Elf};
use super::libraries::{Library, Source};
use crate::build::tree;
use crate::error::{Context, Error, Result};
use crate::small_file;
use crate::symlinks::under;

/// What glibc loads while it runs.
const GLIBC_LIBRARIES: [&str; 3] = ["libgcc_s.so.1", "libnss_dns.so.2", "libnss_files.so.2"];
/// Without these its programs lose UTF-8, and all other character sets.
const GLIBC_DATA: [&str; 3] = [
    "/usr/lib/locale/C.*",
    "/usr/lib/*/gconv",
    "/usr/lib64/gconv",
];

/// Paths are the source's, as seen from inside it.
pub struct Bundle {
    source: Source,
    /// The folder on the host, and in the sandbox.
    pub folder: PathBuf,
    pub prefix: PathBuf,
    /// What programs look for by its absolute path, each with where that leads in the source.
    pub expected: Vec<(PathBuf, PathBuf)>,
    taken: BTreeSet<PathBuf>,
    library_folders: Vec<PathBuf>,
    programs: Vec<Program>,
    /// That of the last program, which is the one that loads the plug-ins in its paths.
    loader: String,
    has_glibc: bool,
}

struct Program {
    file: PathBuf,
    loader: PathBuf,
    libraries: Vec<Library>,
}

impl Bundle {
    pub fn new(source: Source, folder: PathBuf, prefix: PathBuf) -> Self {
        Self {
            source,
            folder,
            prefix,
            expected: Vec::new(),
            taken: BTreeSet::new(),
            library_folders: Vec::new(),
            programs: Vec::new(),
            loader: String::new(),
            has_glibc: false,
        }
    }

    /// Adds the program at `path`, and gives its path in the sandbox.
    pub fn add_program(&mut self, path: &Path) -> Result<PathBuf> {
        let file = self.source.resolve(path);
        let file = file.ok_or_else(|| Error::new("there is no such file"))?;
        let needs = self.source.needs(&file)?;
        self.loader = needs.loader.unwrap_or_default();
        if self.taken.insert(file.clone()) {
            self.add_elf(&file)?;
        }
        self.expected.push((path.into(), file.clone()));
        let is_glibc = !self.loader.is_empty() && !self.loader.contains("musl");
        if is_glibc && !std::mem::replace(&mut self.has_glibc, true) {
            for name in GLIBC_LIBRARIES {
                // Newer versions have these built in.
                if let Ok(found) = self.source.libraries(&file, &[name.into()], &self.loader) {
                    self.add_libraries(&found)?;
                }
            }
            GLIBC_DATA
                .iter()
                .try_for_each(|data| self.add_paths(data))?;
        }
        Ok(under(&self.prefix, &file))
    }

    /// Adds helpers or data, with all that is in them. Versions differ, so none has to be there.
    pub fn add_paths(&mut self, pattern: &str) -> Result<()> {
        for path in self.source.root.matching(pattern) {
            if let Some(real) = self.follow(&path) {
                self.add_tree(&real)
                    .context(|| path.display().to_string())?;
                self.expected.push((path, real));
            }
        }
        Ok(())
    }

    /// Of the host, a sandbox may have no more than `TOOL@host` shows.
    fn follow(&self, path: &Path) -> Option<PathBuf> {
        let is_system =
            |real: &PathBuf| real.starts_with("/usr") && !real.starts_with("/usr/local/etc");
        let real = self.source.resolve(path);
        real.filter(|real| {
            real.parent().is_some() && (!self.source.root.is_host() || is_system(real))
        })
    }

    /// Only the last name of `path` may be a symlink.
    fn add_tree(&mut self, path: &Path) -> Result<()> {
        if !self.taken.insert(path.into()) {
            return Ok(());
        }
        let from = self.source.root.on_host(path);
        let meta = from.symlink_metadata()?;
        if meta.is_symlink() {
            let Some(real) = self.follow(path) else {
                return Ok(());
            };
            symlink(under(&self.prefix, &real), self.place(path)?)?;
            self.add_tree(&real)
        } else if meta.is_dir() {
            tree::create_folders(&self.folder, path)?;
            let mut entries = fs::read_dir(from)?;
            entries.try_for_each(|entry| self.add_tree(&path.join(entry?.file_name())))
        } else if !meta.is_file() {
            Ok(())
        } else if small_file::head(&from, 4).is_some_and(|head| elf::is_elf(&head)) {
            // Slim images keep plug-ins whose libraries they left out. Those fail here as there.
            self.add_elf(path).or_else(|_| self.add_file(path, path))
        } else {
            self.add_file(path, path)
        }
    }

    fn add_elf(&mut self, file: &Path) -> Result<()> {
        let needs = self.source.needs(file)?;
        let loader = needs.loader.as_ref().unwrap_or(&self.loader).clone();
        let libraries = self.source.libraries(file, &needs.libraries, &loader)?;
        self.add_libraries(&libraries)?;
        if needs.loader.is_none() || (needs.is_library && file.to_string_lossy().contains(".so")) {
            return self.add_file(file, file);
        }
        let real = self.source.resolve(loader.as_ref());
        let loader = real.ok_or_else(|| Error::new(format!("its loader, {loader}, is missing")))?;
        self.source.needs(&loader).context(|| "its loader")?;
        if self.taken.insert(loader.clone()) {
            self.add_file(&loader, &loader)?;
        }
        self.programs.push(Program {
            file: file.into(),
            loader,
            libraries,
        });
        Ok(())
    }

    fn add_libraries(&mut self, libraries: &[Library]) -> Result<()> {
        for Library { name, folder, file } in libraries {
            if self.taken.insert(folder.join(name)) {
                self.add_file(file, &folder.join(name))?;
            }
            if !self.library_folders.contains(folder) {
                self.library_folders.push(folder.clone());
            }
        }
        Ok(())
    }

    fn add_file(&self, file: &Path, path: &Path) -> Result<()> {
        let (from, to) = (self.source.root.on_host(file), self.place(path)?);
        // The host's files may be changed in place.
        Ok(match self.source.root.is_host() {
            true => tree::copy_file(&from, &to),
            false => tree::link_file(&from, &to),
        }?)
    }

    /// Where `path` goes on the host, with the folders above it made.
    fn place(&self, path: &Path) -> Result<PathBuf> {
        tree::create_folders(&self.folder, path.parent().unwrap_or(path))?
            .ok_or_else(|| Error::new(format!("a file is in the way of {}", path.display())))?;
        Ok(under(&self.folder, path))
    }

    /// Writes the programs, now that the folders of all libraries are known.
    pub fn finish(&self) -> Result<()> {
        let mut copies = BTreeMap::new();
        for program in &self.programs {
            let (from, to) = (
                self.source.root.on_host(&program.file),
                self.place(&program.file)?,
            );
            // One file may have a hundred names.
            match copies.entry(from.metadata().map(|meta| (meta.dev(), meta.ino()))?) {
                Entry::Occupied(first) => fs::hard_link(first.get(), to)?,
                place => {
                    self.write_copy(program, &from, &to)
                        .context(|| program.file.display().to_string())?;
                    place.or_insert(to);
                }
            }
        }
        Ok(())
    }

    fn write_copy(&self, program: &Program, from: &Path, to: &Path) -> Result<()> {
        let inside = |path: &PathBuf| {
            let text = under(&self.prefix, path)
                .into_os_string()
                .into_string()
                .ok();
            let text = text.filter(|text| !text.contains([':', '$']));
            text.ok_or_else(|| Error::new(format!("a loader cannot use {}", path.display())))
        };
        let mut folders = Vec::new();
        let own = program.libraries.iter().map(|library| &library.folder);
        for folder in own.chain(&self.library_folders).map(inside) {
            folders.extend(Some(folder?).filter(|folder| !folders.contains(folder)));
        }
        // All of them: one with a search path of its own would look in the main image for the rest.
        let bytes = fs::read(from)?;
        let elf = Elf::parse(&bytes)?;
        let mut names = elf.needs()?.libraries;
        for library in &program.libraries {
            names.extend(Some(library.name.clone()).filter(|name| !names.contains(name)));
        }
        let patch = elf.redirect(&inside(&program.loader)?, &folders, &names)?;
        let copy = File::create_new(to)?;
        copy.write_all_at(&bytes, 0)?;
        copy.write_all_at(&patch.header, 0)?;
        copy.write_all_at(&patch.tail, patch.offset)?;
        Ok(copy.set_permissions(Permissions::from_mode(0o755))?)
    }
}
