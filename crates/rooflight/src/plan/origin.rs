//! Where operands start.

use crate::DType;

/// The index of the output among a plan's strides.
pub const OUT: usize = 0;
/// The index of the main input among a plan's strides.
pub const X: usize = 1;

/// Where an operand starts: the address of the element whose indices are all 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub address: *mut u8,
    pub dtype: DType,
}

// SAFETY: an address is plain data. `Backend` states who may use it.
unsafe impl Send for Origin {}
// SAFETY: as for `Send`.
unsafe impl Sync for Origin {}

impl Origin {
    /// Of an operand that has no memory.
    pub fn nowhere(dtype: DType) -> Self {
        Self { address: std::ptr::null_mut(), dtype }
    }

    #[inline(always)]
    pub fn offset(self, elements: isize) -> Self {
        Self { address: self.address.wrapping_offset(elements * self.dtype.size() as isize), ..self }
    }
}
