//! Philox on the host, for the `rand` crates.

use std::convert::Infallible;

use rand_core::{SeedableRng, TryRng, utils};

use crate::plan::philox;

/// The words of [`Random::bits`](crate::Random::bits), one after another, as a generator of `rand_core` 0.10.
/// A u64 is two words, the low one first.
///
/// ```
/// use rand_core::Rng;
///
/// let mut words = rooflight::Philox::new(42).stream(7).offset(5);
/// assert_eq!([words.next_u32(), words.next_u32()], [1611620758, 2412640497]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Philox {
    seed: u64,
    stream: u64,
    offset: u64,
    /// The block that holds the word at `offset`.
    block: [u32; 4],
}

impl Philox {
    /// At the start of the seed's stream 0.
    pub fn new(seed: u64) -> Self {
        Self { seed, stream: 0, offset: 0, block: philox(seed, 0, 0) }
    }

    /// At the same offset in another of the seed's streams.
    pub fn stream(self, stream: u64) -> Self {
        Self { stream, ..self }.offset(self.offset)
    }

    /// At this word of the stream. After the last comes the first.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset, block: philox(self.seed, self.stream, offset / 4), ..self }
    }
}

impl TryRng for Philox {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        let word = self.block[self.offset as usize % 4];
        self.offset = self.offset.wrapping_add(1);
        if self.offset.is_multiple_of(4) {
            self.block = philox(self.seed, self.stream, self.offset / 4);
        }
        Ok(word)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        utils::next_u64_via_u32(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        utils::fill_bytes_via_next_word(bytes, || self.try_next_u32())
    }
}

/// A seed is that of [`Philox::new`], in little-endian order.
impl SeedableRng for Philox {
    type Seed = [u8; 8];

    fn from_seed(seed: [u8; 8]) -> Self {
        Self::new(u64::from_le_bytes(seed))
    }

    fn seed_from_u64(seed: u64) -> Self {
        Self::new(seed)
    }
}
