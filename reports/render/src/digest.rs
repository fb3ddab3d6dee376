//! The digests by which an audit names its files.

use std::io::{self, BufReader, Read};

use sha2::{Digest, Sha256};

/// In lower-case hexadecimal. It uses the processor's SHA instructions where there are any.
pub fn sha256(contents: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut BufReader::with_capacity(1 << 18, contents), &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}
