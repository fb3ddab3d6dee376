//! What a report needs in order to be reproduced: the options that shaped it, and a digest of each file that was read.

use std::fs::File;
use std::path::PathBuf;

use clap::ValueEnum;
use tensorproof_ir::InputError;
use tensorproof_ir::report::Digest;

use super::format::Format;

/// None if the format does not print them, and none of a pipe, which cannot be read twice.
pub fn digests<'a>(
    files: impl IntoIterator<Item = (&'static str, &'a PathBuf)>,
    format: Format,
) -> Result<Vec<Digest>, InputError> {
    let wanted = files.into_iter().filter(|(_, path)| format.prints_digests() && path.is_file());
    let digest = |(kind, path): (_, &PathBuf)| {
        let sha256 = File::open(path)
            .and_then(tensorproof_render::sha256)
            .map_err(|error| InputError::unreadable(path, &error))?;
        Ok(Digest { kind, path: path.clone(), sha256 })
    };
    wanted.map(digest).collect()
}

/// The words of an option that takes one of several values.
pub fn choice(option: &str, value: Option<impl ValueEnum>) -> impl Iterator<Item = String> {
    let value = value.and_then(|value| value.to_possible_value());
    value.into_iter().flat_map(move |value| [option.to_owned(), value.get_name().to_owned()])
}
