//! wgpu's own limits: tensors that no binding holds, and dispatches that no dimension of a grid does.

use rooflight::DType::{BF16, F16, F32, I32, I64, U8};
use rooflight::testing::{self, SMALL_BINDING};
use rooflight::{Binary, Device, Fill, Random, Reduce, RmsNorm, Scan as Cumulative, Softmax as Normalise};

use super::huge::{part, probe};
use super::linear::lasting;
use super::{Cases, INF, Tier, Trial};
use crate::call::{Form, Recipe, tensor};
use crate::data::Data;
use crate::data::Packing::Mixed;
use crate::failure::Verdict;
use crate::judge::same_bits;
use crate::limits::refused;
use crate::ops::Fold::Sum;
use crate::ops::count::{bincount, histogram};
use crate::ops::linear::LINEAR;
use crate::ops::map::{ADD, astype};
use crate::ops::norm::LAYER_NORM;
use crate::ops::paths::Simulation;
use crate::ops::program::models::normalise;
use crate::ops::random::Distribution::{Normal, Uniform};
use crate::ops::reduce::Reduction::ArgMax;
use crate::ops::reduce::SUM;
use crate::ops::rope::ROPE;
use crate::ops::sample::{SAMPLE, Sample};
use crate::ops::scan::Scan;
use crate::ops::sequences::packed;
use crate::ops::softmax::{SOFTMAX, Softmax};
use crate::ops::top_k::top;
use crate::placement::Arrangement::{Flipped, Misaligned, Ragged, Repeated, Reversed, Transposed};

const WIDTH: usize = 2048;

pub fn add(cases: &mut Cases) {
    let Some(traits) = testing::wgpu_traits(&cases.device) else { return };
    in_pieces(cases, &traits.with_small_bindings);

    cases.group("bindings", "grid");
    cases.add(Tier::Full, astype(tensor(U8, &[65_599, 16, 16]).arranged(Transposed), U8));

    cases.group("bindings", "long-line");
    let long = || tensor(BF16, &[(1 << 22) + 21]);
    cases.add(Tier::Full, ADD.of(long().arranged(Misaligned), long()).in_form(Form::InPlace));
    cases.add(Tier::Full, Normal.seeded(1).of(F32, &[(1 << 22) + 3]).in_form(Form::Into(Misaligned)));

    cases.group("bindings", "classic-scans");
    for (method, forced) in traits.classic_scans {
        let call = Scan { dtype: Some(I32), ..Scan::along(Sum, -1) }.of(tensor(I32, &[2, 70_001]));
        cases.script(Tier::Full, method, move |trial| {
            Trial { device: &forced, ..*trial }.check(&call).map(drop)
        });
    }

    let (limit, bytes) = (traits.binding_limit, traits.binding_limit + 2 * WIDTH);
    if bytes <= traits.buffer_limit {
        cases.group("bindings", "own-limit");
        cases.script(Tier::Full, "f16 rows", move |trial| past_the_limit(trial.device, limit)).alone =
            Some(bytes);
    }
}

