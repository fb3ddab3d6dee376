//! The weights, as files to load or as constant arrays.

use tensorproof_ir::{DType, Scalar, encoding};

use crate::schedule::{Pool, Schedule};
use crate::syntax::{HEAD, Text, c_type, literal};
use crate::{File, Result};

const IN_A_LINE: usize = 8;

pub fn binary(schedule: Schedule) -> Vec<File> {
    let file = |pool: Pool| File { name: format!("{}.bin", pool.name), bytes: pool.bytes };
    schedule.weights.into_values().map(file).collect()
}

pub fn source(schedule: &Schedule) -> Result<File> {
    let mut out = Text::default();
    out.text += &format!("{HEAD}#include \"model.h\"\n\n#include <math.h>\n");
    for (&dtype, pool) in &schedule.weights {
        let count = pool.elements(dtype) as usize;
        out.blank();
        out.line(format!("const {} {}[{}] = {{", c_type(dtype)?, pool.name, count.max(1)));
        for start in (0..count).step_by(IN_A_LINE) {
            let row = (start..count.min(start + IN_A_LINE)).map(|at| element(dtype, &pool.bytes, at));
            out.text += &format!("  {},\n", row.collect::<Vec<_>>().join(", "));
        }
        out.line(if count == 0 { "0};" } else { "};" });
    }
    Ok(File { name: "weights.c".into(), bytes: out.text.into_bytes() })
}

/// With the fewest digits that read back as the same number.
fn element(dtype: DType, bytes: &[u8], position: usize) -> String {
    match encoding::decode(dtype, encoding::read(bytes, dtype, position)) {
        Scalar::Float(value) if value.is_finite() && dtype == DType::F32 => format!("{:?}f", value as f32),
        Scalar::Float(value) if value.is_finite() && dtype == DType::F64 => format!("{value:?}"),
        value => literal(dtype, value, true).replace(['(', ')'], ""),
    }
}
