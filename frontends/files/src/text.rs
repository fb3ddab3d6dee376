//! Text files as people save them.

use std::io::Read;
use std::path::Path;

use tensorproof_ir::{InputError, Source};

use crate::{is_lfs_pointer, lfs_pointer, open};

const MAX_TEXT_BYTES: u64 = 1 << 30;

pub fn read_text(path: &Path) -> Result<Source, InputError> {
    let unreadable = |error| InputError::unreadable(path, &error);
    let (file, mut bytes) = (open(path).map_err(unreadable)?, Vec::new());
    // A pipe has no length until it has been read.
    if file.metadata().map_err(unreadable)?.len() > MAX_TEXT_BYTES
        || file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MAX_TEXT_BYTES
    {
        return Err(InputError::new(path, "the file is larger than 1 GiB, the limit for text"));
    }
    decode(path, &bytes)
}

/// UTF-8, or what a byte-order mark says. A malformed byte becomes U+FFFD, which does no harm in a comment.
pub fn decode(path: &Path, bytes: &[u8]) -> Result<Source, InputError> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(InputError::new(path, "this is not a text file").with_help("save it as UTF-8"));
    }
    if is_lfs_pointer(bytes) {
        return Err(lfs_pointer(path));
    }
    // Some DOS editors end a file with Ctrl-Z.
    Ok(Source::new(path, without_lone_returns(text.trim_end_matches('\u{1a}'))))
}

fn without_lone_returns(text: &str) -> String {
    text.char_indices().map(|(at, c)| if c == '\r' && !text[at..].starts_with("\r\n") { '\n' } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8]) -> Result<String, String> {
        decode(Path::new("a"), bytes).map(|source| source.text).map_err(|error| error.cause)
    }

    #[test]
    fn a_byte_order_mark_gives_the_same_text() {
        let text = "# café\r\nx = 1\n";
        let marked = format!("\u{feff}{text}");
        assert_eq!([text, &marked].map(|text| decoded(text.as_bytes()).unwrap()), [text; 2]);
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(decoded(&marked.encode_utf16().flat_map(order).collect::<Vec<_>>()).unwrap(), text);
        }
    }

    #[test]
    fn a_comment_in_a_legacy_encoding_spares_the_rest() {
        assert_eq!(decoded(b"# caf\xe9\r\nx = 1\r\x1a").unwrap(), "# caf\u{fffd}\r\nx = 1\n");
    }

    #[test]
    fn what_is_not_text_is_refused() {
        assert!(decoded(b"\x7fELF\0\0\0").unwrap_err().contains("not a text file"));
        assert!(decoded(b"version https://git-lfs.github.com/spec/v1\n").unwrap_err().contains("Git LFS"));
    }
}
