//! Ops that keep some elements, and ops that count them.

use std::sync::OnceLock;

use rooflight::{Bincount, Compress, DType, Domain, Flatnonzero, Histogram};

use super::common::{AXIS, X};
use crate::parameter::InputRole::Condition;
use crate::parameter::ParameterType::{Input, Integer, Interval};
use crate::parameter::{COUNT, Parameter};
use crate::request::{Request, lend};
use crate::signature::{DTypeRule, ResultRule, ShapeRule, Signature};

const SIZE: Parameter = Parameter::new(
    "size",
    Integer(&COUNT),
    "None",
    "Cut or pad what is kept to this length, and give the count too",
);

/// An i64 for each position or bin.
const LISTED: ResultRule = ResultRule::of(X, ShapeRule::Listed, DTypeRule::Fixed(DType::I64));
const TRUE_COUNT: ResultRule =
    ResultRule { name: "count", shape: ShapeRule::Single, needs: Some(SIZE.name), ..LISTED };

const SIZED: &str = "Without ``size``, the call waits for the device to count them. With it there is no wait, so a \
                     CUDA graph can capture the call: the result is cut or padded with zeros to that length, and \
                     comes in a tuple with the true count, which stays on the device. \
                     Under ``torch.compile`` with no ``size``, the length depends on the data, as in \
                     ``torch.nonzero``.";

/// As `lend!`, for an op that takes a `size`. With none, it counts only once, however often it is asked.
macro_rules! lend_counted {
    ($front:expr, $given:expr, $op:expr, $axis:expr) => {{
        let (op, x, found) = ($op, $given.view(X), OnceLock::new());
        if let Some(size) = $given.named(SIZE.name) {
            return lend!($front, op.size(size), x; result_of_counted, run_counted_into => out, count);
        }
        $front(&|device, request| {
            let op = found.get().map_or(op, |&size| op.size(size));
            match request {
                Request::Describe(report) => op.result_of(device, x).map(|(dtype, layout)| {
                    found.get_or_init(|| layout.shape()[isize::rem_euclid($axis, layout.rank() as isize) as usize]);
                    report(dtype, &layout)
                }),
                Request::Write(outs) => op.run_into(device, x, outs[0].view_mut()),
            }
        });
        Ok(())
    }};
}

pub fn all() -> Vec<Signature> {
    vec![compress(), flatnonzero(), bincount(), histogram()]
}

fn compress() -> Signature {
    const KEEP: Parameter = Parameter::placed("keep", Input(Condition));
    Signature::new("compress", Domain::All, &[KEEP, X], |given, front| {
        let axis = given.get(AXIS);
        lend_counted!(front, given, Compress::new(given.view(KEEP)).axis(axis), axis)
    })
    .options(&[Parameter { default: Some("0"), ..AXIS }, SIZE])
    .gives(&[ResultRule::of(X, ShapeRule::Kept, DTypeRule::Same), TRUE_COUNT])
    .documented(
        format!(
            "The slices of ``x`` along one axis at which ``keep`` is true, in order. ``keep`` has a bool for each.\n\n\
             {SIZED}"
        ),
        "[True, False, True], [5, 6, 7], size=3",
    )
}

fn flatnonzero() -> Signature {
    Signature::new("flatnonzero", Domain::All, &[X], |given, front| {
        lend_counted!(front, given, Flatnonzero::new(), 0)
    })
    .options(&[SIZE])
    .gives(&[LISTED, TRUE_COUNT])
    .documented(
        format!(
            "The row-major index of each element that is not 0, rising, as int64. NaN is not 0.\n\n{SIZED}"
        ),
        "[[0, 7], [0, -2]], size=3",
    )
}

fn bincount() -> Signature {
    const LENGTH: Parameter =
        Parameter::required("length", Integer(&COUNT), "Count the integers from 0 to below this");
    Signature::new("bincount", Domain::IntegersAndBools, &[X], |given, front| {
        lend!(front, Bincount::new(given.get(LENGTH)), given.view(X))
    })
    .options(&[LENGTH])
    .gives(&[LISTED])
    .documented(
        "How often each integer from 0 to ``length - 1`` occurs among all the elements, as int64. Others are left \
         out. There may be up to 2^30 bins.",
        "[2, 0, 2, -1, 9], length=4",
    )
}

fn histogram() -> Signature {
    const BINS: Parameter = Parameter::required("bins", Integer(&COUNT), "The number of equal bins");
    const RANGE: Parameter = Parameter::required("range", Interval, "The outer edges of the bins, as -1,1");
    Signature::new("histogram", Domain::All, &[X], |given, front| {
        let [low, high] = given.get::<[f64; 2]>(RANGE);
        lend!(front, Histogram::new(given.get(BINS), low, high), given.view(X))
    })
    .options(&[BINS, RANGE])
    .gives(&[LISTED])
    .documented(
        "How many of all the elements lie in each of ``bins`` equal parts of ``range``, as int64. NaN and what lies \
         outside are left out.\n\n\
         A bin includes its lower edge, and the last its upper one too. The edges are those of ``np.histogram``: \
         ``np.linspace(low, high, bins + 1)``, rounded to a float dtype of ``x``, or to float32 for bfloat16. So \
         a float32 0.7 lies in the bin that starts at 0.7, although it is a little less. Integers are compared as \
         float64.\n\n\
         If ``low`` equals ``high``, the range is a half more on either side. There may be up to 2^30 bins, and none may \
         be narrower than the gaps between the dtype's numbers in the range: float16 allows 2,048 from 0 to 1.",
        "[0.0, 0.4, 0.5, 1.0, 1.5], bins=2, range=(0, 1)",
    )
}
