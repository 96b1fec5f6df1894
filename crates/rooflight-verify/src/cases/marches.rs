//! Scans of so many long lines that, on wgpu, one workgroup takes each from end to end.

use rooflight::DType::{BF16, F32, I32};

use super::linear::{counting, lasting};
use super::{Cases, Tier};
use crate::call::{Form, tensor};
use crate::data::Data;
use crate::ops::Fold::{Max, Prod, Sum};
use crate::ops::linear::{LINEAR, LinearScan};
use crate::ops::scan::Running::LogSumExp;
use crate::ops::scan::Scan;

pub fn add(cases: &mut Cases) {
    let shapes = [([128, 16_411], -1), ([520, 4100], 0), ([130, 90_001], -1), ([2400, 8193], 0)];
    for (turn, (shape, axis)) in shapes.into_iter().enumerate() {
        let (reverse, exclusive) = (turn % 3 != 0, turn >= 2);
        let along = |scan| Scan { reverse, exclusive, ..scan };
        let x = |dtype| tensor(dtype, &shape);
        let product = x(F32).holding(Prod.telling_data(shape[usize::from(axis != 0)]));

        cases.group("scan", "marches");
        cases.add(Tier::quick_if(turn < 2), along(Scan::along(Sum, axis)).of(x(F32).holding(Data::Chances)));
        cases.add(Tier::Full, Scan { reverse: !reverse, ..Scan::along(Sum, axis) }.of(x(BF16)));
        cases.add(Tier::Full, along(Scan::along(Max, axis)).of(x(I32)).in_form(Form::InPlace));
        cases.add(Tier::Full, along(Scan::along(Prod, axis)).of(product));
        cases.add(Tier::Full, along(Scan::along(LogSumExp, axis)).of(x(F32).holding(Data::Walk)));

        cases.group("linear", "marches");
        let linear = LinearScan { axis, reverse, exclusive, ..LINEAR };
        let ([a, b], initial) = (counting(x(F32)), tensor(F32, &[shape[usize::from(axis == 0)]]));
        cases.add(Tier::quick_if(turn == 0), linear.with(a, b, Some(initial), None).in_form(Form::InPlace));
        cases.add(Tier::Full, LinearScan { reverse: !reverse, ..linear }.of(lasting(&x(BF16)), x(BF16)));
    }
}
