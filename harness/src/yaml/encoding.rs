//! Bytes to text, however an editor saved them.

use super::{Position, Problem};

/// Reads UTF-8 and UTF-16, with or without a byte-order mark, and with any line ending.
pub fn text_of(bytes: &[u8]) -> Result<String, Problem> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let valid = bytes.get(..error.utf8_error().valid_up_to()).unwrap_or_default();
            unreadable(&String::from_utf8_lossy(valid))
        })?,
    };
    // The parser takes a NUL for the end of the file, which would silently drop the rest.
    if let Some((valid, _)) = text.split_once('\0') {
        return Err(unreadable(valid));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Problem> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| unreadable(&text))?);
    }
    if rest.is_empty() { Ok(text) } else { Err(unreadable(&text)) }
}

fn unreadable(valid: &str) -> Problem {
    let column = valid.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    let at = Position { line: valid.matches('\n').count() + 1, column };
    Problem::new(at, "this is neither UTF-8 nor UTF-16 text", "save the file as UTF-8")
}
