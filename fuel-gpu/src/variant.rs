//! The key of a compiled program.

use smallvec::SmallVec;

use crate::{
    code::Code,
    dialect::{Dialect, Port, Program},
    kernels::{
        Attention, CoreAttention, CoreProduct, Map, Rows, Scan, Scatter, Sort, Streamed, Thin,
        Tiled, User,
    },
};

/// An algorithm with its classes chosen: all that a program's source depends on.
pub(crate) trait Emit {
    /// The threads in a workgroup.
    fn threads(&self) -> u32;

    /// See [`Program::resident_groups`].
    fn resident_groups(&self) -> Option<u32> {
        None
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>);
}

macro_rules! algorithms {
    ($($name:ident $label:literal),*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Algorithm {
            $($name($name),)*
        }

        $(impl From<$name> for Algorithm {
            fn from(algorithm: $name) -> Self {
                Self::$name(algorithm)
            }
        })*

        impl Algorithm {
            fn parts(&self) -> (&'static str, &dyn Emit) {
                match self {
                    $(Self::$name(algorithm) => ($label, algorithm),)*
                }
            }
        }
    };
}

algorithms!(
    Map "map", Rows "rows", Tiled "tiled_product", Thin "thin_product", Attention "attention",
    Scatter "scatter", Scan "scan", Sort "sort", CoreProduct "tensor_core_product",
    CoreAttention "tensor_core_attention", Streamed "streamed_attention", User "user_op"
);

/// One program. It holds a kernel's steps and the classes of its sizes and layouts, and no size,
/// stride, offset or scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub(crate) algorithm: Algorithm,
    pub(crate) ports: SmallVec<[Port; 8]>,
    pub(crate) words: usize,
    pub(crate) can_fault: bool,
}

impl Variant {
    /// The algorithm's name, for profilers and errors.
    pub fn name(&self) -> &'static str {
        self.algorithm.parts().0
    }

    /// The threads in a workgroup.
    pub fn threads(&self) -> u32 {
        self.algorithm.parts().1.threads()
    }

    /// The buffers that it takes.
    pub fn ports(&self) -> &[Port] {
        &self.ports
    }

    /// Whether it also takes a fault flag.
    pub fn can_fault(&self) -> bool {
        self.can_fault
    }

    /// Whether all of its source is the generator's, which ends and stays within its arrays.
    pub fn is_trusted(&self) -> bool {
        !matches!(self.algorithm, Algorithm::User(_))
    }

    /// Writes the program.
    pub fn source(&self, dialect: &dyn Dialect) -> String {
        let code = Code::new(dialect, &self.ports);
        self.algorithm.parts().1.emit(&code);
        dialect.program(&Program {
            ports: &self.ports,
            words: self.words,
            threads: self.threads(),
            resident_groups: self.algorithm.parts().1.resident_groups(),
            shared: code.shared.take(),
            uses_subgroups: code.uses_subgroups.get(),
            can_fault: self.can_fault,
            functions: code.functions.take(),
            statements: code.statements.take(),
        })
    }
}
