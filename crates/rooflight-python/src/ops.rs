//! The ops. `python/rooflight/_traced.py` has the same functions, for PyTorch's compiler.
#![expect(clippy::too_many_arguments, reason = "they are the keyword arguments of the public functions")]

use pyo3::prelude::*;
use rooflight::{
    Binary, Cast, Clip, DType, LayerNorm, Layout, Random, Reduce, RmsNorm, Rope, Sample, Scan, Softmax,
    Unary, Where,
};

use crate::arguments::{Axes, DTypeArgument, bounded};
use crate::call::{Call, Object, two_outputs};
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};

type Given<'a, 'py> = Option<&'a Object<'py>>;
type Two<'py> = (Object<'py>, Object<'py>);

macro_rules! finish {
    ($call:expr, $op:expr $(, $argument:expr)*) => {{
        let op = &$op;
        $call.finish(|device| op.result_of(device $(, $argument)*), |device, out| op.run_into(device $(, $argument)*, out))
    }};
}

pub(crate) use finish;

macro_rules! finish_two {
    ($call:expr, $op:expr, $results_of:ident, $run_into:ident, $a:expr, $b:expr) => {{
        let op = &$op;
        $call.finish_two(
            |device| op.$results_of(device, $a, $b),
            |device, first, second| op.$run_into(device, $a, $b, first, second),
        )
    }};
}

/// Evaluates `$body` with `$op` as one norm or the other.
macro_rules! with_norm {
    ($call:expr, $centred:expr, $weight:expr, $bias:expr, $eps:expr, $offset:expr, |$op:ident| $body:expr) => {{
        let weight = $weight.map(|weight| $call.floats("weight", weight)).transpose()?;
        let bias = $bias.map(|bias| $call.floats("bias", bias)).transpose()?;
        macro_rules! as_norm {
            ($norm:ident) => {{
                let op = $norm::new($eps).weight_offset($offset);
                let $op = with(with(op, weight, $norm::weight), bias, $norm::bias);
                $body
            }};
        }
        if $centred { as_norm!(LayerNorm) } else { as_norm!(RmsNorm) }
    }};
}

/// The constructor of `$op` that has this name.
macro_rules! named {
    ($name:expr, $op:ident: $($function:ident)*) => {
        match $name {
            $(stringify!($function) => $op::$function(),)*
            other => raise!(PyValueError, "there is no op {other:?}"),
        }
    };
}

/// Applies a setter if its option was given.
fn with<Op, T>(op: Op, option: Option<T>, set: impl FnOnce(Op, T) -> Op) -> Op {
    match option {
        Some(value) => set(op, value),
        None => op,
    }
}

#[inline(always)]
pub fn unary_named(name: &str) -> PyResult<Unary> {
    Ok(
        named!(name, Unary: negative abs floor ceil round logical_not exp log log1p sqrt rsqrt sin cos tanh erf
        sigmoid softplus silu gelu gelu_tanh),
    )
}

#[inline(always)]
pub fn binary_named(name: &str) -> PyResult<Binary> {
    Ok(named!(name, Binary: add subtract multiply divide minimum maximum pow equal not_equal less less_equal
        greater greater_equal logical_and logical_or))
}

#[inline(always)]
pub fn reduction(
    name: &str,
    axis: Option<Axes>,
    keepdims: bool,
    dtype: Option<DTypeArgument>,
    ddof: i128,
) -> PyResult<Reduce> {
    let op = named!(name, Reduce: sum prod min max mean var logsumexp argmin argmax);
    let op = with(
        op.keepdims(keepdims).ddof(bounded("ddof", ddof)?),
        axis.as_ref().map(|axes| &axes.0[..]),
        Reduce::axes,
    );
    Ok(with(op, dtype.map(|dtype| dtype.0), Reduce::dtype))
}

/// With its usual dtype.
pub fn random_named(name: &str, words: [i128; 3], generator: &str) -> PyResult<(Random, DType)> {
    let [seed, stream, offset] = words;
    let (seed, stream, offset) =
        (bounded("seed", seed)?, bounded("stream", stream)?, bounded("offset", offset)?);
    let (op, usual) = match name {
        "bits" => (Random::bits(seed), DType::U32),
        "uniform" => (Random::uniform(seed), DType::F32),
        "open_uniform" => (Random::open_uniform(seed), DType::F32),
        "normal" => (Random::normal(seed), DType::F32),
        other => raise!(PyValueError, "there is no op {other:?}"),
    };
    Ok((op.stream(stream).offset(offset).generator(generator.parse().or_raise()?), usual))
}

#[pyfunction]
pub fn unary<'py>(name: &str, x: &Object<'py>, out: Given<'_, 'py>) -> PyResult<Object<'py>> {
    let op = unary_named(name)?;
    let takes_integers = matches!(name, "negative" | "abs" | "floor" | "ceil" | "round" | "logical_not");
    elementwise(op, x, (!takes_integers).then_some(DType::F64), out)
}

#[pyfunction]
pub fn powi<'py>(x: &Object<'py>, n: i128, out: Given<'_, 'py>) -> PyResult<Object<'py>> {
    elementwise(Unary::powi(bounded("n", n)?), x, None, out)
}

