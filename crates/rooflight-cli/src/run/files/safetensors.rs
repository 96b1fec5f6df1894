//! .safetensors files.

use std::io::Write;

use anyhow::{Context, Result, anyhow};
use rooflight::{DType, Device, Tensor};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::select;
use crate::run::array::Array;

/// The format has no magic number: a file is the length of a JSON object, that object, and the data.
pub const HEADER_START: usize = 8;

const DTYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::I8, Dtype::I8),
    (DType::U16, Dtype::U16),
    (DType::I16, Dtype::I16),
    (DType::U32, Dtype::U32),
    (DType::I32, Dtype::I32),
    (DType::U64, Dtype::U64),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

pub fn is_start(file: &[u8]) -> bool {
    file.get(HEADER_START) == Some(&b'{')
}

pub fn read(device: &Device, file: &[u8], name: Option<&str>) -> Result<Tensor> {
    let tensors = SafeTensors::deserialize(file).map_err(|error| {
        let mismatch = format!("truncated, or its header is wrong: the file has {} bytes", file.len());
        match error {
            SafeTensorError::MetadataIncompleteBuffer => {
                anyhow!("{mismatch}, not what its tensors add up to")
            }
            SafeTensorError::InvalidHeaderLength => anyhow!("{mismatch}, fewer than the header alone claims"),
            error => anyhow!("invalid .safetensors header: {error}"),
        }
    })?;
    let name = select(tensors.names(), name)?;
    let tensor = tensors.tensor(name)?;
    let load = || {
        let stored = tensor.dtype();
        let known = DTYPES.iter().find(|(_, theirs)| *theirs == stored);
        let (dtype, _) = known.with_context(|| format!("dtype {stored} is not supported"))?;
        anyhow::Ok(Tensor::from_bytes(device, tensor.data(), *dtype, tensor.shape())?)
    };
    load().with_context(|| format!("tensor {name:?}"))
}

pub fn write(mut file: impl Write, names: &[&str], arrays: &[Array]) -> Result<()> {
    let tensors = arrays.iter().map(|array| {
        let known = DTYPES.iter().find(|(ours, _)| *ours == array.dtype);
        let (_, dtype) = known.with_context(|| format!(".safetensors has no {}", array.dtype))?;
        Ok(TensorView::new(*dtype, array.shape.clone(), &array.bytes)?)
    });
    let named = names.iter().copied().zip(tensors.collect::<Result<Vec<_>>>()?);
    Ok(file.write_all(&safetensors::serialize(named, None)?)?)
}
