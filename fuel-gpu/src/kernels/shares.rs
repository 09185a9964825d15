//! Adds up, through workgroup memory, the sums of threads that have shared the work on a result.

use std::array;

use crate::code::{Code, Quad, Shared, Value};

/// The shares that one thread adds in a round.
const RADIX: u32 = 8;

/// A workgroup of `blocks · sharers` threads, each with `lines` quads of its block. All three are
/// powers of two.
#[derive(Clone, Copy)]
pub(super) struct Shares {
    pub blocks: u32,
    pub sharers: u32,
    pub lines: u32,
}

impl Shares {
    /// The quads of workgroup memory that it needs.
    pub fn quads(self) -> u32 {
        self.blocks * self.sharers * self.lines
    }

    /// Calls `finish` in one thread for each block and line, with those and their total. The whole
    /// workgroup must call it.
    pub fn add_up<'c>(
        self,
        memory: Shared<'c>,
        [block, share]: [Value<'c>; 2],
        own: impl Iterator<Item = Quad<'c>>,
        finish: impl FnOnce([Value<'c>; 2], Quad<'c>),
    ) {
        let code: &Code<'c> = block.code;
        let (results, threads) = (self.blocks * self.lines, self.blocks * self.sharers);
        // The XOR keeps the sharers of a block on different banks.
        let slot = |share: Value<'c>, result: Value<'c>| {
            share * results + (result ^ (share % results.min(8)))
        };
        let add = |result: Value<'c>, first: Value<'c>, step: u32, count: u32| {
            let quads = (0..count).map(|at| memory.get_quad(slot(first + at * step, result)));
            let sum = quads.reduce(|a, b| array::from_fn(|lane| a[lane] + b[lane]));
            sum.expect("a result has a share")
        };
        for (line, quad) in (0..self.lines).zip(own) {
            memory.set_quad(slot(share, block + line * self.blocks), quad);
        }
        code.barrier();
        let mut left = self.sharers;
        while left > 2 * RADIX {
            left /= RADIX;
            code.stride(code.thread(), results * left, threads, |task| {
                let (share, result) = (task / results, task % results);
                memory.set_quad(slot(share, result), add(result, share, left, RADIX));
            });
            code.barrier();
        }
        code.stride(code.thread(), results, threads, |result| {
            let total = add(result, code.index(0), 1, left);
            finish([result % self.blocks, result / self.blocks], total);
        });
    }
}
