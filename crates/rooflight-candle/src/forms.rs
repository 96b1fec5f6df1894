//! The forms that the adapter's functions share.

/// Runs an op with one result. The names of the inputs stand for their views in the op and its arguments, and after
/// the arrow for expressions, in the formula from which its gradients follow.
macro_rules! run {
    ($name:expr, [$first:ident $(, $input:ident)*], $op:expr, $($argument:expr),+ => $formula:expr) => {
        $crate::call::with_views($name, $first.device(), [$first $(, $input)*], |bridge, [$first $(, $input)*]| {
            let (op, device) = (&$op, &bridge.device);
            let result = op.result_of(device, $($argument),+).map(|result| [result]);
            bridge.fill(result, |[out]| op.run_into(device, $($argument),+, out))
        })
        .and_then(|[result]| {
            $crate::gradient::tracked($name, [$first $(, $input)*], result, move |[$first $(, $input)*]| $formula)
        })
    };
}

/// As [`run`], for an op with two arguments and two results, given its two methods. They are in no graph yet.
macro_rules! run_two {
    ($name:expr, [$a:ident, $b:ident $(, $input:ident)*], $op:expr, $results_of:ident, $run_into:ident) => {
        $crate::call::with_views($name, $a.device(), [$a, $b $(, $input)*], |bridge, [$a, $b $(, $input)*]| {
            let (op, device) = (&$op, &bridge.device);
            let results = op.$results_of(device, $a, $b).map(Into::into);
            bridge.fill(results, |[first, second]| op.$run_into(device, $a, $b, first, second))
        })
    };
}

pub(crate) use {run, run_two};
