//! The order of preference: CUDA with enough memory, hardware adapters, then the CPU.

use std::{cmp::Reverse, iter};

use fuel_core::{Context, Result, backend::DeviceLocation};

use super::{Found, Gpu, GpuKind, Machine};

/// The environment variable that overrides the choice of device.
pub const DEVICE_VARIABLE: &str = "FUEL_DEVICE";

/// In decimal gigabytes, since a card sold as 6 GiB reports somewhat less than that.
const MIN_CUDA_GB: u64 = 6;

impl Machine {
    /// What `open` makes of the best device that it accepts, and the reason for that choice.
    ///
    /// A `request`, the value of [`DEVICE_VARIABLE`], takes the place of the choice unless it is
    /// blank, and is an error if it cannot be met.
    pub fn choose<T>(
        &self,
        request: Option<&str>,
        mut open: impl FnMut(DeviceLocation) -> Result<T>,
    ) -> Result<(T, String)> {
        if let Some(request) = request.filter(|request| !request.trim().is_empty()) {
            let setting = format!("{DEVICE_VARIABLE}={request}");
            let opened = request.parse().and_then(open).context(&setting)?;
            return Ok((opened, format!("{setting} asks for it")));
        }
        let mut reasons = Vec::new();
        for gpu in self.preferred() {
            match open(gpu.location()) {
                Ok(opened) => {
                    reasons.extend(self.reasons_for(gpu));
                    return Ok((opened, reasons.join("; ")));
                }
                Err(error) => reasons.push(error.to_string()),
            }
        }
        reasons.extend(self.reason_against_cuda());
        reasons.extend(self.reason_against_wgpu());
        Ok((open(DeviceLocation::Cpu)?, reasons.join("; ")))
    }

    /// The CPU and each card once, in order of preference. The GPUs after the CPU are used only
    /// when asked for by name.
    pub fn locations(&self) -> Vec<DeviceLocation> {
        let preferred = self.one_per_card(self.preferred()).len();
        let all = self.preferred().chain(self.ranked_cuda_cards()).chain(self.ranked_adapters());
        let mut locations: Vec<_> = self.one_per_card(all).into_iter().map(Gpu::location).collect();
        locations.insert(preferred, DeviceLocation::Cpu);
        locations
    }

    /// The CUDA cards, largest first.
    pub fn ranked_cuda_cards(&self) -> impl Iterator<Item = &Gpu> {
        let mut cards: Vec<_> = self.cuda_cards().iter().collect();
        cards.sort_by_key(|gpu| Reverse(gigabytes(gpu)));
        cards.into_iter()
    }

    /// The adapters: discrete, integrated, then software, and of each sort the native API's first.
    pub fn ranked_adapters(&self) -> impl Iterator<Item = &Gpu> {
        let mut adapters: Vec<_> = self.adapters().iter().collect();
        adapters.sort_by_key(|gpu| (gpu.kind, gpu.api != self.native_api));
        adapters.into_iter()
    }

    /// The GPUs that rank above the CPU, best first. wgpu is not probed until it is their turn.
    fn preferred(&self) -> impl Iterator<Item = &Gpu> {
        self.large_cuda_cards().chain(iter::once(self).flat_map(Self::hardware_adapters))
    }

    fn large_cuda_cards(&self) -> impl Iterator<Item = &Gpu> {
        self.ranked_cuda_cards().filter(|gpu| gigabytes(gpu) >= MIN_CUDA_GB)
    }

    pub(super) fn hardware_adapters(&self) -> impl Iterator<Item = &Gpu> {
        self.ranked_adapters().filter(|gpu| gpu.kind != GpuKind::Software)
    }

    fn reasons_for(&self, gpu: &Gpu) -> Vec<String> {
        let (name, api) = (&gpu.description.name, &gpu.description.api);
        if gpu.location().is_cuda() {
            return vec![format!(
                "{name} is the largest CUDA device with at least {MIN_CUDA_GB} GB"
            )];
        }
        let kind = if gpu.kind == GpuKind::Discrete { "a discrete" } else { "an integrated" };
        let own = format!("{name} is the best hardware adapter, {kind} GPU on {api}");
        self.reason_against_cuda().into_iter().chain([own]).collect()
    }

    fn reason_against_cuda(&self) -> Option<String> {
        let too_small = format!("no CUDA device has {MIN_CUDA_GB} GB of memory");
        let is_ruled_out = self.large_cuda_cards().next().is_none();
        is_ruled_out.then(|| reason_against(self.cuda(), "there is no CUDA device", &too_small))
    }

    fn reason_against_wgpu(&self) -> Option<String> {
        let software = "wgpu has only software adapters, which must be asked for by name";
        let is_ruled_out = self.hardware_adapters().next().is_none();
        is_ruled_out.then(|| reason_against(self.wgpu(), "there is no wgpu adapter", software))
    }
}

fn reason_against(found: &Found, if_none: &str, if_unfit: &str) -> String {
    match found {
        Err(why) => why.clone(),
        Ok(gpus) if gpus.is_empty() => if_none.into(),
        Ok(_) => if_unfit.into(),
    }
}

/// Whole ones, so that the little that a display reserves seldom reorders identical cards.
fn gigabytes(gpu: &Gpu) -> u64 {
    gpu.description.memory_bytes.unwrap_or(0) / 1_000_000_000
}
