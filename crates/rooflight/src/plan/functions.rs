//! The tables of elementwise functions, from which their steps, constructors and public lists follow.
//!
//! A row has a function's documentation, its name and its [`Domain`](crate::Domain). Every back end computes the
//! `steps`. The `others` are made of steps, by a recipe of `ops/map`.

/// Gives the functions of one tensor to the macro `$then`.
macro_rules! unary_functions {
    ($then:ident) => {
        $then! {
            UnaryOp steps {
                /// `-x`. Integers wrap.
                negative(Numbers) = Negative,
                /// `|x|`. The lowest signed integer wraps to itself.
                abs(Numbers) = Abs,
                /// The nearest integer at or below `x`.
                floor(Numbers) = Floor,
                /// The nearest integer at or above `x`.
                ceil(Numbers) = Ceil,
                /// The nearest integer, with ties to even.
                round(Numbers) = Round,
                /// `e^x`.
                exp(Floats) = Exp,
                /// The natural logarithm: minus infinity at 0, and NaN below.
                log(Floats) = Log,
                /// `log(1 + x)`, accurate near 0: minus infinity at -1, and NaN below.
                log1p(Floats) = Log1p,
                /// The square root, which is NaN below 0.
                sqrt(Floats) = Sqrt,
                /// `1 / sqrt(x)`: infinite at 0, and NaN below.
                rsqrt(Floats) = Rsqrt,
                /// The sine of `x` radians, which is NaN at the infinities.
                sin(Floats) = Sin,
                /// The cosine of `x` radians, which is NaN at the infinities.
                cos(Floats) = Cos,
                /// The hyperbolic tangent.
                tanh(Floats) = Tanh,
                /// The error function.
                erf(Floats) = Erf,
                /// `1 / (1 + e^-x)`.
                sigmoid(Floats) = Sigmoid,
                /// `log(1 + e^x)`, which does not overflow.
                softplus(Floats) = Softplus,
                /// `x * sigmoid(x)`, and 0 at minus infinity.
                silu(Floats) = Silu,
                /// `x * (1 + erf(x / sqrt(2))) / 2`, and 0 at minus infinity.
                gelu(Floats) = Gelu,
                /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2`, and 0 at minus infinity.
                gelu_tanh(Floats) = GeluTanh,
            }
            others {
                /// Whether the bool `x` is false.
                logical_not(Bools) = Test(is_zero),
            }
        }
    };
}

/// Gives the functions of two operands to the macro `$then`.
macro_rules! binary_functions {
    ($then:ident) => {
        $then! {
            BinaryOp steps {
                /// `a + b`. Integers wrap.
                add(Numbers) = Add,
                /// `a - b`. Integers wrap.
                subtract(Numbers) = Subtract,
                /// `a * b`. Integers wrap.
                multiply(Numbers) = Multiply,
                /// `a / b`.
                divide(Numbers) = Divide,
                /// `a / b`, rounded towards zero. Integers give 0 where `b` is 0. Floats truncate what `divide` gives,
                /// so 1 and 0.1 give 10, as in PyTorch.
                trunc_divide(Numbers) = TruncDivide,
                /// Python's `a // b`: the exact quotient, rounded down, so 1 and 0.1 give 9. Where `b` is 0, integers
                /// give 0 and floats `a / b`. Elsewhere an infinite `a` gives NaN.
                floor_divide(Numbers) = FloorDivide,
                /// `a` to the power `b`, with the special cases of C's `pow`.
                pow(Numbers) = Pow,
                /// The smaller of the two, or NaN if either is.
                minimum(All) = Minimum,
                /// The larger of the two, or NaN if either is.
                maximum(All) = Maximum,
            }
            others {
                /// `a == b`, as bool.
                equal(All) = Compare(CompareOp::Equal),
                /// `a != b`, as bool: the one comparison that is true for NaN.
                not_equal(All) = Compare(CompareOp::NotEqual),
                /// `a < b`, as bool.
                less(All) = Compare(CompareOp::Less),
                /// `a <= b`, as bool.
                less_equal(All) = Compare(CompareOp::LessEqual),
                /// `a > b`, as bool.
                greater(All) = Mirrored(CompareOp::Less),
                /// `a >= b`, as bool.
                greater_equal(All) = Mirrored(CompareOp::LessEqual),
                /// Whether both bools are true.
                logical_and(Bools) = Plain(BinaryOp::Minimum),
                /// Whether either bool is true.
                logical_or(Bools) = Plain(BinaryOp::Maximum),
            }
        }
    };
}

pub(crate) use {binary_functions, unary_functions};

macro_rules! steps {
    ($enum:ident steps { $($(#[$doc:meta])* $name:ident($domain:ident) = $op:ident,)* } others $others:tt) => {
        /// A step gets the dtypes of its row in the table, except that no integer is rounded.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $($op,)*
        }
    };
}

unary_functions!(steps);
binary_functions!(steps);

/// The two that are missing are these with their operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CompareOp {
    Equal,
    NotEqual,
    Less,
    LessEqual,
}
