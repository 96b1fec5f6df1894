//! Sampling.

mod close_calls;
mod odds;

use rooflight::DType::{self, BF16, F16, F32, I8, I32, I64, U8, U32, U64};
use rooflight::testing::{self, Repeat};
use rooflight::{Binary, Tensor};

use super::{Cases, FLOATS, INF, NAN, RANK_8, Tier, Trial, nth};
use crate::array::HostArray;
use crate::call::{Form, given, tensor};
use crate::data::Data;
use crate::failure::Verdict;
use crate::limits;
use crate::ops::sample::{SAMPLE, Sample};
use crate::placement::Arrangement::{self, Misaligned, Ragged, Stepped};

const SEEDED: Sample = Sample { seed: 0x0123_4567_89ab_cdef, offset: (1 << 40) + 3, ..SAMPLE };
const ALL_CUTS: Sample = Sample { temperature: 1.7, top_k: 40, top_p: 0.9, min_p: 0.05, ..SEEDED };
pub const OPTIONS: [Sample; 6] = [
    ALL_CUTS,
    Sample { temperature: 0.8, top_p: 0.9, ..SEEDED },
    Sample { offset: 6, ..SEEDED },
    Sample { top_k: 3, ..SEEDED },
    Sample { temperature: 2.0, min_p: 0.3, ..SEEDED },
    Sample { temperature: 30.0, top_k: 700, top_p: 0.5, ..SEEDED },
];
const VOCABULARY: usize = 262_144;

pub fn add(cases: &mut Cases) {
    lengths(cases);
    layouts(cases);
    edges(cases);
    no_token(cases);
    per_row(cases);
    hard_rows(cases);
    close_calls::add(cases);
    odds::add(cases);

    cases.group("sample", "200-repeats");
    for shape in [[300, 33], [9, 3001], [2, 128_256]] {
        cases.add_repeats(OPTIONS[1].of(tensor(F32, &shape).arranged(Ragged)), true);
    }
    cases.group("sample", "graph");
    cases.script(Tier::Quick, "an offset in memory", replayed).alone = Some(0);
}

fn lengths(cases: &mut Cases) {
    cases.group("sample", "lengths");
    let lengths = [1, 2, 3, 32, 33, 255, 257, 1024, 1025, 2049, 8192, 16_384, 16_385, 50_257, 65_537];
    for (turn, length) in lengths.into_iter().chain([128_256, VOCABULARY, VOCABULARY + 64]).enumerate() {
        for (option, op) in OPTIONS.into_iter().enumerate() {
            let tier = match (length, option) {
                (33 | 50_257, 0) => Tier::Core,
                _ => Tier::quick_if(turn % 6 == option && length < 100_000 && turn % 4 < 2),
            };
            let data = nth(&[Data::Plain, Data::Between(-12.0, 3.0)].each_ref(), option).clone();
            let rows = (40_000 / length).clamp(2, 40);
            cases.add(tier, op.of(tensor(nth(&FLOATS, turn), &[rows, length]).holding(data)));
        }
    }
    for shape in [&[1, 128_256][..], &[7, 128_256], &[70, 20_000], &[600, 9000], &[70_000, 5], &[1 << 22]] {
        cases.add(Tier::Full, OPTIONS[1].of(tensor(F32, shape)));
    }
    for (dtype, op) in [(F32, ALL_CUTS), (DType::F64, OPTIONS[5])] {
        cases.add(Tier::Full, op.of(tensor(dtype, &[2, (1 << 20) + 600])));
    }
    cases.add(Tier::Full, SEEDED.of(tensor(BF16, &[1 << 22]).holding(Data::Given(vec![2.0]))));
}

fn layouts(cases: &mut Cases) {
    cases.group("sample", "layouts");
    for (turn, arrangement) in Arrangement::all().enumerate() {
        let shape = nth(&[[2, 3, 301], [2, 2, 20_001]], turn / 2);
        let call = ALL_CUTS.of(tensor(nth(&[F32, BF16], turn), &shape).arranged(arrangement));
        let call = call.giving(nth(&[U32, I64, I64], turn));
        let form = Form::Into(nth(&Arrangement::WRITABLE, turn + 4));
        cases.add(Tier::quick_if(matches!(arrangement, Ragged | Stepped)), call.in_form(form));
    }
    cases.add(Tier::Full, ALL_CUTS.of(tensor(F32, &RANK_8).arranged(Arrangement::ColumnMajor)));
    for shape in [&[33][..], &[0, 33]] {
        cases.add(Tier::Quick, ALL_CUTS.of(tensor(F32, shape)).in_form(Form::Allocating));
    }
}