fn elementwise<'py>(
    op: Unary,
    x: &Object<'py>,
    float: Option<DType>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let mut call = Call::new(x.py(), &[Some(x)], out)?;
    let x = call.view("x", x, float)?;
    call.allow_in_place();
    finish!(call, op, x)
}

#[pyfunction]
pub fn binary<'py>(
    name: &str,
    a: &Object<'py>,
    b: &Object<'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let op = binary_named(name)?;
    let mut call = Call::new(a.py(), &[Some(a), Some(b)], out)?;
    let [a, b] = call.pair(a, b)?;
    call.allow_in_place();
    finish!(call, op, a, b)
}

#[pyfunction]
pub fn glu<'py>(
    activation: &str,
    gate: &Object<'py>,
    up: Given<'_, 'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let op = Binary::glu(activation.parse().or_raise()?);
    let mut call = Call::new(gate.py(), &[Some(gate), up], out)?;
    let Some(up) = up else {
        let (gate, up) = call.floats("gate", gate)?.halves().or_raise()?;
        return finish!(call, op, gate, up);
    };
    let [gate, up] = call.two_of_floats([("gate", gate), ("up", up)])?;
    call.allow_in_place();
    finish!(call, op, gate, up)
}

#[pyfunction]
pub fn clip<'py>(
    x: &Object<'py>,
    low: Given<'_, 'py>,
    high: Given<'_, 'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let mut call = Call::new(x.py(), &[Some(x), low, high], out)?;
    let float = call.float_beside(x, &[("low", low), ("high", high)])?;
    let x = call.view("x", x, float)?;
    let low = low.map(|low| call.operand("low", low)).transpose()?;
    let high = high.map(|high| call.operand("high", high)).transpose()?;
    call.allow_in_place();
    finish!(call, with(with(Clip::new(), low, Clip::low), high, Clip::high), x)
}

#[pyfunction]
pub fn select<'py>(
    condition: &Object<'py>,
    a: &Object<'py>,
    b: &Object<'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let mut call = Call::new(a.py(), &[Some(condition), Some(a), Some(b)], out)?;
    let (condition, [a, b]) = (call.view("condition", condition, None)?, call.pair(a, b)?);
    call.allow_in_place();
    finish!(call, Where::new(), condition, a, b)
}

#[pyfunction]
pub fn astype<'py>(x: &Object<'py>, dtype: DTypeArgument, out: Given<'_, 'py>) -> PyResult<Object<'py>> {
    let mut call = Call::new(x.py(), &[Some(x)], out)?;
    let x = call.view("x", x, None)?;
    finish!(call, Cast::to(dtype.0), x)
}

#[pyfunction]
pub fn reduce<'py>(
    name: &str,
    x: &Object<'py>,
    axis: Option<Axes>,
    keepdims: bool,
    dtype: Option<DTypeArgument>,
    ddof: i128,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let op = reduction(name, axis, keepdims, dtype, ddof)?;
    let mut call = Call::new(x.py(), &[Some(x)], out)?;
    let x = call.view("x", x, matches!(name, "mean" | "var" | "logsumexp").then_some(DType::F64))?;
    finish!(call, op, x)
}

#[pyfunction]
pub fn scan<'py>(
    name: &str,
    x: &Object<'py>,
    axis: isize,
    exclusive: bool,
    reverse: bool,
    dtype: Option<DTypeArgument>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let op = named!(name, Scan: sum prod min max).axis(axis).exclusive(exclusive).reverse(reverse);
    let mut call = Call::new(x.py(), &[Some(x)], out)?;
    let x = call.view("x", x, None)?;
    call.allow_in_place();
    finish!(call, with(op, dtype.map(|dtype| dtype.0), Scan::dtype), x)
}

#[pyfunction]
pub fn softmax<'py>(
    log: bool,
    x: &Object<'py>,
    axis: isize,
    scale: f64,
    mask: Given<'_, 'py>,
    causal: bool,
    window: Option<i128>,
    softcap: Option<f64>,
    dtype: Option<DTypeArgument>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let mut call = Call::new(x.py(), &[Some(x), mask], out)?;
    let x = call.floats("x", x)?;
    call.allow_in_place();
    let op = if log { Softmax::log() } else { Softmax::new() }.axis(axis).scale(scale).causal(causal);
    let op = with(with(op, call.optional("mask", mask)?, Softmax::mask), softcap, Softmax::softcap);
    let op = with(op, window.map(|window| bounded("window", window)).transpose()?, Softmax::window);
    finish!(call, with(op, dtype.map(|dtype| dtype.0), Softmax::dtype), x)
}

#[pyfunction]
pub fn norm<'py>(
    centred: bool,
    x: &Object<'py>,
    weight: Given<'_, 'py>,
    bias: Given<'_, 'py>,
    eps: f64,
    weight_offset: f64,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let mut call = Call::new(x.py(), &[Some(x), weight, bias], out)?;
    let x = call.floats("x", x)?;
    call.allow_in_place();
    with_norm!(call, centred, weight, bias, eps, weight_offset, |op| finish!(call, op, x))
}

