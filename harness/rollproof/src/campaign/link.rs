//! Links from an index to its runs.

use std::path::{Component, Path};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

/// Leaves the names of run folders readable.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'=');

/// A relative URL, so that the folders can be moved together.
pub fn link(from: &Path, to: &Path) -> String {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let parts = from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared));
    let parts = parts.map(|part| percent_encode(part.as_os_str().as_encoded_bytes(), ESCAPED).to_string());
    parts.collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_link_is_relative_and_names_no_scheme() {
        assert_eq!(super::link("/a/merged".as_ref(), "/a/javascript:x #/run".as_ref()), "../javascript%3Ax%20%23/run");
        assert_eq!(super::link("/a".as_ref(), "/a/to=1.34_é-%".as_ref()), "to=1.34_%C3%A9-%25");
    }
}
