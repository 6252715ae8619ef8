//! Reading what an ELF file needs, and pointing a program at another loader and other libraries.
//!
//! Only what the kernel and the loader read counts: the segments, never the sections.

use crate::error::{Error, Result};

const HEADER_SIZE: usize = 64;
const SEGMENT_SIZE: usize = 56;
/// A multiple of every page size.
const ALIGNMENT: u64 = 64 << 10;
/// A copy grows, by a hole, to the size that the program has in memory.
const LARGEST_IMAGE: u64 = 16 << 30;

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_INTERP: u32 = 3;
const PT_PHDR: u32 = 6;
const READ_WRITE: u32 = 6;

const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;
const DT_STRSZ: u64 = 10;
const DT_SONAME: u64 = 14;
const DT_RPATH: u64 = 15;
const DT_RUNPATH: u64 = 29;

pub fn is_elf(head: &[u8]) -> bool {
    head.starts_with(b"\x7fELF")
}

/// What it takes to load a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub machine: u16,
    /// Static programs have none, nor have most libraries.
    pub loader: Option<String>,
    pub libraries: Vec<String>,
    /// Where it asks for them to be looked for first.
    pub folders: Vec<String>,
    pub is_library: bool,
}

/// How a copy differs from the file: it has another `header`, and `tail` at `offset`, past the end.
pub struct Patch {
    pub header: Vec<u8>,
    pub offset: u64,
    pub tail: Vec<u8>,
}

pub struct Elf<'a> {
    bytes: &'a [u8],
    segments: Vec<Segment>,
    /// Tags and values, without the closing one.
    dynamic: Vec<(u64, u64)>,
    strings: &'a [u8],
}

#[derive(Clone, Copy)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    file_size: u64,
    memory_size: u64,
    alignment: u64,
}

fn damaged() -> Error {
    Error::new("it is a damaged ELF file")
}

fn part(bytes: &[u8], offset: u64, size: u64) -> Result<&[u8]> {
    let range = || {
        bytes
            .get(offset.try_into().ok()?..)?
            .get(..size.try_into().ok()?)
    };
    range().ok_or_else(damaged)
}

