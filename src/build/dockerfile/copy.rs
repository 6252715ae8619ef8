//! COPY and ADD.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use url::Url;

use super::chmod::Chmod;
use super::destination::{Destination, Manner};
use super::fingerprint::sha256;
use super::instruction::{Operand, Transfer};
use super::source::{Form, Selection, Source};
use super::stages::Task;
use super::state::Snapshot;
use super::{account, archive};
use crate::build::hash;
use crate::error::{Context, Error, Result};
use crate::image::{self, Digest};
use crate::store;

const DOWNLOAD_TIME: Duration = Duration::from_secs(30 * 60);

enum Piece<'a> {
    Files(Rc<Source>, Selection),
    Text { name: &'a str, text: String },
    Download(Url),
}

/// Where the pieces go, and how.
struct Delivery<'a> {
    task: &'a Task<'a>,
    destination: Destination,
    path: &'a Path,
    is_folder: bool,
    is_shared: bool,
    manner: &'a Manner,
    /// Where ADD unpacks an archive. COPY does not.
    unpacked: Option<PathBuf>,
    checksum: Option<Digest>,
}

impl Task<'_> {
    pub fn copy(&self, transfer: &Transfer, is_add: bool) -> Result<Snapshot> {
        let flag = |value: &Option<String>| self.scope.word(value.as_deref().unwrap_or_default());
        let (chmod, owner) = (flag(&transfer.chmod)?, flag(&transfer.chown)?);
        let manner = Manner {
            chmod: Chmod::parse(&chmod)?,
            is_private: false,
        };
        let checksum = transfer
            .checksum
            .as_ref()
            .map(|word| self.scope.word(word)?.parse());
        let checksum = checksum.transpose().context(|| "cannot use the checksum")?;
        let written = self
            .scope
            .filled(&transfer.destination, "the destination")?;
        let is_folder = matches!(written.rsplit('/').next(), Some("" | "." | ".."));
        let path = self.state.absolute(&written);
        let (pieces, contents) = self.pieces(transfer, is_add)?;
        if checksum.is_some() && !matches!(pieces[..], [Piece::Download(_)]) {
            return Err(Error::new("--checksum goes with one URL and nothing else"));
        }

        let on = &self.state.files;
        let inputs = (contents, &path, is_folder, chmod, &owner, checksum);
        self.step(on, &inputs, |entry| {
            account::find(&on.root, &owner)?;
            let delivery = Delivery {
                task: self,
                destination: Destination::on(on, entry)?,
                path: &path,
                is_folder,
                is_shared: pieces.len() > 1,
                manner: &manner,
                unpacked: is_add.then(|| entry.join("unpacked")),
                checksum,
            };
            pieces.iter().try_for_each(|piece| delivery.deliver(piece))
        })
    }

    /// With what stands for each source in the step's name.
    fn pieces<'a>(
        &self,
        transfer: &'a Transfer,
        is_add: bool,
    ) -> Result<(Vec<Piece<'a>>, Vec<String>)> {
        let (mut pieces, mut contents) = (Vec::new(), Vec::new());
        for operand in &transfer.sources {
            let word = match operand {
                Operand::Word(word) => self.scope.word(word)?,
                Operand::Document(document) => {
                    let text = match document.expands {
                        true => self.scope.document(&document.text)?,
                        false => document.text.clone(),
                    };
                    let name = &document.name;
                    contents.push(hash(&(name, &text)));
                    pieces.push(Piece::Text { name, text });
                    continue;
                }
            };
            if let Some(url) = remote(&word, is_add)? {
                contents.push(word);
                pieces.push(Piece::Download(url));
                continue;
            }
            let source = self.source(transfer.from.as_deref())?;
            let mut selections = source.matching(&word)?;
            contents.push(source.fingerprint(&word, &mut selections)?);
            let piece = |selection| Piece::Files(source.clone(), selection);
            pieces.extend(selections.into_iter().map(piece));
        }
        Ok((pieces, contents))
    }
}

/// `None` for a path.
fn remote(word: &str, is_add: bool) -> Result<Option<Url>> {
    let url = Url::parse(word).ok().filter(|_| word.contains("://"));
    let is_git = |url: &Url| !url.scheme().starts_with("http") || url.path().ends_with(".git");
    if word.starts_with("git@") || url.as_ref().is_some_and(is_git) {
        return Err(
            Error::new("a git repository, or a URL other than https://, is not supported")
                .hint("fetch it with RUN"),
        );
    }
    if url.is_some() && !is_add {
        return Err(Error::new("COPY cannot fetch a URL").hint("use ADD"));
    }
    Ok(url)
}

impl Delivery<'_> {
    fn deliver(&self, piece: &Piece) -> Result<()> {
        let (destination, manner) = (&self.destination, self.manner);
        match piece {
            Piece::Files(source, selection) => self.files(source, selection),
            Piece::Text { name, text } => {
                let fill = |file: &mut File| Ok(file.write_all(text.as_bytes())?);
                destination.write(&self.path_of(name.as_ref())?, 0o644, manner, fill)
            }
            Piece::Download(url) => {
                self.task.need_network()?;
                let name = url.path().rsplit('/').next().unwrap_or_default();
                let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
                let path = self.path_of(name.rsplit('/').next().unwrap_or_default().as_ref())?;
                let fetched =
                    destination.write(&path, 0o600, manner, |file| self.download(url, file));
                // The rest of a URL may hold a token.
                let server = url.host_str().unwrap_or_default();
                fetched.context(|| format!("cannot fetch {} from {server}", url.path()))
            }
        }
    }

    fn files(&self, source: &Source, selection: &Selection) -> Result<()> {
        let put =
            |source, selection, path| self.destination.put(source, selection, path, self.manner);
        let first = &selection.items[0];
        let Form::File(version) = &first.form else {
            return put(source, selection, self.path);
        };
        let limit = self.task.build.images.max_image_size;
        if let Some(folder) = &self.unpacked
            && let Some(archive) = source.read(&first.path, version, |file| {
                archive::unpack(file, folder, limit)
            })?
        {
            self.destination
                .put(&archive, &archive.named(".")?, self.path, self.manner)?;
            return Ok(store::remove_tree(folder)?);
        }
        put(source, selection, &self.path_of(selection.name.as_ref())?)
    }

    /// Where a single file of that name goes.
    fn path_of(&self, name: &Path) -> Result<PathBuf> {
        let shown = self.path.display();
        match (
            self.is_folder || self.destination.has_folder(self.path),
            name.file_name(),
        ) {
            (true, Some(name)) => Ok(self.path.join(name)),
            (true, None) => Err(
                Error::new(format!("the file has no name to take in {shown}"))
                    .hint("put one in the destination"),
            ),
            (false, _) if self.is_shared => {
                Err(Error::new(format!("several files cannot all be {shown}"))
                    .hint("end the destination with / to make it a folder"))
            }
            (false, _) => Ok(self.path.into()),
        }
    }

    fn download(&self, url: &Url, file: &mut File) -> Result<()> {
        let limit = self.task.build.images.max_image_size;
        image::download(url.as_str(), DOWNLOAD_TIME, limit, file)?;
        let Some(expected) = self.checksum else {
            return Ok(());
        };
        match sha256(file)? {
            found if found == expected => Ok(()),
            found => Err(Error::new(format!(
                "its checksum is {found}, not {expected}"
            ))),
        }
    }
}
