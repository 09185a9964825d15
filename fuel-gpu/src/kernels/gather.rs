//! The head of a gather, and the check on indices.

use fuel_core::{DType, View};

use crate::{
    access::{Access, Lanes, Walk},
    arguments::{Arguments, Word},
    code::Value,
    dialect::INDEX_OUT_OF_RANGE,
    plan::Job,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Gather {
    indices: Access,
    /// For each position, the element that an index of 0 picks.
    source: Access,
    size: Word,
    stride: Word,
}

impl Gather {
    pub fn new(arguments: &mut Arguments, job: &Job<'_>, axis: usize, walk: Walk) -> Self {
        let (source, indices) = (&job.inputs[0], &job.inputs[1]);
        let (size, stride) = (source.view.dims()[axis], source.view.strides()[axis]);
        let axes = indices.view.dims().iter().zip(source.view.strides()).enumerate();
        let axes = axes.map(|(at, (&size, &stride))| (size, if at == axis { 0 } else { stride }));
        let firsts = source.with_view(View::new(axes, source.view.offset()));
        let indices = arguments.read(indices, walk);
        // An embedding takes whole rows, so its lanes share an index and one vector load.
        let source = match indices.is_repeated() && stride.is_multiple_of(4) {
            true => arguments.read(&firsts, walk),
            false => arguments.read_unaligned(&firsts, walk),
        };
        arguments.can_fault = true;
        Self { indices, source, size: arguments.word(size), stride: arguments.word(stride) }
    }

    pub fn emit<'c>(&self, run: Value<'c>) -> Lanes<'c> {
        let (code, port) = (run.code, self.source.port);
        let (along, zero) = (code.index(0), code.zero(code.dtype_of(port)));
        let (indices, source) = (self.indices.run(run).load(along), self.source.run(run));
        let pick = |lane: u32| {
            let (index, is_sound) = check_index(indices[lane as usize], self.size);
            (source.address(along, lane) + index * self.stride, is_sound)
        };
        if self.source.is_quads() {
            let (address, is_sound) = pick(0);
            return code.load_quad(port, address).map(|value| is_sound.select(value, zero)).into();
        }
        let picks = (0..indices.len() as u32).map(pick);
        picks.map(|(address, is_sound)| is_sound.select(code.load(port, address), zero)).collect()
    }
}

/// `index` as a `U32`, and whether it is below `size`. One that is not is a fault, and becomes 0.
pub(super) fn check_index(index: Value<'_>, size: Word) -> (Value<'_>, Value<'_>) {
    let (code, [low, high]) = (index.code, index.cast(DType::I64).split_words());
    let is_sound = high.equals(0) & low.below(size);
    code.when(!is_sound, || {
        code.raise([code.index(INDEX_OUT_OF_RANGE), low, high, code.index(size)])
    });
    (is_sound.select(low, 0), is_sound)
}
