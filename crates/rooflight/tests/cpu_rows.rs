//! The CPU takes a row program in many ways, by its shape, its strides and the threads. All must agree with the same
//! ops run one by one, and a row's bits must not depend on the way.

use rayon::ThreadPoolBuilder;
use rooflight::{
    Cast, DType, Device, Expr, Fused, LayerNorm, Random, Reduce, Result, RmsNorm, Softmax, Tensor, View,
};

/// Transposed, packed, row by row, in several tiles, in several stretches, and too long to hold or to sum in bands.
const SHAPES: [[usize; 2]; 10] = [
    [1, 1],
    [2500, 3],
    [300, 31],
    [3, 40],
    [1500, 100],
    [1100, 128],
    [70, 1025],
    [70, 4500],
    [5, 70_000],
    [2, 400_000],
];

/// Stores a value, or else leaves it to be fused.
type Settle<'s> = &'s dyn Fn(Expr<'static>) -> Expr<'static>;
/// Of two matrices and a vector that is as long as a row.
type Function = fn([Expr<'static>; 3], Settle) -> Vec<Expr<'static>>;

/// The results of each start with one per element.
const FUNCTIONS: [(&str, Function); 6] = [
    ("a norm's gradient", |[dy, x, w], settle| {
        let mean = |x: Expr<'static>| settle(x.reduce(Reduce::mean().axis(-1).keepdims(true)));
        let centred = &x - mean(x.clone());
        let scale = (mean(centred.powi(2)) + 0.1).rsqrt();
        let (unit, scaled) = (centred * &scale, &dy * w);
        let dx = (&scaled - &unit * mean(&scaled * &unit) - mean(scaled.clone())) * scale;
        vec![dx, (&dy * unit).reduce(Reduce::sum().axis(0)), dy.reduce(Reduce::mean().axis(0))]
    }),
    ("norms and softmax", |[x, y, w], settle| {
        let normal = settle(x.layer_norm_with(LayerNorm::new(0.1), Some(w.clone()), Some(w)));
        let logs = settle((settle(y.rms_norm(RmsNorm::new(0.1))) + &normal).softmax(Softmax::log()));
        let shares = settle(logs.softmax(Softmax::new().scale(3.0)));
        let peak = shares.reduce(Reduce::max().axis(-1));
        vec![&logs + &shares, (shares * normal.tanh()).reduce(Reduce::sum().axis(-1)), peak]
    }),
    ("every reduction", |[x, y, _], settle| {
        let of = |x: &Expr<'static>, op: Reduce| settle(x.reduce(op.axis(-1).keepdims(true)));
        let gaps = (of(&x, Reduce::max()) - &x) * of(&y, Reduce::min()) + of(&y, Reduce::logsumexp());
        let picked = settle(x.take_along_axis(of(&y, Reduce::argmax()), -1));
        let halvings = of(&x.greater(4.25).select(&x * 0.0 + 0.5, 1.0), Reduce::prod());
        vec![gaps * of(&x, Reduce::var()), picked, halvings, of(&y.less(-2.0), Reduce::any())]
    }),
    ("several maps", |[x, y, w], _| vec![y.clone(), x.clone(), x.exp() * y + w]),
    ("a deep one", |[mut x, y, _], settle| {
        for _ in 0..12 {
            x = settle((&x - settle(x.reduce(Reduce::mean().axis(-1).keepdims(true)))).tanh() * 0.5 + &y);
        }
        vec![x]
    }),
    ("sums alone", |[x, y, w], _| vec![&x * w, (x * y).reduce(Reduce::sum().axis(0))]),
];

fn leaked(tensor: Result<Tensor>) -> View<'static> {
    Box::leak(Box::new(tensor.unwrap())).view()
}

fn values(x: View) -> Vec<f64> {
    Cast::to(DType::F64).run(&Device::cpu(), x).and_then(|wide| wide.to_vec()).unwrap()
}

fn run(function: Function, inputs: [View<'static>; 3], settle: Settle) -> Vec<Tensor> {
    Fused::new(function(inputs.map(Expr::from), settle)).run(&Device::cpu()).unwrap()
}

fn inputs(dtype: DType, [rows, length]: [usize; 2]) -> [View<'static>; 3] {
    let shapes: [(_, &[usize]); 3] = [(1, &[rows, length]), (2, &[rows, length]), (3, &[length])];
    shapes.map(|(seed, shape)| leaked(Random::normal(seed).run(&Device::cpu(), dtype, shape)))
}

#[test]
fn a_row_program_gives_what_its_ops_give_one_by_one() -> Result<()> {
    let cpu = &Device::cpu();
    for shape @ [rows, length] in SHAPES {
        let dtypes = [(DType::F32, 1e-5), (DType::F64, 1e-12)];
        for (dtype, tolerance) in dtypes.into_iter().take(if rows * length < 10_000 { 2 } else { 1 }) {
            let [x, y, w] = inputs(dtype, shape);
            let turned = |x: View<'static>| x.reshape(&[length, rows])?.transpose(0, 1);
            for inputs in [[x, y, w], [turned(x)?, y.step_by(1, -1)?, w]] {
                let wide = inputs.map(|input| leaked(Cast::to(DType::F64).run(cpu, input)));
                for (name, function) in
                    FUNCTIONS.into_iter().filter(|own| rows * length < 200_000 || own.0 != "a deep one")
                {
                    let expected: Vec<_> =
                        function(wide.map(Expr::from), &|value| Expr::from(leaked(value.run(cpu))))
                            .iter()
                            .map(|result| values(result.run(cpu).unwrap().view()))
                            .collect();
                    for (found, expected) in run(function, inputs, &|value| value).iter().zip(expected) {
                        let size = expected.iter().fold(1.0, |size: f64, value| size.max(value.abs()));
                        let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * size;
                        assert!(
                            values(found.view()).iter().zip(&expected).all(is_near),
                            "{name} of {dtype} {:?}, result {:?}",
                            inputs[0].layout(),
                            found.shape()
                        );
                    }
                }
            }
        }
    }
    Ok(())
}

#[test]
fn the_bits_are_the_same_alone_in_place_and_on_any_threads() -> Result<()> {
    let cpu = &Device::cpu();
    let pools = [1, 5].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let bytes = |results: &[Tensor]| results.iter().map(Tensor::to_bytes).collect::<Result<Vec<_>>>();
    for (shape, dtype) in
        SHAPES.into_iter().flat_map(|shape| [DType::BF16, DType::F32].map(|own| (shape, own)))
    {
        let inputs @ [x, y, w] = inputs(dtype, shape);
        for (name, function) in FUNCTIONS {
            let about = format!("{name} of {dtype} {shape:?}");
            let [one, mut many] =
                pools.each_ref().map(|pool| pool.install(|| run(function, inputs, &|own| own)));
            let expected = bytes(&one)?;
            assert!(bytes(&many)? == expected, "{about} on more threads");

            let last = |x: View<'static>| x.narrow(0, shape[0] - 1, 1);
            let alone = run(function, [last(x)?, last(y)?, w], &|own| own);
            assert!(expected[0].ends_with(&alone[0].to_bytes()?), "{about} alone");

            let mut own = [Expr::target_at(0), y.into(), w.into()];
            Cast::to(dtype).run_into(cpu, x, &mut many[0])?;
            if many.get(1).is_some_and(|second| second.shape() == shape && shape != [1, 1]) {
                Cast::to(dtype).run_into(cpu, y, &mut many[1])?;
                own[1] = Expr::target_at(1);
            }
            Fused::new(function(own, &|own| own)).run_into(cpu, many.iter_mut().map(Tensor::view_mut))?;
            assert!(bytes(&many)? == expected, "{about} in place");
        }
    }
    Ok(())
}

#[test]
fn rows_of_a_table_are_copied_or_gathered_alike() -> Result<()> {
    let cpu = &Device::cpu();
    let ids: Vec<i32> = (0..700).map(|number| number * 37 % 100 - 50).collect();
    let indices = Tensor::from_slice(cpu, &ids, &[ids.len()])?;
    for (length, dtype) in
        [(3, DType::F64), (8, DType::BF16), (100, DType::F32), (128, DType::F32), (5000, DType::F16)]
    {
        let table = Random::normal(1).run(cpu, dtype, &[50, length])?;
        for table in [table.view(), table.view().step_by(1, -1)?] {
            let entries = values(table);
            let row = |&id: &i32| &entries[id.rem_euclid(50) as usize * length..][..length];
            let peaks: Vec<f64> =
                ids.iter().map(|id| row(id).iter().copied().fold(f64::MIN, f64::max)).collect();
            let taken = Expr::from(table).take(&indices, 0);
            let peak = taken.reduce(Reduce::max().axis(-1));
            let both = Fused::new([&taken, &peak]).run(cpu)?;
            for found in [&taken.run(cpu)?, &both[0]] {
                assert!(
                    values(found.view()).iter().eq(ids.iter().flat_map(row)),
                    "{dtype} {:?}",
                    table.layout()
                );
            }
            for found in [&peak.run(cpu)?, &both[1]] {
                assert!(values(found.view()) == peaks, "the peaks of {dtype} {:?}", table.layout());
            }
        }
    }
    Ok(())
}
