//! Whether the epilogue of windows goes through its positions with the channels last.

use fuel_core::{
    View,
    kernel::{Expr, Family, Geometry, Kernel, Launch, PoolOp},
};

use crate::cpu::buffer::CpuBuffer;

/// The sizes of a result of windows, if it is stored channels-last and the body can go that way.
#[inline]
pub(in crate::cpu) fn dims_to_turn(
    kernel: &Kernel,
    launch: &Launch<CpuBuffer>,
) -> Option<[usize; 4]> {
    let Geometry::Window(window) = &launch.geometry else { return None };
    let (images, [height, width]) = (launch.input_dims(0)[0], window.output);
    let dims = [images, launch.count / (images * height * width), height, width];
    let outputs = || launch.outputs.iter().map(|output| &output.view);
    let is_turned = |view: &View| {
        !view.is_contiguous() && turned(view, dims).is_some_and(|it| it.is_contiguous())
    };
    let can_turn = |expr: Expr| match expr {
        Expr::Load(input) => turned(&launch.inputs[input].view, dims).is_some(),
        Expr::Position | Expr::Random(..) => false,
        _ => true,
    };
    (outputs().any(is_turned)
        && outputs().all(|view| turned(view, dims).is_some())
        && kernel.family != Family::Pool(PoolOp::ArgMax)
        && kernel.body.iter().all(|step| can_turn(step.expr)))
    .then_some(dims)
}

/// The positions of `view`, which are `[images, channels, rows, columns]`, with the channels last.
pub(in crate::cpu) fn turned(view: &View, dims: [usize; 4]) -> Option<View> {
    view.reshape(&dims)?.permute(&[0, 2, 3, 1]).ok()
}
