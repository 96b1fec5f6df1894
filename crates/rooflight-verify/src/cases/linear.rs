//! Linear recurrences.

use rooflight::DType::{self, BF16, F16, F32, F64};

use super::hard::known;
use super::lines::{Family, PATHS};
use super::{Cases, INF, NAN, Tier, layouts, nth};
use crate::call::{Form, Input, Recipe, given, scalar, tensor};
use crate::data::{Data, Noise};
use crate::limits;
use crate::ops::linear::{LINEAR, LinearScan};
use crate::ops::sequences::with_extent;
use crate::placement::axis_of;

pub const FAMILY: Family = Family {
    name: "linear",
    dtypes: &[F32, BF16, F64, F16],
    variant: |turn, b, axis| variant(turn, b, axis, None),
    plain: &[
        |b| LINEAR.of(tensor(b.dtype, &b.shape).holding(Data::Between(0.0, 0.98)), b),
        |b| LinearScan { reverse: true, ..LINEAR }.of(lasting(&b), b),
    ],
    any_axis: true,
};

/// Factors under which a state outlives several tiles.
pub fn lasting(b: &Input) -> Input {
    tensor(F32, &b.shape).holding(Data::Between(0.9999, 1.0))
}

/// Steps that turn the sign and add a whole number. They do not commute, never forget, and round nothing, so a piece
/// that is out of order or lost shows at any distance.
pub fn counting(b: Input) -> [Input; 2] {
    [b.clone().holding(Data::Mostly(1.0, -1.0, 3)), b.holding(Data::Mostly(1.0, -2.0, 3))]
}

pub fn variant(turn: usize, b: Input, axis: isize, offsets: Option<Input>) -> Recipe {
    let (mut dice, dtype) = (Noise(turn as u64), b.dtype);
    let op = LinearScan {
        axis,
        exclusive: dice.one_in(4),
        reverse: dice.one_in(2),
        dtype: (matches!(dtype, F16 | BF16) && dice.one_in(2)).then_some(F32),
        ..LINEAR
    };
    let others: Vec<_> =
        (0..b.shape.len()).filter(|&own| own != axis_of(&b.shape, axis)).map(|own| own as isize).collect();
    let states = match &offsets {
        Some(offsets) => with_extent(&b.shape, axis, offsets.length() - 1),
        None => others.iter().map(|&own| b.shape[own as usize]).collect(),
    };
    let initial = tensor(dice.pick(&[dtype, F32]), &states).holding(Data::Mostly(3.0, -5.0, 2));
    let forgetting = Data::Between(-0.98, 0.98);
    let [a, b] = match turn % 8 {
        0 | 3 | 6 => counting(b),
        1 => [b.clone().holding(Data::Between(0.9, 0.98)), b],
        2 => [scalar(dtype, 0.99f32.next_down().into()), b],
        4 => [b.without(&[axis]).holding(forgetting), b],
        5 => [lasting(&b), b],
        _ => [b.without(&others).holding(forgetting), b],
    };
    op.with(a, b, dice.one_in(2).then_some(initial), offsets)
}

pub fn add(cases: &mut Cases) {
    FAMILY.add(cases);
    hard_inputs(cases);
    marches(cases);

    // A forced path stalls some of the tiles.
    cases.group("linear", "order");
    for (turn, (shape, axis)) in
        [([1, 2_700_003], -1), ([3, 50_001], -1), ([100_003, 12], 0)].into_iter().enumerate()
    {
        let [a, b] = counting(tensor(F32, &shape));
        cases.add(Tier::Core, LinearScan { axis, reverse: turn == 1, ..LINEAR }.of(a, b));
    }

    let rows = PATHS[1..5].iter().map(|&(rows, len)| ([rows.min(3), len], -1));
    for (turn, (shape, axis)) in rows.chain([([3003, 40], 0), ([70_001, 4], 0)]).enumerate() {
        for dtype in [F32, F64, BF16] {
            let tier = Tier::quick_if(dtype == F32 && turn % 2 == 0);
            extremes(cases, tier, tensor(dtype, &shape), axis);
        }
    }
    // Many columns make for shallow pieces, each of whose products is rounded the same way.
    for factor in [0.987654, 0.9898] {
        let impulse = tensor(F32, &[9000, 1024]).holding(Data::Marked(0.0, vec![(0, 1e30)]));
        cases.add_as(
            Tier::Full,
            "a decaying impulse",
            LinearScan { axis: 0, ..LINEAR }.of(scalar(F32, factor), impulse),
        );
    }
}

/// So many columns that a block of CUDA's takes a whole strip of them, from top to bottom.
fn marches(cases: &mut Cases) {
    if cases.device.is_cpu() || limits::is_wgpu(&cases.device) {
        return;
    }
    extremes(cases, Tier::Full, tensor(F32, &[301, 4096]), 0);
    cases.group("linear", "marches");
    let shapes = [[1, 301, 8208], [350, 321, 48], [3, 320, 11_008]];
    for (turn, (arrangement, form)) in layouts().enumerate() {
        let b = tensor(nth(FAMILY.dtypes, turn / 2), &nth(&shapes, turn)).arranged(arrangement);
        let tier = if turn == 0 { Tier::Core } else { Tier::quick_if(turn % 13 == 1) };
        cases.add(tier, variant(turn, b, 1, None).in_form(form));
    }
}

