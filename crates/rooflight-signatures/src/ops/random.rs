//! Random fills, and sampling from logits.

use rooflight::{DType, Domain, Expr, Layout, Random, Result, Sample, Sobol};

use super::common::{DTYPE, OFFSET, SEED, STREAM};
use crate::arguments::Arguments;
use crate::parameter::InputRole::{Level, Limit, Operand, Word};
use crate::parameter::ParameterType::{Choice, Float, Input, Integer, Shape, Switch};
use crate::parameter::{IntegerRange, Parameter, ParameterType};
use crate::request::{Request, lend};
use crate::signature::{DTypeRule, FusedStep, ResultRule, ShapeRule, Signature};

const SHAPE: Parameter = Parameter::required("shape", Shape, "The shape to fill, as 2,3");
const DEVICE: Parameter =
    Parameter { help: None, ..Parameter::new("device", ParameterType::Device, "None", "") };
const GENERATOR: Parameter =
    Parameter::new("generator", Choice(&["philox", "xorshift32"]), "philox", "The source of random words");
const OPEN: Parameter = Parameter::new("open", Switch, "False", "Draw from (0, 1) instead of [0, 1)");
const ALPHA: Parameter =
    Parameter::required("alpha", Float, "gamma's shape, above 0, or stable's index, in (0, 2]");
const BETA: Parameter = Parameter::new("beta", Float, "0.0", "stable's skew, from -1 to 1");
const RATE: Parameter = Parameter::required("rate", Float, "poisson's mean");
const END: IntegerRange = IntegerRange(i64::MIN as i128, 1 << 64, "an integer from -2^63 to 2^64");
const LOW: Parameter = Parameter::new("low", Integer(&END), "0", "The least of the integers");
const HIGH: Parameter =
    Parameter::required("high", Integer(&END), "One more than the greatest of the integers");

pub fn all() -> Vec<Signature> {
    let uniform = |given: Arguments, seed| {
        if given.get(OPEN) { Random::open_uniform(seed) } else { Random::uniform(seed) }
    };
    vec![
        fill("random.uniform", DType::F32, uniform).options(&[OPEN]).documented(
            "Uniformly distributed floats in [0, 1), or with ``open`` in (0, 1), so that a logarithm is safe.",
            "2, seed=42, stream=7, offset=5",
        ),
        fill("random.normal", DType::F32, |_, seed| Random::normal(seed)).documented(
            "Normally distributed floats of mean 0 and variance 1: ``sqrt(-2 log u)`` times the sine and the cosine \
             of ``2 pi v``.",
            "2, seed=1, dtype=\"float64\"",
        ),
        fill("random.bits", DType::U32, |_, seed| Random::bits(seed)).documented(
            "The generator's 32-bit words, as uint32. Philox's are those of cuRAND's device API.",
            "2, seed=42, stream=7, offset=5",
        ),
        fill("random.exponential", DType::F32, |_, seed| Random::exponential(seed))
            .documented("Exponentially distributed floats of mean 1: ``-log(u)`` of the open uniforms.", "2, seed=1, dtype=\"float16\""),
        fill("random.gamma", DType::F32, |given, seed| Random::gamma(seed, given.get(ALPHA))).options(&[ALPHA]).documented(
            "Floats of the gamma distribution with the shape ``alpha``, which is above 0, and a scale of 1.",
            "2, seed=1, alpha=2.5, dtype=\"float16\"",
        ),
        fill("random.poisson", DType::I64, |given, seed| Random::poisson(seed, given.get(RATE))).options(&[RATE]).documented(
            "Counts of events whose mean is ``rate``, as int64 unless ``dtype`` names other integers or floats.\n\n\
             Integers are the counts of float32 up to a rate of 2^23, and then those of float64. Their rate may be up to \
             2^52, and up to half their range.",
            "4, seed=1, rate=2.5",
        ),
        fill("random.stable", DType::F32, |given, seed| Random::stable(seed, given.get(ALPHA), given.get(BETA))).options(&[ALPHA, BETA]).documented(
            "Floats of the stable distribution with the index ``alpha`` in (0, 2], the skew ``beta`` in [-1, 1] and a \
             scale of 1, in the form that SciPy calls S1.",
            "2, seed=1, alpha=1.5, dtype=\"float16\"",
        ),
        fill("random.integers", DType::I64, |given, seed| Random::integers(seed, given.get::<i128>(LOW), given.get::<i128>(HIGH))).options(&[LOW, HIGH]).documented(
            "Integers from ``low`` to before ``high``, all equally likely, as int64 unless ``dtype`` names others.",
            "4, seed=42, stream=7, offset=5, low=1, high=7",
        ),
        sobol(),
        sample(),
    ]
}

/// `seeded` makes the op from its seed and from any options of its own.
fn fill(name: &'static str, usual: DType, seeded: fn(Arguments, u64) -> Random) -> Signature {
    let op = move |given: Arguments| -> Result<(Random, DType)> {
        let op = seeded(given, given.get(SEED)).stream(given.get(STREAM)).offset(given.get(OFFSET));
        Ok((op.generator(given.get::<&str>(GENERATOR).parse()?), given.named(DTYPE.name).unwrap_or(usual)))
    };
    Signature::new(name, Domain::All, &[SHAPE], move |given, front| {
        let (op, dtype) = op(given)?;
        front(&|device, request| match request {
            Request::Describe(report) => {
                Layout::contiguous(given.get(SHAPE)).map(|layout| report(dtype, &layout))
            }
            Request::Write(outs) => op.run_into(device, outs[0].view_mut()),
        });
        Ok(())
    })
    .options(&[SEED, STREAM, OFFSET, DTYPE, DEVICE, GENERATOR])
    .gives(&[ResultRule::of(SHAPE, ShapeRule::Same, DTypeRule::Fixed(usual))])
    .fusing(move |given| {
        op(given).map(|(op, dtype)| FusedStep::Random(Expr::random(op, dtype, given.get(SHAPE))))
    })
}

