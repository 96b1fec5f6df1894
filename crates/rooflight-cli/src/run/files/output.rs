//! The output file, in which nothing but the results changes.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use rooflight::{Cast, DType, Tensor};

use super::{FileFormat, has_extension, map, npy, safetensors};
use crate::draft::{self, Draft};
use crate::print;

pub struct OutputFile {
    path: PathBuf,
    format: FileFormat,
    names: Vec<String>,
}

impl OutputFile {
    /// Finds out before the work, rather than after it, whether the results can be written to `path`, or to
    /// `path:names`.
    pub fn check(path: PathBuf, results: &[&str]) -> Result<Self> {
        let (path, names) = split(&path).unwrap_or((&path, results.to_vec()));
        let format = if has_extension(path, "npy") {
            FileFormat::Npy
        } else if has_extension(path, "safetensors") {
            FileFormat::Safetensors
        } else {
            bail!("cannot write {}: unsupported format, expected .npy or .safetensors", path.display());
        };
        let output = Self { path: path.into(), format, names: names.into_iter().map(String::from).collect() };
        output.try_check(results).with_context(|| output.failure())?;
        Ok(output)
    }

    fn try_check(&self, results: &[&str]) -> Result<()> {
        let listed = results.join(" and ");
        ensure!(
            results.len() == 1 || self.format == FileFormat::Safetensors,
            ".npy holds one array, and the results are {listed}; use .safetensors"
        );
        let is_free = |(index, name)| !self.names[..index].contains(name) && safetensors::can_name(name);
        ensure!(
            self.names.len() == results.len() && self.names.iter().enumerate().all(is_free),
            "{:?} does not give {listed} a name of its own; a comma separates two names",
            self.names.join(",")
        );
        Draft::of(&self.path)?;
        safetensors::Contents::of(self.kept()?.as_deref()).map(drop)
    }

    pub fn write(&self, mut results: Vec<Tensor>) -> Result<()> {
        let dtype = results[0].dtype();
        let widens = self.format == FileFormat::Npy && (dtype == DType::BF16 || dtype.is_fp8());
        if widens {
            results[0] = Cast::to(DType::F32).run(results[0].device(), &results[0])?;
        }
        let bytes = results.iter().map(Tensor::to_bytes).collect::<Result<Vec<_>, _>>()?;
        self.replace(&results, &bytes).with_context(|| self.failure())?;
        if widens {
            let path = self.path.display();
            print::aside(format!(
                "note: .npy has no {dtype}, so {path} holds f32; .safetensors keeps {dtype}"
            ));
        }
        Ok(())
    }

    fn replace(&self, results: &[Tensor], bytes: &[Vec<u8>]) -> Result<()> {
        if self.format == FileFormat::Npy {
            let mut draft = Draft::of(&self.path)?;
            return npy::write(&mut draft, &results[0], &bytes[0]).and_then(|()| draft.finish());
        }
        let _turn = draft::take_turn(&self.path);
        let kept = self.kept()?;
        let mut contents = safetensors::Contents::of(kept.as_deref())?;
        let mut named = self.names.iter().zip(results).zip(bytes);
        named.try_for_each(|((name, result), bytes)| contents.insert(name, result, bytes))?;
        // All the memory is taken before there is a draft, which running out would leave behind.
        let pieces = contents.pieces()?;
        let mut draft = Draft::of(&self.path)?;
        pieces.into_iter().try_for_each(|piece| draft.write_all(&piece))?;
        // Windows cannot replace a file that is mapped.
        drop(kept);
        draft.finish()
    }

    /// The .safetensors file that is there now. One whose tensors could not be kept is refused.
    fn kept(&self) -> Result<Option<Mmap>> {
        if !self.path.metadata().is_ok_and(|existing| existing.len() > 0) {
            return Ok(None);
        }
        let bytes = map(&self.path)?;
        match (self.format, FileFormat::of(&bytes)) {
            (FileFormat::Npy, Some(FileFormat::Npy) | None) => Ok(None),
            (FileFormat::Safetensors, Some(FileFormat::Safetensors)) => Ok(Some(bytes)),
            _ => bail!("its contents are not what its extension says, and would be lost; remove it first"),
        }
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.path.display())
    }
}

/// Reads `model.safetensors:name` or `model.safetensors:name,other`.
fn split(text: &Path) -> Option<(&Path, Vec<&str>)> {
    let text = text.to_str()?;
    let mut splits =
        text.match_indices(':').map(|(colon, _)| (Path::new(&text[..colon]), &text[colon + 1..]));
    let (path, names) = splits.find(|(path, _)| has_extension(path, "safetensors"))?;
    Some((path, names.split(',').collect()))
}
