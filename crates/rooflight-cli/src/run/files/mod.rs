//! Tensors in files: .npy, .npz and .safetensors.

mod npy;
mod npz;
mod output;
mod safetensors;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use rooflight::{Device, Tensor};

use super::names::choices;
pub use output::OutputFile;

const _: () = assert!(cfg!(target_endian = "little"), "elements are read and written as little-endian");

const LFS_MAGIC: &[u8] = b"version https://git-lfs";

/// A file, and the name of a tensor in it.
pub struct InputFile<'a> {
    path: &'a Path,
    name: Option<&'a str>,
}

impl<'a> InputFile<'a> {
    /// Reads `path` or `path:name`. Either part may hold colons, so the longest path that is a file wins.
    pub fn parse(text: &'a str) -> Self {
        let whole = || Self { path: text.as_ref(), name: None };
        let splits = || {
            text.rmatch_indices(':')
                .map(|(colon, _)| Self { path: text[..colon].as_ref(), name: Some(&text[colon + 1..]) })
        };
        let is_archive = |source: &Self| source.has_extension("npz") || source.has_extension("safetensors");
        let existing = [whole()].into_iter().chain(splits()).find(Self::exists);
        existing.or_else(|| splits().find(is_archive)).unwrap_or_else(whole)
    }

    pub fn exists(&self) -> bool {
        self.path.is_file()
    }

    fn has_extension(&self, extension: &str) -> bool {
        has_extension(self.path, extension)
    }

    pub fn read(&self, device: &Device) -> Result<Tensor> {
        self.try_read(device).with_context(|| self.path.display().to_string())
    }

    fn try_read(&self, device: &Device) -> Result<Tensor> {
        let metadata = self.path.metadata()?;
        ensure!(!metadata.is_dir(), "it is a directory, expected a file");
        ensure!(metadata.is_file(), "it is a pipe or a device, expected a regular file");
        ensure!(metadata.len() > 0, "the file is empty");
        let bytes = map(self.path)?;
        ensure!(
            !bytes.starts_with(LFS_MAGIC),
            "it is a Git LFS pointer, not the data; fetch that with `git lfs pull`"
        );
        match FileFormat::of(&bytes) {
            Some(FileFormat::Npy) => {
                ensure!(self.name.is_none(), "a .npy file holds one array with no name; leave out the :name");
                npy::read(device, &bytes)
            }
            Some(FileFormat::Safetensors) => safetensors::read(device, &bytes, self.name),
            Some(FileFormat::Npz) => npz::read(device, &bytes, self.name),
            None if self.has_extension("safetensors") && bytes.len() <= safetensors::HEADER_START => {
                bail!("truncated: it ends before its header")
            }
            None => bail!("unsupported format: the contents are not .npy, .npz or .safetensors"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum FileFormat {
    Npy,
    Npz,
    Safetensors,
}

impl FileFormat {
    /// Contents count for more than the name: a model cache's files have no extension.
    fn of(bytes: &[u8]) -> Option<Self> {
        if bytes.starts_with(npy::MAGIC) || npy::MAGIC.starts_with(bytes) {
            Some(Self::Npy)
        } else if safetensors::is_start(bytes) {
            Some(Self::Safetensors)
        } else {
            bytes.starts_with(npz::MAGIC).then_some(Self::Npz)
        }
    }
}

fn map(path: &Path) -> Result<Mmap> {
    // SAFETY: a map lives only until its tensors are copied out. As for any program that maps files, nothing else may
    // write to the file meanwhile.
    Ok(unsafe { Mmap::map(&File::open(path)?)? })
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// The one of an archive's `names` that is `wanted`, or its only one.
fn select<'a>(names: Vec<&'a str>, wanted: Option<&str>) -> Result<&'a str> {
    match (&names[..], wanted) {
        ([], _) => bail!("it holds no tensors"),
        ([only], None) => Ok(only),
        (_, None) => bail!("it holds several tensors, so add :name to the path; {}", choices(names, None)),
        (_, Some(wanted)) => match names.iter().find(|&&name| name == wanted) {
            Some(name) => Ok(name),
            None => bail!("no tensor is named {wanted:?}; {}", choices(names, Some(wanted))),
        },
    }
}
