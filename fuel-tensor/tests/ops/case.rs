//! One row of the table.

use fuel_tensor::{DType, Result, Tensor};

use crate::inputs::Input;

/// The dtypes that an op takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Floats,
    /// All of them, with `Bool` giving `U8`.
    Numbers,
    /// All of them, each giving itself.
    All,
    /// All of them, giving this one.
    AllTo(DType),
    /// All of them, giving whichever an argument names. The case names this one.
    Asked(DType),
}

pub struct Case {
    pub op: String,
    pub takes: Takes,
    pub inputs: Vec<(&'static str, Input)>,
    pub fuel: fn(&[Tensor]) -> Result<Tensor>,
    /// The same in Python, with `torch`, `F` and the inputs in scope.
    pub torch: &'static str,
}

impl Case {
    pub fn accepts(&self, dtype: DType) -> bool {
        self.takes != Takes::Floats || dtype.is_float()
    }

    pub fn gives(&self, dtype: DType) -> DType {
        match self.takes {
            Takes::Numbers if dtype == DType::Bool => DType::U8,
            Takes::AllTo(fixed) | Takes::Asked(fixed) => fixed,
            _ => dtype,
        }
    }

    pub fn has_gradient(&self) -> bool {
        self.gives(DType::F32).is_float() && self.inputs.iter().any(|(_, it)| it.has_gradient())
    }

    /// It differs from every other case's.
    pub fn label(&self) -> String {
        let shapes: Vec<_> = self.inputs.iter().map(|(_, it)| format!("{:?}", it.dims)).collect();
        format!("{}: {} on {}", self.op, self.torch, shapes.join(" "))
    }
}

/// Rows of `name(input = kind, …) => Fuel, "PyTorch";` under the dtypes that they take.
macro_rules! cases {
    ($($takes:expr => {
        $($($op:ident)::+($($name:ident = $input:expr),*) => $fuel:expr, $torch:literal;)*
    })*) => {
        vec![$($($crate::case::Case {
            op: [$(stringify!($op)),+].join("::"),
            takes: $takes,
            inputs: vec![$((stringify!($name), $input)),*],
            fuel: |inputs| {
                let [$($name),*] = inputs else { unreachable!("one tensor for each input") };
                $fuel
            },
            torch: $torch,
        },)*)*]
    };
}

pub(crate) use cases;

/// Runs `check` on each case with its number, and fails with all that went wrong.
pub fn check_each(check: impl Fn(usize, &Case) -> Result<()>) {
    let _fused = crate::FUSION.read();
    let cases = crate::table::families().into_iter().flat_map(|(_, cases)| cases);
    let failure = |(number, case): (usize, Case)| {
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(number, &case)));
        let problem =
            outcome.map_or(Some("panicked".into()), |it| it.err().map(|it| it.to_string()));
        problem.map(|problem| format!("{}\n    {problem}", case.label()))
    };
    let failures: Vec<_> = cases.enumerate().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} cases failed:\n{}", failures.len(), failures.join("\n"));
}
