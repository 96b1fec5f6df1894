//! The ops, a file to a family. `python/rooflight/_traced.py` has the same functions, for PyTorch's compiler.
#![expect(clippy::too_many_arguments, reason = "they are the keyword arguments of the public functions")]

pub mod map;
pub mod norm;
pub mod random;
pub mod reduce;
pub mod rope;
pub mod sample;
pub mod scan;
pub mod softmax;

use crate::call::Object;

pub type Given<'a, 'py> = Option<&'a Object<'py>>;
type Two<'py> = (Object<'py>, Object<'py>);

macro_rules! finish {
    ($call:expr, $op:expr $(, $argument:expr)*) => {{
        let op = &$op;
        $call.finish(|device| op.result_of(device $(, $argument)*), |device, out| op.run_into(device $(, $argument)*, out))
    }};
}

macro_rules! finish_two {
    ($call:expr, $op:expr, $results_of:ident, $run_into:ident, $a:expr, $b:expr) => {{
        let op = &$op;
        let both = $call.finish_all(
            |device| op.$results_of(device, $a, $b).map(<[_; 2]>::from),
            |device, mut outs| op.$run_into(device, $a, $b, outs.next().unwrap(), outs.next().unwrap()),
        )?;
        Ok((both[0].clone(), both[1].clone()))
    }};
}

/// The constructor of `$op` that has this name.
macro_rules! named {
    ($name:expr, $op:ident: $($function:ident)*) => {
        match $name {
            $(stringify!($function) => $op::$function(),)*
            other => $crate::errors::raise!(PyValueError, "there is no op {other:?}"),
        }
    };
}

pub(crate) use {finish, finish_two, named};

/// Applies a setter if its option was given.
pub fn with<Op, T>(op: Op, option: Option<T>, set: impl FnOnce(Op, T) -> Op) -> Op {
    match option {
        Some(value) => set(op, value),
        None => op,
    }
}
