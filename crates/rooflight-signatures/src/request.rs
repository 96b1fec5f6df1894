//! What a front end asks of an op that has its arguments.

use rooflight::{DType, Device, Layout, Result, ViewMut};

/// A front end first has the results described, unless it has memory for them all, and then has them written.
pub enum Request<'a, 'memory> {
    /// Check the arguments, and call this with each result's dtype and layout.
    Describe(&'a mut dyn FnMut(DType, &Layout)),
    /// Run, into one of these for each result.
    Write(&'a mut [ViewMut<'memory>]),
}

/// An op with its options and inputs. It is only lent, since a move of its views would show in a small call.
pub type BoundOp<'a> = dyn Fn(&Device, Request<'_, '_>) -> Result<()> + Sync + 'a;

/// Lends an op and its inputs to `$front`, as a [`BoundOp`]. That calls the op's `result_of` and `run_into`, unless
/// other methods are named along with the results.
macro_rules! lend {
    ($front:expr, $op:expr $(, $input:expr)*) => {
        lend!($front, $op $(, $input)*; result_of, run_into => out)
    };
    ($front:expr, $op:expr $(, $input:expr)*; $describe:ident, $write:ident => $($result:ident),+) => {{
        let op = &$op;
        $front(&|device, request| match request {
            $crate::request::Request::Describe(report) => {
                #[allow(unused_parens)]
                let ($($result),+) = &op.$describe(device $(, $input)*)?;
                $(report($result.0, &$result.1);)+
                Ok(())
            }
            $crate::request::Request::Write(outs) => {
                let [$($result),+] = outs else { panic!("a front end gives memory for each result") };
                op.$write(device $(, $input)* $(, $result.view_mut())+)
            }
        });
        Ok(())
    }};
}

pub(crate) use lend;
