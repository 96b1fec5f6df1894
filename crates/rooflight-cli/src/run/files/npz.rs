//! NumPy's .npz files: zip archives of .npy files.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use rooflight::{Device, Tensor};
use zip::{CompressionMethod, ZipArchive};

use super::npy::{self, Header, LONGEST_HEADER};
use super::select;

pub const MAGIC: &[u8] = b"PK";

pub fn read(device: &Device, file: &[u8], name: Option<&str>) -> Result<Tensor> {
    let mut archive = ZipArchive::new(Cursor::new(file)).context("truncated or damaged .npz")?;
    let members = archive.file_names().map(|member| member.map(String::from));
    let members = members.collect::<Result<Vec<_>, _>>()?;
    // NumPy also loads the members that other writers leave without the suffix.
    let arrays = members.iter().filter_map(|member| match member.strip_suffix(".npy") {
        Some(name) => Some((name, member)),
        None => starts_as_npy(&mut archive, member).then_some((member.as_str(), member)),
    });
    let arrays: BTreeMap<_, _> = arrays.collect();
    ensure!(
        members.is_empty() || !arrays.is_empty(),
        "unsupported format: a zip archive with no .npy in it, as a PyTorch checkpoint is; use .safetensors"
    );
    let name = select(arrays.keys().copied().collect(), name)?;
    let mut read_named = || {
        let member = archive.by_name(arrays[name])?;
        ensure!(
            [CompressionMethod::Stored, CompressionMethod::Deflated].contains(&member.compression()),
            "its compression is not supported; save it with numpy.savez or savez_compressed"
        );
        let len = member.size();
        read_member(device, member, len)
    };
    read_named().with_context(|| format!("array {name:?}"))
}

fn starts_as_npy(archive: &mut ZipArchive<Cursor<&[u8]>>, member: &str) -> bool {
    let mut start = [0; npy::MAGIC.len()];
    archive.by_name(member).is_ok_and(|mut data| data.read_exact(&mut start).is_ok()) && start == npy::MAGIC
}

/// Memory grows with the bytes that really arrive, since the archive's `len` is only a claim too.
fn read_member(device: &Device, member: impl Read, len: u64) -> Result<Tensor> {
    const DAMAGED: &str = "its data is damaged";
    // One byte more reaches the end of the member, where its checksum is compared.
    let mut member = member.take(len.saturating_add(1));
    let mut bytes = Vec::new();
    member.by_ref().take(LONGEST_HEADER as u64).read_to_end(&mut bytes).context(DAMAGED)?;
    let header = Header::parse(&bytes, len)?;
    member.read_to_end(&mut bytes).context(DAMAGED)?;
    ensure!(bytes.len() as u64 == len, "{DAMAGED}: it is not the {len} bytes that the archive claims");
    let data = &bytes[header.len..];
    header.tensor(device, data)
}