/// Each is several times [`SMALL_BINDING`].
fn in_pieces(cases: &mut Cases, small: &Device) {
    cases.group("bindings", "pieces");
    let rows = |dtype| tensor(dtype, &[301, 333]);
    let tables = |rows| [(); 2].map(|()| tensor(F32, &[rows, 24]));
    let positions = tensor(I64, &[70]).holding(Data::Given(vec![5.0, 0.0, 99.0, 100.0]));
    let calls = [
        ADD.of(tensor(BF16, &[200_003]).arranged(Misaligned), tensor(BF16, &[200_003]).arranged(Reversed)),
        ADD.of(rows(F32), rows(F32).arranged(Transposed)),
        SUM.over(&[1]).of(rows(F32).arranged(Flipped)),
        ArgMax.over(&[1]).of(tensor(BF16, &[40, 90, 64])),
        Scan::along(Sum, -1).of(tensor(F32, &[9, 9001])).in_form(Form::InPlace),
        Scan::along(Sum, -1).of(rows(U8)),
        Softmax { causal: true, ..SOFTMAX }.of(tensor(F32, &[2, 301, 333])),
        LAYER_NORM.affine(rows(BF16).arranged(Ragged), Some(tensor(F32, &[333])), None).in_form(Form::Split),
        ROPE.of(tensor(F32, &[3, 6, 70, 64]), tables(100), Some(positions)),
        ROPE.of(tensor(BF16, &[1, 2, 1500, 48]), tables(1500), None),
        crate::ops::random::Random { offset: 3, ..Normal.seeded(1) }
            .of(BF16, &[301, 333])
            .in_form(Form::Into(Ragged)),
        super::fuse::noisy(&[301, 333]).of([rows(F32)]).in_form(Form::Into(Ragged)),
        Simulation { steps: 90, traced: true, ..super::paths::SMALL }.call(),
        Sample { top_p: 0.9, ..SAMPLE }.of(tensor(F32, &[9, 9001])),
        Sample { stored: &["top_k"], ..SAMPLE }.with(tensor(BF16, &[3, 700, 5]), [tensor(U8, &[700])]),
        normalise(rows(F32)).in_form(Form::InPlace),
        crate::ops::quantize::to(rooflight::DType::F8E4M3, Some(37)).of(rows(F32)),
        super::linear::variant(0, rows(F32), -1, Some(packed(Mixed, 30, 333))),
        super::linear::variant(1, rows(BF16), -1, None),
        SUM.over(&[1]).of_segments(rows(F32), packed(Mixed, 30, 333)),
        histogram(99, -2.0, 3.0).of(rows(F32).arranged(Flipped)),
        bincount(5000).of(tensor(I32, &[200_003]).holding(Data::Between(-9.0, 6000.0))),
        SUM.over(&[1]).of_segments(tensor(F32, &[9, 9001]), packed(Mixed, 20_000, 9001)),
        Scan::along(Sum, -1).of_segments(tensor(BF16, &[5, 20_001]), packed(Mixed, 700, 20_001)),
        LINEAR.with(
            lasting(&rows(F32)),
            rows(F32),
            Some(tensor(F32, &[301, 300])),
            Some(packed(Mixed, 300, 333)),
        ),
        top(8).of(rows(BF16)).in_form(Form::Into(Transposed)),
        top(200).of(tensor(F32, &[9, 9001])),
        top(3).of(tensor(U8, &[70, 9001]).arranged(Repeated)),
    ];
    for (turn, call) in calls.into_iter().enumerate() {
        let small = small.clone();
        cases.script(Tier::quick_if(turn % 3 == 0), call.to_string(), move |trial| {
            as_whole(trial, &small, &call)
        });
    }

    let small = small.clone();
    cases.script(Tier::Quick, "a line that does not fit", move |trial| {
        let mut x = Fill::new(1).run(&small, F32, &[2, SMALL_BINDING / 4 + 1])?;
        let message = format!("past this adapter's limit of {SMALL_BINDING} for one binding");
        refused(Cumulative::sum().run_in_place(&small, &mut x).map_err(Into::into), &message)?;
        refused(Reduce::sum().axis(0).run(&small, &x).map_err(Into::into), &message)?;
        refused(rooflight::Flatnonzero::new().size(9).run(&small, &x).map_err(Into::into), &message)?;
        refused(
            rooflight::Histogram::new(SMALL_BINDING, 0.0, 1.0).run(&small, &x).map_err(Into::into),
            &message,
        )?;
        trial.judge(|| probe("after the refusals", &x, &[(1, 1.0), (SMALL_BINDING / 2, 1.0)]))
    });
}

fn as_whole(trial: &Trial<'_>, small: &Device, call: &Recipe) -> Verdict {
    same_bits(&Trial { device: small, ..*trial }.check(call)?, &trial.check(call)?)
}

/// One row more than the adapter binds.
fn past_the_limit(device: &Device, limit: usize) -> Verdict {
    let rows = limit / (2 * WIDTH) + 1;
    let (last, len) = ((rows - 1) * WIDTH, rows * WIDTH);
    let ends = |step, x: &_, before, after| {
        probe(step, x, &[(0, before), (last - 1, before), (last, after), (len - 1, after)])
    };

    let mut x = Fill::new(1).run(device, F16, &[rows, WIDTH])?;
    Fill::new(-3).run_into(device, x.view_mut().narrow(0, rows - 1, 1)?)?;
    Binary::add().run_in_place(device, &mut x, 1)?;
    ends("add", &x, 2.0, -2.0)?;
    probe("max of rows", &Reduce::max().axis(1).run(device, &x)?, &[(rows - 2, 2.0), (rows - 1, -2.0)])?;
    refused(Reduce::max().run(device, &x).map_err(Into::into), &format!("limit of {limit}"))?;
    RmsNorm::new(1e-5).run_in_place(device, &mut x)?;
    ends("rms_norm", &x, 1.0, -1.0)?;
    Fill::new(-INF).run_into(device, x.view_mut().narrow(0, rows - 1, 1)?)?;
    Normalise::new().run_in_place(device, &mut x)?;
    ends("softmax", &x, 1.0 / WIDTH as f64, 0.0)?;
    Random::uniform(5).run_into(device, &mut x)?;
    Uniform.seeded(5).of(F16, &[len]).judge(&[], &[part(&x, last - WIDTH, 2 * WIDTH)?], last - WIDTH)
}
