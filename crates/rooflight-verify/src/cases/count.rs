//! bincount and histogram.

use rooflight::DType::{self, BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};

use super::{Cases, RANK_8, Tier, drawing, layouts, nth};
use crate::array::{DTYPES, HostArray, bits_of_float};
use crate::call::{Form, Input, Recipe, tensor};
use crate::data::{Data, Noise, special_values};
use crate::limits;
use crate::ops::count::{Binning, bincount, histogram};
use crate::placement::Arrangement::{ColumnMajor, Misaligned};

const LONG: usize = 300_007;

/// On numbers in and a little beyond its bins.
fn around(op: Binning, x: Input) -> Recipe {
    let (low, high) = op.range.unwrap_or((0.0, op.bins as f64));
    let beyond = (high - low) / 10.0 + 1.0;
    let data = if x.dtype == Bool { Data::Plain } else { Data::Between(low - beyond, high + beyond) };
    op.of(x.holding(data))
}

pub fn add(cases: &mut Cases) {
    cases.group("count", "kernels");
    cases.add(Tier::Core, around(bincount(256), tensor(I32, &[LONG])));
    cases.add(Tier::Core, around(bincount(200_000), tensor(I64, &[40_001])));
    cases.add(Tier::Core, around(histogram(100, -1.0, 2.3), tensor(F32, &[999]).arranged(Misaligned)));
    cases.add(Tier::Core, around(histogram(20_000, -7.0, 1e5), tensor(I32, &[40_001])));

    cases.group("count", "dtypes");
    for (turn, &dtype) in DTYPES.iter().enumerate() {
        let (tier, x) = (Tier::quick_if(turn % 3 == 0), tensor(dtype, &[70_001]));
        cases.add(tier, around(histogram(37, -1.5, 99.0), x.clone()).in_form(Form::Allocating));
        if !dtype.is_float() {
            cases.add(tier, around(bincount(100), x.clone()));
            // A negative number, or one with a high word, must not wrap into a bin.
            cases.add_as(
                Tier::quick_if(turn % 2 == 0),
                "any bits",
                bincount(70_000).of(x.holding(Data::Sweep)),
            );
        }
    }
    cases.add_as(
        Tier::Quick,
        "high words",
        bincount(9).of(tensor(I64, &[9]).holding(Data::Given(vec![4_294_967_297.0, 1.0]))),
    );

    bins(cases);
    edges(cases);

    cases.group("count", "layouts");
    for (turn, (arrangement, form)) in layouts().filter(|(_, form)| matches!(form, Form::Into(_))).enumerate()
    {
        let x = |dtype| {
            tensor(dtype, nth(&[&[5, 41, 83], &[3001, 2, 3], &[17_001], &[2, 7]], turn)).arranged(arrangement)
        };
        let op = bincount(nth(&[90, 13_000, 160_000], turn));
        cases.add(
            Tier::quick_if(turn % 5 == 0),
            around(op, x(nth(&[I32, U8, I64, I16, I32], turn))).in_form(form),
        );
        let op = histogram(50, 0.1, 0.9);
        cases.add(Tier::quick_if(turn % 5 == 2), around(op, x(nth(&[F32, BF16, F64], turn))).in_form(form));
    }

    cases.group("count", "shapes");
    let shapes: [&[usize]; _] =
        [&[], &[1], &[0], &[3, 0], &[511], &[513], &[8192], &[8193], &[32_769], &RANK_8];
    for shape in shapes {
        cases.add(Tier::Quick, around(bincount(5), tensor(I32, shape).arranged(ColumnMajor)));
        cases.add(Tier::Full, around(histogram(5, 0.0, 1.0), tensor(F32, shape)));
    }
    cases.add(Tier::Quick, bincount(0).of(tensor(I32, &[9])));
}

/// Either side of each number at which a device counts in another way, with even and with crowded bins.
fn bins(cases: &mut Cases) {
    cases.group("count", "bins");
    let limits = [2, 128, 383, 2048, 4096, 6128, 12_256, 1 << 14, 12 * 12_256];
    let lengths = limits.into_iter().flat_map(|bins| [bins - 1, bins, bins + 1]).chain([3_000_001]);
    for (turn, bins) in lengths.enumerate() {
        let (x, last) = (tensor(I32, &[if bins > 1 << 16 { 4 * LONG } else { LONG }]), (bins - 1) as f64);
        cases.add(Tier::quick_if(turn % 3 == 2), around(bincount(bins), x.clone()));
        let crowds = [
            ("one full bin", Data::Given(vec![last])),
            ("two crowded bins", Data::Mostly(0.0, last, 3)),
            (
                "a crowd among others",
                Data::Given((0..9973).map(|n| f64::from(n % 2 * n * 131) % (last + 2.0)).collect()),
            ),
        ];
        for (number, (name, data)) in crowds.into_iter().enumerate() {
            cases.add_as(
                Tier::quick_if((turn + number) % 7 == 0),
                name,
                bincount(bins).of(x.clone().holding(data)),
            );
        }
    }
}

