//! The output file, which is replaced whole or not at all.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rooflight::{Cast, DType, Tensor};
use tempfile::NamedTempFile;

use super::{has_extension, npy, safetensors};
use crate::run::array::Array;

#[derive(PartialEq)]
enum Format {
    Npy,
    Safetensors,
}

pub struct Output {
    path: PathBuf,
    format: Format,
    names: &'static [&'static str],
}

impl Output {
    /// Finds out before the work, rather than after it, whether the results so named can be written to `path`.
    pub fn check(path: PathBuf, names: &'static [&'static str]) -> Result<Self> {
        let format = if has_extension(&path, "npy") {
            Format::Npy
        } else if has_extension(&path, "safetensors") {
            Format::Safetensors
        } else {
            bail!("cannot write {}: unsupported format, expected .npy or .safetensors", path.display());
        };
        let output = Self { path, format, names };
        ensure!(
            names.len() == 1 || output.format == Format::Safetensors,
            "{}: .npy holds one array, and the results are {}; use .safetensors",
            output.failure(),
            names.join(" and ")
        );
        // This draft goes at once, so that an interrupted run leaves nothing behind.
        output.draft().with_context(|| output.failure())?;
        Ok(output)
    }

    pub fn write(&self, mut results: Vec<Tensor>) -> Result<()> {
        let widens = self.format == Format::Npy && results[0].dtype() == DType::BF16;
        if widens {
            results[0] = Cast::to(DType::F32).run(results[0].device(), &results[0])?;
        }
        let arrays = results.into_iter().map(Array::download).collect::<Result<Vec<_>>>()?;
        self.replace(&arrays).with_context(|| self.failure())?;
        if widens {
            eprintln!(
                "note: .npy has no bf16, so {} holds f32; .safetensors keeps bf16",
                self.path.display()
            );
        }
        Ok(())
    }

    fn replace(&self, arrays: &[Array]) -> Result<()> {
        let draft = self.draft()?;
        match self.format {
            Format::Npy => npy::write(draft.as_file(), &arrays[0])?,
            Format::Safetensors => safetensors::write(draft.as_file(), self.names, arrays)?,
        }
        draft.as_file().sync_all()?;
        draft.persist(self.target()).map_err(|failure| failure.error)?;
        Ok(())
    }

    /// The file that a symbolic link leads to.
    fn target(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }

    /// A temporary file beside the target, with the permissions that the target has or that a new file would get.
    fn draft(&self) -> Result<NamedTempFile> {
        let target = self.target();
        let directory = target.parent().unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new()
            .prefix(".rooflight")
            .make_in(directory, |path| File::create_new(path))?;
        if let Ok(existing) = target.metadata() {
            ensure!(!existing.is_dir(), "it is a directory");
            ensure!(existing.is_file(), "it is not a regular file");
            ensure!(!existing.permissions().readonly(), "it is read-only");
            draft.as_file().set_permissions(existing.permissions())?;
        }
        Ok(draft)
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.path.display())
    }
}
