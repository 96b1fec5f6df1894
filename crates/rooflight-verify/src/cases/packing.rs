//! A sequence has the same bits however it is packed, and offsets that make no sense do no harm.

use rooflight::DType::{self, BF16, F32, F64, I32, I64};
use rooflight::{ErrorKind, testing};

use super::{Cases, Tier, Trial, linear, nth};
use crate::array::HostArray;
use crate::call::{Form, Input, Recipe, given, tensor};
use crate::data::{Data, Packing};
use crate::failure::{Verdict, refused};
use crate::judge::same_bits;
use crate::limits;
use crate::ops::Fold::{Prod, Sum};
use crate::ops::linear::{LINEAR, LinearScan};
use crate::ops::reduce::Reduction::Mean;
use crate::ops::reduce::SUM;
use crate::ops::scan::{Running, Scan};
use crate::ops::sequences::{end_to_end, packed};

/// An op along the first axis. Its last input is the offsets, and the others have x's shape.
type Op = fn(x: Input, offsets: Input) -> Recipe;

/// The scans come first.
const OPS: [Op; 8] = [
    |x, offsets| Scan::along(Sum, 0).of_segments(x, offsets),
    |x, offsets| {
        LinearScan { axis: 0, reverse: true, ..LINEAR }.with(linear::lasting(&x), x, None, Some(offsets))
    },
    |x, offsets| Scan { reverse: true, exclusive: true, ..Scan::along(Sum, 0) }.of_segments(x, offsets),
    |x, offsets| Scan::along(Running::LogSumExp, 0).of_segments(x, offsets),
    |x, offsets| Scan::along(Prod, 0).of_segments(x.holding(Data::Between(0.99, 1.01)), offsets),
    |x, offsets| LinearScan { axis: 0, ..LINEAR }.with(linear::lasting(&x), x, None, Some(offsets)),
    |x, offsets| SUM.over(&[0]).of_segments(x, offsets),
    |x, offsets| Mean.over(&[0]).of_segments(x, offsets),
];
const SCANS: usize = 6;

pub fn add(cases: &mut Cases) {
    cases.group("segments", "packing");
    for (number, op) in OPS.into_iter().enumerate() {
        for (turn, (width, longest)) in
            [(1, 1 << 15), (8, 1 << 12), (1, 1 << 19), (130, 1 << 10)].into_iter().enumerate()
        {
            let dtype = limits::within(
                &cases.device,
                if turn < 2 { F32 } else { nth(&[F32, BF16, F64], number + turn) },
            );
            let thresholds =
                testing::thresholds(&cases.device, dtype).into_iter().filter(|&len| len < longest);
            let beyond = thresholds.skip(number % 3).step_by(3).map(|len| len + 1);
            let lengths: Vec<_> =
                [3, 1, 0, 18, 131].into_iter().chain(beyond).chain([longest + 77, 7]).collect();
            let packer = Packer { op, dtype, width, is_scan: number < SCANS };
            let tier = Tier::quick_if(turn < 2 && matches!(number, 0 | 1 | 6));
            cases.script(tier, packer.call(&lengths), move |trial| packer.in_any_packing(trial, &lengths));
        }
    }
    // On wgpu only a large call gives one workgroup a segment of several tiles.
    for op in OPS.into_iter().take(if limits::is_wgpu(&cases.device) { 3 } else { 0 }) {
        let (packer, lengths) =
            (Packer { op, dtype: F32, width: 1, is_scan: true }, [5, 9001, 25 << 20, 20_001, 24_576]);
        cases.script(Tier::Full, packer.call(&lengths), move |trial| packer.in_any_packing(trial, &lengths));
    }

    cases.group("segments", "invalid-offsets");
    for (number, op) in [OPS[0], OPS[1], OPS[6]].into_iter().enumerate() {
        for (turn, shape) in [[70_001, 1], [9001, 12], [50, 1]].into_iter().enumerate() {
            let x = tensor(F32, &shape);
            let valid = op(x.clone(), packed(Packing::Mixed, 6, shape[0]));
            cases.script(Tier::quick_if(turn == number % 2), valid.to_string(), move |trial| {
                for offsets in invalid_offsets(shape[0] as f64) {
                    let call = op(x.clone(), offsets);
                    let outcome = trial.results(&call, &mut call.generate());
                    match trial.device.is_cpu() {
                        true => refused(outcome, ErrorKind::Argument, "offsets ")?,
                        false => drop(outcome?),
                    }
                }
                trial.check(&valid).map(drop)
            });
        }
    }
}

