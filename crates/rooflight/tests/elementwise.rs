//! The lists of functions, and the operators of `Expr`. The conformance suite has the functions' values.

use rooflight::{Binary, DType, Device, Element, Expr, Unary, f16};

fn values<T: Element>(expr: Expr<'_>) -> Vec<T> {
    expr.run(&Device::cpu()).unwrap().to_vec().unwrap()
}

#[test]
fn each_listed_function_takes_and_gives_what_it_says() {
    let device = Device::cpu();
    for &dtype in DType::ALL {
        let x = rooflight::Tensor::zeros(&device, dtype, &[3]).unwrap();
        macro_rules! check {
            ($kind:ident, $($operand:expr),*) => {
                for op in $kind::all() {
                    let given = op.run(&device, $($operand),*).ok().map(|result| result.dtype());
                    let promised = if op.gives_bool() { DType::Bool } else { dtype };
                    assert_eq!(given, op.domain().contains(dtype).then_some(promised), "{} of {dtype}", op.name());
                    assert_eq!($kind::named(op.name()).unwrap().doc(), op.doc());
                    assert!(op.doc().ends_with('.') && !op.doc().contains('\n'), "{}", op.doc());
                }
            };
        }
        check!(Unary, &x);
        check!(Binary, &x, &x);
    }
    assert!(Unary::named("add").is_none());
}

#[test]
fn operators_work_on_integers_and_bools() {
    let n = Expr::from(&[-7, 6]);
    assert_eq!(values::<i32>(&n % 4), [1, 2]);
    assert_eq!(values::<i32>((&n & 3) | 8), [9, 10]);
    assert_eq!(values::<i32>(!&n ^ 1), [7, -8]);
    assert_eq!(values::<i32>((1 << n.abs()) + (&n >> 1)), [124, 67]);
    assert_eq!(values::<bool>(true ^ (!n.less(0) & n.greater(0) | false)), [true, false]);
}

#[test]
fn assignments_are_their_operators() {
    let mut n = Expr::from(&[5, -5]);
    n += 2;
    n *= n.clone();
    n -= &[1, 1];
    n /= 2;
    n %= 7;
    n <<= 3;
    n |= 3;
    n ^= 1;
    n &= 0b11_0111;
    n >>= 1;
    assert_eq!(values::<i32>(n), [9, 17]);
}

#[test]
fn iterators_are_summed_and_multiplied() {
    let rows = [vec![1.0f32, 2.0], vec![3.0, 4.0], vec![5.0, 6.0]];
    assert_eq!(values::<f32>(rows.iter().sum()), [9.0, 12.0]);
    assert_eq!(values::<f32>(rows.iter().product()), [15.0, 48.0]);
    let none = || rows[..0].iter();
    assert_eq!(values::<f32>(none().product::<Expr>() * &rows[0] + none().sum::<Expr>()), rows[0]);
}

#[test]
fn a_literal_on_the_left_keeps_its_precision_and_takes_a_method() {
    assert_eq!(values::<f64>((0.1 * Expr::from(&[1.0f64])).abs()), [0.1]);
}

#[test]
fn numbers_alone_are_tested_and_turned_as_floats() {
    let x = Expr::from(&[1.0f32]);
    assert_eq!(values::<f32>(Expr::from(f64::NAN).isnan().select(&x, 0)), [1.0]);
    assert_eq!(values::<f32>(Expr::from(1.5).isfinite().select(&x, 0)), [1.0]);
    assert_eq!(values::<bool>(Expr::from(1).atan2(1).less(1) & x.equal(1)), [true]);
}

#[test]
fn a_half_that_would_overflow_is_not_finite() {
    let x = [f16::from_f32(2.0), f16::from_f32(300.0)];
    assert_eq!(values::<bool>(Expr::from(&x).square().isfinite()), [true, false]);
    assert_eq!(values::<bool>(Expr::from(&x).square().isinf()), [false, true]);
}
