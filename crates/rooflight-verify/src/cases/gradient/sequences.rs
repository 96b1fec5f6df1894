//! The gradients of scans, reductions of segments and rope.

use rooflight::DType::{BF16, F32, F64};
use rooflight::{Expr, LinearScan, Reduce, Rope, Scan};

use super::rows::{PlainFold, extreme, log_sum_exp, mean};
use crate::call::{Input, Recipe, tensor};
use crate::cases::{Cases, INF, Tier, nth};
use crate::data::{Data, Packing};
use crate::ops::gradient::tape::{Var, total};
use crate::ops::gradient::{Formula, Taped};
use crate::ops::sequences::{packed, sequences, with_extent};

#[derive(Clone, Copy, Debug)]
struct Order {
    axis: isize,
    exclusive: bool,
    reverse: bool,
}

impl Order {
    /// Runs a state through each sequence of `x`. `start` gets its number, and `step` the state and an index.
    fn walk<'t>(
        self,
        x: &Taped<'t>,
        offsets: Option<&Taped<'t>>,
        start: impl Fn(usize) -> Var<'t>,
        step: impl Fn(Var<'t>, usize) -> Var<'t>,
    ) -> Vec<Var<'t>> {
        let mut results = x.vars.clone();
        for sequence in sequences(x.shape(), self.axis, offsets.map(|offsets| offsets.array)) {
            let mut state = start(sequence.number);
            for index in sequence.indices(self.reverse) {
                let next = step(state, index);
                (results[index], state) = (if self.exclusive { state } else { next }, next);
            }
        }
        results
    }
}

fn scan(log: bool, order: Order, x: Input, offsets: Option<Input>) -> Recipe {
    let op = if log { Scan::logsumexp() } else { Scan::sum() };
    let op = op.axis(order.axis).exclusive(order.exclusive).reverse(order.reverse);
    let name = format_args!("{} {order:?}", if log { "logcumsumexp" } else { "cumsum" });
    let formula = Formula::new(
        name,
        move |x| x[0].scan(op, x.get(1).cloned()),
        move |x| {
            let (tape, terms) = (x[0].tape, &x[0].vars);
            order.walk(
                &x[0],
                x.get(1),
                |_| tape.var(if log { -INF } else { 0.0 }),
                |state, index| match log {
                    true => log_sum_exp(tape, &[state, terms[index]]),
                    false => state + terms[index],
                },
            )
        },
    );
    formula.gradients_like_x(1, [x].into_iter().chain(offsets).collect::<Vec<_>>())
}

/// Of b, a and the initial states.
fn recurrence(order: Order, b: Input, a: Input, offsets: Option<Input>) -> Recipe {
    let op = LinearScan::new(0).axis(order.axis).exclusive(order.exclusive).reverse(order.reverse);
    let formula = Formula::new(
        format_args!("linear_scan {order:?}"),
        move |x| x[0].linear_scan_with(op, &x[1], Some(x[2].clone()), x.get(3).cloned()),
        move |x| {
            let a = x[1].broadcast_to(x[0].shape());
            order.walk(
                &x[0],
                x.get(3),
                |number| x[2].vars[number],
                |state, index| a[index] * state + x[0].vars[index],
            )
        },
    );
    let states = match &offsets {
        Some(offsets) => with_extent(&b.shape, order.axis, offsets.length() - 1),
        None => vec![b.shape[1 - order.axis as usize]],
    };
    let inputs = [b.clone(), a.holding(Data::Between(-0.9, 0.9)), tensor(b.dtype, &states)];
    formula.gradients_like_x(3, inputs.into_iter().chain(offsets).collect::<Vec<_>>())
}

