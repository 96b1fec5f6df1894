//! Replays the tapes of `python/rooflight/_tracing.py` as expressions.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use rooflight::{Binary, DType, Expr, Unary};

use crate::arguments::{DTypeArgument, bounded};
use crate::call::{Call, Object};
use crate::devices::{DEFAULT_STREAM, Home};
use crate::errors::{OrRaise, raise};
use crate::moments::parts;
use crate::ops::{finish, map, random, reduce};

/// Its name, its operands among the earlier ops, and its options among the host's entries.
pub type Op = (PyBackedStr, Vec<usize>, Vec<usize>);

fn picked<'a, T>(entries: &'a [T], places: &[usize]) -> PyResult<Vec<&'a T>> {
    let Some(found) = places.iter().map(|&place| entries.get(place)).collect() else {
        raise!(PyValueError, "a tape refers to an entry that it lacks");
    };
    Ok(found)
}

/// The operands of the last op. `source` gives the value of each op that has none, by its name and options.
pub fn replay<'py>(
    tape: &[Op],
    host: &[Object<'py>],
    mut source: impl FnMut(&str, &[&Object<'py>]) -> PyResult<Expr<'static>>,
) -> PyResult<Vec<Expr<'static>>> {
    let Some(((_, results, _), earlier)) = tape.split_last() else { raise!(PyValueError, "a tape is empty") };
    let mut values = Vec::<Expr<'static>>::with_capacity(earlier.len());
    for (name, operands, options) in earlier {
        let value = match (&**name, &picked(&values, operands)?[..], &picked(host, options)?[..]) {
            (name, [], options) => source(name, options)?,
            // Nothing can use these, so any value holds their place.
            ("reduce" | "moments", &[x], _) => x.clone(),
            ("powi", [x], [n]) => x.unary(Unary::powi(bounded("n", n.extract()?)?)),
            ("astype", [x], [dtype]) => x.cast(dtype.extract::<DTypeArgument>()?.0),
            ("glu", &[gate, up], [activation]) => {
                gate.binary(Binary::glu(activation.extract::<PyBackedStr>()?.parse().or_raise()?), up)
            }
            ("where", &[condition, a, b], []) => condition.select(a, b),
            (name, [x], []) => x.unary(map::unary_named(name)?),
            (name, &[a, b], []) => a.binary(map::binary_named(name)?, b),
            (name, ..) => raise!(PyValueError, "there is no such op as this {name:?}"),
        };
        values.push(value);
    }
    Ok(picked(&values, results)?.into_iter().cloned().collect())
}

#[pyfunction]
pub fn fused<'py>(
    py: Python<'py>,
    tape: Vec<Op>,
    host: Vec<Object<'py>>,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let options_of = |wanted: &'static str| {
        tape.iter().filter(move |(name, ..)| **name == *wanted).map(|(.., options)| options)
    };
    let operands: Vec<_> =
        options_of("operand").map(|options| options.first().and_then(|&place| host.get(place))).collect();
    let devices = options_of("random")
        .filter_map(|options| host.get(*options.get(3)?).filter(|device| !device.is_none()));
    let homes = devices.map(Home::named).collect::<PyResult<Vec<_>>>()?;
    let mut call = Call::new(py, &operands, out)?;
    if let Some(&home) = homes.first().filter(|_| !call.has_arrays()) {
        call = Call::on(py, home, DEFAULT_STREAM)?;
    }
    if homes.iter().any(|&home| home != call.home()) {
        raise!(PyValueError, "fuse: a draw asks for another device than the expression runs on");
    }

    let results = replay(&tape, &host, |name, options| match (name, options) {
        ("operand", [operand]) => call.operand("an operand", operand).map(Expr::from),
        ("random", [name, generator, dtype, _, seed, stream, offset, shape @ ..]) => {
            let words = [seed.extract()?, stream.extract()?, offset.extract()?];
            let (op, usual) = random::random_named(
                &name.extract::<PyBackedStr>()?,
                words,
                &generator.extract::<PyBackedStr>()?,
            )?;
            let shape = shape
                .iter()
                .map(|extent| bounded("an extent", extent.extract()?))
                .collect::<PyResult<Vec<_>>>()?;
            let dtype: DType = dtype.extract::<Option<DTypeArgument>>()?.map_or(usual, |dtype| dtype.0);
            Ok(Expr::random(op, dtype, &shape))
        }
        _ => raise!(PyValueError, "{name} has no meaning in a fused function"),
    })?;
    let (Some((ending, _, options)), [values]) = (tape.last(), &results[..]) else {
        raise!(PyValueError, "a fused function has one result");
    };
    // Inputs that broadcast, and draws, are more work than their memory shows.
    if let Ok((_, layout)) = values.result_of(call.device()) {
        call.expect_work(layout.len());
    }
    match (&**ending, &picked(&host, options)?[..]) {
        ("moments", _) if out.is_some() => raise!(PyTypeError, "moments are no array, so they take no out"),
        ("moments", _) => {
            Ok(parts(&call.run(0, |device| values.moments(device))?).into_pyobject(py)?.into_any())
        }
        ("reduce", [name, axis, keepdims, dtype, ddof]) => {
            let name = name.extract::<PyBackedStr>()?;
            let op = reduce::reduction(
                &name,
                axis.extract()?,
                keepdims.extract()?,
                dtype.extract()?,
                ddof.extract()?,
            )?;
            finish!(call, values.reduce(op))
        }
        _ => {
            call.allow_in_place();
            finish!(call, values)
        }
    }
}
