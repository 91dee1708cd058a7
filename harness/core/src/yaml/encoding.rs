//! Bytes to text, however an editor saved them.

use super::{Position, Problem};

/// Reads UTF-8, or UTF-16 that has a byte-order mark, with any line ending.
pub fn text_of(bytes: &[u8]) -> Result<String, Problem> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    // The parser takes a NUL for the end of the file, which would silently drop the rest.
    let is_unreadable = |c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
    let Some((valid, _)) = text.split_once(is_unreadable) else { return Ok(text) };
    let column = valid.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    Err(Problem::new(
        Position { line: valid.matches('\n').count() + 1, column },
        format!("this cannot be read as {} text", encoding.name()),
        "save the file as UTF-8, or as UTF-16 with a byte-order mark",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn the_mark_chooses_the_encoding() {
        let marked = "\u{feff}a: é\r\nb: \u{fffd}\r";
        for bytes in [marked.into(), utf16(marked, u16::to_le_bytes), utf16(marked, u16::to_be_bytes)] {
            assert_eq!(text_of(&bytes).unwrap(), "a: é\nb: \u{fffd}\n");
        }
    }

    #[test]
    fn what_cannot_be_read_is_refused_with_its_place() {
        for (bytes, encoding, line, column) in [
            (b"a: 1\nb: \xe9\n".to_vec(), "UTF-8", 2, 4),
            (b"a: 1\n\0b: 2".to_vec(), "UTF-8", 2, 1),
            (utf16("a: 1", u16::to_le_bytes), "UTF-8", 1, 2),
            (utf16("a: 1", u16::to_be_bytes), "UTF-8", 1, 1),
            (b"\xff\xfea\0b".to_vec(), "UTF-16LE", 1, 2),
            (b"\xfe\xff\xd8\0\0a".to_vec(), "UTF-16BE", 1, 1),
        ] {
            let problem = text_of(&bytes).unwrap_err();
            assert_eq!(problem.at, Position { line, column }, "{bytes:?}");
            assert_eq!(problem.message, format!("this cannot be read as {encoding} text"));
        }
    }
}
