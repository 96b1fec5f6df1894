//! Runs the Rust in the manual's pages. `tests/python/test_manual.py` runs their Python, and checks that no page is
//! missing here.

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/candle.md")]
mod candle {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
mod embedding {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/fusing.md")]
mod fusing {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/monte-carlo.md")]
mod monte_carlo {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/training.md")]
mod training {}
