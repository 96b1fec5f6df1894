//! Cubins on disk. The cache is disposable: whatever goes wrong with it costs a compile and nothing more.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::Result;

const DIGEST_BYTES: usize = 32;

pub struct Cache {
    folder: Option<PathBuf>,
}

/// One cubin's file, which holds the cubin and then a digest of the key and the cubin.
pub struct CacheEntry {
    path: Option<PathBuf>,
    key: Sha256,
}

impl Cache {
    pub fn user() -> Self {
        let chosen = std::env::var_os("ROOFLIGHT_CACHE_DIR").filter(|folder| !folder.is_empty());
        Self { folder: chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("rooflight"))) }
    }

    /// `inputs` is all that the cubin depends on.
    pub fn entry<'a>(&self, name: &str, inputs: impl IntoIterator<Item = &'a str>) -> CacheEntry {
        let mut key = Sha256::new();
        for input in inputs {
            key.update((input.len() as u64).to_le_bytes());
            key.update(input);
        }
        let hex: String = key.clone().finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        CacheEntry {
            path: self.folder.as_ref().map(|folder| folder.join(format!("{name}-{hex}.cubin"))),
            key,
        }
    }
}

impl CacheEntry {
    pub fn read_or_make(&self, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let Some(path) = &self.path else { return make() };
        if let Some(cubin) = self.read(path) {
            return Ok(cubin);
        }
        make().inspect(|cubin| drop(self.write(path, cubin)))
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let mut cubin = fs::read(path).ok()?;
        let stored = cubin.split_off(cubin.len().checked_sub(DIGEST_BYTES)?);
        (stored == self.digest(&cubin)).then_some(cubin)
    }

    /// By a rename, so that processes that share the cache see whole files.
    fn write(&self, path: &Path, cubin: &[u8]) -> io::Result<()> {
        let folder = path.parent().expect("an entry is in a folder");
        fs::create_dir_all(folder)?;
        // With a usual file's permissions, so that an image's builder can fill the cache for its users.
        let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        file.write_all(cubin)?;
        file.write_all(&self.digest(cubin))?;
        file.persist(path)?;
        Ok(())
    }

    fn digest(&self, cubin: &[u8]) -> [u8; DIGEST_BYTES] {
        self.key.clone().chain_update(cubin).finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetch(folder: &Path, inputs: &[&str], made: &[u8]) -> Vec<u8> {
        let entry = Cache { folder: Some(folder.into()) }.entry("kernel", inputs.iter().copied());
        entry.read_or_make(|| Ok(made.to_vec())).unwrap()
    }

    #[test]
    fn a_cubin_is_made_once_for_each_key() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(fetch(folder.path(), &["ab", "c"], b"first"), b"first");
        assert_eq!(fetch(folder.path(), &["ab", "c"], b"second"), b"first");
        assert_eq!(fetch(folder.path(), &["a", "bc"], b"third"), b"third");
    }

    #[test]
    fn a_damaged_file_is_made_again() {
        let damages: [fn(&mut Vec<u8>); 3] = [Vec::clear, |file| file.truncate(34), |file| file[2] ^= 1];
        for damage in damages {
            let folder = tempfile::tempdir().unwrap();
            fetch(folder.path(), &["key"], b"first");
            let path = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
            let mut file = fs::read(&path).unwrap();
            damage(&mut file);
            fs::write(&path, file).unwrap();
            assert_eq!(fetch(folder.path(), &["key"], b"second"), b"second");
            assert_eq!(fetch(folder.path(), &["key"], b"third"), b"second");
        }
    }

    #[test]
    fn a_cubin_is_as_readable_as_any_new_file() {
        let folder = tempfile::tempdir().unwrap();
        fetch(folder.path(), &["key"], b"first");
        let cubin = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().metadata().unwrap();
        let usual = fs::File::create(folder.path().join("usual")).unwrap().metadata().unwrap();
        assert_eq!(cubin.permissions(), usual.permissions());
    }

    #[test]
    fn an_unwritable_cache_only_costs_a_compile() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let folder = file.path().join("under a file");
        assert_eq!(fetch(&folder, &["key"], b"first"), b"first");
        assert_eq!(fetch(&folder, &["key"], b"second"), b"second");
    }
}
