//! Each function beside candle's own on the CPU, on every device that the build has.

use candle_core::DType::{BF16, F32, F64, I64, U8, U32};
use candle_core::{D, Device, Result, Shape, Tensor, Var};
use rooflight_candle::{Activation, Decoder, Random, Sample, map, ops, random, reduce, rotary_emb, stock};

fn devices() -> Result<Vec<Device>> {
    let mut devices = vec![Device::Cpu];
    if cfg!(feature = "cuda") {
        devices.extend([Device::new_cuda(0)?, Device::new_cuda_with_stream(0)?]);
    }
    if cfg!(feature = "metal") {
        devices.push(Device::new_metal(0)?);
    }
    Ok(devices)
}

fn normal(seed: u64, shape: impl Into<Shape>) -> Result<Tensor> {
    random::fill(Random::normal(seed), shape, F32, &Device::Cpu)
}

/// The same values on `device`: contiguous, and from an odd offset with their outermost dimension innermost.
fn layouts(x: &Tensor, device: &Device) -> Result<[Tensor; 2]> {
    let padded = x.transpose(0, D::Minus1)?.contiguous()?.pad_with_zeros(D::Minus1, 1, 2)?.contiguous()?;
    let strided = padded.to_device(device)?.narrow(D::Minus1, 1, x.dim(0)?)?.transpose(0, D::Minus1)?;
    Ok([x.to_device(device)?, strided])
}

fn values(x: &Tensor) -> Result<Vec<f64>> {
    x.to_device(&Device::Cpu)?.to_dtype(F64)?.flatten_all()?.to_vec1()
}

fn agree<const N: usize>(
    name: &str,
    inputs: [&Tensor; N],
    ours: impl Fn([&Tensor; N]) -> Result<Tensor>,
    theirs: impl Fn([&Tensor; N]) -> Result<Tensor>,
) -> Result<()> {
    let want = theirs(inputs)?;
    for device in devices()? {
        let placed = inputs.iter().map(|input| layouts(input, &device)).collect::<Result<Vec<_>>>()?;
        for layout in [0, 1] {
            let got = ours(std::array::from_fn(|input| &placed[input][layout]))?;
            assert_eq!((got.dims(), got.dtype()), (want.dims(), want.dtype()), "{name}");
            assert!(got.device().same_device(&device), "{name}");
            for (got, want) in values(&got)?.into_iter().zip(values(&want)?) {
                assert!(
                    (got - want).abs() <= 1e-5 * (1.0 + want.abs()),
                    "{name} on {device:?}: {got} for {want}"
                );
            }
        }
    }
    Ok(())
}

/// One expression, with `$module` as this crate's module and as candle's.
macro_rules! alike {
    ($ours:path, $theirs:path, |$module:ident, $($input:ident),+| $call:expr) => {
        agree(
            stringify!($call),
            [$(&$input),+],
            |[$($input),+]| { use $ours as $module; $call },
            |[$($input),+]| { use $theirs as $module; $call },
        )?
    };
}

#[test]
fn only_the_use_line_differs_from_candle_nn() -> Result<()> {
    let (x, alpha, beta) = (normal(0, (2, 3, 5, 34))?, normal(1, 34)?, normal(2, 34)?);
    alike!(ops, candle_nn::ops, |m, x| m::softmax(x, 1));
    alike!(ops, candle_nn::ops, |m, x| m::softmax_last_dim(x));
    alike!(ops, candle_nn::ops, |m, x| m::log_softmax(x, D::Minus2));
    alike!(ops, candle_nn::ops, |m, x, alpha| m::rms_norm(x, alpha, 0.25));
    alike!(ops, candle_nn::ops, |m, x, alpha, beta| m::layer_norm(x, alpha, beta, 0.25));
    alike!(ops, candle_nn::ops, |m, x| m::silu(x));
    alike!(ops, candle_nn::ops, |m, x| m::sigmoid(x));
    alike!(ops, candle_nn::ops, |m, x| m::swiglu(x));
    assert_eq!(values(&ops::leaky_relu(&x, 0.5)?)?, values(&candle_nn::ops::leaky_relu(&x, 0.5)?)?);

    // Rows to spare, and then a table for each batch.
    for (shape, tokens_first) in [(vec![9, 17], vec![9, 17]), (vec![2, 5, 17], vec![2, 3, 17])] {
        let (cos, sin) = (normal(3, &shape[..])?, normal(4, shape)?);
        alike!(rotary_emb, candle_nn::rotary_emb, |m, x, cos, sin| m::rope(x, cos, sin));
        alike!(rotary_emb, candle_nn::rotary_emb, |m, x, cos, sin| m::rope_i(x, cos, sin));
        let (cos, sin) = (normal(3, &tokens_first[..])?, normal(4, tokens_first)?);
        alike!(rotary_emb, candle_nn::rotary_emb, |m, x, cos, sin| m::rope_thd(x, cos, sin));
    }
    Ok(())
}

