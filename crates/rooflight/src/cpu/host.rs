//! What the kernels are told of the machine that they run on.

use super::simd::Isa;
use super::streaming::{self, Stores};
use super::tuning;
use crate::plan::Origin;

pub(crate) struct Cpu {
    pub(super) isa: Isa,
    /// Outputs of this many bytes or more are streamed, by the kernels whose stores are no more than `streamed`.
    streamed_bytes: usize,
    streamed: Option<Stores>,
}

impl Cpu {
    pub fn best() -> Self {
        let isa = Isa::available().next().unwrap_or(Isa::Baseline);
        Self { isa, streamed_bytes: tuning::STREAMED_BYTES, streamed: streaming::gains() }
    }

    /// The instruction sets below the best that this machine has, and the best with all streamed that can be.
    #[cfg(feature = "testing")]
    pub fn forced_paths() -> Vec<(&'static str, Self)> {
        let lesser = Isa::available().skip(1).map(|isa| (isa.name(), Self { isa, ..Self::best() }));
        let streamed = Self { streamed_bytes: 0, streamed: Some(Stores::AmidLoads), ..Self::best() };
        lesser.chain(cfg!(target_arch = "x86_64").then_some(("streamed", streamed))).collect()
    }

    /// Whether a kernel that writes so many bytes should stream them.
    #[inline(always)]
    pub(super) fn streams(&self, stores: Stores, bytes: usize) -> bool {
        bytes >= self.streamed_bytes && Some(stores) <= self.streamed
    }

    /// Tells `work` whether to stream `count` elements to `out`. Those of an input are in cache already.
    #[inline(always)]
    pub(super) fn writing(
        &self,
        stores: Stores,
        out: Origin,
        count: usize,
        inputs: &[Origin],
        work: impl FnOnce(bool),
    ) {
        let streams = self.streams(stores, count * out.dtype.size())
            && inputs.iter().all(|input| input.address != out.address);
        work(streams);
        if streams {
            streaming::fence();
        }
    }
}