/// Products of factors that leave the range while the state does not, and values that are not finite.
fn extremes(cases: &mut Cases, tier: Tier, like: Input, axis: isize) {
    cases.group("linear", "extremes");
    let (len, dtype) = (like.shape[axis_of(&like.shape, axis)], like.dtype);
    let step = if axis == 0 { like.length() } else { 1 };
    let marked = |rest, marks: &[(usize, f64)]| {
        like.clone()
            .holding(Data::Marked(rest, marks.iter().map(|&(at, value)| (at * step, value)).collect()))
    };
    let run = |factor: f64| (len / 2 - 30..len / 2 + 30).map(|at| (at, factor)).collect::<Vec<_>>();
    let (huge, tiny, fast) = if dtype == F64 { (1e300, 1e-300, 1e9) } else { (1e30, 1e-30, 8.0) };
    let there_and_back: Vec<_> =
        (1..len / 9).flat_map(|lap| (9 * lap..).zip([huge, huge, tiny, tiny])).take(40).collect();
    let holes = like.clone().holding(Data::Holes(len / 2));
    // The state is positive throughout, though every stretch but the first lowers it.
    let falling = |more: &[(usize, f64)]| marked(-1.0, &[&[(0, 4.0 * len as f64)], more].concat());
    let [third, half, late] = [len / 3, len / 2, len - len / 4];
    let table = [
        ("a vanishing product", marked(1.0, &run(1.0 / fast)), marked(0.0, &[(0, huge)])),
        ("an overflowing product", marked(1.0, &run(fast)), marked(0.0, &[(0, tiny)])),
        ("a product that comes back", marked(1.0, &there_and_back), marked(0.0, &[(0, tiny)])),
        ("a decaying impulse", marked(0.987654, &[]), marked(0.0, &[(0, huge)])),
        ("an infinite factor", marked(1.0, &[(half, INF)]), falling(&[])),
        ("infinite factors", marked(1.0, &[(third, -INF), (half, -2.0), (late, -INF)]), falling(&[])),
        ("an infinite factor on zero", marked(1.0, &[(half, INF)]), marked(0.0, &[(half, 1.0)])),
        ("an infinite factor, then zero", marked(1.0, &[(third, INF), (half, 0.0)]), falling(&[])),
        (
            "an infinite factor, then terms",
            marked(1.0, &[(third, INF), (half, -1.0)]),
            falling(&[(third, INF), (half + 1, -INF), (late, INF)]),
        ),
        ("a state that overflows", marked(2.0, &[]), marked(-1.0, &[(0, 3.0)])),
        ("an infinite state under growth", marked(huge, &[]), marked(-1.0, &[(0, 1.0), (1, INF)])),
        ("zeros under growth", marked(-huge, &[]), marked(0.0, &[(len - 1, 1.0)])),
        ("an infinite state", marked(0.25, &[]), marked(1.0, &[(3, -INF)])),
        ("resets", like.clone().holding(Data::Mostly(1.0, 0.0, len / 4)), marked(1.0, &[(0, huge)])),
        ("a NaN factor", marked(0.5, &[(len / 2, NAN)]), marked(1.0, &[])),
        ("holes", like.clone().holding(Data::Between(0.1, 0.9)), holes),
    ];
    for (remark, a, b) in table {
        cases.add_as(
            tier,
            remark,
            LinearScan { axis, ..LINEAR }.of(a, b).in_form(nth(&[Form::InPlace, Form::Allocating], len)),
        );
    }
}

fn hard_inputs(cases: &mut Cases) {
    cases.group("hard", "linear");
    let filled = |dtype: DType, len, value| tensor(dtype, &[len]).holding(Data::Given(vec![value]));
    let zeros_then_one = tensor(F32, &[100_001]).holding(Data::Marked(0.0, vec![(100_000, 1.0)]));
    let table: [(&str, Recipe, &[f64]); _] = [
        ("order", LINEAR.of(given(F32, &[0.0, 2.0, 3.0]), filled(F32, 3, 1.0)), &[1.0, 3.0, 10.0]),
        ("the product underflows", LINEAR.of(scalar(F32, 0.9), filled(F32, 5000, 0.1)), &[1.0]),
        ("the product overflows", LINEAR.of(scalar(F32, 2.0), zeros_then_one), &[0.0, 0.0, 1.0]),
        ("a narrow state", LINEAR.of(scalar(BF16, 1.0), filled(BF16, 8192, 1.0)), &[8192.0]),
    ];
    for (kind, call, ending) in table {
        known(cases, Tier::Quick, kind, call, ending);
    }
}
