//! Naming, opening, choosing and mixing devices.

use std::process::Command;

use fuel_tensor::{
    DType, Device, DeviceCapabilities, DeviceLocation, DeviceType, Error, Result, Tensor,
    backend::Family,
};

use crate::{planted::Planted, private_cpu};

#[test]
fn locations_parse_print_and_serialise() {
    use DeviceLocation::*;
    let cases = [
        (" CPU ", Cpu, "cpu"),
        ("cuda", Cuda { device_id: 0 }, "cuda:0"),
        ("Cuda:1", Cuda { device_id: 1 }, "cuda:1"),
        ("webgpu", Wgpu { adapter_index: 0 }, "wgpu:0"),
        (" wgpu:2\n", Wgpu { adapter_index: 2 }, "wgpu:2"),
        ("METAL:0", Metal { device_id: 0 }, "metal:0"),
        ("rocm:3", Rocm { device_id: 3 }, "rocm:3"),
    ];
    for (text, location, printed) in cases {
        assert_eq!(text.parse::<DeviceLocation>().unwrap(), location);
        assert_eq!(location.to_string(), printed);
        let json = serde_json::to_string(&location).unwrap();
        assert_eq!(serde_json::from_str::<DeviceLocation>(&json).unwrap(), location);
    }
    for text in ["", "gpu", "cuda:", "cuda:-1", "cuda:0:0", "cpu:1", "wgpu:4294967296"] {
        let error = text.parse::<DeviceLocation>().unwrap_err().to_string();
        assert!(error.contains("is not a device"), "{error}");
    }
}

#[test]
fn every_detected_device_opens_and_describes_itself() -> Result<()> {
    let (locations, probed) = (Device::detect_all_devices(), DeviceCapabilities::probe_all());
    assert!(locations.contains(&DeviceLocation::Cpu));
    assert_eq!(locations.len(), probed.len());
    for (&location, probed) in locations.iter().zip(&probed) {
        let device = Device::new(location)?;
        assert_eq!(device, Device::new(location)?);
        assert_eq!((device.location(), &device.capabilities().name), (location, &probed.name));
        assert!(probed.to_string().contains(&probed.name));
        let json = serde_json::to_string(probed).unwrap();
        assert_eq!(&serde_json::from_str::<DeviceCapabilities>(&json).unwrap(), probed);
    }
    Ok(())
}

#[test]
fn a_missing_device_is_an_error_that_names_it() {
    for name in ["cuda:99", "wgpu:99", "metal:99", "rocm:99", "custom:999999"] {
        let error = Device::new(name.parse().unwrap()).unwrap_err();
        assert!(
            matches!(error, Error::Device(_)) && error.to_string().starts_with(name),
            "{error}"
        );
    }
}

#[test]
fn device_types_list_the_cpu_last_and_core_ml_never() {
    let available = DeviceType::list_available();
    assert_eq!(available.last(), Some(&DeviceType::default()));
    assert!(available.contains(&DeviceType::auto()) && !available.contains(&DeviceType::CoreMl));
    assert_eq!(DeviceType::Cpu.probe_caps(), Some(Device::cpu().capabilities()));
    assert_eq!(
        (DeviceType::WebGpu.name(), DeviceType::WebGpu.display_name()),
        ("webgpu", "WebGPU")
    );
}

#[test]
fn handles_to_one_backend_share_their_state() -> Result<()> {
    let device = Planted::taking(|_| true).device();
    let tensor = Tensor::new([1f32], &device)?;
    device.set_seed(5)?;
    for handle in [Device::custom(device.as_dyn().clone()), Device::new(device.location())?] {
        assert_eq!(handle.get_current_seed()?, 5);
        assert_eq!((&tensor + Tensor::new([2f32], &handle)?)?.to_vec1::<f32>()?, [3.0]);
    }
    Ok(())
}

#[test]
fn only_a_backend_with_native_bf16_defaults_to_it() -> Result<()> {
    let mut backend = Planted::taking(|_| true);
    backend.description.native_dtypes.push(DType::BF16);
    assert_eq!(backend.device().bf16_default_to_f32(), DType::BF16);
    assert_eq!(Device::cpu().bf16_default_to_f32(), DType::F32);
    let ones = Tensor::ones(3000, DType::BF16, &Device::cpu())?;
    assert_eq!(ones.sum_all()?.to_dtype(DType::F32)?.to_scalar::<f32>()?, 3008.0);
    Ok(())
}

#[test]
fn mixing_devices_names_both_and_to_device_mends_it() -> Result<()> {
    let here = Tensor::new([1f32, 2.], &Device::cpu())?;
    for device in [Planted::taking(|_| true).device(), private_cpu()] {
        assert!(device.is_custom());
        let there = Tensor::new([10f32, 20.], &device)?;
        let error = here.add(&there).unwrap_err().to_string();
        assert!(error.contains(&format!("cpu and {}", device.location())), "{error}");

        let copies = device.counters().copies;
        let moved = here.sqr()?.to_device(&device)?;
        assert_eq!(device.counters().copies, copies, "a transfer waits for a read");
        let back = moved.add(&there)?.to_device(&Device::cpu())?;
        assert_eq!(back.add(&here)?.to_vec1::<f32>()?, [12., 26.]);
    }
    Ok(())
}

#[test]
fn a_declined_kernel_runs_on_the_host_unless_the_device_is_strict() -> Result<()> {
    let device = Planted::taking(|kernel| kernel.family != Family::Matmul).device();
    let matrix = Tensor::new([[1f32, 2.], [3., 4.]], &device)?;
    let square = matrix.matmul(&matrix)?;

    device.set_strict(true);
    let error = square.to_vec2::<f32>().unwrap_err().to_string();
    assert!(error.contains("declined a matmul kernel") && error.contains("strict"), "{error}");
    assert_eq!(matrix.sum_all()?.to_scalar::<f32>()?, 10.0);
    assert_eq!(device.counters().host_fallbacks, 0);

    device.set_strict(false);
    assert_eq!(square.to_vec2::<f32>()?, [[7., 10.], [15., 22.]]);
    assert_eq!(device.counters().host_fallbacks, 1);
    Ok(())
}

/// The test runs itself again, since a process has one environment and one stderr.
#[test]
fn fuel_device_overrides_the_choice_and_a_bad_value_is_reported() {
    const CHILD: &str = "FUEL_TEST_PRINT_CHOICE";
    if std::env::var_os(CHILD).is_some() {
        println!("strictly {:?}", Device::try_best_available());
        println!("leniently {:?}", Device::best_available());
        return;
    }
    let run = |request: &str| {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["fuel_device_overrides", "--nocapture"])
            .envs([(CHILD, "1"), ("FUEL_DEVICE", request)])
            .output()
            .unwrap();
        assert!(output.status.success());
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    let [out, warnings] = run(" CPU ");
    assert!(out.contains("strictly Ok(Device(cpu))") && !warnings.contains("FUEL_DEVICE"), "{out}");
    for bad in ["gpu", "cuda:99"] {
        let [out, warnings] = run(bad);
        assert!(out.contains(&format!("strictly Err(FUEL_DEVICE={bad}: ")), "{out}");
        assert!(out.contains("leniently Device("), "{out}");
        assert!(warnings.contains(&format!("warning: FUEL_DEVICE={bad}: ")), "{warnings}");
    }
}