fn edges(cases: &mut Cases) {
    cases.group("sample", "edges");
    let rows = [
        ("holes", Data::Holes(3000)),
        ("a mask", Data::Mask),
        ("ties", Data::Ties(500)),
        ("special values", Data::Special),
        ("nothing finite", Data::Given(vec![-INF])),
        ("both zeros", Data::Given(vec![-0.0, -1.0, 0.0, -2.0, -3.0])),
        ("one finite logit", Data::Marked(-INF, vec![(999, -6e4), (1000, 6e4)])),
        ("neighbouring floats", Data::Between(7.0, 7.0001)),
        ("logits round zero", Data::Between(-1e-38, 1e-38)),
    ];
    for (turn, (remark, data)) in rows.into_iter().enumerate() {
        for (number, op) in OPTIONS.into_iter().enumerate() {
            let (dtype, shape) =
                (nth(&[F32, BF16, F32, F16], number), nth(&[[24, 1000], [3, 17_000]], number / 4));
            let call = op.of(tensor(dtype, &shape).holding(data.clone()));
            cases.add_as(Tier::quick_if(number == 2 * (turn % 2)), remark, call);
        }
    }
    let extremes = [
        Sample { temperature: 0.0, top_k: 5, ..SEEDED },
        Sample { temperature: 1e-60, ..SEEDED },
        Sample { temperature: 3e38, ..SEEDED },
        Sample { top_k: 1, ..SEEDED },
        Sample { top_k: -1, ..SEEDED },
        Sample { top_k: 999, temperature: 9.0, ..SEEDED },
        Sample { top_k: 1 << 32 | 1, ..SEEDED },
        Sample { top_p: 1e-60, ..SEEDED },
        Sample { top_p: 0.999_999_9, ..SEEDED },
        Sample { min_p: 1.0, ..SEEDED },
        Sample { seed: u64::MAX, offset: u64::MAX, ..SEEDED },
    ];
    for op in extremes {
        for (remark, data) in [("a mask", Data::Mask), ("ties", Data::Ties(500))] {
            cases.add_as(Tier::Quick, remark, op.of(tensor(F32, &[24, 1000]).holding(data)));
        }
    }
    // Tokens that tie are drawn alike, however small the noise is beside them.
    for (dtype, top) in [(F32, 3e38), (BF16, -1e30), (DType::F64, 1e300)] {
        let x = tensor(limits::within(&cases.device, dtype), &[24, 1000]);
        let top = if x.dtype == dtype { top } else { 1e20 };
        let op = Sample { temperature: 1e-30, ..SEEDED };
        cases.add_as(Tier::Full, "huge ties", op.of(x.holding(Data::Mostly(-INF, top, 9))));
    }
    let ends = tensor(F32, &[24, 1000]).holding(Data::Given(vec![3e38, -3e38]));
    cases.add_as(Tier::Quick, "a gap that overflows", Sample { temperature: 1e38, ..SEEDED }.of(ends));
}

/// Long rows on which peaks rule little out, or a selection overflows, under each cut.
fn hard_rows(cases: &mut Cases) {
    cases.group("sample", "hard-rows");
    let length = 40_000;
    let rising: Vec<_> = (0..length).map(|token| token as f64 / 1024.0).collect();
    let rows = [
        ("one value", Data::Given(vec![1.0])),
        ("one value and an outlier", Data::Marked(1.0, vec![(77, 9.0), (2 * length - 1, 1e30)])),
        ("ties", Data::Ties(20_000)),
        ("rising logits", Data::Given(rising)),
        ("few finite logits", Data::Mostly(-INF, 2.0, 2000)),
        ("logits far from zero", Data::Between(1e7, 1e7 + 8.0)),
    ];
    let ops = [
        SEEDED,
        Sample { top_k: 50, top_p: 0.9, ..SEEDED },
        Sample { top_p: 0.02, ..SEEDED },
        Sample { top_k: 1500, min_p: 0.2, ..SEEDED },
        Sample { top_k: 30_000, top_p: 0.6, temperature: 4.0, ..SEEDED },
    ];
    for (turn, (remark, data)) in rows.into_iter().enumerate() {
        for (number, op) in ops.into_iter().enumerate() {
            let x = tensor(nth(&[F32, BF16, F32, DType::F64], turn + number), &[4, length]);
            cases.add_as(Tier::quick_if(number == (turn + 1) % 5), remark, op.of(x.holding(data.clone())));
        }
    }
}

