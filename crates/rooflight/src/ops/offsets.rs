//! The checks of the offsets that part packed sequences.

use super::Call;
use crate::backend::Place;
use crate::error::{Result, ensure, error};
use crate::plan::Segments;
use crate::view::Region;
use crate::{DType, Element};

/// Of a line of this `length`. Where it is 0 there may be no segment, and no plan is made.
pub fn segments_of(call: &Call<'_>, offsets: &Region, length: usize) -> Result<Segments> {
    let dtype = offsets.dtype();
    ensure!(dtype.is_integer(), DType, "offsets is {dtype}, expected an integer dtype; cast it to i64 first");
    call.input("offsets", offsets)?;
    let (&[entries], &[stride]) = (offsets.shape(), offsets.layout.strides()) else {
        return Err(error!(Argument, "offsets has shape {:?}, expected one axis", offsets.shape()));
    };
    ensure!(
        entries > usize::from(length > 0),
        Argument,
        "offsets has shape [{entries}], expected an entry for each segment's start, and then the axis's length {length}"
    );
    let segments = Segments { offsets: offsets.origin, stride, count: entries - 1 };
    if offsets.place == Place::Host && !call.only_checks() {
        let check = match dtype {
            DType::U8 => check_rise::<u8>,
            DType::I8 => check_rise::<i8>,
            DType::U16 => check_rise::<u16>,
            DType::I16 => check_rise::<i16>,
            DType::U32 => check_rise::<u32>,
            DType::I32 => check_rise::<i32>,
            DType::U64 => check_rise::<u64>,
            _ => check_rise::<i64>,
        };
        // SAFETY: the view is the host's, in bounds, and of that dtype.
        unsafe { check(segments, length)? };
    }
    Ok(segments)
}

unsafe fn check_rise<T: Element + Ord + Into<i128>>(segments: Segments, length: usize) -> Result<()> {
    let Segments { offsets, stride, count } = segments;
    // SAFETY: there are `count + 1` entries.
    let entry = |index: usize| unsafe { offsets.address.cast::<T>().offset(index as isize * stride).read() };
    let (first, last): (i128, i128) = (entry(0).into(), entry(count).into());
    ensure!(first == 0, Argument, "offsets starts with {first}, expected 0");
    if let Some(index) = (1..=count).find(|&index| entry(index) < entry(index - 1)) {
        let (before, own): (i128, i128) = (entry(index - 1).into(), entry(index).into());
        return Err(error!(
            Argument,
            "offsets falls from {before} to {own} at entry {index}, expected it to rise or stay level"
        ));
    }
    ensure!(
        last == length as i128,
        Argument,
        "offsets ends with {last}, expected the axis's length {length}"
    );
    Ok(())
}
