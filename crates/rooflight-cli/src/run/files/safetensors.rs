//! .safetensors files.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use rooflight::{Device, Tensor};
use safetensors::tensor::TensorView;
use safetensors::{SafeTensorError, SafeTensors};
use serde_json::{Map, json};

use super::select;

/// The format has no magic number: a file is the length of a JSON object, that object, and the data.
pub const HEADER_START: usize = 8;

const METADATA: &str = "__metadata__";

pub fn is_start(file: &[u8]) -> bool {
    file.get(HEADER_START) == Some(&b'{')
}

pub fn can_name(name: &str) -> bool {
    !["", METADATA].contains(&name)
}

fn parse(file: &[u8]) -> Result<SafeTensors<'_>> {
    SafeTensors::deserialize(file).map_err(|error| {
        let mismatch = format!("truncated, or its header is wrong: the file has {} bytes", file.len());
        match error {
            SafeTensorError::MetadataIncompleteBuffer => {
                anyhow!("{mismatch}, not what its tensors add up to")
            }
            SafeTensorError::InvalidHeaderLength => anyhow!("{mismatch}, fewer than the header alone claims"),
            error => anyhow!("invalid .safetensors header: {error}"),
        }
    })
}

pub fn read(device: &Device, file: &[u8], name: Option<&str>) -> Result<Tensor> {
    let tensors = parse(file)?;
    let name = select(tensors.names(), name)?;
    let tensor = tensors.tensor(name)?;
    let load = || {
        let stored = tensor.dtype();
        // The format's names for dtypes are ours, in capitals.
        let known = stored.to_string().to_lowercase().parse().ok();
        let dtype = known.with_context(|| format!("dtype {stored} is not supported"))?;
        anyhow::Ok(Tensor::from_bytes(device, tensor.data(), dtype, tensor.shape())?)
    };
    load().with_context(|| format!("tensor {name:?}"))
}

/// What is to be written.
#[derive(Default)]
pub struct Contents<'a> {
    tensors: BTreeMap<String, TensorView<'a>>,
    metadata: Option<BTreeMap<String, String>>,
}

impl<'a> Contents<'a> {
    /// All that an existing file holds, whatever its dtypes.
    pub fn of(file: Option<&'a [u8]>) -> Result<Self> {
        let Some(file) = file else { return Ok(Self::default()) };
        let tensors = parse(file).context("what it holds cannot be kept, so remove it first")?.tensors();
        let metadata = SafeTensors::read_metadata(file)?.1.metadata().clone();
        Ok(Self { tensors: BTreeMap::from_iter(tensors), metadata: metadata.map(BTreeMap::from_iter) })
    }

    pub fn insert(&mut self, name: &str, tensor: &Tensor, bytes: &'a [u8]) -> Result<()> {
        let dtype = serde_json::from_value(json!(tensor.dtype().to_string().to_uppercase()))?;
        self.tensors.insert(name.into(), TensorView::new(dtype, tensor.shape().into(), bytes)?);
        Ok(())
    }

    /// The file, in order. The crate's own writers take a path, or build the whole file in memory.
    pub fn pieces(self) -> Result<Vec<Cow<'a, [u8]>>> {
        // With the widest first, after a padded header, every tensor is aligned.
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().bitsize()));
        let mut header = Map::from_iter(self.metadata.iter().map(|pairs| (METADATA.into(), json!(pairs))));
        let mut start = 0;
        for &(name, tensor) in &tensors {
            let end = start + tensor.data().len();
            let entry =
                json!({ "dtype": tensor.dtype(), "shape": tensor.shape(), "data_offsets": [start, end] });
            header.insert(name.clone(), entry);
            start = end;
        }
        let mut header = serde_json::to_vec(&header)?;
        header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');
        let start = [(header.len() as u64).to_le_bytes().to_vec(), header].map(Cow::from);
        Ok(start.into_iter().chain(tensors.iter().map(|(_, tensor)| tensor.data().into())).collect())
    }
}
