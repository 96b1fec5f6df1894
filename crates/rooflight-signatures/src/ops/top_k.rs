//! Top-k.

use rooflight::{Domain, TopK};

use super::common::{AXIS, X};
use crate::arguments::Arguments;
use crate::parameter::ParameterType::{Integer, Switch};
use crate::parameter::{COUNT, Parameter, ParameterType};
use crate::request::lend;
use crate::signature::{DTypeRule, FusedStep, ResultRule, ShapeRule, Signature};

const K: Parameter = Parameter::placed("k", Integer(&COUNT));
const LARGEST: Parameter =
    Parameter::new("largest", Switch, "True", "With false, give the smallest elements");
const INDEX_DTYPE: Parameter =
    Parameter::new("index_dtype", ParameterType::DType, "None", "The dtype of the indices: i64, or u32");

fn op(given: Arguments) -> TopK {
    let op = TopK::new(given.get(K)).axis(given.get(AXIS)).largest(given.get(LARGEST));
    given.set(op, INDEX_DTYPE, TopK::index_dtype)
}

pub fn all() -> Vec<Signature> {
    let result = |name, dtype| ResultRule { name, ..ResultRule::of(X, ShapeRule::Chosen, dtype) };
    let top_k = Signature::new("top_k", Domain::All, &[X, K], |given, front| {
        lend!(front, op(given), given.view(X); results_of, run_into => values, indices)
    })
    .options(&[AXIS, LARGEST, INDEX_DTYPE])
    .gives(&[result("values", DTypeRule::Same), result("indices", DTypeRule::Index)])
    .fusing(|given| {
        let op = op(given);
        FusedStep::program(move |[x], []| x.top_k(op))
    })
    .documented(
        "``(values, indices)`` of the ``k`` largest elements along one axis, best first, or with ``largest=False`` of the \
         smallest. ``k`` may be up to 4,096, and no more than the axis has.\n\n\
         Ties go to the lower index. The two zeros tie, as do all NaNs, which count as larger than any number. The values \
         keep their bits, and every device gives the same results. The indices are int64, unless ``index_dtype`` is uint32.",
        "[[1.0, 7.0, 3.0, 7.0], [4.0, 0.0, 2.0, 9.0]], 2",
    );
    vec![top_k]
}
