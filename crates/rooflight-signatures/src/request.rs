//! What a front end asks of an op.

use rooflight::{DType, Layout, ViewMut};

/// A front end first has the results described, unless it has memory for them all, and then has them written.
pub enum Request<'a, 'memory> {
    /// Check the arguments, and call this with each result's dtype and layout.
    Describe(&'a mut dyn FnMut(DType, Layout)),
    /// Run, into one of these for each result.
    Write(&'a mut dyn Iterator<Item = ViewMut<'memory>>),
}

/// Answers a request by two methods of an op. They are `result_of` and `run_into`, unless others are named along with
/// the results.
macro_rules! answer {
    ($device:expr, $request:expr, $op:expr $(, $input:expr)*) => {
        answer!($device, $request, $op $(, $input)*; result_of, run_into => out)
    };
    ($device:expr, $request:expr, $op:expr $(, $input:expr)*; $describe:ident, $write:ident => $($result:ident),+) => {
        match $request {
            $crate::request::Request::Describe(report) => {
                #[allow(unused_parens)]
                let ($($result),+) = $op.$describe($device $(, $input)*)?;
                $(report($result.0, $result.1);)+
                Ok(())
            }
            $crate::request::Request::Write(outs) => {
                $(let $result = outs.next().expect("a front end gives memory for each result");)+
                $op.$write($device $(, $input)* $(, $result)+)
            }
        }
    };
}

pub(crate) use answer;
