//! A count, kept on the device, of the submissions that it has finished.
//!
//! When Metal kills a command buffer, wgpu reports success, and buffers keep what they held. The
//! count then falls behind the host's, which a download checks.

use fuel_core::Result;
use wgpu::BufferUsages;

use crate::context::Context;

const SOURCE: &str = "@group(0) @binding(0) var<storage, read_write> count: u32;
                      @compute @workgroup_size(1) fn main() { count += 1u; }";

pub(crate) struct Tally {
    /// One `u32`, which wraps.
    pub count: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
}

impl Tally {
    pub fn new(context: &Context) -> Result<Self> {
        let (device, label) = (&context.device, Some("tally"));
        let count = context.buffer(4, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
        let source = wgpu::ShaderSource::Wgsl(SOURCE.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: count.as_entire_binding() }],
        });
        context.check().map(|()| Self { count, pipeline, bindings })
    }

    /// Adds one, after the rest of `pass`.
    pub fn encode(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(1, 1, 1);
    }
}
