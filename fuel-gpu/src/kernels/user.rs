//! A user's function of an element's number, with a thread for each element.

use fuel_core::{DType, kernel::UserCode};

use super::{THREADS, for_each_thread, groups_for};
use crate::{
    access::{Access, Walk},
    arguments::{Arguments, Word},
    code::Code,
    plan::{Array, Job, Planner},
    variant::Emit,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct User {
    code: UserCode,
    /// The inputs, and then the output.
    operands: Vec<Described>,
    output_dtype: DType,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Described {
    access: Access,
    count: Word,
    sizes: Vec<Word>,
}

pub(super) fn plan(planner: &mut Planner, job: &Job<'_>, code: &UserCode) {
    let mut arguments = Arguments::new();
    let mut describe = |array: &Array, is_output: bool| Described {
        access: match is_output {
            true => arguments.write(array, Walk::SINGLY),
            false => arguments.read(array, Walk::SINGLY),
        },
        count: arguments.word(array.view.count()),
        sizes: array.view.dims().iter().map(|&size| arguments.word(size)).collect(),
    };
    let mut operands: Vec<_> = job.inputs.iter().map(|input| describe(input, false)).collect();
    operands.push(describe(&job.outputs[0], true));
    // The program depends on the source alone.
    let user = User {
        code: UserCode { host: None, ..code.clone() },
        operands,
        output_dtype: job.outputs[0].dtype,
    };
    planner.dispatch(user, arguments, groups_for(job.count));
}

impl Emit for User {
    fn threads(&self) -> u32 {
        THREADS
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let (output, inputs) = self.operands.split_last().expect("there is an output");
        let define_sizes = |name: &str, sizes: &[Word]| {
            code.function(&format!("{name}_size"), |axis| {
                let sizes = (0u32..).zip(sizes);
                sizes.fold(code.index(1), |other, (at, &size)| {
                    axis.equals(at).select(code.index(size), other)
                })
            });
        };
        define_sizes("output", &output.sizes);
        for (number, Described { access, count, sizes }) in inputs.iter().enumerate() {
            let name = format!("input{number}");
            define_sizes(&name, sizes);
            code.function(&name, |at| access.get(at.min(code.index(*count) - 1)));
        }
        for_each_thread(code, output.count, |at| {
            let element = code.call_user(&self.code, self.output_dtype.compute_type(), at);
            output.access.set(at, element.round_to(self.output_dtype));
        });
    }
}
