//! Sampling, a row to a thread. `plan/sample.rs` gives the steps.
//!
//! The first pass finds the peak of each chunk of the row. Later passes skip the chunks whose peak has been cut, which
//! after top-k is nearly all of them.

mod candidates;
mod kernels;
mod race;

use std::ops::Range;

use candidates::{Candidates, unbounded};
use kernels::{Exact, Scale};
use race::Race;

use super::host::Cpu;
use super::parallel;
use super::simd::{Isa, Lane, with_format};
use super::tile::{Patch, convert};
use super::tuning::{SAMPLE_CHUNK, TILE};
use crate::plan::{FULL_WEIGHT, LEAST_TEMPERATURE, Lines, OUT, Origin, SamplePlan, Setting, X, race_seed};

/// A token, and the start of a row, take about as long as moving this many bytes.
const TOKEN_COST: usize = 16;
const ROW_COST: usize = 2048;
/// No noise makes up for a logit that lies so many temperatures below the top.
const HOPELESS: f64 = -48.0;

pub unsafe fn run(&Cpu { isa, .. }: &Cpu, plan: &SamplePlan) {
    let Lines { outer, line } = &plan.lines;
    let traffic = outer.count().saturating_mul(ROW_COST + line.extent * TOKEN_COST);
    parallel::for_each(
        outer.count(),
        traffic,
        &|rows| with_format!(plan.x.dtype.compute(), [F32: f32, F64: f64], |T| sample_rows::<T>(isa, plan, rows)),
    );
}

unsafe fn sample_rows<T: Exact>(isa: Isa, plan: &SamplePlan, rows: Range<usize>) {
    let (length, step) = (plan.lines.line.extent, plan.lines.line.strides[X]);
    let in_place = step == 1 && plan.x.dtype == T::DTYPE;
    let mut copy = Vec::<T>::with_capacity(if in_place { 0 } else { length });
    let mut sampler = Sampler { isa, peaks: Vec::new(), candidates: Candidates::new(isa) };
    for offsets in rows.map(|row| plan.lines.outer.offsets(row)) {
        let x = plan.x.offset(offsets[X]);
        for start in (0..if in_place { 0 } else { length }).step_by(TILE) {
            let part = Patch::line(x.offset(start as isize * step), TILE.min(length - start), step);
            part.pack(isa, T::DTYPE, copy.as_mut_ptr().add(start).cast());
        }
        let logits = if in_place { x.address.cast() } else { copy.as_mut_ptr() };
        let logits = std::slice::from_raw_parts(logits, length);
        let token = Rules::of(isa, plan, offsets).and_then(|rules| sampler.token(logits, rules));
        let (out, token) = (plan.out.offset(offsets[OUT]), token.map_or(-1, |token| token as i64));
        with_format!(out.dtype, [I64: i64, U32: u32], |Index| *out.address.cast() = token as Index);
    }
}

/// A row's settings.
struct Rules {
    temperature: f32,
    /// A negative one has wrapped, and so keeps all.
    top_k: u64,
    top_p: f32,
    min_p: f32,
    /// Those of the race.
    seed: u64,
    stream: u64,
}

impl Rules {
    /// None if one is not valid.
    unsafe fn of(isa: Isa, plan: &SamplePlan, offsets: [isize; 9]) -> Option<Self> {
        unsafe fn read<T: Lane>(isa: Isa, from: Origin) -> T {
            let mut value = T::default();
            convert(isa, from, Origin { address: (&raw mut value).cast(), dtype: T::DTYPE }, 1);
            value
        }
        let bits = std::array::from_fn(|number| match plan.settings[number] {
            Setting::Given(bits) => bits,
            Setting::Stored(origin) => match origin.offset(offsets[SamplePlan::FIRST_SETTING + number]) {
                own if own.dtype.is_float() => read::<f32>(isa, own).to_bits().into(),
                own => read::<u64>(isa, own),
            },
        });
        let [temperature, top_p, min_p, top_k, seed, offset] = bits;
        let [temperature, top_p, min_p] = [temperature, top_p, min_p].map(|bits| f32::from_bits(bits as u32));
        let valid = (temperature >= 0.0 && temperature.is_finite())
            && (top_p > 0.0 && top_p <= 1.0)
            && (0.0..=1.0).contains(&min_p);
        let seed = race_seed(seed, offsets[SamplePlan::STREAM] as u64);
        valid.then_some(Self { temperature, top_k, top_p, min_p, seed, stream: offset })
    }
}

