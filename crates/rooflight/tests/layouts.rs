//! Layouts, and the views that are cut from them.

use rooflight::{DType, Error, ErrorKind, Layout, MAX_RANK, Result, View, ViewMut};

const COUNTING: [i32; 24] =
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23];

fn counting(shape: &[usize]) -> View<'static> {
    View::from_slice(&COUNTING, Layout::contiguous(shape).unwrap()).unwrap()
}

/// Reads a view of host i32 in row-major order by its strides alone, with no kernel.
fn elements(view: View<'_>) -> Vec<i32> {
    let axes = view.shape().iter().zip(view.layout().strides());
    let offsets = axes.fold(vec![0], |outer, (&extent, &stride)| {
        outer.iter().flat_map(|start| (0..extent as isize).map(move |index| start + index * stride)).collect()
    });
    // SAFETY: a view's elements are in bounds, which is the promise under test.
    offsets.iter().map(|&offset| unsafe { view.as_ptr().cast::<i32>().offset(offset).read() }).collect()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

#[test]
fn contiguous_is_row_major() -> Result<()> {
    let layout = Layout::contiguous(&[2, 3, 4])?;
    assert_eq!((layout.rank(), layout.len(), layout.strides()), (3, 24, &[12, 4, 1][..]));
    assert_eq!(Layout::contiguous(&[])?.len(), 1);
    assert!(Layout::contiguous(&[3, 0])?.is_empty());
    Ok(())
}

#[test]
fn strides_of_unit_axes_do_not_affect_contiguity() -> Result<()> {
    assert!(Layout::strided(&[2, 1, 3], &[3, 99, 1])?.is_contiguous());
    assert!(!Layout::strided(&[2, 3], &[4, 1])?.is_contiguous());
    assert!(!Layout::strided(&[3], &[-1])?.is_contiguous());
    Ok(())
}

#[test]
fn sizes_that_would_overflow_are_refused() {
    use ErrorKind::{Argument, Unsupported};
    assert_refused(Layout::contiguous(&[1; MAX_RANK + 1]), Unsupported, "rank 9");
    assert_refused(Layout::contiguous(&[1 << 32, 1 << 32]), Unsupported, "past the limit");
    assert_refused(Layout::contiguous(&[0, usize::MAX, 2]), Unsupported, "past the limit");
    assert_refused(Layout::strided(&[2], &[isize::MIN]), Unsupported, "span too much");
    assert_refused(Layout::strided(&[2, 3], &[1]), Argument, "needs 2 strides");
}

#[test]
fn a_view_stays_within_its_slice() -> Result<()> {
    let backwards = Layout::strided(&[2, 3], &[-4, 1])?;
    assert_eq!(elements(View::from_slice(&COUNTING[..7], backwards)?), [4, 5, 6, 0, 1, 2]);
    assert_refused(
        View::from_slice(&COUNTING[..6], backwards),
        ErrorKind::Argument,
        "spans 7 elements, but the memory holds 6",
    );
    assert!(elements(View::from_slice(&COUNTING[..0], Layout::strided(&[9, 0], &[-5, 1])?)?).is_empty());
    Ok(())
}

#[test]
fn bytes_must_be_aligned_to_their_dtype() -> Result<()> {
    let bytes: &[u8] = bytemuck::cast_slice(&COUNTING);
    assert_eq!(elements(View::from_bytes(&bytes[4..], DType::I32, Layout::contiguous(&[2])?)?), [1, 2]);
    assert_refused(
        View::from_bytes(&bytes[2..], DType::I32, Layout::contiguous(&[2])?),
        ErrorKind::Argument,
        "not aligned to 4",
    );
    Ok(())
}

#[test]
fn a_writable_view_cannot_overlap_itself() -> Result<()> {
    let mut data = COUNTING;
    for strides in [[0, 1], [2, 1], [1, 0], [-2, 1], [1, 1]] {
        let layout = Layout::strided(&[2, 3], &strides)?;
        View::from_slice(&data, layout)?;
        assert_refused(
            ViewMut::from_slice(&mut data, layout),
            ErrorKind::Argument,
            "must not overlap itself",
        );
    }
    ViewMut::from_slice(&mut data, Layout::strided(&[2, 1, 3], &[-1, 0, 2])?).map(drop)
}

#[test]
fn cuts_keep_the_right_elements() -> Result<()> {
    let x = counting(&[2, 5]);
    assert_eq!(elements(x.narrow(-1, 1, 2)?), [1, 2, 6, 7]);
    assert_eq!(elements(x.narrow(1, 5, 0)?), []);
    assert_eq!(elements(x.step_by(1, 3)?), [0, 3, 5, 8]);
    assert_eq!(elements(x.step_by(1, -3)?), [4, 1, 9, 6]);
    assert_eq!(elements(x.step_by(0, isize::MIN)?), [5, 6, 7, 8, 9]);
    assert_eq!(elements(x.step_by(1, -1)?.narrow(1, 1, 2)?.transpose(0, 1)?), [3, 8, 2, 7]);
    assert_eq!(elements(counting(&[2, 2, 2]).permute(&[-1, 0, 1])?), [0, 2, 4, 6, 1, 3, 5, 7]);
    assert_eq!(elements(counting(&[2, 1]).broadcast_to(&[2, 2, 2])?), [0, 0, 1, 1, 0, 0, 1, 1]);
    Ok(())
}

#[test]
fn bad_cuts_name_their_cause() {
    let x = counting(&[2, 5]);
    let refusals = [
        (x.narrow(2, 0, 1), "axis 2 is out of range for shape [2, 5]"),
        (x.narrow(1, 4, 2), "2 elements from 4 do not fit in axis 1"),
        (x.narrow(1, usize::MAX, 2), "do not fit"),
        (x.step_by(0, 0), "must not be 0"),
        (x.permute(&[0, -2]), "not an order of the axes"),
        (x.permute(&[0]), "not an order of the axes"),
        (x.broadcast_to(&[5]), "does not broadcast to [5]"),
        (x.reshape(&[3, 3]), "cannot reshape [2, 5] to [3, 3]"),
    ];
    for (result, words) in refusals {
        assert_refused(result, ErrorKind::Argument, words);
    }
}

#[test]
fn a_reshape_keeps_row_major_order_or_is_refused() -> Result<()> {
    let padded = counting(&[4, 6]).narrow(1, 1, 4)?;
    for x in [padded, padded.step_by(0, -1)?, padded.transpose(0, 1)?, counting(&[4]).broadcast_to(&[4, 4])?]
    {
        for shape in [&[2, 2, 4][..], &[4, 2, 1, 2], &[1, 4, 4, 1]] {
            assert_eq!(elements(x.reshape(shape)?), elements(x));
        }
        for shape in [&[16][..], &[2, 8], &[8, 2]] {
            assert_refused(x.reshape(shape), ErrorKind::Argument, "without a copy");
        }
    }
    assert_eq!(
        elements(counting(&[4, 6]).step_by(1, 2)?.reshape(&[3, 4])?),
        (0..24).step_by(2).collect::<Vec<_>>()
    );
    Ok(())
}

#[test]
fn a_split_gives_disjoint_parts_that_may_interleave() -> Result<()> {
    let mut data = COUNTING;
    let mut rows = ViewMut::from_slice(&mut data, Layout::contiguous(&[2, 3])?)?;
    assert_refused(rows.view_mut().split_at(1, 4), ErrorKind::Argument, "do not fit");
    let (front, back) = rows.split_at(-1, 1)?;
    assert_eq!((elements(front.view()), elements(back.view())), (vec![0, 3], vec![1, 2, 4, 5]));
    Ok(())
}