#[test]
fn fused_ops_agree_with_candles_own_in_steps() -> Result<()> {
    let (x, y, alpha, beta) =
        (normal(0, (2, 4, 5, 34))?, normal(5, (2, 4, 5, 34))?, normal(1, 34)?, normal(2, 34)?);
    let on = |like: &Tensor, (first, second): (Tensor, Tensor)| {
        Tensor::new([values(&first)?, values(&second)?].concat(), &Device::Cpu)?
            .to_dtype(F32)?
            .to_device(like.device())
    };
    alike!(ops, stock, |m, x, y, alpha| on(x, m::add_rms_norm(x, y, alpha, 0.25)?));
    alike!(ops, stock, |m, x, y, alpha, beta| on(x, m::add_layer_norm(x, y, alpha, beta, 0.25)?));
    for activation in [Activation::Silu, Activation::Gelu, Activation::GeluTanh, Activation::Sigmoid] {
        alike!(ops, stock, |m, x, y| m::glu(x, y, activation));
    }
    alike!(ops, stock, |m, x, alpha| m::attention_softmax(x, 0.3, Some(alpha), true));
    alike!(ops, stock, |m, x| m::attention_softmax(x, 2.0, None, false));
    alike!(map, stock, |m, x| m::powi(x, 3));
    alike!(map, stock, |m, x| m::to_dtype(x, BF16));
    alike!(map, stock, |m, x| m::to_dtype(&m::to_dtype(x, candle_core::DType::F8E4M3)?, F32));

    let (k, k_thd, cos, sin) =
        (normal(6, (2, 1, 5, 34))?, normal(6, (2, 4, 1, 34))?, normal(3, (6, 17))?, normal(4, (6, 17))?);
    alike!(rotary_emb, stock, |m, x, k, cos, sin| on(x, m::rope_qk(x, k, cos, sin)?));
    alike!(rotary_emb, stock, |m, x, k, cos, sin| on(x, m::rope_i_qk(x, k, cos, sin)?));
    alike!(rotary_emb, stock, |m, x, k_thd, cos, sin| on(x, m::rope_thd_qk(x, k_thd, cos, sin)?));
    Ok(())
}

#[test]
fn linear_scan_agrees_with_a_loop_over_time() -> Result<()> {
    let (a, b, initial) = (normal(0, (9, 1))?.tanh()?, normal(1, (2, 9, 5))?, normal(2, (2, 5))?);
    let looped = |a: &Tensor, b: &Tensor, mut state: Tensor| {
        let step = |time| {
            state = (state.broadcast_mul(&a.get(time)?)? + b.get_on_dim(1, time)?)?;
            Ok(state.clone())
        };
        Tensor::stack(&(0..9).map(step).collect::<Result<Vec<_>>>()?, 1)
    };
    let zeros = initial.zeros_like()?;
    agree(
        "from 0",
        [&a, &b],
        |[a, b]| reduce::linear_scan(a, b, 1, None),
        |[a, b]| looped(a, b, zeros.clone()),
    )?;
    agree(
        "from a state",
        [&a, &b, &initial],
        |[a, b, initial]| reduce::linear_scan(a, b, D::Minus2, Some(initial)),
        |[a, b, initial]| looped(a, b, initial.clone()),
    )
}

#[test]
fn functions_agree_with_the_methods_of_their_names() -> Result<()> {
    let (x, row) = (normal(0, (4, 3, 19))?, normal(1, (3, 1))?);
    let bytes = (x.abs()? * 3.0)?.to_dtype(U8)?;
    macro_rules! methods {
        ($x:ident, $dims:expr; $($name:ident)*) => {$(
            agree(stringify!($name), [&$x], |[x]| reduce::$name(x, $dims), |[x]| x.$name($dims))?;
        )*};
    }
    methods!(x, (0, 2); sum sum_keepdim mean mean_keepdim log_sum_exp);
    methods!(x, D::Minus2; var var_keepdim max max_keepdim min min_keepdim cumsum);
    methods!(x, 2; argmax argmax_keepdim argmin argmin_keepdim);
    methods!(bytes, 2; sum max);
    macro_rules! pairs {
        ($($name:ident)*) => {$(
            agree(stringify!($name), [&x, &row], |[a, b]| map::$name(a, b), |[a, b]| a.$name(b))?;
        )*};
    }
    pairs!(broadcast_add broadcast_sub broadcast_mul broadcast_div broadcast_minimum broadcast_maximum);
    pairs!(broadcast_eq broadcast_ne broadcast_lt broadcast_le broadcast_gt broadcast_ge);
    Ok(())
}

