//! NumPy's .npz files: zip archives of .npy files.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use rooflight::{Device, Tensor};
use zip::ZipArchive;

use super::npy::{Header, LONGEST_HEADER};
use super::select;

pub const MAGIC: &[u8] = b"PK";

pub fn read(device: &Device, file: &[u8], name: Option<&str>) -> Result<Tensor> {
    let mut archive = ZipArchive::new(Cursor::new(file)).context("truncated or damaged .npz")?;
    let members = archive.file_names().map(|member| member.map(String::from));
    let members = members.collect::<Result<Vec<_>, _>>()?;
    let names: Vec<_> = members.iter().filter_map(|member| member.strip_suffix(".npy")).collect();
    ensure!(
        members.is_empty() || !names.is_empty(),
        "unsupported format: a zip archive with no .npy in it, as a PyTorch checkpoint is; use .safetensors"
    );
    let name = select(names, name)?;
    let mut read_named = || {
        let member = archive.by_name(&format!("{name}.npy"))?;
        let len = member.size();
        read_member(device, member, len)
    };
    read_named().with_context(|| format!("array {name:?}"))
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
