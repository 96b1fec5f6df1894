//! NumPy's .npy files.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};
use rooflight::{Cast, DType, Device, Layout, Tensor};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The longest header that format version 1 can hold. Only structured dtypes need more.
pub const LONGEST_HEADER: usize = 10 + u16::MAX as usize;

/// A header whose shape and dtype account for exactly the rest of its file.
pub struct Header {
    /// In bytes, from the start of the file.
    pub len: usize,
    dtype: DType,
    shape: Vec<usize>,
    big_endian: bool,
    order: Order,
}

impl Header {
    /// Reads it from the start of a file of `file_len` bytes: all of them, or at least [`LONGEST_HEADER`].
    pub fn parse(start: &[u8], file_len: u64) -> Result<Self> {
        const CUT_SHORT: &str = "truncated: it ends inside its header";
        let (text_start, claimed) = match *start {
            [_, _, _, _, _, _, 2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d])),
            [_, _, _, _, _, _, _, _, a, b, _, _, ..] => (10, u16::from_le_bytes([a, b]).into()),
            _ => bail!(CUT_SHORT),
        };
        let len = text_start + claimed as usize;
        ensure!(len as u64 <= file_len, "{CUT_SHORT}, which claims to be {claimed} bytes long");
        ensure!(len <= LONGEST_HEADER, "its header of {claimed} bytes is too long for an array of numbers");
        let text = as_numpy_writes(&String::from_utf8_lossy(start.get(text_start..len).context(CUT_SHORT)?));
        // ml_dtypes writes this for one kind of fp8, and npyz would call it a syntax error.
        ensure!(
            !text.contains("'<f1'"),
            "dtype '<f1' is not supported: it holds fp8; save it as .safetensors or float16"
        );
        let rewritten =
            [&start[..8], &(text.len() as u32).to_le_bytes()[..text_start - 8], text.as_bytes()].concat();
        let header = NpyHeader::from_reader(&rewritten[..]).map_err(|error| {
            // A syntax error goes on to quote the whole header.
            anyhow!("invalid .npy header: {}", error.to_string().lines().next().unwrap_or_default())
        })?;
        let npyz::DType::Plain(type_str) = header.dtype() else {
            bail!("structured dtypes are not supported; save one field as an array of its own");
        };
        let dtype = dtype_of(&type_str)?;
        let shape = header.shape().iter().map(|&extent| extent.try_into()).collect::<Result<Vec<_>, _>>()?;

        let needed = Layout::contiguous(&shape).context("its header is refused")?.len() * dtype.size();
        let present = file_len.saturating_sub(len as u64);
        let sizes = format!("{dtype} {shape:?} needs {needed} bytes of data, but there are {present}");
        match present.cmp(&(needed as u64)) {
            Ordering::Less => bail!("truncated, or its header is wrong: {sizes}"),
            Ordering::Greater => bail!("its header is wrong, or more follows the array: {sizes}"),
            Ordering::Equal => {}
        }
        let big_endian = type_str.endianness() == Endianness::Big;
        Ok(Self { len, dtype, shape, big_endian, order: header.order() })
    }

    /// The row-major tensor of the `data` that follows the header.
    pub fn tensor(mut self, device: &Device, data: &[u8]) -> Result<Tensor> {
        let mut data = Cow::from(data);
        if self.big_endian {
            data.to_mut().chunks_exact_mut(self.dtype.size()).for_each(<[u8]>::reverse);
        }
        if self.order == Order::C {
            return Ok(Tensor::from_bytes(device, &data, self.dtype, &self.shape)?);
        }
        // A copy rather than a view, so that the order of a file cannot change the bits of a result.
        self.shape.reverse();
        let transposed = Tensor::from_bytes(device, &data, self.dtype, &self.shape)?;
        let axes: Vec<_> = (0..self.shape.len() as isize).rev().collect();
        Ok(Cast::to(self.dtype).run(device, transposed.view().permute(&axes)?)?)
    }
}

/// NumPy also loads Python 2's long integers, `?` for bool, and numbers that name no byte order, as little-endian.
fn as_numpy_writes(header: &str) -> String {
    let longs = (0..10).map(|digit| (format!("{digit}L"), digit.to_string()));
    let dtypes =
        DType::ALL.iter().filter_map(|&dtype| Some(format!("{}{}'", type_char(dtype)?, dtype.size())));
    let unordered = dtypes
        .flat_map(|code| ["'", "'=", "'|"].map(|start| (format!("{start}{code}"), format!("'<{code}"))));
    let bools = ["'?'", "'|?'"].map(|code| (code.to_owned(), "'|b1'".to_owned()));
    longs.chain(unordered).chain(bools).fold(header.to_owned(), |text, (old, new)| text.replace(&old, &new))
}

pub fn read(device: &Device, file: &[u8]) -> Result<Tensor> {
    let header = Header::parse(file, file.len() as u64)?;
    let data = &file[header.len..];
    header.tensor(device, data)
}

pub fn write(mut file: impl Write, tensor: &Tensor, bytes: &[u8]) -> Result<()> {
    let kind = type_char(tensor.dtype()).with_context(|| format!(".npy has no {}", tensor.dtype()))?;
    let size = tensor.dtype().size();
    let order = if size == 1 { Endianness::Irrelevant } else { Endianness::Little };
    let dtype = npyz::DType::Plain(format!("{order}{kind}{size}").parse()?);
    let shape: Vec<_> = tensor.shape().iter().map(|&extent| extent as u64).collect();
    WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(&mut file).write_header_only()?;
    Ok(file.write_all(bytes)?)
}

fn type_char(dtype: DType) -> Option<TypeChar> {
    match dtype {
        DType::BF16 | DType::F8E4M3 | DType::F8E5M2 => None,
        DType::Bool => Some(TypeChar::Bool),
        _ if dtype.is_float() => Some(TypeChar::Float),
        _ if dtype.is_signed() => Some(TypeChar::Int),
        _ => Some(TypeChar::Uint),
    }
}

fn dtype_of(type_str: &TypeStr) -> Result<DType> {
    let (kind, size) = (type_str.type_char(), type_str.size_field());
    let matches = |dtype: &DType| type_char(*dtype) == Some(kind) && dtype.size() as u64 == size;
    DType::ALL.iter().copied().find(matches).with_context(|| {
        let what = match (kind, size) {
            (TypeChar::RawData, 2) => {
                "raw bytes, which is how NumPy saves bfloat16, losing its type; save it as .safetensors or float32"
            }
            (TypeChar::RawData, 1) => "raw bytes, which is how NumPy saves fp8; save it as .safetensors or float16",
            (TypeChar::RawData, _) => "raw bytes",
            (TypeChar::Object, _) => "pickled Python objects",
            (TypeChar::Complex, _) => "complex numbers",
            (TypeChar::ByteStr | TypeChar::UnicodeStr, _) => "strings",
            (TypeChar::DateTime | TypeChar::TimeDelta, _) => "dates or times",
            _ => "numbers wider than 64 bits",
        };
        format!("dtype '{type_str}' is not supported: it holds {what}")
    })
}
