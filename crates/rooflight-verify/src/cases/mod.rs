//! The tables of cases. A name is a group, such as `scan/lengths`, and then the call.
//!
//! A GPU compiles a kernel for each mix of op, dtypes, options, size class and alignment, so the tables cover each
//! factor in full while the others take turns, rather than the whole product.

mod added;
mod bindings;
mod compact;
mod count;
mod drawing;
mod endurance;
mod errors;
mod fp8;
mod fuse;
pub(crate) mod gradient;
mod hard;
mod huge;
mod linear;
mod lines;
mod map;
mod marches;
mod matrices;
mod norm;
mod packing;
mod path_statistics;
mod path_tables;
mod paths;
mod permuted;
mod property;
mod quantize;
mod queues;
mod random;
mod reduce;
mod refusals;
mod repeatable;
mod rope;
mod rows;
mod sample;
mod scan;
mod segments;
mod shapes;
mod sinks;
mod small_extents;
mod sobol;
mod softmax;
mod top_k;
mod variates;

use std::fmt::Display;

use rooflight::DType::{self, BF16, F16, F32, F64};
use rooflight::{Device, testing};

pub use self::matrices::on_matrices;
use crate::array::HostArray;
use crate::call::{Form, Recipe};
use crate::failure::{Failure, Verdict};
use crate::fence::Fence;
use crate::guarded::{Queued, Site};
use crate::limits;
use crate::placement::Arrangement;

const FLOATS: [DType; 4] = [F32, BF16, F16, F64];
const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;
const FORMS: [Form; 4] = [Form::Into(Arrangement::Dense), Form::InPlace, Form::Allocating, Form::Split];

/// Each tier is part of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Enough to reach every kernel.
    Core,
    Quick,
    Full,
}

impl Tier {
    fn quick_if(condition: bool) -> Self {
        if condition { Self::Quick } else { Self::Full }
    }
}