#[pyfunction]
pub fn added_norm<'py>(
    centred: bool,
    x: &Object<'py>,
    residual: &Object<'py>,
    weight: Given<'_, 'py>,
    bias: Given<'_, 'py>,
    eps: f64,
    weight_offset: f64,
    out: Given<'_, 'py>,
) -> PyResult<Two<'py>> {
    let outs = two_outputs(out)?;
    let mut call = Call::with_outputs(x.py(), &[Some(x), Some(residual), weight, bias], &outs)?;
    let [x, residual] = call.two_of_floats([("x", x), ("residual", residual)])?;
    call.allow_in_place();
    with_norm!(call, centred, weight, bias, eps, weight_offset, |op| {
        finish_two!(call, op, results_of_added, run_added_into, x, residual)
    })
}

#[pyfunction]
pub fn rope<'py>(
    x: &Object<'py>,
    cos: &Object<'py>,
    sin: &Object<'py>,
    interleaved: bool,
    positions: Given<'_, 'py>,
    seq_axis: isize,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let mut call = Call::new(x.py(), &[Some(x), Some(cos), Some(sin), positions], out)?;
    let x = call.floats("x", x)?;
    call.allow_in_place();
    let op = rotation(&mut call, cos, sin, positions)?.interleaved(interleaved).seq_axis(seq_axis);
    finish!(call, op, x)
}

#[pyfunction]
pub fn rope_qk<'py>(
    q: &Object<'py>,
    k: &Object<'py>,
    cos: &Object<'py>,
    sin: &Object<'py>,
    interleaved: bool,
    positions: Given<'_, 'py>,
    seq_axis: isize,
    out: Given<'_, 'py>,
) -> PyResult<Two<'py>> {
    let outs = two_outputs(out)?;
    let mut call = Call::with_outputs(q.py(), &[Some(q), Some(k), Some(cos), Some(sin), positions], &outs)?;
    let [q, k] = call.two_of_floats([("q", q), ("k", k)])?;
    call.allow_each_in_place();
    let op = rotation(&mut call, cos, sin, positions)?.interleaved(interleaved).seq_axis(seq_axis);
    finish_two!(call, op, results_of_qk, run_qk_into, q, k)
}

fn rotation<'py>(
    call: &mut Call<'_, 'py>,
    cos: &Object<'py>,
    sin: &Object<'py>,
    positions: Given<'_, 'py>,
) -> PyResult<Rope<'static>> {
    let op = Rope::new(call.floats("cos", cos)?, call.floats("sin", sin)?);
    Ok(with(op, call.optional("positions", positions)?, Rope::positions))
}

#[pyfunction]
pub fn random<'py>(
    py: Python<'py>,
    name: &str,
    shape: Vec<i128>,
    words: [i128; 3],
    generator: &str,
    dtype: Option<DTypeArgument>,
    device: Given<'_, 'py>,
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (op, usual) = random_named(name, words, generator)?;
    let shape = shape.into_iter().map(|extent| bounded("an extent", extent)).collect::<PyResult<Vec<_>>>()?;
    let (layout, dtype) = (Layout::contiguous(&shape).or_raise()?, dtype.map(|dtype| dtype.0));
    let home = device.map(Home::named).transpose()?;
    let call = match out {
        Some(_) => Call::new(py, &[], out)?,
        None => Call::on(py, home.unwrap_or(Home::Cpu), DEFAULT_STREAM)?,
    };
    if let Some(given) = call.out() {
        if given.layout.shape() != shape {
            raise!(PyValueError, "{name}: out has shape {:?}, expected {shape:?}", given.layout.shape());
        }
        if let Some(dtype) = dtype.filter(|&dtype| dtype != given.dtype) {
            raise!(PyTypeError, "{name}: out is {}, expected {dtype}", given.dtype);
        }
        if home.is_some_and(|home| home != given.home) {
            raise!(PyValueError, "{name}: out is not on the device that was asked for");
        }
    }
    call.finish(|_| Ok((dtype.unwrap_or(usual), layout)), |device, out| op.run_into(device, out))
}

#[pyfunction]
pub fn sample<'py>(
    logits: &Object<'py>,
    settings: [Object<'py>; 6],
    out: Given<'_, 'py>,
) -> PyResult<Object<'py>> {
    let [temperature, top_p, min_p, top_k, seed, offset] = &settings;
    let inputs = [logits, temperature, top_p, min_p, top_k, seed, offset].map(Some);
    let mut call = Call::new(logits.py(), &inputs, out)?;
    let (logits, float) = (call.floats("logits", logits)?, Some(DType::F32));
    let op = Sample::new(call.operand_of("seed", seed, None)?, call.operand_of("offset", offset, None)?)
        .temperature(call.operand_of("temperature", temperature, float)?)
        .top_k(call.operand_of("top_k", top_k, None)?)
        .top_p(call.operand_of("top_p", top_p, float)?)
        .min_p(call.operand_of("min_p", min_p, float)?);
    finish!(call, op, logits)
}
