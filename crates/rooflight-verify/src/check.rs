//! The conformance suite: every op, dtype, layout and call form against the references.

use std::fmt;
use std::io::{Write, stdout};
use std::sync::{Mutex, PoisonError};

use rooflight::{DType, Device, Result, testing};

use crate::cases::{self, Case, Tier, Trial};
use crate::failure::{Failure, contained};
use crate::fence::Fence;
use crate::workers;

/// How much of the suite to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// A sample of every kind of case, at small sizes.
    Quick,
    /// Everything, with inputs of several GiB where memory allows.
    Full,
}

/// How a case ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It met the contract.
    Passed,
    /// It did not.
    Failed(Failure),
    /// It could not run, for this reason.
    Skipped(String),
}

impl Outcome {
    /// Prints a line for a case that did not pass, if it can. The summary counts the case either way.
    pub fn report(&self, case: &str) {
        _ = match self {
            Self::Passed => Ok(()),
            Self::Failed(failure) => writeln!(stdout(), "FAILED {case}: {failure}"),
            Self::Skipped(reason) => writeln!(stdout(), "skipped {case}: {reason}"),
        };
    }
}

/// The cases for one device, and for the paths that it can be forced onto.
pub struct Suite {
    cases: Vec<Case>,
}

impl Suite {
    /// The cases whose names contain `filter`. Those on a forced path end in `@` and its name.
    pub fn new(device: &Device, depth: Depth, filter: &str) -> Result<Self> {
        let tier = if depth == Depth::Full { Tier::Full } else { Tier::Quick };
        let mut cases = cases::up_to(tier, device);
        // A GPU compiles every kernel again for each path. The CPU can afford more, and needs it: each instruction
        // set has its own build of every function.
        let forced_tier = if device.is_cpu() { tier } else { Tier::Core };
        if device.is_cpu() && depth == Depth::Full {
            cases.extend(fenced(device, ""));
        }
        for (path, forced) in testing::forced_paths(device)? {
            if device.is_cpu() && depth == Depth::Full {
                cases.extend(fenced(&forced, &format!(" @{path}")));
            }
            let affordable = cases::up_to(tier, &forced).into_iter().filter(|case| {
                case.on_every_path || (case.tier <= forced_tier && case.repeats_when_forced())
            });
            cases.extend(affordable.map(|case| Case {
                name: format!("{} @{path}", case.name),
                tier: case.tier.max(Tier::Quick),
                ..case
            }));
        }
        cases.retain(|case| case.name.contains(filter));
        Ok(Self { cases })
    }

    /// rms_norm, softmax, argmax and cumsum of real data: each matrix has a name, a shape and its values, and is tried
    /// in each of the dtypes.
    pub fn on_matrices<'a>(
        device: &Device,
        dtypes: &[DType],
        matrices: impl Iterator<Item = (&'a str, [usize; 2], Vec<f64>)>,
    ) -> Self {
        Self { cases: cases::on_matrices(device, dtypes, matrices) }
    }

