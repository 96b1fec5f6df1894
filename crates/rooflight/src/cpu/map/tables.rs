//! Lookups in a simulation's [tables](crate::plan::Tables). A vector's gather would be no faster.

use std::hint::select_unpredictable;

use super::strip::Strip;
use crate::DType;
use crate::plan::{CURVE_HEADER, Step};

/// It is given the start of the tables.
pub type LookupKernel = unsafe fn(&Strip, *const u8);

pub fn kernel(step: Step, dtype: DType) -> LookupKernel {
    match (step, dtype.size()) {
        (Step::Entry(_), 4) => entries::<u32>,
        (Step::Entry(_), _) => entries::<u64>,
        (_, 4) => curve_f32,
        _ => curve_f64,
    }
}

unsafe fn entries<T: Copy>(strip: &Strip, tables: *const u8) {
    strip.each(|offset: u32| *tables.cast::<T>().add(offset as usize));
}

macro_rules! curve {
    ($name:ident, $real:ty) => {
        unsafe fn $name(&strip: &Strip, tables: *const u8) {
            let line =
                |offsets: *const u8, i| tables.cast::<$real>().add(*offsets.cast::<u32>().add(i) as usize);
            let integer = |cell: *const $real| *cell.cast::<u32>() as usize;
            for i in 0..strip.count {
                let (x, knots, heights) =
                    (*strip.a.cast::<$real>().add(i), line(strip.b, i), line(strip.c, i));
                let ([low, high, scale], segments) = (*knots.cast::<[$real; 3]>(), knots.add(CURVE_HEADER));
                // A NaN passes the first, and not the second.
                let capped = if high < x { high } else { x };
                let held = if capped > low { capped } else { low };
                let bucket = ((held - low) * scale).to_int_unchecked::<i32>() as usize;
                let (mut segment, mut stride) = (integer(knots.sub(1 + bucket)), integer(knots.add(3)));
                loop {
                    let probe = segment + stride;
                    segment = select_unpredictable(*segments.add(2 * probe) <= capped, probe, segment);
                    stride /= 2;
                    if stride == 0 {
                        break;
                    }
                }
                let [start, inverse] = *segments.add(2 * segment).cast::<[$real; 2]>();
                let [height, rise] = *heights.add(2 * segment).cast::<[$real; 2]>();
                let gone = if low > capped { low } else { capped } - start;
                // The rise may be infinite.
                let risen = <$real>::from_bits(select_unpredictable(
                    gone == 0.0,
                    0,
                    (gone * inverse * rise).to_bits(),
                ));
                strip.to.cast::<$real>().add(i).write(height + risen);
            }
        }
    };
}

curve!(curve_f32, f32);
curve!(curve_f64, f64);
