//! RMS norm and layer norm.

use rooflight::DType::{BF16, F16, F32, F64};

use super::lines::Family;
use super::{Cases, FLOATS, FORMS, Tier, nth};
use crate::call::{Input, Recipe, tensor};
use crate::data::{Data, Noise};
use crate::ops::norm::{LAYER_NORM, Norm, RMS_NORM};
use crate::placement::Arrangement::{Constant, Dense, Misaligned, Reversed, Stepped};

pub const FAMILY: Family = Family {
    name: "norm",
    dtypes: &FLOATS,
    variant,
    plain: &[|x| RMS_NORM.of(x), |x| LAYER_NORM.of(x)],
    any_axis: false,
};

fn variant(turn: usize, x: Input, _: isize) -> Recipe {
    let (op, [weight, bias]) = options_of(turn, &x);
    op.affine(x, weight, bias)
}

/// The norm, the weight and the bias whose turn it is.
pub fn options_of(turn: usize, x: &Input) -> (Norm, [Option<Input>; 2]) {
    let mut dice = Noise(turn as u64);
    let op = Norm {
        centred: turn % 2 == 1,
        eps: dice.pick(&[1e-5, 0.0, 2.0]),
        weight_offset: dice.pick(&[0.0, 0.0, 1.0]),
    };
    let affine = [!dice.one_in(4), dice.one_in(2)].map(|present| {
        let dtype = dice.pick(&[x.dtype, x.dtype, F32]);
        present.then(|| tensor(dtype, &x.shape[x.shape.len() - 1..]))
    });
    (op, affine)
}

pub fn add(cases: &mut Cases) {
    FAMILY.add(cases);

    cases.group("norm", "weights");
    for turn in 0..16 {
        let len = nth(&[576, 131, 4096], turn);
        let vector = |turn| {
            tensor(nth(&FLOATS, turn), &[len])
                .arranged(nth(&[Dense, Misaligned, Stepped, Reversed, Constant], turn))
        };
        let op = Norm { centred: turn % 3 == 0, weight_offset: nth(&[0.0, 1.0, -0.5], turn / 2), ..RMS_NORM };
        let call = op.affine(
            tensor(FLOATS[turn / 4], &[9, len]),
            Some(vector(turn)),
            (turn % 2 == 0).then(|| vector(turn / 2 + 1)),
        );
        cases.add(Tier::quick_if(turn % 5 == 0), call.in_form(nth(&FORMS, turn)));
    }

    special(cases, "norm", "", Norm::of);
}

/// The hard inputs, in the calls that `of` makes of the op and x. Their groups are in `family`, and start with `prefix`.
pub fn special(cases: &mut Cases, family: &str, prefix: &str, of: fn(Norm, Input) -> Recipe) {
    // A kernel that centres a row on a sample of it must cope with the least typical one.
    cases.group(family, &format!("{prefix}unlike-start"));
    for len in [8, 17, 160, 4096, 65_536] {
        for (dtype, share) in [(F32, 8), (F32, 64), (BF16, 8)] {
            let step = (0..len).map(|at| if at <= len / share { 1e3 } else { 0.0 } + (at as f64).sin());
            let call = of(LAYER_NORM, tensor(dtype, &[2, len]).holding(Data::Given(step.collect())));
            cases.add_as(Tier::quick_if(len == 160), format_args!("a step at 1/{share}"), call);
        }
    }

    // The rest of the row comes out just above the least normal number.
    cases.group(family, &format!("{prefix}small-beside-huge"));
    for len in [2, 4096, 140_001] {
        for (dtype, huge, share) in
            [(F32, 3e38, 2e-38), (F32, 1e10, 2e-38), (BF16, 1e30, 2e-38), (F64, 1e155, 3e-308)]
        {
            let data = Data::Marked(huge * share / (len as f64).sqrt(), vec![(len / 2, huge)]);
            let call = of(Norm { eps: 0.0, ..RMS_NORM }, tensor(dtype, &[len]).holding(data));
            cases.add_as(Tier::quick_if(len < 5000), format_args!("{huge:?}"), call);
        }
    }

    cases.group(family, &format!("{prefix}special-values"));
    for (turn, shape) in [[40, 13], [6, 4096], [3, 140_001]].into_iter().enumerate() {
        let values = [
            (F32, Data::Holes(shape[1])),
            (F32, Data::Between(-3e38, 3e38)),
            (F32, Data::Between(2e38, 3e38)),
            (F32, Data::Between(-1e-30, 1e-30)),
            (F32, Data::Between(-1e-42, 1e-41)),
            (F32, Data::Between(8000.0, 8001.0)),
            (F32, Data::Given(vec![0.0])),
            (F32, Data::Given(vec![0.1])),
            (F32, Data::Given(vec![-3e38])),
            (F32, Data::Marked(1e-3, vec![(0, 1e4), (2 * shape[1] - 1, 1e25)])),
            (BF16, Data::Between(-3e38, 3e38)),
            (F16, Data::Between(3e4, 6e4)),
            (F64, Data::Between(-1e200, 1e200)),
            (F64, Data::Between(-1.7e308, 1.7e308)),
            (F64, Data::Between(0.0, 1e-200)),
            (F64, Data::Between(1e9, 1e9 + 1.0)),
        ];
        for (dtype, data) in values {
            for (centred, eps) in [(false, 0.0), (true, 0.0), (false, 1e-5), (true, 1e-5)] {
                let call = of(Norm { centred, eps, ..RMS_NORM }, tensor(dtype, &shape).holding(data.clone()));
                cases.add_as(Tier::quick_if(turn < 2 && dtype == F32), format_args!("{data:?}"), call);
            }
        }
    }
}