    /// The cases' names.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.cases.iter().map(|case| case.name.as_str())
    }

    /// Runs every case, and tells `report` of each as it ends. Nothing else may use the device meanwhile.
    pub fn run(&self, report: impl Fn(&str, &Outcome) + Sync) -> Tally {
        testing::write_padding();
        self.run_cases(true, workers::cores(), report)
    }

    /// Keeps the cases that reach every kernel, and one of `parts` shares of the rest. Neighbours stay together, since
    /// they tend to need the same kernels.
    pub fn share(self, part: usize, parts: usize) -> Self {
        const NEIGHBOURS: usize = 8;
        let numbered = self.cases.into_iter().enumerate();
        Self {
            cases: numbered
                .filter(|(number, case)| case.tier == Tier::Core || number / NEIGHBOURS % parts == part)
                .map(|(_, case)| case)
                .collect(),
        }
    }

    /// Keeps the cases that reach every kernel, and at most about `count` of the rest, evenly spread. So the time
    /// that it takes does not grow with the suite.
    pub fn sample(self, count: usize) -> Self {
        let parts = self.cases.len().div_ceil(count).max(1);
        self.share(0, parts)
    }

    /// Keeps the cases that reach every kernel.
    pub fn core(mut self) -> Self {
        self.cases.retain(|case| case.tier == Tier::Core);
        self
    }

    /// Makes the cases' calls and looks at no result, for a device that only compiles. Only errors can fail.
    pub fn run_unjudged(&self, threads: usize) -> Tally {
        self.run_cases(false, threads, |_, _| {})
    }

    fn run_cases(&self, judging: bool, threads: usize, report: impl Fn(&str, &Outcome) + Sync) -> Tally {
        // Some cases watch the whole process: its memory, and the kernels that it has compiled.
        static RUNNING: Mutex<()> = Mutex::new(());
        let _alone = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let summary = Mutex::new(Tally::default());
        let run = |case: &Case| {
            let outcome = attempt(case, judging);
            report(&case.name, &outcome);
            summary.lock().expect("counting does not panic").count(&case.name, outcome);
        };
        let (alone, together): (Vec<_>, Vec<_>) =
            self.cases.iter().partition(|case| case.alone.is_some() || case.counts_kernels);
        workers::for_each(threads, together.into_iter(), run);
        alone.into_iter().filter(|case| judging || case.counts_kernels).for_each(run);
        summary.into_inner().expect("counting does not panic")
    }
}

/// The quick suite's calls, with their buffers against a guard page on either side.
fn fenced(cpu: &Device, suffix: &str) -> impl Iterator<Item = Case> {
    [(Fence::Before, "after"), (Fence::After, "before")].into_iter().flat_map(move |(fence, side)| {
        let calls = cases::up_to(Tier::Quick, cpu).into_iter().filter(Case::repeats_when_forced);
        calls.map(move |case| Case {
            name: format!("{} {side} a guard page{suffix}", case.name),
            fence: Some(fence),
            ..case
        })
    })
}

fn attempt(case: &Case, judging: bool) -> Outcome {
    let outcome = contained(|| {
        let gib = |bytes: usize| bytes as f64 / f64::from(1 << 30);
        if let Some(needed @ 1..) = case.alone {
            let (needed, free) = (needed + needed / 4, workers::free_memory(&case.device)?);
            if free < needed {
                return Ok(Outcome::Skipped(format!(
                    "needs {:.1} GiB, and {:.1} are free",
                    gib(needed),
                    gib(free)
                )));
            }
        }
        (case.body)(&Trial { device: &case.device, judging, fence: case.fence }).map(|()| Outcome::Passed)
    });
    outcome.unwrap_or_else(Outcome::Failed)
}

/// What a run found. It displays as the failures, grouped, and then the counts.
#[derive(Debug, Default)]
pub struct Tally {
    passed: usize,
    skipped: usize,
    failures: Vec<(String, Failure)>,
}

impl Tally {
    fn count(&mut self, name: &str, outcome: Outcome) {
        match outcome {
            Outcome::Passed => self.passed += 1,
            Outcome::Skipped(_) => self.skipped += 1,
            Outcome::Failed(failure) => self.failures.push((name.to_owned(), failure)),
        }
    }

    /// The cases that failed, in the order in which they did.
    pub fn failures(&self) -> &[(String, Failure)] {
        &self.failures
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // After a fault a GPU fails every later call, so the first failure is the one to read.
        if let [(name, failure), _, ..] = &self.failures[..] {
            writeln!(f, "first failure: {name}: {failure}")?;
        }
        let mut names: Vec<_> =
            self.failures.iter().map(|(name, _)| name.split_once(' ').unwrap_or((name, ""))).collect();
        names.sort_by_key(|(group, _)| *group);
        for failed in names.chunk_by(|a, b| a.0 == b.0) {
            writeln!(f, "{:>5} in {}, such as {}", failed.len(), failed[0].0, failed[0].1)?;
        }
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failures.len(), self.skipped)
    }
}