fn of_segments(turn: usize, axis: isize, x: Input, offsets: Input) -> Recipe {
    let table: [(&str, Reduce, PlainFold); 3] = [
        ("sum", Reduce::sum(), total),
        ("mean", Reduce::mean(), mean),
        ("max", Reduce::max(), |tape, all| extreme(tape, all, 1.0)),
    ];
    let (name, op, plain) = table[turn % 3].clone();
    let upstream = tensor(x.dtype, &with_extent(&x.shape, axis, offsets.length() - 1));
    let formula = Formula::new(
        name,
        move |x| x[0].reduce_segments(op.clone().axis(axis), &x[1]),
        move |x| {
            let mut all: Vec<_> = sequences(x[0].shape(), axis, Some(x[1].array)).collect();
            all.sort_by_key(|sequence| sequence.number);
            all.iter()
                .map(|own| {
                    plain(x[0].tape, &own.indices(false).map(|index| x[0].vars[index]).collect::<Vec<_>>())
                })
                .collect()
        },
    );
    formula.gradients(1, [x.holding(Data::Ties(30)), offsets], upstream)
}

fn rope(interleaved: bool, inverse: bool, per_feature: bool, x: Input, pairs: usize) -> Recipe {
    let op = Rope::new(&[0.0f32; 0], &[0.0f32; 0])
        .interleaved(interleaved)
        .inverse(inverse)
        .per_feature(per_feature);
    let formula = Formula::new(
        format_args!("rope(interleaved={interleaved},inverse={inverse},per_feature={per_feature})"),
        move |x| Expr::rope_with(&x[0], op, &x[1], &x[2], None),
        move |x| {
            let turned = x[0]
                .rows()
                .zip(x[1].rows().zip(x[2].rows()).collect::<Vec<_>>().into_iter().cycle())
                .flat_map(|(row, (cos, sin))| {
                    let mut turned = row.to_vec();
                    for pair in 0..pairs {
                        let (first, second) =
                            if interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pairs + pair) };
                        let [a, b] = if per_feature { [first, second] } else { [pair; 2] };
                        let sines = if inverse { [-sin[b], -sin[a]] } else { [sin[a], sin[b]] };
                        turned[first] = row[first] * cos[a] - row[second] * sines[0];
                        turned[second] = row[first] * sines[1] + row[second] * cos[b];
                    }
                    turned
                });
            turned.collect()
        },
    );
    let table = tensor(F32, &[x.shape[x.shape.len() - 2], pairs << usize::from(per_feature)]);
    formula.gradients_like_x(1, [x, table.clone(), table])
}

pub fn add(cases: &mut Cases) {
    cases.group("gradient", "sequences");
    for turn in 0..12 {
        let (shape, axis) = nth(&[([5, 300], 1), ([300, 9], 0), ([2, 20_001], 1)], turn);
        let order = Order { axis, exclusive: turn % 4 >= 2, reverse: turn % 2 == 1 };
        let x = tensor(nth(&[F32, BF16, F32, F32, F64], turn), &shape);
        let cuts = packed(Packing::Mixed, 20, shape[axis as usize]);
        let offsets = (turn % 8 >= 4 || turn == 1).then(|| cuts.clone());
        let tier = Tier::quick_if(turn < 2);
        cases.add(tier, scan(false, order, x.clone(), offsets.clone()));
        cases.add(tier, scan(true, order, x.clone(), offsets.clone()));
        let a = if turn % 5 == 3 { x.without(&[axis]) } else { x.clone() };
        cases.add(tier, recurrence(order, x.clone(), a, offsets));
        cases.add(tier, of_segments(turn / 3 + turn, axis, x, cuts));
    }
    cases.group("gradient", "rope");
    for (turn, (features, pairs)) in [(128, 64), (64, 32), (37, 9), (80, 16)].into_iter().enumerate() {
        let x = tensor(nth(&[BF16, F32, F32], turn), &[2, 4, 33, features]);
        for per_feature in [false, true] {
            cases
                .add(Tier::quick_if(turn < 2), rope(turn % 2 == 1, turn >= 2, per_feature, x.clone(), pairs));
        }
    }
}
