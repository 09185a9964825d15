//! Gather, scatter, scan and sort.

use super::{
    FEW, Suite,
    products::{plain, with_epilogue},
    rows::{along_axis, landmarks},
};
use crate::{
    DType::{self, F32, I32, I64, U8, U32},
    Scalar,
    conformance::{
        case::Case,
        data::{Draw, coarse, cycle, factors, fine, indices, specials},
    },
    kernel::{Family, Geometry, ScanOp, ScatterOp},
};

/// What is indexed, on which axis, and by which indices.
#[derive(Clone, Copy)]
struct Indexing {
    name: &'static str,
    indexed: &'static [usize],
    axis: usize,
    /// The indices' sizes, as stored and as broadcast.
    indices: [&'static [usize]; 2],
}

const ROWS: Indexing =
    Indexing { name: "whole rows", indexed: &[5, 37], axis: 0, indices: [&[19, 1], &[19, 37]] };

const INDEXINGS: [Indexing; 5] = [
    ROWS,
    Indexing { name: "repeated indices", indexed: &[3], axis: 0, indices: [&[3001]; 2] },
    Indexing { name: "last axis", indexed: &[7, 33], axis: 1, indices: [&[7, 70]; 2] },
    Indexing {
        name: "part of the other axes",
        indexed: &[4, 9, 21],
        axis: 1,
        indices: [&[3, 5, 18]; 2],
    },
    Indexing { name: "columns", indexed: &[3, 11, 6], axis: 1, indices: [&[1, 4, 1], &[3, 4, 6]] },
];

const TABLE: Indexing =
    Indexing { name: "long table", indexed: &[70_001, 3], axis: 0, indices: [&[33, 1], &[33, 3]] };

/// As `[outer, len, inner]`.
const AXES: [[usize; 3]; 6] =
    [[3, 1, 2], [13, 7, 1], [7, 33, 1], [6, 1031, 1], [2, 37, 19], [1, 3001, 2]];

pub(super) fn add(suite: &mut Suite) {
    let families = ScatterOp::ALL.iter().map(|&op| Family::Scatter(op));
    for family in [Family::Gather].into_iter().chain(families) {
        let is_sum = family == Family::Scatter(ScatterOp::Add);
        let values = DType::ALL.into_iter().filter(|&dtype| !(is_sum && dtype == DType::Bool));
        for dtypes in values.map(|dtype| [dtype, U32]).chain([[F32, U8], [F32, I32], [F32, I64]]) {
            for indexing in INDEXINGS {
                let size = indexing.indexed[indexing.axis];
                suite.add(plain(indexed(&family, dtypes, indexing, indices(size))));
            }
        }
        // The last is out of range only in its high word.
        for (dtype, bad) in
            [(U8, 5), (U32, u32::MAX.into()), (I32, -1), (I64, 5), (I64, -1), (I64, 1 << 32)]
        {
            let fill =
                |draw: Draw| if draw.position == 11 { Scalar::Int(bad) } else { indices(5)(draw) };
            let indexing = Indexing { name: "bad index", ..ROWS };
            suite.add(plain(indexed(&family, [F32, dtype], indexing, fill)).in_layouts(FEW));
        }
        let from_the_end = |draw: Draw| Scalar::Int((70_000 - 2000 * draw.position) as i64);
        suite.add(plain(indexed(&family, [F32, U32], TABLE, from_the_end)).in_layouts(FEW));
    }
    suite.add(with_epilogue(indexed(&Family::Gather, [F32, U32], ROWS, indices(5))));
    for half in [DType::BF16, DType::F16] {
        let mut widened = indexed(&Family::Gather, [half, U32], ROWS, indices(5));
        widened.store(|case| case.head(F32));
        suite.add(widened);
    }
    scans(suite);
    sorts(suite);
}

fn indexed(
    family: &Family,
    [dtype, index_dtype]: [DType; 2],
    Indexing { name, indexed, axis, indices: [stored, dims] }: Indexing,
    fill: impl Fn(Draw) -> Scalar,
) -> Case {
    let is_gather = *family == Family::Gather;
    let mut case = Case::new(name, family.clone(), dtype, if is_gather { dims } else { indexed })
        .with_geometry(Geometry::Indexed(axis));
    case.input(case.array(dtype, indexed, coarse));
    case.input(case.array(index_dtype, stored, fill).broadcast_to(dims));
    if !is_gather {
        case.input(case.array(dtype, dims, coarse));
    }
    case
}

fn on_rows(
    name: &'static str,
    family: Family,
    dtype: DType,
    shape: [usize; 3],
    fill: impl Fn(Draw) -> Scalar,
) -> Case {
    let result = if matches!(family, Family::Sort { .. }) { U32 } else { dtype };
    let mut case = along_axis(name, family, dtype, shape);
    case.input(case.array(dtype, &case.dims, fill));
    case.store(|case| case.head(if result == DType::Bool { U8 } else { result }));
    case
}

fn scans(suite: &mut Suite) {
    let (sum, product) = (Family::Scan(ScanOp::Sum), Family::Scan(ScanOp::Prod));
    for dtype in DType::ALL {
        for shape in AXES {
            suite.add(on_rows("running sum", sum.clone(), dtype, shape, landmarks(shape)));
            suite.add(on_rows("running product", product.clone(), dtype, shape, factors(shape[1])));
        }
        suite
            .add(on_rows("count", sum.clone(), dtype, [1, 3000, 1], cycle(&[1.0])).in_layouts(FEW));
    }
    suite.add(on_rows("long running sum", sum, F32, [2, 70_001, 1], coarse).in_layouts(FEW));
}

fn sorts(suite: &mut Suite) {
    for (name, descending) in [("ascending", false), ("descending", true)] {
        let family = Family::Sort { descending };
        for dtype in DType::ALL {
            for shape in AXES {
                suite.add(on_rows(name, family.clone(), dtype, shape, landmarks(shape)));
            }
            let specials = specials(dtype, suite.gpu);
            let special = |draw: Draw| specials[draw.below(specials.len())];
            suite.add(on_rows(name, family.clone(), dtype, [3, 301, 1], special).in_layouts(FEW));
        }
        suite.add(on_rows(name, family, F32, [1, 50_257, 1], fine).in_layouts(FEW));
    }
}
