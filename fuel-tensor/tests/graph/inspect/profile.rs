use std::{collections::HashSet, process::Command, thread, time::Duration};

use fuel_tensor::{DType, Device, Result, Tensor, UserOp};

use super::{HOSTILE, cpu_copy, slices};
use crate::{private_cpu, sample, test_device, values};

#[test]
fn it_adds_up_each_lines_launches_and_changes_no_result() -> Result<()> {
    let device = test_device();
    let (x, weight) = (sample((4, 8), &device)?, sample((8, 2), &device)?);
    let (layer, line) = (|rows| x.narrow(0, 0, rows)?.matmul(&weight)?.relu(), line!());
    let expected = values(&layer(4)?)?;

    let profiler = device.profile();
    (2..4).try_for_each(|rows| layer(rows)?.eval())?;
    assert_eq!(values(&layer(4)?)?, expected);
    let unread = layer(4)?;
    x.exp()?.eval()?;
    let profile = profiler.finish();
    unread.eval()?;

    let product = profile.kernels().iter().find(|it| it.first.family == "matmul").unwrap();
    assert_eq!((profile.kernels().len(), product.launches), (2, 3), "{profile}");
    assert_eq!((product.flops, product.bytes), (9 * (32 + 2), 4 * (9 * 10 + 3 * 16)));
    assert!(profile.kernels().iter().all(|kernel| kernel.time > Duration::ZERO), "{profile}");
    assert!(profile.kernels().is_sorted_by(|a, b| a.time >= b.time));
    let api = &device.capabilities().api;
    assert_eq!(product.by_device_timer, api == "CUDA" || api.ends_with("wgpu"));
    let table = profile.to_string();
    for part in ["GFLOP/s", "varies", &format!("{}:{line}", file!()), "\n4 kernels in "] {
        assert!(table.contains(part), "{table}");
    }
    Ok(())
}

#[test]
fn a_kernels_time_covers_its_work() -> Result<()> {
    const NAP: Duration = Duration::from_millis(5);
    let nap = UserOp::new("nap").cpu(|_, _: &mut [f32]| {
        thread::sleep(NAP);
        Ok(())
    });
    // On a GPU this is a fallback, which the host times.
    let device = test_device();
    device.set_strict(false);
    let profiler = device.profile();
    nap.apply(&[&sample(1, &device)?], 1, DType::F32)?.eval()?;
    let profile = profiler.finish();
    assert!(profile.kernels()[0].time >= NAP && !profile.kernels()[0].by_device_timer);
    assert!(slices(&profile.to_trace())[0]["dur"].as_f64().unwrap() >= 5000.);
    Ok(())
}

#[test]
fn each_profile_has_the_peak_of_its_own_span() -> Result<()> {
    let device = private_cpu();
    let hold = |count: usize| sample(count, &device).map(drop);
    hold(5000)?;
    let kept = sample(10, &device)?;
    let outer = device.profile();
    hold(1000)?;
    let inner = device.profile();
    kept.exp()?.eval()?;
    assert_eq!(inner.finish().peak_bytes(), 4 * 20);
    let outer = outer.finish();
    assert_eq!((outer.peak_bytes(), outer.kernels().len()), (4 * 1010, 1));
    assert!(outer.to_string().ends_with(": 3.9 KiB"), "{outer}");
    assert_eq!(device.counters().peak_bytes, 4 * 5000);
    Ok(())
}

#[test]
fn threads_lose_no_launch_and_no_track_overlaps_itself() -> Result<()> {
    // More than a device may have running, or one of its batches may time.
    const STEPS: usize = 400;
    let device = test_device();
    let (x, profiler) = (sample(4, &device)?, device.profile());
    let long_plan = || (0..STEPS).try_fold(x.clone(), |x, _| x.cumsum(0))?.eval();
    thread::scope(|scope| [(); 3].map(|()| scope.spawn(long_plan)).map(|it| it.join().unwrap()))
        .into_iter()
        .collect::<Result<()>>()?;
    let profile = profiler.finish();
    assert_eq!(profile.kernels()[0].launches, 3 * STEPS as u64, "{profile}");

    let slices = slices(&profile.to_trace());
    let tracks: HashSet<_> = slices.iter().map(|slice| slice["tid"].as_u64()).collect();
    assert_eq!(tracks.len(), if profile.kernels()[0].by_device_timer { 1 } else { 3 });
    let nanoseconds = |time: &serde_json::Value| (time.as_f64().unwrap() * 1e3).round();
    for track in tracks {
        slices.iter().filter(|slice| slice["tid"].as_u64() == track).fold(0., |end, slice| {
            assert!(nanoseconds(&slice["ts"]) >= end, "{slice}");
            nanoseconds(&slice["ts"]) + nanoseconds(&slice["dur"])
        });
    }
    Ok(())
}