/// The little-endian number in `size` bytes of a record that is known to hold them.
fn number(record: &[u8], offset: usize, size: usize) -> u64 {
    let digits = record[offset..offset + size].iter().rev();
    digits.fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn text(bytes: &[u8]) -> Result<String> {
    let text = std::ffi::CStr::from_bytes_until_nul(bytes).map_err(|_| damaged())?;
    Ok(text.to_str().map_err(|_| damaged())?.into())
}

impl Segment {
    fn parse(record: &[u8]) -> Self {
        Self {
            kind: number(record, 0, 4) as u32,
            flags: number(record, 4, 4) as u32,
            offset: number(record, 8, 8),
            address: number(record, 16, 8),
            file_size: number(record, 32, 8),
            memory_size: number(record, 40, 8),
            alignment: number(record, 48, 8),
        }
    }

    fn write(&self, to: &mut Vec<u8>) {
        to.extend([self.kind, self.flags].map(u32::to_le_bytes).concat());
        let place = [self.offset, self.address, self.address];
        let size = [self.file_size, self.memory_size, self.alignment];
        to.extend(place.into_iter().chain(size).flat_map(u64::to_le_bytes));
    }
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !is_elf(bytes) {
            return Err(Error::new("it is not an ELF program"));
        }
        let header = part(bytes, 0, HEADER_SIZE as u64)?;
        if header[4..6] != [2, 1] || number(header, 54, 2) != SEGMENT_SIZE as u64 {
            return Err(Error::new("it is not a 64-bit, little-endian program"));
        }
        let table_size = number(header, 56, 2) * SEGMENT_SIZE as u64;
        let table = part(bytes, number(header, 32, 8), table_size)?;
        let mut elf = Self {
            bytes,
            segments: table.chunks(SEGMENT_SIZE).map(Segment::parse).collect(),
            dynamic: Vec::new(),
            strings: &[],
        };
        let entries = elf.content(PT_DYNAMIC)?.unwrap_or_default();
        let entries = entries.chunks_exact(16);
        let entries = entries.map(|entry| (number(entry, 0, 8), number(entry, 8, 8)));
        elf.dynamic = entries.take_while(|&(tag, _)| tag != 0).collect();
        let (address, size) = (elf.values(DT_STRTAB).next(), elf.values(DT_STRSZ).next());
        if let (Some(address), Some(size)) = (address, size) {
            elf.strings = part(bytes, elf.offset_of(address).ok_or_else(damaged)?, size)?;
        }
        Ok(elf)
    }

    fn of_kind(&self, kind: u32) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |one| one.kind == kind)
    }

    fn content(&self, kind: u32) -> Result<Option<&'a [u8]>> {
        let segment = self.of_kind(kind).next();
        let content = segment.map(|segment| part(self.bytes, segment.offset, segment.file_size));
        content.transpose()
    }

    fn offset_of(&self, address: u64) -> Option<u64> {
        self.of_kind(PT_LOAD).find_map(|segment| {
            let inside = address.checked_sub(segment.address);
            let inside = inside.filter(|&inside| inside < segment.file_size)?;
            segment.offset.checked_add(inside)
        })
    }

    fn values(&self, tag: u64) -> impl Iterator<Item = u64> {
        let entries = self.dynamic.iter().filter(move |entry| entry.0 == tag);
        entries.map(|entry| entry.1)
    }

    fn texts(&self, tag: u64) -> Result<Vec<String>> {
        const MOST: usize = 1024;
        const LONGEST: usize = 64 << 10;

        let at = |(count, offset): (usize, u64)| {
            let rest = self.strings.get(offset as usize..).filter(|_| count < MOST);
            text(rest.map_or(&[], |rest| &rest[..rest.len().min(LONGEST)]))
        };
        self.values(tag).enumerate().map(at).collect()
    }

    pub fn needs(&self) -> Result<Needs> {
        let lists = [self.texts(DT_RUNPATH)?, self.texts(DT_RPATH)?];
        let folders = lists
            .iter()
            .flatten()
            .take(1)
            .flat_map(|list| list.split(':'));
        Ok(Needs {
            machine: number(self.bytes, 18, 2) as u16,
            loader: self.content(PT_INTERP)?.map(text).transpose()?,
            libraries: self.texts(DT_NEEDED)?,
            folders: folders.map(String::from).collect(),
            is_library: self.values(DT_SONAME).next().is_some(),
        })
    }

    /// Makes the program start with `loader`, and load `libraries` from `folders`.
    ///
    /// Nothing moves. New tables go into one more segment, whose place in the file matches its
    /// place in memory, because Linux before 5.18 finds the table of segments by that rule.
    pub fn redirect(
        &self,
        loader: &str,
        folders: &[String],
        libraries: &[String],
    ) -> Result<Patch> {
        let (base, offset) = self.room().ok_or_else(damaged)?;
        let mut strings = self.strings.to_vec();
        let mut intern = |text: &str| {
            let start = strings.len() as u64;
            strings.extend(text.bytes().chain([0]));
            start
        };
        let loader_at = intern(loader);
        let needed = libraries.iter().map(|name| (DT_NEEDED, intern(name)));
        let mut dynamic: Vec<_> = needed.collect();
        // Unlike DT_RUNPATH, this also holds for what the libraries load.
        dynamic.push((DT_RPATH, intern(&folders.join(":"))));
        let replaced = [DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_STRTAB, DT_STRSZ];
        dynamic.extend(
            self.dynamic
                .iter()
                .filter(|(tag, _)| !replaced.contains(tag)),
        );

        let count = u16::try_from(self.segments.len() + 1).map_err(|_| damaged())?;
        let table_size = u64::from(count) * SEGMENT_SIZE as u64;
        let dynamic_size = (dynamic.len() as u64 + 3) * 16;
        let strings_at = table_size + dynamic_size;
        dynamic.extend([
            (DT_STRTAB, base + offset + strings_at),
            (DT_STRSZ, strings.len() as u64),
            (0, 0),
        ]);

        let placed = |segment: Segment, start: u64, size: u64| Segment {
            offset: offset + start,
            address: base + offset + start,
            file_size: size,
            memory_size: size,
            ..segment
        };
        let mut tail = Vec::new();
        for &segment in &self.segments {
            match segment.kind {
                PT_PHDR => placed(segment, 0, table_size),
                PT_DYNAMIC => placed(segment, table_size, dynamic_size),
                PT_INTERP => placed(segment, strings_at + loader_at, loader.len() as u64 + 1),
                _ => segment,
            }
            .write(&mut tail);
        }
        let added = Segment {
            kind: PT_LOAD,
            flags: READ_WRITE,
            alignment: self
                .of_kind(PT_LOAD)
                .fold(ALIGNMENT, |least, load| least.min(load.alignment)),
            ..self.segments[0]
        };
        placed(added, 0, strings_at + strings.len() as u64).write(&mut tail);
        let entries = dynamic.into_iter().flat_map(|(tag, value)| [tag, value]);
        tail.extend(entries.flat_map(u64::to_le_bytes).chain(strings));

        let mut header = self.bytes[..HEADER_SIZE].to_vec();
        header[32..40].copy_from_slice(&offset.to_le_bytes());
        header[56..58].copy_from_slice(&count.to_le_bytes());
        Ok(Patch {
            header,
            offset,
            tail,
        })
    }

    /// The address of the file's start, and the first offset that is free in both file and memory.
    fn room(&self) -> Option<(u64, u64)> {
        self.of_kind(PT_DYNAMIC).next()?;
        let first = self.of_kind(PT_LOAD).next()?;
        let base = first.address.checked_sub(first.offset)?;
        let mut end = self.bytes.len() as u64;
        for load in self.of_kind(PT_LOAD) {
            let in_memory = load
                .address
                .checked_add(load.memory_size.max(load.file_size))?;
            end = end.max(in_memory.checked_sub(base)?);
        }
        (end < LARGEST_IMAGE && base < 1 << 56).then(|| (base, end.next_multiple_of(ALIGNMENT)))
    }
}