/// Each edge and its neighbours in `dtype`, and the special values.
fn beside_edges(op: Binning, dtype: DType) -> HostArray {
    let beside = |edge: f64| {
        // A long integer reaches an edge from halfway to the f64 below it.
        let half_gap = if dtype.is_float() { 0 } else { ((edge - edge.next_down()).min(1e18) / 2.0) as u64 };
        let bits = bits_of_float(dtype, edge);
        [bits, bits.wrapping_sub(half_gap)].into_iter().take(1 + usize::from(half_gap > 0))
    };
    let nearest = op.edges(dtype).into_iter().flat_map(beside);
    let all = nearest
        .flat_map(|bits| [bits.wrapping_sub(1), bits, bits.wrapping_add(1)])
        .chain(special_values(dtype));
    let all: Vec<_> = all.collect();
    HostArray::from_bits(dtype, &[all.len()], all)
}

fn edges(cases: &mut Cases) {
    cases.group("count", "edges");
    let [long, unsigned] = [63, 64].map(|power| 2f64.powi(power));
    let table: [(&[DType], _); _] = [
        (&[F32, F64, F16, BF16], histogram(10, 0.0, 1.0)),
        (&[F32, F64, F16, BF16, I8], histogram(1000, -3.3, 7.7)),
        (&[F32, F16, I16], histogram(6, -3.0, 3.0)),
        (&[F32, F16, I32], histogram(3, -1.0, -0.0)),
        // Either side of the most that CUDA lists.
        (&[F32, BF16], histogram(763, -40.3, 50.0)),
        (&[F32, BF16], histogram(764, -40.3, 50.0)),
        (&[F32, F64, U8], histogram(7, 2.0, 2.0)),
        (&[F32, F64, BF16], histogram(2_000_003, -0.1, 0.7)),
        (&[F32, F64], histogram(300_000, 1000.1, 1020.0)),
        // As narrow as the dtype allows, where edges lie on its numbers, between them, and on ties.
        (&[F32], histogram(1 << 13, 1024.0, 1025.0)),
        (&[F32], histogram(8000, -1025.0, -1024.0)),
        (&[F16], histogram(512, 1024.5, 1536.5)),
        (&[F16], histogram(2048, 0.0, 1.0)),
        (&[F64], histogram(4000, 1.0, 1.0 + 1e-12)),
        (&[F32, F64, BF16], histogram(1001, -3.4e38, 3.4e38)),
        (&[F64], histogram(77, -8e307, 8e307)),
        (&[F32, BF16], histogram(99, -1e-39, 3e-41)),
        (&[F32], histogram(999, -1e-36, 3e-35)),
        (&[F16], histogram(9, -3e-6, 1e-6)),
        (&[F64], histogram(99, -1e-300, 3e-303)),
        (&[Bool, U8, I8, U16, I64], histogram(255, 0.0, 255.0)),
        (&[Bool, U8, I8, U64], histogram(900, -1000.5, 1000.0)),
        (&[U8, I8, U32, U64], histogram(5, -900.0, -300.0)),
        (&[U8, I16, Bool], histogram(5, 4e4, 5e4)),
        (&[I32, I64], histogram(5, 0.25, 0.75)),
        (&[I32, U32, I64], histogram(100_003, 2e9, 2.1e9 + 0.5)),
        (&[I64, U64, I32], histogram(1001, -long, long)),
        (&[I64, U64], histogram(777, 0.0, unsigned)),
        (&[I64, U64], histogram(500, 1e18, 1e18 + 1e5)),
        (&[I64], histogram(3, -1e300, 1e300)),
    ];
    for (dtypes, op) in table {
        for (turn, &dtype) in dtypes.iter().enumerate() {
            if limits::within(&cases.device, dtype) != dtype {
                continue;
            }
            cases.script(Tier::quick_if(turn == 0), format!("{op} {dtype}"), move |trial| {
                let x = beside_edges(op, dtype);
                trial.check_on(&op.of(tensor(dtype, &x.shape)), vec![x]).map(drop)
            });
        }
    }
    for dtype in [F16, BF16] {
        cases.add_as(
            Tier::Quick,
            "every half",
            histogram(777, -40.3, 50.0).of(tensor(dtype, &[1 << 16]).holding(Data::Spread)),
        );
        for op in [histogram(64, -4.0, 4.0), histogram(200, -40.3, 50.0)] {
            cases.add_as(Tier::Full, "every half", op.of(tensor(dtype, &[1 << 16]).holding(Data::Spread)));
        }
    }
}

pub fn drawn(dice: &mut Noise) -> Recipe {
    let x = tensor(dice.pick(DTYPES), &drawing::shape(dice, 0));
    let bins = dice.between(0.0, if x.dtype == F16 { 8.0 } else { 18.0 }).exp2() as usize;
    let op = histogram(bins, dice.between(-50.0, 3.0), dice.between(9.0, 200.0));
    around(if x.dtype.is_float() || dice.one_in(3) { op } else { bincount(bins) }, x)
}