/// Among rows that are sound: one with a NaN, one with plus infinity, and one with no finite logit.
fn no_token(cases: &mut Cases) {
    cases.group("sample", "no-token");
    for (turn, length) in [1, 9, 1000, 50_257].into_iter().enumerate() {
        let mut logits: Vec<_> = (0..5 * length).map(|at| (at as f64).sin()).collect();
        (logits[2 * length - 1], logits[2 * length + length / 2]) = (NAN, INF);
        logits[3 * length..4 * length].fill(-INF);
        let x = given(nth(&[F32, DType::F64, F32, BF16], turn), &logits).shaped(&[5, length]);
        let greedy = Sample { temperature: 0.0, ..SEEDED };
        let calls = [
            ALL_CUTS.of(x.clone()),
            greedy.of(x.clone()),
            greedy.of(x.clone().arranged(Arrangement::Transposed)),
            Sample { stored: &["top_p"], ..greedy }.with(x, [given(F32, &[2.0, 1.0, 1.0, 1.0, 0.5])]),
        ];
        for call in calls {
            cases.add(Tier::quick_if(turn > 1), call.giving(nth(&[I64, U32], turn)));
        }
    }
}

fn per_row(cases: &mut Cases) {
    cases.group("sample", "per-row");
    // The lists' lengths share no factor, so that each value meets many of the others.
    let temperatures = [1.0, 0.5, 0.0, 2.0, 1.5, -1.0, 0.7, NAN, 3.0, INF, -0.0];
    let top_ks = [0.0, 5.0, 1.0, 100.0, -1.0, 20.0, 0.0];
    let top_ps = [1.0, 0.9, 0.5, 0.0, 0.25, 1.0, 1.5, 0.75, 1e-3, 1.0, NAN, 0.95, 0.6];
    let min_ps = [0.0, -0.0, 0.1, 0.5, 1.0, 0.0, -0.5, 0.0, 0.01, 2.0, 0.0, 0.2, NAN, 0.0, 0.3, 0.0, 0.0];
    let all = Sample { stored: &["temperature", "top_k", "top_p", "min_p", "seed", "offset"], ..SAMPLE };
    let kinds =
        [(F32, I32, I64, [200, 130]), (BF16, I8, U32, [19, 17_000]), (DType::F64, U64, I32, [200, 9])];
    for (turn, (float, k, word, shape)) in kinds.into_iter().enumerate() {
        let rows = &shape[..1];
        let lists = [(float, &temperatures[..]), (k, &top_ks), (float, &top_ps), (float, &min_ps)];
        let lists = lists.map(|(dtype, values)| {
            given(dtype, values).shaped(rows).arranged(nth(&[Stepped, Misaligned], turn))
        });
        let call =
            all.with(tensor(F32, &shape), lists.into_iter().chain([tensor(word, rows), tensor(word, rows)]));
        cases.add(if turn == 0 { Tier::Core } else { Tier::Full }, call);
    }
    let shared = Sample { stored: &["seed", "offset", "top_k", "temperature"], ..ALL_CUTS };
    let stored = [tensor(U64, &[]), tensor(I64, &[1]), tensor(U8, &[5, 1]), given(F16, &[0.5, 1.0, 4.0])];
    cases.add(Tier::Quick, shared.with(tensor(F32, &[5, 3, 300]), stored));
    cases.add(
        Tier::Full,
        Sample { stored: &["top_k"], ..SEEDED }.with(tensor(F32, &[9, 300]), [tensor(U64, &[9])]),
    );
}

/// Each replay of a graph draws at the offset that it finds.
fn replayed(trial: &Trial<'_>) -> Verdict {
    let (device, length) = (trial.device, if limits::runs_on_host(trial.device) { 1000 } else { 50_000 });
    let row = Data::Plain.generate(F32, &[8, length], 0);
    let logits = Tensor::from_bytes(device, &row.bytes, F32, &row.shape)?;
    let (mut offset, mut tokens) = (Tensor::zeros(device, I64, &[])?, Tensor::zeros(device, I64, &[8])?);
    let mut step = || {
        Binary::add().run_in_place(device, &mut offset, 1)?;
        rooflight::Sample::new(0, &offset).top_p(0.9).run_into(device, &logits, &mut tokens)
    };
    step()?;
    testing::time(device, Repeat::Graph, 3, &mut step)?;
    trial.judge(|| {
        let op = Sample { top_p: 0.9, offset: 4, ..SAMPLE };
        op.of(tensor(F32, &row.shape)).judge(std::slice::from_ref(&row), &[HostArray::of_tensor(&tokens)?], 0)
    })
}