/// `fraction / 2^64` of a whole number, rounded down.
fn share_of(total: f64, fraction: u64) -> f64 {
    ((u128::from(total as u64) * u128::from(fraction)) >> 64) as f64
}

/// One thread's working memory.
struct Sampler<T> {
    isa: Isa,
    peaks: Vec<T>,
    candidates: Candidates<T>,
}

impl<T: Exact> Sampler<T> {
    fn token(&mut self, logits: &[T], rules: Rules) -> Option<usize> {
        kernels::peaks(self.isa, logits, &mut self.peaks);
        let top = self.peaks.iter().fold(T::LOWEST, |top, &peak| if peak > top { peak } else { top });
        if !top.to_f64().is_finite() {
            return None;
        }
        if rules.temperature == 0.0 {
            return Some(self.argmax(logits, top));
        }

        let temperature = f64::from(rules.temperature.max(LEAST_TEMPERATURE));
        let mut scale = Scale { top, gain: T::of(1.0 / temperature), floor: T::LOWEST };
        if (1..logits.len() as u64).contains(&rules.top_k) {
            scale.floor = self.kth_largest(logits, rules.top_k as usize);
        }
        if rules.top_p < 1.0 {
            scale.floor = self.end_of_nucleus(logits, scale, rules.top_p);
        }
        let least_gap = temperature
            * if rules.min_p > 0.0 { f64::from(rules.min_p).ln().max(HOPELESS) } else { HOPELESS };
        let race = Race {
            isa: self.isa,
            logits,
            scale,
            temperature,
            least_gap,
            seed: rules.seed,
            stream: rules.stream,
        };
        let favourite = || self.argmax(logits, top);
        Some(if self.peaks.len() == 1 {
            race.winner_of_few(favourite)
        } else {
            race.winner(&self.peaks, favourite())
        })
    }

    fn argmax(&self, logits: &[T], top: T) -> usize {
        let start = SAMPLE_CHUNK * self.peaks.iter().take_while(|&&peak| peak < top).count();
        start + logits[start..].iter().take_while(|&&logit| logit < top).count()
    }

    fn kth_largest(&mut self, logits: &[T], k: usize) -> T {
        // The peaks are logits too, so the k-th of them is no higher than the k-th of all.
        let mut floor = T::LOWEST;
        if k <= self.peaks.len() {
            self.candidates.count(&self.peaks, floor);
            floor = self.candidates.take_passing((k - 1) as f64, |_| unreachable!("the peaks are few"));
        }
        live(logits, &self.peaks, floor).for_each(|chunk| self.candidates.count(chunk, floor));
        self.candidates.take_passing((k - 1) as f64, |show| {
            let ones = [T::of(1.0); SAMPLE_CHUNK];
            live(logits, &self.peaks, floor).for_each(|chunk| show(chunk, &ones[..chunk.len()]));
        })
    }

    fn end_of_nucleus(&mut self, logits: &[T], scale: Scale<T>, p: f32) -> T {
        let (mut buffer, mut total) = ([T::default(); SAMPLE_CHUNK], 0.0);
        // Even a whole row of tokens this light is less than what top-p leaves out, so none of them ends the nucleus.
        let slight_share = 0.99 * (1.0 - f64::from(p)) / logits.len() as f64;
        for chunk in live(logits, &self.peaks, scale.floor) {
            let weights = &mut buffer[..chunk.len()];
            total += scale.weigh(self.isa, chunk, weights);
            self.candidates.extend(
                chunk,
                weights,
                T::of(slight_share * total.max(FULL_WEIGHT.into())),
                unbounded(),
            );
        }
        let just_under = ((f64::from(p) * 2f64.powi(64)) as u64).saturating_sub(1);
        self.candidates.take_passing(share_of(total, just_under), |show| {
            let mut buffer = buffer;
            for chunk in live(logits, &self.peaks, scale.floor) {
                scale.weigh(self.isa, chunk, &mut buffer[..chunk.len()]);
                show(chunk, &buffer[..chunk.len()]);
            }
        })
    }
}

/// The chunks that have a logit at or above `floor`.
fn live<'a, T: Exact>(logits: &'a [T], peaks: &'a [T], floor: T) -> impl Iterator<Item = &'a [T]> {
    logits.chunks(SAMPLE_CHUNK).zip(peaks).filter_map(move |(chunk, &peak)| (peak >= floor).then_some(chunk))
}
