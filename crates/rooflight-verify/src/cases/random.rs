//! Random fills.

use rooflight::DType::{BF16, F32, F64, U32};
use rooflight::Generator::{Philox, Xorshift32};

use super::{Cases, FLOATS, RANK_8, Tier, nth};
use crate::call::Form;
use crate::ops::random::Distribution::{Bits, Normal, OpenUniform, Uniform};
use crate::ops::random::Random;
use crate::placement::Arrangement;

/// Every word of it and of the stream number matters.
const SEED: u64 = 0x0123_4567_89ab_cdef;
const STREAM: u64 = 0xfedc_ba98_7654_3210;

pub fn add(cases: &mut Cases) {
    cases.group("random", "streams");
    let floats = [Normal, Uniform, OpenUniform]
        .into_iter()
        .flat_map(|distribution| FLOATS.map(|dtype| (distribution, dtype)));
    for (turn, (distribution, dtype)) in [(Bits, U32)].into_iter().chain(floats).enumerate() {
        for generator in [Philox, Xorshift32] {
            let tier = match (generator, turn) {
                (Philox, 0..=2) | (Xorshift32, 5) => Tier::Core,
                _ => Tier::Quick,
            };
            let op = Random { generator, stream: STREAM, ..distribution.seeded(SEED) };
            cases.add(tier, op.of(dtype, &[20_003]).in_form(Form::Allocating));
            // Odd offsets, carries into the block number's high word, and the end of the stream.
            for offset in [1, 2, 7, (1 << 33) - 501, (1 << 34) - 502, u64::MAX - 1000] {
                cases.add(Tier::Quick, Random { offset, ..op }.of(dtype, &[1001]));
            }
        }
    }

    cases.group("random", "layouts");
    let kinds = [(Uniform, F32), (Normal, BF16), (Normal, F64)];
    for (turn, arrangement) in Arrangement::WRITABLE.into_iter().enumerate() {
        let (distribution, dtype) = nth(&kinds, turn);
        for offset in [0, 3] {
            let call = Random { offset, ..distribution.seeded(1) }
                .of(dtype, &[3, 5, 67])
                .in_form(Form::Into(arrangement));
            cases.add(if turn == 3 { Tier::Core } else { Tier::quick_if(turn % 3 == 1) }, call);
        }
    }
    cases.add(Tier::Full, Bits.seeded(2).of(U32, &RANK_8).in_form(Form::Into(Arrangement::ColumnMajor)));
    for shape in [&[][..], &[0], &[4, 0], &[1], &[2], &[3], &[5], &[9], &[600_001]] {
        cases.add(Tier::Quick, Random { offset: 1, ..Normal.seeded(3) }.of(F32, shape));
    }
}
