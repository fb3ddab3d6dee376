//! NumPy's `.npy`: one array after a header in Python's syntax. Each error continues "the array …".

use std::io::Read;

use tensorproof_ir::{Array, DType, encoding};

use crate::tensor;

pub const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 16;
const MAX_DATA_BYTES: usize = u32::MAX as usize;

/// NumPy's own types, by their kind and size in bytes.
const CODES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::C64, "c8"),
    (DType::C128, "c16"),
];

pub fn read(reader: &mut impl Read, expected: Option<DType>) -> Result<Array, String> {
    let header = Header::read(reader)?;
    let code = header.code.as_str();
    let size = code.get(1..).and_then(|size| size.parse::<u32>().ok()).unwrap_or(0) as usize;
    // The bytes of an element, and of the numbers that it is made of.
    let (width, word) = match code.as_bytes().first() {
        Some(b'U') => (size * 4, 4),
        Some(b'S') => (size, 1),
        Some(b'c') => (size, size / 2),
        _ => (size, size),
    };
    let dtype = match CODES.iter().find(|(_, known)| *known == code) {
        Some((dtype, _)) => Some(*dtype),
        None if code.starts_with(['U', 'S']) => Some(DType::String),
        None => expected.filter(|dtype| {
            code_of(*dtype).is_none() && code.starts_with(['V', 'f']) && dtype.bits().div_ceil(8) == width
        }),
    };
    let dtype =
        dtype.filter(|_| width > 0).ok_or_else(|| format!("has the element type `{code}`, which is not read"))?;
    let length = Array::count(&header.shape).and_then(|count| count.checked_mul(width));
    let mut data = exactly(reader, length.filter(|length| *length <= MAX_DATA_BYTES).ok_or("is larger than 4 GiB")?)?;
    // Reading to the end is also what makes the archive compare its checksum.
    if reader.read(&mut [0]).map_err(|error| format!("is damaged: {error}"))? != 0 {
        return Err("holds more data than its shape needs".into());
    }
    if header.big_endian {
        data.chunks_exact_mut(word).for_each(<[u8]>::reverse);
    }
    if header.column_major {
        data = row_major(&data, &header.shape, width);
    }
    let array = match dtype {
        DType::String => Array::from_strings(header.shape, data.chunks(width).map(|text| string(text, word)).collect()),
        _ if dtype.bits() < 8 => {
            Array::from_bytes(dtype, header.shape, tensor::packed(dtype, data.into_iter().map(u64::from)))
        }
        _ => Array::from_bytes(dtype, header.shape, data.into()),
    };
    array.ok_or_else(|| "does not fill its shape".into())
}

pub fn write(array: &Array) -> Vec<u8> {
    let dtype = array.dtype();
    let (code, data) = match (array.strings(), code_of(dtype)) {
        (Some(strings), _) => {
            let texts: Vec<Vec<char>> =
                strings.iter().map(|text| String::from_utf8_lossy(text).chars().collect()).collect();
            let width = texts.iter().map(Vec::len).max().unwrap_or(0).max(1);
            let padded = texts.into_iter().flat_map(|text| text.into_iter().chain(std::iter::repeat('\0')).take(width));
            (format!("U{width}"), padded.flat_map(|character| u32::from(character).to_le_bytes()).collect())
        }
        (None, Some(code)) => (code.to_owned(), array.bytes().to_vec()),
        (None, None) if dtype.bits() < 8 => {
            ("V1".into(), (0..array.len()).map(|index| encoding::read(array.bytes(), dtype, index) as u8).collect())
        }
        (None, None) => (format!("V{}", dtype.bits() / 8), array.bytes().to_vec()),
    };
    let dims: String = array.shape().iter().map(|dim| format!("{dim},")).collect();
    let header = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({dims}), }}");
    let preamble = MAGIC.len() + 4;
    let length = (preamble + header.len() + 1).next_multiple_of(64) - preamble;
    let header = format!("{header:0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes(), &data].concat()
}

fn code_of(dtype: DType) -> Option<&'static str> {
    CODES.iter().find(|(known, _)| *known == dtype).map(|(_, code)| *code)
}

struct Header {
    code: String,
    big_endian: bool,
    column_major: bool,
    shape: Vec<usize>,
}

impl Header {
    fn read(reader: &mut impl Read) -> Result<Self, String> {
        const MALFORMED: &str = "has no valid .npy header";
        let length_bytes = match exactly(reader, MAGIC.len() + 2)?.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            _ => return Err(MALFORMED.into()),
        };
        let length = exactly(reader, length_bytes)?.iter().rfold(0, |length, byte| length << 8 | usize::from(*byte));
        let text = exactly(reader, length.min(MAX_HEADER_BYTES))?;
        let text = String::from_utf8_lossy(&text).replace(' ', "").replace('"', "'");
        let between = |open: &str, close: char| Some(text.split_once(open)?.1.split_once(close)?.0);
        let (descr, dims) = between("'descr':'", '\'').zip(between("'shape':(", ')')).ok_or(MALFORMED)?;
        let dims: Result<Vec<i64>, _> = dims.split_terminator(',').map(str::parse).collect();
        Ok(Self {
            code: descr.trim_start_matches(['<', '>', '|', '=']).to_owned(),
            big_endian: descr.starts_with('>'),
            column_major: text.contains("'fortran_order':True"),
            shape: tensor::shape(&dims.map_err(|_| MALFORMED)?)?,
        })
    }
}

/// Grows with the data that is really there, whatever length a header claims.
fn exactly(reader: &mut impl Read, length: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    reader.take(length as u64).read_to_end(&mut bytes).map_err(|error| format!("is damaged: {error}"))?;
    if bytes.len() == length { Ok(bytes) } else { Err("is truncated".into()) }
}

fn row_major(data: &[u8], shape: &[usize], width: usize) -> Vec<u8> {
    let element = |flat: usize| {
        let (_, position) =
            shape.iter().rfold((flat, 0), |(rest, position), dim| (rest / dim, position * dim + rest % dim));
        &data[position * width..][..width]
    };
    (0..data.len() / width).flat_map(element).copied().collect()
}

/// A string of bytes or of UTF-32 units, padded with zeros.
fn string(padded: &[u8], unit: usize) -> Vec<u8> {
    let character = |bytes: &[u8; 4]| char::from_u32(u32::from_le_bytes(*bytes)).unwrap_or(char::REPLACEMENT_CHARACTER);
    let mut text =
        if unit == 1 { padded.to_vec() } else { String::from_iter(padded.as_chunks().0.iter().map(character)).into() };
    text.truncate(text.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
    text
}
