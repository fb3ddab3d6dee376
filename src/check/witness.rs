//! `--witness-dir`: a file for each failing run.

use std::path::Path;

use tensorproof_ir::report::Report;
use tensorproof_ir::{Array, InputError};

use crate::output;

const MAX_STEM: usize = 64;

/// Numbers run on through all checked files, which often have one name in different folders.
pub struct WitnessFolder<'a> {
    folder: &'a Path,
    saved: usize,
}

impl<'a> WitnessFolder<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, saved: 0 }
    }

    /// Writes `.npz` for a model and text for a program, and records the paths in the report.
    pub fn save(&mut self, report: &mut Report) -> Result<(), InputError> {
        let stem = report.path.file_stem().unwrap_or_default().to_string_lossy();
        let stem: String =
            stem.chars().take(MAX_STEM).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        for finding in &mut report.findings {
            let Some(witness) = &mut finding.witness else { continue };
            self.saved += 1;
            let extension = if report.program.is_some() { "txt" } else { "npz" };
            let path = self.folder.join(format!("{stem}-{}-{}.{extension}", self.saved, finding.rule));
            let contents = match report.program {
                Some(_) => [&witness.description]
                    .into_iter()
                    .chain(&witness.trace)
                    .flat_map(|line| [line, "\n"])
                    .collect::<String>()
                    .into(),
                None => npz(&path, &witness.inputs)?,
            };
            output::save(&path, &contents)?;
            if !witness.other_inputs.is_empty() {
                let other = self.folder.join(format!("{stem}-{}-{}-other.npz", self.saved, finding.rule));
                output::save(&other, &npz(&other, &witness.other_inputs)?)?;
                witness.other_path = Some(other);
            }
            witness.program.iter().try_for_each(|text| output::save(&path.with_extension("c"), text.as_bytes()))?;
            witness.path = Some(path);
        }
        Ok(())
    }
}

fn npz(path: &Path, inputs: &[(String, Array)]) -> Result<Vec<u8>, InputError> {
    tensorproof_onnx::write_npz(inputs)
        .map_err(|error| InputError::new(path, format!("cannot write the witness: {error}")))
}
