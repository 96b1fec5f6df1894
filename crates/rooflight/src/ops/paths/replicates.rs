//! Runs on Sobol points, whose paths divide among independent scrambles.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::ops::sobol::{MAX_DIMENSIONS, MAX_POINTS, Net};
use crate::plan::{POINT_BASE, POINT_DIGITS};
use crate::{Device, Moments, Tensor};

/// The paths of one launch, counted from the run's first.
#[derive(Clone)]
pub struct Batch {
    pub paths: Range<u64>,
    /// Those of its scramble, if it has one.
    pub replicate: Option<Range<u64>>,
}

impl Batch {
    /// Those of a run of `count` paths, with up to `size` in each. None has paths of two replicates.
    pub fn all(count: u64, replicates: Option<u64>, size: u64) -> impl Iterator<Item = Self> {
        let parts = replicates.unwrap_or(1).min(count);
        let start = move |part: u64| (u128::from(part) * u128::from(count) / u128::from(parts)) as u64;
        (0..parts).map(move |part| start(part)..start(part + 1)).flat_map(move |whole| {
            whole.clone().step_by(size as usize).map(move |done| Self {
                paths: done..whole.end.min(done.saturating_add(size)),
                replicate: replicates.map(|_| whole.clone()),
            })
        })
    }

    pub fn len(&self) -> usize {
        (self.paths.end - self.paths.start) as usize
    }

    /// Its [`PointDigits`](crate::plan::PointDigits) for some dimensions, if it has any. A scramble is named by the
    /// number of its first path, so separate ranges of paths share none.
    pub fn points(
        &self,
        device: &Device,
        seed: u64,
        first: u64,
        dimensions: Range<usize>,
    ) -> Result<Option<Tensor>> {
        let Some(whole) = self.replicate.as_ref().filter(|_| !dimensions.is_empty()) else { return Ok(None) };
        let shape = [dimensions.len(), POINT_DIGITS, POINT_BASE];
        let net = Net::new(Some((seed, first + whole.start)), dimensions, self.paths.end - whole.start);
        Tensor::from_slice(
            device,
            net.digits(self.paths.start - whole.start).as_flattened().as_flattened(),
            &shape,
        )
        .map(Some)
    }
}

pub fn check(replicates: u64, count: u64, steps: usize, draws: usize) -> Result<()> {
    ensure!(replicates > 0, Argument, "replicates is 0, expected 1 or more");
    let (dimensions, points) = (steps * draws, count.div_ceil(replicates));
    ensure!(
        dimensions <= MAX_DIMENSIONS,
        Unsupported,
        "{steps} steps of {draws} draws take {dimensions} dimensions, past Sobol's limit of {MAX_DIMENSIONS}"
    );
    ensure!(
        points <= MAX_POINTS,
        Unsupported,
        "a replicate has {points} paths, past Sobol's limit of 2^32; ask for more replicates"
    );
    Ok(())
}

/// The moments of some series so far: of the replicates that have ended, and of the paths since.
pub struct Gathered([Vec<Moments>; 2]);

impl Gathered {
    pub fn new(series: usize) -> Result<Self> {
        Ok(Self([Moments::of_none(series)?, Moments::of_none(series)?]))
    }

    pub fn add(&mut self, batch: &Batch, parts: Vec<Moments>) {
        let ends_replicate = batch.replicate.as_ref().is_some_and(|whole| whole.end == batch.paths.end);
        let [ended, open] = &mut self.0;
        for ((ended, open), part) in ended.iter_mut().zip(open).zip(parts) {
            *open = open.merge(&part);
            if ends_replicate {
                *ended = ended.merge(&std::mem::take(open).as_one_replicate());
            }
        }
    }

    pub fn finish(self) -> Vec<Moments> {
        let [mut all, open] = self.0;
        all.iter_mut().zip(open).for_each(|(all, open)| *all = all.merge(&open));
        all
    }
}