#[test]
fn a_fault_under_the_profiler_still_reaches_its_reader() -> Result<()> {
    let device = test_device();
    let profiler = device.profile();
    let picked = sample(4, &device)?.index_select(&Tensor::new([9u32], &device)?, 0)?;
    assert!(values(&picked).unwrap_err().to_string().contains("index 9 is out of range"));
    assert_eq!(profiler.finish().kernels()[0].launches, 1);
    Ok(())
}

#[test]
fn a_users_names_stay_text() -> Result<()> {
    let device = private_cpu();
    let profiler = device.profile();
    cpu_copy(HOSTILE, &sample(4, &device)?)?.eval()?;
    let profile = profiler.finish();
    assert_eq!(slices(&profile.to_trace())[0]["name"], HOSTILE);
    assert_eq!(profile.to_string().lines().count(), 4, "{profile}");
    Ok(())
}

#[test]
fn two_devices_for_the_variable_to_profile() -> Result<()> {
    let moved = sample(4, &Device::cpu())?.exp()?.to_device(&test_device())?;
    assert_eq!(values(&moved.sin()?)?.len(), 4);
    Ok(())
}

#[test]
fn the_variable_profiles_a_whole_process() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let report = |setting: &str| -> Result<String> {
        let mut child = Command::new(std::env::current_exe()?);
        child.arg("two_devices_for_the_variable").env("FUEL_PROFILE", setting);
        let output = child.current_dir(&folder).output()?;
        assert!(output.status.success(), "{output:?}");
        Ok(String::from_utf8(output.stderr)?)
    };
    assert!(!report("0")?.contains("kernel"));
    let table = report("1")?;
    assert!(
        table.contains("\n2 kernels in ") && table.matches("peak memory").count() == 2,
        "{table}"
    );
    assert_eq!(std::fs::read_dir(&folder)?.count(), 0);

    assert!(report("a trace.json")?.contains("\n2 kernels in "));
    let slices = slices(&std::fs::read_to_string(folder.path().join("a trace.json"))?);
    assert_eq!(slices.iter().map(|slice| &slice["name"]).collect::<Vec<_>>(), ["exp", "sin"]);
    assert_ne!(slices[0]["pid"], slices[1]["pid"]);
    assert!(report("missing/trace.json")?.contains("cannot write the trace"));
    Ok(())
}

#[test]
fn each_launched_rank_writes_a_trace_of_its_own() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let open_mpi = ["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"];
    for (variables, numbers, setting, written) in [
        (open_mpi, ["2", "0"], "trace.json", "trace.rank0.json"),
        (["PMI_SIZE", "PMI_RANK"], ["2", "1"], "a.b.json", "a.b.rank1.json"),
        (["SLURM_STEP_NUM_TASKS", "SLURM_PROCID"], ["3", "2"], "trace", "trace.rank2"),
        (open_mpi, ["1", "0"], "alone.json", "alone.json"),
    ] {
        let mut child = Command::new(std::env::current_exe()?);
        child.arg("two_devices_for_the_variable").env("FUEL_PROFILE", setting);
        let output =
            child.envs(variables.into_iter().zip(numbers)).current_dir(&folder).output()?;
        assert!(output.status.success(), "{output:?}");
        assert_eq!(slices(&std::fs::read_to_string(folder.path().join(written))?).len(), 2);
    }
    assert_eq!(std::fs::read_dir(&folder)?.count(), 4);
    Ok(())
}
