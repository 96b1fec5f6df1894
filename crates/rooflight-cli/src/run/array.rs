//! Tensors that have come back to the host.

use anyhow::Result;
use rooflight::{DType, Tensor, bf16, f16};

use super::number::PlainNumber;

/// Row-major elements in native byte order.
pub struct HostArray {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl HostArray {
    pub fn download(tensor: &Tensor) -> Result<Self> {
        Ok(Self { dtype: tensor.dtype(), shape: tensor.shape().to_vec(), bytes: tensor.to_bytes()? })
    }

    /// The element at a row-major index.
    pub fn get(&self, index: usize) -> PlainNumber {
        let size = self.dtype.size();
        let mut word = [0; 8];
        word[..size].copy_from_slice(&self.bytes[index * size..][..size]);
        let (bits, spare) = (u64::from_le_bytes(word), 64 - 8 * size);
        match self.dtype {
            DType::Bool => PlainNumber::Bool(bits != 0),
            DType::F16 => PlainNumber::Float(f16::from_bits(bits as u16).into()),
            DType::BF16 => PlainNumber::Float(bf16::from_bits(bits as u16).into()),
            DType::F32 => PlainNumber::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => PlainNumber::Float(f64::from_bits(bits)),
            dtype if dtype.is_signed() => PlainNumber::Integer(((bits << spare) as i64 >> spare).into()),
            _ => PlainNumber::Integer(bits.into()),
        }
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "elements are read and written as little-endian");