#[test]
fn top_k_is_the_start_of_candles_sort() -> Result<()> {
    let x = normal(0, (4, 3, 19))?;
    for largest in [true, false] {
        let sorted = |x: &Tensor| x.sort_last_dim(!largest);
        let ours = |x: &Tensor| reduce::top_k(x, 5, D::Minus1, largest);
        agree("values", [&x], |[x]| Ok(ours(x)?.0), |[x]| sorted(x)?.0.narrow(2, 0, 5))?;
        agree("indices", [&x], |[x]| Ok(ours(x)?.1), |[x]| sorted(x)?.1.narrow(2, 0, 5))?;
    }
    for device in devices()? {
        let (values, indices) =
            reduce::top_k(&Tensor::new(&[[2u8, 9], [7, 9], [7, 1]], &device)?, 2, 0, true)?;
        assert_eq!(values.to_vec2::<u8>()?, [[7, 9], [7, 9]]);
        assert_eq!(indices.to_vec2::<u32>()?, [[1, 0], [2, 1]]);
    }
    Ok(())
}

#[test]
fn slice_set_writes_its_slice_alone() -> Result<()> {
    for device in devices()? {
        let cache = Tensor::zeros((2, 4), I64, &device)?;
        map::slice_set(&cache, &Tensor::new(&[[1i64, 2], [3, 4]], &device)?.t()?, 1, 1)?;
        assert!(map::slice_set(&cache, &Tensor::new(&[[9i64, 9]], &device)?, 1, 0).is_err());
        assert!(map::slice_set(&cache, &cache.narrow(1, 1, 2)?, 1, 0).is_err());
        assert_eq!(cache.to_vec2::<i64>()?, [[0, 1, 3, 0], [0, 2, 4, 0]]);
    }
    Ok(())
}

/// On Metal, a tensor from the host has a buffer of exactly its size.
#[test]
fn tensors_that_end_within_a_word_are_read_and_written() -> Result<()> {
    for device in devices()? {
        let bytes = Tensor::new(&[1u8, 2, 3, 4, 5, 6, 7], &device)?;
        map::slice_set(&bytes, &Tensor::new(&[20u8, 30], &device)?, 0, 4)?;
        assert_eq!(reduce::cumsum(&bytes, 0)?.to_vec1::<u8>()?, [1, 3, 6, 10, 30, 60, 67]);
    }
    Ok(())
}

#[test]
fn draws_are_those_of_rooflight() -> Result<()> {
    for device in devices()? {
        let words = random::fill(Random::bits(42).stream(7).offset(5), (1, 2), U32, &device)?;
        assert_eq!(words.to_vec2::<u32>()?, [[1611620758, 2412640497]]);
        let logits = Tensor::new(&[0f32, 1.0, 2.0, 3.0], &device)?.broadcast_as((4, 4))?;
        let (offset, ks) = (Tensor::new(5i64, &device)?, Tensor::new(&[3u32; 4], &device)?);
        for sample in [Sample::new(42, 5).top_k(3), Sample::new(42, &offset).top_k(&ks)] {
            assert_eq!(sample.temperature(2.0).run(&logits)?.to_vec1::<u32>()?, [2, 3, 1, 2]);
        }
    }
    Ok(())
}

type Formula = fn(&[Tensor]) -> Result<Tensor>;

