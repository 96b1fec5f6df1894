//! Owned tensors, and the names of dtypes and devices.

use rooflight::{Cast, DType, Device, Error, Layout, Result, Tensor, View, ViewMut};

fn message<T: std::fmt::Debug>(result: Result<T>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn data_comes_back_as_it_went() -> Result<()> {
    for device in Device::all() {
        let x = Tensor::from_slice(&device, &[1i16, -2, 3, 4, 5, 6], &[2, 3])?;
        assert_eq!(
            (x.dtype(), x.shape(), x.to_vec::<i16>()?),
            (DType::I16, &[2, 3][..], vec![1, -2, 3, 4, 5, 6])
        );
        assert_eq!(Tensor::from_slice(&device, &[7.5f64], &[])?.to_vec::<f64>()?, [7.5]);
        assert_eq!(Tensor::from_slice::<u8>(&device, &[], &[3, 0])?.to_bytes()?, []);
        assert_eq!(Tensor::zeros(&device, DType::U32, &[3])?.to_vec::<u32>()?, [0; 3]);
    }
    Ok(())
}

#[test]
fn a_tensor_moves_between_devices() -> Result<()> {
    let x = Tensor::from_slice(&Device::cpu(), &[1u8, 2, 3], &[3, 1])?;
    for device in Device::all() {
        let moved = x.to_device(&device)?;
        assert_eq!(moved.device().to_string(), device.to_string());
        assert_eq!((moved.shape(), moved.to_vec::<u8>()?), (&[3, 1][..], vec![1, 2, 3]));
    }
    Ok(())
}

#[test]
fn a_wrong_reshape_loses_nothing() -> Result<()> {
    let mut x = Tensor::from_slice(&Device::cpu(), &[1u8, 2, 3, 4], &[4])?;
    assert_eq!(message(x.reshape(&[3])), "cannot reshape [4] to [3]");
    x.reshape(&[2, 2])?;
    assert_eq!((x.shape(), x.to_vec::<u8>()?), (&[2, 2][..], vec![1, 2, 3, 4]));
    Ok(())
}

#[test]
fn any_byte_reads_back_as_a_valid_bool() -> Result<()> {
    let x = Tensor::from_bytes(&Device::cpu(), &[0, 1, 2, 255], DType::Bool, &[4])?;
    assert_eq!(x.to_vec::<bool>()?, [false, true, true, true]);
    Ok(())
}

#[test]
fn mismatches_say_what_was_needed() -> Result<()> {
    let cpu = Device::cpu();
    assert_eq!(
        message(Tensor::from_slice(&cpu, &[0f32; 5], &[2, 3])),
        "f32 [2, 3] needs 6 elements in 24 bytes, got 20 bytes"
    );
    let x = Tensor::from_slice(&cpu, &[0f32; 6], &[6])?;
    assert_eq!(message(x.to_vec::<f64>()), "cannot read a tensor of f32 as f64; cast it to f64 first");
    assert_eq!(
        message(x.view_strided(7, Layout::contiguous(&[0])?)),
        "a view cannot start at element 7 of a tensor of 6"
    );
    assert!(
        message(x.view_strided(3, Layout::contiguous(&[4])?))
            .ends_with("spans 4 elements, but the memory holds 3")
    );
    Ok(())
}

#[test]
fn an_op_reads_and_writes_the_callers_slices() -> Result<()> {
    let (from, mut to) = ([1u8, 2, 3, 4], [9i32; 5]);
    let x = View::from_slice(&from, Layout::strided(&[2, 2], &[1, -2])?)?;
    Cast::to(DType::I32).run_into(
        &Device::cpu(),
        x,
        ViewMut::from_slice(&mut to, Layout::strided(&[2, 2], &[3, 1])?)?,
    )?;
    assert_eq!(to, [3, 1, 9, 4, 2]);
    Ok(())
}

#[test]
fn names_parse_back() -> Result<()> {
    for &dtype in DType::ALL {
        assert_eq!(dtype.to_string().parse::<DType>()?, dtype);
    }
    assert_eq!("bfloat16".parse::<DType>()?, DType::BF16);
    assert!(message("half".parse::<DType>()).starts_with("unknown dtype \"half\", expected one of bool, u8"));
    for device in Device::all() {
        assert_eq!(device.to_string().parse::<Device>()?.to_string(), device.to_string());
    }
    for name in ["", "tpu", "cpu:1", "cuda:x"] {
        assert_eq!(
            message(name.parse::<Device>()),
            format!("unknown device {name:?}, expected cpu, cuda, cuda:N, wgpu or wgpu:N")
        );
    }
    Ok(())
}

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Device, Tensor, View<'_>, ViewMut<'_>, Error)>();
};

#[test]
fn a_call_on_the_cpu_fits_a_small_stack() {
    let calls = || {
        let cpu = Device::cpu();
        let x = rooflight::Random::normal(0).run(&cpu, DType::F32, &[8, 100])?;
        let normal = rooflight::LayerNorm::new(1e-5).run(&cpu, x.view().transpose(0, 1)?)?;
        let shares = rooflight::Softmax::new().run(&cpu, &rooflight::Unary::tanh().run(&cpu, &normal)?)?;
        rooflight::Reduce::max().run(&cpu, &rooflight::Scan::sum().run(&cpu, &shares)?)?.to_vec::<f32>()
    };
    let total =
        std::thread::Builder::new().stack_size(64 << 10).spawn(calls).unwrap().join().unwrap().unwrap();
    assert!((total[0] - 1.0).abs() < 1e-5, "{total:?}");
}

#[test]
fn only_the_host_lends_a_slice_and_only_of_its_dtype() -> Result<()> {
    for device in Device::all() {
        let mut x = Tensor::from_slice(&device, &[1i16, 2], &[2, 1])?;
        if device.is_cpu() {
            x.as_mut_slice::<i16>()?[0] = 7;
            assert_eq!(x.as_slice::<i16>()?, [7, 2]);
            assert!(message(x.as_slice::<u16>()).contains("a tensor of i16 as u16"));
            assert_eq!(Tensor::zeros(&device, DType::F64, &[0, 3])?.as_slice::<f64>()?, []);
        } else {
            assert!(message(x.as_slice::<i16>()).contains(&format!("a tensor on {device} cannot")));
            assert!(x.as_mut_slice::<i16>().is_err());
        }
    }
    Ok(())
}

#[test]
fn a_slice_of_bools_has_only_valid_ones() -> Result<()> {
    let mut x = Tensor::from_bytes(&Device::cpu(), &[0, 2, 1], DType::Bool, &[3])?;
    assert!(message(x.as_slice::<bool>()).contains("other bytes than 0 and 1"));
    assert_eq!(x.as_mut_slice::<bool>()?, [false, true, true]);
    assert_eq!(x.as_slice::<bool>()?, [false, true, true]);
    Ok(())
}

#[test]
fn slices_arrays_and_vectors_are_views() -> Result<()> {
    let (device, mut array, mut vector) = (Device::cpu(), [0u8; 2], vec![0f32; 3]);
    Cast::to(DType::U8).run_into(&device, &[1.5, 300.0], &mut array)?;
    Cast::to(DType::F32).run_into(&device, &array[..], &mut vector[1..])?;
    assert_eq!(vector, [0.0, 1.0, 255.0]);
    assert_eq!(View::from(&Vec::<i64>::new()).shape(), [0]);
    Ok(())
}