type Body = Box<dyn Fn(&Trial<'_>) -> Verdict + Send + Sync>;

pub struct Case {
    pub name: String,
    pub device: Device,
    pub tier: Tier,
    /// For a case that must have the device to itself, the bytes that it needs.
    pub alone: Option<usize>,
    /// Whether it counts the kernels that are compiled. It then runs alone, on a device that only compiles too.
    pub counts_kernels: bool,
    pub fence: Option<Fence>,
    /// Whether it is one call of modest size.
    pub cheap: bool,
    /// Whether each path that a device can be forced onto runs it too, whatever its tier.
    pub on_every_path: bool,
    pub body: Body,
}

impl Case {
    pub fn repeats_when_forced(&self) -> bool {
        self.tier == Tier::Core || self.cheap
    }
}

pub fn up_to(tier: Tier, device: &Device) -> Vec<Case> {
    let mut cases = Cases { device: device.clone(), group: String::new(), list: Vec::new() };
    let tables = [
        map::add,
        reduce::add,
        shapes::add,
        scan::add,
        linear::add,
        segments::add,
        marches::add,
        packing::add,
        softmax::add,
        sinks::add,
        norm::add,
        permuted::add,
        small_extents::add,
        added::add,
        rope::add,
        random::add,
        variates::add,
        sobol::add,
        sample::add,
        compact::add,
        count::add,
        top_k::add,
        fuse::add,
        rows::add,
        gradient::add,
        quantize::add,
        fp8::add,
        paths::add,
        path_tables::add,
        path_statistics::add,
        property::add,
        hard::add,
        errors::add,
        queues::add,
        bindings::add,
        endurance::add,
        huge::add,
    ];
    tables.iter().for_each(|add| add(&mut cases));
    cases.list.retain(|case| case.tier <= tier);
    cases.list
}

struct Cases {
    device: Device,
    group: String,
    list: Vec<Case>,
}

impl Cases {
    /// Names the group of the cases that follow.
    fn group(&mut self, family: &str, topic: &str) {
        self.group = format!("{family}/{topic}");
    }

    fn script(
        &mut self,
        tier: Tier,
        name: impl Display,
        body: impl Fn(&Trial<'_>) -> Verdict + Send + Sync + 'static,
    ) -> &mut Case {
        let (name, device) = (format!("{} {name}", self.group), self.device.clone());
        self.list.push(Case {
            name,
            device,
            tier,
            alone: None,
            counts_kernels: false,
            fence: None,
            cheap: false,
            on_every_path: false,
            body: Box::new(body),
        });
        self.list.last_mut().expect("one was just added")
    }

    /// A call that must agree with its reference.
    fn add(&mut self, tier: Tier, call: Recipe) {
        self.add_with(tier, "", call);
    }

    /// As [`add`](Self::add), for a call that only its values tell apart from others.
    fn add_as(&mut self, tier: Tier, remark: impl Display, call: Recipe) {
        self.add_with(tier, &format!(" of {}", remark.to_string().to_lowercase()), call);
    }

    /// As [`add_as`](Self::add_as), for a call whose values take too long to list until it runs. Every path runs it.
    fn add_lazily(
        &mut self,
        tier: Tier,
        name: impl Display,
        call: impl Fn() -> Recipe + Send + Sync + 'static,
    ) {
        self.script(tier, name, move |trial| trial.check_then(&call(), |_| Ok(()))).on_every_path = true;
    }

    fn add_with(&mut self, tier: Tier, suffix: &str, call: Recipe) {
        if let Some(twin) = limits::without_f64(&self.device, &call) {
            self.add_with(tier, &format!("{suffix}, for f64"), twin);
        }
        let elements = call.elements();
        self.script(tier, format!("{call}{suffix}"), move |trial| trial.check_then(&call, |_| Ok(())))
            .cheap = elements < 1 << 17;
    }
}

/// What a case runs on.
pub struct Trial<'a> {
    pub device: &'a Device,
    /// False where only the calls matter, since the device gives no results.
    pub judging: bool,
    pub fence: Option<Fence>,
}

impl Trial<'_> {
    fn judge(&self, judgement: impl FnOnce() -> Verdict) -> Verdict {
        if self.judging { judgement() } else { Ok(()) }
    }

    fn results(&self, call: &Recipe, inputs: &mut [HostArray]) -> Verdict<Vec<HostArray>> {
        let queued = Queued::new(Site { device: self.device, fence: self.fence }, call, inputs)?;
        if self.judging {
            return queued.results();
        }
        Ok(call.outputs.iter().map(|out| HostArray::from_bits(out.dtype, &out.shape, [])).collect())
    }

    /// The results, if they agree with the reference.
    fn check(&self, call: &Recipe) -> Verdict<Vec<HostArray>> {
        self.check_on(call, call.generate())
    }

    fn check_on(&self, call: &Recipe, mut inputs: Vec<HostArray>) -> Verdict<Vec<HostArray>> {
        let got = self.results(call, &mut inputs)?;
        self.judge(|| limits::judge(self.device, call, &inputs, &got)).map(|()| got)
    }

    fn compiles_nothing(&self, calls: impl FnOnce() -> rooflight::Result<()>) -> Verdict {
        let before = testing::kernels_compiled();
        calls()?;
        match testing::kernels_compiled() - before {
            0 => Ok(()),
            more => Err(Failure::Mismatch(format!("{more} more kernels were compiled"))),
        }
    }

    /// Checks the results and passes them on, or checks the refusal where the call is past the device's limits.
    fn check_then(&self, call: &Recipe, then: impl FnOnce(&[HostArray]) -> Verdict) -> Verdict {
        match limits::refusal(self.device, call) {
            Some(message) => limits::refused(self.check(call), message),
            None => self.check(call).and_then(|got| self.judge(|| then(&got))),
        }
    }
}

/// The item whose turn it is.
fn nth<T: Copy>(items: &[T], turn: usize) -> T {
    items[turn % items.len()]
}

/// Pairs of an input's arrangement and a form: each arrangement as the input, as the output and in place, and the
/// other forms.
fn layouts() -> impl Iterator<Item = (Arrangement, Form)> {
    use Arrangement::{Dense, Misaligned, Ragged, Reversed, Stepped, Transposed};
    let unusual = || Arrangement::WRITABLE.into_iter().skip(1);
    let mixed = [
        (Dense, Form::Allocating),
        (Dense, Form::Split),
        (Transposed, Form::Split),
        (Misaligned, Form::Into(Ragged)),
        (Reversed, Form::Into(Stepped)),
    ];
    (Arrangement::all().map(|input| (input, Form::Into(Dense))))
        .chain(unusual().map(|output| (Dense, Form::Into(output))))
        .chain(unusual().map(|both| (both, Form::InPlace)))
        .chain(mixed)
}

/// No two axes of it merge once they are reordered, so that a kernel sees them all.
const RANK_8: [usize; 8] = [2, 3, 2, 2, 3, 2, 3, 6];
