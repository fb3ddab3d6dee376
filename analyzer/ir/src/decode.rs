//! Text files as people save them. Every frontend gets its [`Source`] here.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{InputError, Source};

const MAX_TEXT_BYTES: u64 = 1 << 30;

impl Source {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| InputError::unreadable(path, &error))?;
        if bytes.len() as u64 > MAX_TEXT_BYTES {
            return Err(InputError::new(path, "the file is larger than 1 GiB, the limit for text"));
        }
        Self::decode(path, &bytes)
    }

    /// Accepts UTF-8 and UTF-16, with or without a byte-order mark, and reads anything else as Latin-1.
    pub fn decode(path: &Path, bytes: &[u8]) -> Result<Self, InputError> {
        let text = match bytes {
            [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes),
            _ => Some(eight_bit(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))),
        };
        let text = text.filter(|text| !text.contains('\0'));
        let text =
            text.ok_or_else(|| InputError::new(path, "this is not a text file").with_help("save it as UTF-8"))?;
        // Some DOS editors end a file with Ctrl-Z.
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
        if text.starts_with("version https://git-lfs") {
            return Err(Self::lfs_pointer(path));
        }
        Ok(Self::new(path, if text.contains('\r') { without_lone_returns(text) } else { text.to_owned() }))
    }

    /// The error for a file that stands in for one that Git LFS has not fetched.
    pub fn lfs_pointer(path: &Path) -> InputError {
        InputError::new(path, "this is a Git LFS pointer, not the file itself").with_help("run `git lfs pull`")
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

fn eight_bit(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), str::to_owned)
}

fn without_lone_returns(text: &str) -> String {
    text.char_indices().map(|(at, c)| if c == '\r' && !text[at..].starts_with("\r\n") { '\n' } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8]) -> Result<String, String> {
        Source::decode(Path::new("a"), bytes).map(|source| source.text).map_err(|error| error.cause)
    }

    #[test]
    fn every_encoding_gives_the_same_text() {
        let text = "# café\r\nx = 1\n";
        for mark in ["", "\u{feff}"] {
            let marked = format!("{mark}{text}");
            assert_eq!(decoded(marked.as_bytes()).unwrap(), text);
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                assert_eq!(decoded(&marked.encode_utf16().flat_map(order).collect::<Vec<_>>()).unwrap(), text);
            }
        }
        assert_eq!(decoded(b"# caf\xe9\r\nx = 1\r\x1a").unwrap(), text);
    }

    #[test]
    fn what_is_not_text_is_refused() {
        assert!(decoded(b"\x7fELF\0\0\0").unwrap_err().contains("not a text file"));
        assert!(decoded(b"\xff\xfea\0b").unwrap_err().contains("not a text file"));
        assert!(decoded(b"version https://git-lfs.github.com/spec/v1\n").unwrap_err().contains("Git LFS"));
    }
}