fn invalid_offsets(length: f64) -> [Input; 7] {
    let zigzag = tensor(I64, &[4001]).holding(Data::Given(vec![0.0, length, 1.0, length - 1.0]));
    [
        given(I64, &[0.0, length - 9.0, 9.0, length]),
        given(I64, &[5.0, 20.0, length - 5.0]),
        given(I64, &[0.0, -4e18, 4e18, 4_294_967_299.0, length]),
        given(I64, &[length, 0.0]),
        given(I32, &[-7.0, 2e9]),
        tensor(I64, &[900]).holding(Data::Between(-length, 2.0 * length)),
        zigzag,
    ]
}

#[derive(Clone, Copy)]
struct Packer {
    op: Op,
    dtype: DType,
    width: usize,
    is_scan: bool,
}

impl Packer {
    fn call(&self, lengths: &[usize]) -> Recipe {
        (self.op)(tensor(self.dtype, &[lengths.iter().sum(), self.width]), end_to_end(lengths))
    }

    /// Each sequence alone, and then all of them in several orders.
    fn in_any_packing(&self, trial: &Trial<'_>, lengths: &[usize]) -> Verdict {
        let (mut inputs, mut alone) = (Vec::new(), Vec::new());
        for &length in lengths {
            let mut call = self.call(&[length]);
            let mut own = call.generate();
            let got = trial.results(&call, &mut own)?;
            own.pop();
            if self.is_scan && self.width == 1 {
                call.inputs.pop();
                let plain = trial.results(&call, &mut own)?;
                trial.judge(|| same_bits(&got, &plain)).map_err(|failure| failure.during(&call))?;
            }
            inputs.push(own);
            alone.push(got);
        }
        let all = 0..lengths.len();
        let among_short = all.clone().flat_map(|number| [number].into_iter().chain([0; 333])).collect();
        let orders: [Vec<usize>; 3] = [all.clone().collect(), all.rev().collect(), among_short];
        orders.into_iter().zip([Form::Allocating, Form::InPlace, Form::Allocating]).try_for_each(
            |(order, form)| {
                let call =
                    self.call(&order.iter().map(|&number| lengths[number]).collect::<Vec<_>>()).in_form(form);
                let offsets = call.inputs.last().expect("it has offsets");
                let mut together: Vec<_> =
                    (0..inputs[0].len()).map(|input| joined(&inputs, input, &order)).collect();
                together.push(offsets.data.generate(offsets.dtype, &offsets.shape, 0));
                let got = trial.results(&call, &mut together)?;
                trial
                    .judge(|| same_bits(&got, &[joined(&alone, 0, &order)]))
                    .map_err(|failure| failure.during(&call))
            },
        )
    }
}

/// Array `number` of the sequences, end to end in this order.
fn joined(sequences: &[Vec<HostArray>], number: usize, order: &[usize]) -> HostArray {
    let parts = || order.iter().map(|&sequence| &sequences[sequence][number]);
    let HostArray { dtype, ref shape, .. } = sequences[0][number];
    let bytes: Vec<_> = parts().map(|part| &part.bytes[..]).collect();
    HostArray { dtype, shape: vec![parts().map(|part| part.shape[0]).sum(), shape[1]], bytes: bytes.concat() }
}
