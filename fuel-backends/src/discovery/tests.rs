//! The choice, on described machines.

use super::{GpuApi::*, GpuKind::*, *};

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;
const OTHER: u32 = 0x8086;

fn adapter(name: &str, api: GpuApi, kind: GpuKind, vendor_id: u32) -> Gpu {
    let description = DeviceDescription::custom(name);
    Gpu { description, api, kind, vendor_id, pci_address: None }
}

fn cuda(name: &str, gibibytes: f64) -> Gpu {
    let mut gpu = adapter(name, Cuda, Discrete, NVIDIA);
    gpu.description.memory_bytes = Some((gibibytes * f64::from(1 << 30)) as u64);
    gpu
}

fn on_bus(bus: u32, gpu: Gpu) -> Gpu {
    Gpu { pci_address: Some([0, bus, 0]), ..gpu }
}

fn machine(native_api: GpuApi, gpus: impl IntoIterator<Item = Gpu>) -> Machine {
    let (mut cards, mut adapters): (Vec<_>, Vec<_>) =
        gpus.into_iter().partition(|gpu| gpu.api == Cuda);
    for (device_id, gpu) in cards.iter_mut().enumerate() {
        gpu.description.location = DeviceLocation::Cuda { device_id };
    }
    for (adapter_index, gpu) in (0..).zip(&mut adapters) {
        gpu.description.location = DeviceLocation::Wgpu { adapter_index };
    }
    Machine { cuda: Ok(cards).into(), wgpu: Ok(adapters).into(), native_api }
}

#[test]
fn ranks_and_lists_each_card_once() {
    let lavapipe = || adapter("llvmpipe", Vulkan, Software, OTHER);
    let card = |name, api| adapter(name, api, Discrete, NVIDIA);
    let cases = [
        (machine(Vulkan, []), "cpu", "there is no CUDA device; there is no wgpu adapter"),
        (machine(Vulkan, [lavapipe()]), "cpu wgpu:0", "only software adapters"),
        (machine(Vulkan, [cuda("T1000", 4.0)]), "cpu cuda:0", "no CUDA device has 6 GB"),
        (
            machine(Vulkan, [cuda("T1000", 4.0), lavapipe(), card("T1000", Vulkan)]),
            "wgpu:1 cpu wgpu:0",
            "no CUDA device has 6 GB of memory; T1000 is the best hardware adapter",
        ),
        (machine(Vulkan, [cuda("2060", 5.7), card("2060", Vulkan)]), "cuda:0 cpu", "2060 is the"),
        (machine(Vulkan, [cuda("3060", 12.0), cuda("4090", 24.0)]), "cuda:1 cuda:0 cpu", "4090"),
        (
            machine(
                DirectX12,
                [cuda("4090", 23.5), cuda("4090", 23.6)]
                    .into_iter()
                    .chain([Vulkan, Vulkan, DirectX12, DirectX12].map(|api| card("4090", api))),
            ),
            "cuda:0 cuda:1 cpu",
            "4090",
        ),
        // CUDA is shown only the second of two identical cards.
        (
            machine(
                Vulkan,
                [
                    on_bus(2, cuda("A10", 24.0)),
                    on_bus(1, card("A10", Vulkan)),
                    on_bus(2, card("A10", Vulkan)),
                ],
            ),
            "cuda:0 wgpu:0 cpu",
            "A10",
        ),
        (
            machine(
                DirectX12,
                [
                    adapter("Iris", DirectX12, Integrated, OTHER),
                    adapter("Radeon", Vulkan, Discrete, AMD),
                    adapter("Radeon", DirectX12, Discrete, AMD),
                ],
            ),
            "wgpu:2 wgpu:0 cpu",
            "Radeon is the best hardware adapter, a discrete GPU",
        ),
    ];
    for (machine, listed, reason) in cases {
        let locations: Vec<_> = machine.locations().iter().map(ToString::to_string).collect();
        assert_eq!(locations.join(" "), listed);
        let (chosen, why) = machine.choose(None, Ok).unwrap();
        assert_eq!(chosen.to_string(), locations[0]);
        assert!(why.contains(reason), "{why}");
    }
}

#[test]
fn a_card_that_does_not_open_gives_way_to_the_next() {
    let machine = machine(Vulkan, [cuda("L4", 24.0), adapter("L4", Vulkan, Discrete, NVIDIA)]);
    let open = |location: DeviceLocation| match location.is_cuda() {
        true => Err(Error::msg("NVRTC is missing")),
        false => Ok(location),
    };
    let (chosen, why) = machine.choose(None, open).unwrap();
    assert_eq!(chosen, DeviceLocation::Wgpu { adapter_index: 0 });
    assert!(why.starts_with("NVRTC is missing; L4 is"), "{why}");
}

#[test]
fn drivers_are_probed_only_when_the_answer_depends_on_them() {
    let unprobed = Machine { cuda: OnceLock::new(), wgpu: OnceLock::new(), native_api: Vulkan };
    assert_eq!(unprobed.choose(Some("cpu"), Ok).unwrap().0, DeviceLocation::Cpu);
    assert!(unprobed.cuda.get().is_none() && unprobed.wgpu.get().is_none());

    let large = Machine { wgpu: OnceLock::new(), ..machine(Vulkan, [cuda("L4", 24.0)]) };
    assert!(large.choose(None, Ok).unwrap().0.is_cuda());
    assert!(large.wgpu.get().is_none());
}

#[test]
fn a_request_overrides_the_choice_or_is_an_error() {
    let machine = machine(Vulkan, [cuda("L4", 24.0), adapter("llvmpipe", Vulkan, Software, OTHER)]);
    let choose = |request| {
        let chosen = machine.choose(Some(request), |location| machine.find(location));
        chosen.map(|(gpu, _)| gpu.description.name.as_str()).map_err(|error| error.to_string())
    };
    assert_eq!(choose(" WebGPU "), Ok("llvmpipe"));
    assert_eq!(choose(" "), Ok("L4"));
    assert!(choose("gpu").unwrap_err().starts_with("FUEL_DEVICE=gpu: \"gpu\" is not a device"));
    assert_eq!(
        choose("cuda:1").unwrap_err(),
        "FUEL_DEVICE=cuda:1: cuda:1 is not available: the CUDA devices, numbered from 0, are L4"
    );
}

#[test]
fn metal_and_rocm_count_the_cards_of_one_maker() {
    let windows = machine(
        DirectX12,
        [
            adapter("Iris", Vulkan, Integrated, OTHER),
            adapter("RX 7600", Vulkan, Discrete, AMD),
            adapter("RX 7600", DirectX12, Discrete, AMD),
            adapter("780M", DirectX12, Integrated, AMD),
        ],
    );
    let adapter_of = |machine: &Machine, name: &str| {
        machine.find(name.parse().unwrap()).ok().and_then(|gpu| gpu.location().adapter_index())
    };
    let found = ["rocm:0", "rocm:1", "rocm:2", "metal:0"].map(|name| adapter_of(&windows, name));
    assert_eq!(found, [Some(2), Some(3), None, None]);

    let mac = machine(
        Metal,
        [adapter("M3", Vulkan, Integrated, OTHER), adapter("M3", Metal, Integrated, OTHER)],
    );
    assert_eq!(adapter_of(&mac, "metal:0"), Some(1));
    let metal = DeviceLocation::Metal { device_id: 0 };
    assert_eq!(mac.describe(metal).unwrap().location, metal);
}