/// Of x, a residual, a weight and a bias, beside the same formula in candle's own differentiable steps.
#[test]
fn backward_agrees_with_candles() -> Result<()> {
    fn tables(like: &Tensor) -> Result<(Tensor, Tensor)> {
        let angles = normal(9, (5, 4))?.to_device(like.device())?;
        Ok((angles.cos()?, angles.sin()?))
    }
    let table: [(&str, Formula, Formula); _] = [
        ("softmax", |x| ops::softmax(&x[0], 2), |x| candle_nn::ops::softmax(&x[0], 2)),
        (
            "rms_norm",
            |x| ops::rms_norm(&x[0], &x[2], 0.1),
            |x| candle_nn::ops::rms_norm_slow(&x[0], &x[2], 0.1),
        ),
        (
            "add_layer_norm",
            |x| ops::add_layer_norm(&x[0], &x[1], &x[2], &x[3], 0.1).and_then(|(normed, sum)| normed * sum),
            |x| candle_nn::ops::layer_norm_slow(&(&x[0] + &x[1])?, &x[2], &x[3], 0.1)? * (&x[0] + &x[1])?,
        ),
        ("swiglu", |x| ops::swiglu(&x[0]), |x| x[0].narrow(3, 0, 4)?.silu()? * x[0].narrow(3, 4, 4)?),
        ("a square", |x| map::broadcast_mul(&x[0], &x[0]), |x| x[0].sqr()),
        ("a quotient", |x| map::broadcast_div(&x[0], &x[2].exp()?), |x| x[0].broadcast_div(&x[2].exp()?)),
        ("var", |x| reduce::var(&x[0], 1), |x| x[0].var(1)),
        ("cumsum", |x| reduce::cumsum(&x[0], 3), |x| x[0].cumsum(3)),
        (
            "top_k",
            |x| Ok(reduce::top_k(&x[0], 3, 3, true)?.0),
            |x| x[0].sort_last_dim(false)?.0.narrow(3, 0, 3),
        ),
        (
            "rope_qk",
            |x| {
                tables(&x[0])
                    .and_then(|(cos, sin)| rotary_emb::rope_qk(&x[0], &x[1], &cos, &sin))
                    .and_then(|(q, k)| q * k)
            },
            |x| {
                let (cos, sin) = tables(&x[0])?;
                rotary_emb::rope_slow(&x[0], &cos, &sin)? * rotary_emb::rope_slow(&x[1], &cos, &sin)?
            },
        ),
    ];
    let inputs = [normal(0, (2, 3, 5, 8))?, normal(1, (2, 3, 5, 8))?, normal(2, 8)?, normal(3, 8)?];
    let gradients = |formula: Formula, inputs: [&Tensor; 4]| {
        let all = inputs
            .iter()
            .map(|input| Ok(Var::from_tensor(input)?.into_inner()))
            .collect::<Result<Vec<_>>>()?;
        let result = formula(&all)?;
        let store =
            (&result * normal(4, result.shape())?.to_device(result.device())?)?.sum_all()?.backward()?;
        Tensor::cat(
            &all.iter()
                .filter_map(|own| store.get(own))
                .map(Tensor::flatten_all)
                .collect::<Result<Vec<_>>>()?,
            0,
        )
    };
    table.into_iter().try_for_each(|(name, ours, theirs)| {
        agree(name, inputs.each_ref(), |x| gradients(ours, x), |x| gradients(theirs, x))
    })
}

#[test]
fn a_gradient_that_does_not_exist_is_an_error() -> Result<()> {
    let (x, table) = (normal(0, (1, 2, 3, 8))?, Var::from_tensor(&normal(1, (3, 4))?)?);
    let error = rotary_emb::rope(&x, &table, &table)?.sum_all()?.backward().expect_err("there is none");
    assert!(error.to_string().contains("rope has no gradient for cos or sin"), "{error}");
    Ok(())
}

#[test]
fn errors_name_their_cause() -> Result<()> {
    let x = normal(0, (1, 2, 3, 8))?;
    let refusals = [
        (ops::rms_norm(&x, &normal(1, 7)?, 1e-5), "weight has shape [7], expected [8]"),
        (ops::softmax(&x, 4), "dimension index 4 out of range"),
        (ops::softmax_last_dim(&x.to_dtype(U32)?), "x is u32, expected a float dtype"),
        (ops::softmax_last_dim(&x.to_dtype(candle_core::DType::F8E4M3)?), "only for storage"),
        (ops::swiglu(&normal(0, (2, 7))?), "no even last dimension"),
        (
            rotary_emb::rope(&x, &normal(1, (2, 4))?, &normal(2, (2, 4))?),
            "cos has shape [2, 4], which lacks a row",
        ),
        (reduce::top_k(&x, 9, 3, true).map(|(values, _)| values), "k is 9, but x has shape"),
        (Sample::new(0, 0).top_p(0.0).run(&x), "top_p is 0.0"),
    ];
    for (result, cause) in refusals {
        let error = result.expect_err(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(ops::softmax_last_dim(&Tensor::zeros((0, 5), F32, &Device::Cpu)?)?.dims(), [0, 5]);
    Ok(())
}

#[test]
fn warming_makes_the_calls_and_gives_their_errors() -> Result<()> {
    let decoder =
        Decoder { hidden: 48, intermediate: 80, heads: 6, key_heads: 2, head_size: 8, vocabulary: 50 };
    for device in devices()? {
        decoder.warm(&device, BF16, 300, Sample::new(0, 0).top_k(5))?;
        for (result, cause) in [
            (decoder.warm(&device, BF16, 7, Sample::new(0, 0).top_p(0.0)), "top_p is 0.0"),
            (decoder.warm(&device, U32, 7, Sample::new(0, 0)), "expected a float dtype"),
        ] {
            let error = result.expect_err(cause).to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
    Ok(())
}