fn sobol() -> Signature {
    const SCRAMBLE: Parameter =
        Parameter::new("scramble", Switch, "True", "Whether the seed scrambles Sobol's points");
    const ANY_SEED: Parameter = Parameter { default: Some("None"), takes_none: true, ..SEED };
    let op = |given: Arguments| -> Result<(Sobol, DType)> {
        let op = Sobol::new(given.get(SCRAMBLE), given.named(SEED.name))?;
        Ok((
            op.stream(given.get(STREAM)).offset(given.get(OFFSET)),
            given.named(DTYPE.name).unwrap_or(DType::F32),
        ))
    };
    Signature::new("random.sobol", Domain::All, &[SHAPE], move |given, front| {
        let (op, dtype) = op(given)?;
        front(&|device, request| match request {
            Request::Describe(report) => op.layout_of(dtype, given.get(SHAPE)).map(|layout| report(dtype, &layout)),
            Request::Write(outs) => op.run_into(device, outs[0].view_mut()),
        });
        Ok(())
    })
    .options(&[ANY_SEED, STREAM, OFFSET, DTYPE, DEVICE, SCRAMBLE])
    .gives(&[ResultRule::of(SHAPE, ShapeRule::Same, DTypeRule::Fixed(DType::F32))])
    .fusing(move |given| op(given).map(|(op, dtype)| FusedStep::Random(Expr::sobol(op, dtype, given.get(SHAPE)))))
    .documented(
        "Sobol's points, which cover the unit cube more evenly than random ones. ``shape`` is their count and their \
         dimensions, of which there may be 21,201. ``offset`` skips points, and a count that is a power of two is best.\n\n\
         Each ``seed`` and ``stream`` is an independent scramble, strictly inside (0, 1). With ``scramble=False`` they \
         are Joe and Kuo's own, in SciPy's order from 0 on, and need no seed.",
        "(4, 2), scramble=False",
    )
}

fn sample() -> Signature {
    const LOGITS: Parameter = Parameter::placed("logits", Input(Operand));
    const SEEDS: Parameter = Parameter::required("seed", Input(Word), "For sample, it may be an INPUT");
    const STEPS: Parameter = Parameter::required("offset", Input(Word), "For sample, the step, or an INPUT");
    const TEMPERATURE: Parameter =
        Parameter::new("temperature", Input(Level), "1.0", "Divide the logits; 0 gives the argmax");
    const TOP_K: Parameter = Parameter::new(
        "top_k",
        Input(Limit),
        "0",
        "Keep this many of the likeliest tokens, or all for 0 or less",
    );
    const TOP_P: Parameter = Parameter::new(
        "top_p",
        Input(Level),
        "1.0",
        "Keep the fewest likeliest tokens whose share reaches this",
    );
    const MIN_P: Parameter = Parameter::new(
        "min_p",
        Input(Level),
        "0.0",
        "Keep the tokens at least this many times as likely as the likeliest",
    );
    let settings = [SEEDS, STEPS, TEMPERATURE, Parameter { takes_none: true, ..TOP_K }, TOP_P, MIN_P];
    Signature::new("sample", Domain::Floats, &[LOGITS], |given, front| {
        let op = Sample::new(given.operand(SEEDS), given.operand(STEPS)).temperature(given.operand(TEMPERATURE));
        let op = given.set::<_, rooflight::Operand>(op, TOP_K, Sample::top_k);
        lend!(front, op.top_p(given.operand(TOP_P)).min_p(given.operand(MIN_P)), given.view(LOGITS))
    })
    .options(&settings.map(|own| Parameter { takes_scalar: true, ..own }))
    .gives(&[ResultRule::of(LOGITS, ShapeRule::Rows, DTypeRule::Fixed(DType::I64))])
    .documented(
        "An int64 index for each row of up to 2^22 logits, drawn after these steps. Ties stay or go together.\n\n\
         - ``temperature``, 0 or more, divides the logits. At 0 the result is the argmax.\n\
         - ``top_k`` keeps that many of the likeliest tokens, or all for None, 0 or less.\n\
         - ``top_p``, in (0, 1], keeps the fewest of the likeliest whose share of what is left reaches it.\n\
         - ``min_p``, in [0, 1], keeps those that are at least that many times as likely as the likeliest.\n\n\
         The draw is by Gumbel-max, so a small change in the logits rarely changes the token. Its noise shares no \
         words with ``random``'s under the same seed.\n\n\
         With one ``seed``, row r draws from Philox stream r. With a seed for each row, each draws from stream 0 of \
         its own, and so gets the same token in any batch. ``offset`` is the number of the step.\n\n\
         Each setting is a number, or an array on the device that broadcasts to the rows: so a captured graph can \
         draw afresh. A row with a NaN, plus infinity, no finite logit or a setting of its own that is out of range \
         gives -1, at any temperature.",
        "[[0.0, 1.0, 2.0, 3.0]] * 4, seed=42, offset=5, temperature=2.0, top_k=3",
    )
}
