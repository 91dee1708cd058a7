//! References to an earlier step's result, written as `{{ID.FIELD}}` in a text.

use anyhow::Result;

use rollproof_core::value::Name;

/// The names that need no step.
pub const BUILT_IN: [&str; 3] = ["n", "round", "ca"];

/// Replaces each `{{name}}` that `look_up` knows. The others may be somebody else's templates, and stay.
pub fn substitute(text: &str, mut look_up: impl FnMut(&str) -> Option<Result<String>>) -> Result<String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("}}") {
        match before.rsplit_once("{{").and_then(|(head, name)| Some((head, look_up(name.trim())?))) {
            Some((head, value)) => filled.extend([head, &value?]),
            None => filled.extend([before, "}}"]),
        }
        rest = after;
    }
    Ok(filled + rest)
}

/// The longest of `ids` that `reference` starts with, and the field that follows it.
pub fn split<'a, 'b>(reference: &'a str, ids: impl Iterator<Item = &'b Name>) -> Option<(&'b Name, &'a str)> {
    let parts = ids.filter_map(|id| Some((id, reference.strip_prefix(id.as_str())?)));
    let (id, field) =
        parts.filter(|(_, rest)| rest.is_empty() || rest.starts_with('.')).min_by_key(|(_, rest)| rest.len())?;
    Some((id, field.trim_start_matches('.')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_replaced_and_what_they_bring_stays_text() {
        let look_up = |name: &str| (name == "n").then(|| Ok("{{n}}".to_owned()));
        let filled = substitute("{\"a\":{\"b\":{{ n }}}} {{ .Values.é }} {{", look_up).unwrap();
        assert_eq!(filled, "{\"a\":{\"b\":{{n}}}} {{ .Values.é }} {{");
    }

    #[test]
    fn an_id_may_have_dots() {
        let ids: Vec<Name> = ["a", "a.b", "ab"].iter().map(|id| id.parse().unwrap()).collect();
        assert_eq!(split("a.b.c", ids.iter()), Some((&ids[1], "c")));
        assert_eq!(split("a.bc", ids.iter()), Some((&ids[0], "bc")));
        assert_eq!(split("abc", ids.iter()), None);
    }
}
