//! A CPU scan down columns visits its rows in another order when it streams its output. The bits must not differ.
#![cfg(all(feature = "testing", target_arch = "x86_64"))]

use rooflight::testing::forced_paths;
use rooflight::{Cast, DType, Device, Random, Result, Scan};

/// A whole number of cache lines in every dtype, as the rows of a streamed output are.
const WIDTHS: [usize; 3] = [32, 96, 1056];
/// A partial group of rows, and several tiles and stretches.
const HEIGHTS: [usize; 3] = [5, 67, 1100];

#[test]
fn a_streamed_scan_down_columns_has_the_bits_of_one_that_is_not() -> Result<()> {
    let cpu = &Device::cpu();
    let (_, streamed) =
        &forced_paths(cpu)?.into_iter().find(|(name, _)| *name == "streamed").expect("x86-64 can stream");
    for dtype in [DType::BF16, DType::F32, DType::F64] {
        for shape in HEIGHTS.into_iter().flat_map(|height| WIDTHS.map(|width| [height, width])) {
            let x = Random::normal(3).run(cpu, dtype, &shape)?;
            for scan in [
                Scan::sum().axis(0),
                Scan::sum().axis(0).exclusive(true),
                Scan::max().axis(0),
                Scan::logsumexp().axis(0),
            ] {
                let values = |device| -> Result<Vec<f64>> {
                    Cast::to(DType::F64).run(cpu, &scan.run(device, &x)?)?.to_vec()
                };
                assert!(values(streamed)? == values(cpu)?, "{scan:?} of {dtype} {shape:?}");
            }
        }
    }
    Ok(())
}
