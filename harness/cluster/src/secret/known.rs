//! Finds the values that are known to be secret, however a program has quoted, encoded or cut them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde_json::Value;

/// A shorter value is often a part of an ordinary word or number.
pub const SHORTEST: usize = 8;
/// A piece of a longer value, as a wrapped or abridged line has it.
const SHORTEST_PIECE: usize = 16;
/// Pieces are looked for only from this first part of a value, which bounds the index.
const INDEXED: usize = 8 << 10;

#[derive(Default)]
pub struct Known {
    values: HashSet<String>,
    forms: Vec<Form>,
    index: OnceLock<Option<Index>>,
}

#[derive(Clone)]
struct Form {
    text: String,
    /// If it only quotes a value, that value.
    quotes: Option<String>,
}

/// Finds [`SHORTEST`] bytes of a form, from which a match is extended both ways.
struct Index {
    anchors: AhoCorasick,
    /// For each anchor, the forms that have it and where.
    places: Vec<Vec<(usize, usize)>>,
}

pub struct Found<'a> {
    pub bytes: Range<usize>,
    /// What gives it its placeholder.
    pub secret: &'a str,
}

impl Known {
    pub fn add(&mut self, value: &str) {
        if value.len() < SHORTEST || !self.values.insert(value.to_owned()) {
            return;
        }
        let in_json = Value::from(value).to_string();
        // As JSON, YAML, bash and dash quote it.
        let quoted = [in_json[1..in_json.len() - 1].to_owned()].into_iter();
        let quoted = quoted.chain(["''", r"'\''", r#"'"'"'"#].map(|quote| value.replace('\'', quote)));
        // As a stored scenario has it.
        let quoted = quoted.chain([value.replace('$', "$$")]);
        let quoted = quoted.filter(|text| text != value).map(|text| Form { text, quotes: Some(value.to_owned()) });
        let plain = [value.to_owned(), BASE64_STANDARD_NO_PAD.encode(value)].into_iter();
        let plain = plain.chain([0, 1, 2].map(|offset| in_base64_after(offset, value)));
        self.forms.extend(plain.map(|text| Form { text, quotes: None }).chain(quoted));
        self.index.take();
    }

    pub fn copy(&self) -> Self {
        Self { values: self.values.clone(), forms: self.forms.clone(), index: OnceLock::new() }
    }

    /// In order, and apart from each other.
    pub fn find<'a>(&'a self, text: &'a str) -> Vec<Found<'a>> {
        let Some(index) = self.index.get_or_init(|| Index::of(&self.forms)) else { return Vec::new() };
        let mut all = Vec::new();
        for anchor in index.anchors.find_overlapping_iter(text) {
            let places = index.places.get(anchor.pattern().as_usize()).into_iter().flatten();
            all.extend(
                places.filter_map(|(form, offset)| self.forms.get(*form)?.around(*offset, text, anchor.start())),
            );
        }
        all.sort_by_key(|found| (found.bytes.start, std::cmp::Reverse(found.bytes.end)));
        all.dedup_by(|next, first| {
            let overlaps = next.bytes.start < first.bytes.end;
            if overlaps && next.bytes.end > first.bytes.end {
                first.bytes.end = next.bytes.end;
                first.secret = &text[first.bytes.clone()];
            }
            overlaps
        });
        all
    }
}

/// The characters that `value` alone decides, in the base64 of a text that has `offset` bytes before it.
fn in_base64_after(offset: usize, value: &str) -> String {
    let encoded = BASE64_STANDARD_NO_PAD.encode(" ".repeat(offset) + value);
    encoded[(offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6].to_owned()
}

impl Index {
    fn of(forms: &[Form]) -> Option<Self> {
        let mut anchors = HashMap::<_, Vec<_>>::new();
        for (number, form) in forms.iter().enumerate() {
            let chunks =
                form.text.as_bytes().chunks_exact(SHORTEST).take(INDEXED / SHORTEST).zip((0..).step_by(SHORTEST));
            let mut seen = HashSet::new();
            // Indentation would match all over a log.
            let is_telling = |anchor: &[u8], offset| offset == 0 || anchor.windows(2).any(|pair| pair[0] != pair[1]);
            for (anchor, offset) in
                chunks.filter(|(anchor, offset)| is_telling(anchor, *offset) && seen.insert(*anchor))
            {
                anchors.entry(anchor).or_default().push((number, offset));
            }
        }
        let (anchors, places): (Vec<_>, Vec<_>) = anchors.into_iter().unzip();
        Some(Self { anchors: AhoCorasick::new(anchors).ok()?, places }).filter(|index| !index.places.is_empty())
    }
}

impl Form {
    /// The match in which this form's byte `offset` is the text's byte `at`, if that gives a secret away.
    fn around<'a>(&'a self, offset: usize, text: &'a str, at: usize) -> Option<Found<'a>> {
        let ((form_before, form_after), (before, after)) =
            (self.text.as_bytes().split_at(offset), text.as_bytes().split_at(at));
        let back = form_before.iter().rev().zip(before.iter().rev()).take_while(|(a, b)| a == b).count();
        let ahead = form_after.iter().zip(after).take_while(|(a, b)| a == b).count();
        let bytes = text.ceil_char_boundary(at - back)..text.floor_char_boundary(at + ahead);
        let matched = text.get(bytes.clone())?;
        if matched == self.text {
            return Some(Found { bytes, secret: self.quotes.as_deref().unwrap_or(matched) });
        }
        // A Secret may hold a whole configuration file, whose plain words logs have too.
        let is_path = |word: &str| word.contains('/') && !word.contains(char::is_uppercase);
        let is_random = |word: &str| word.len() >= SHORTEST_PIECE && word.contains(char::is_numeric) && !is_path(word);
        let has_random_word = matched.split(|c: char| !c.is_ascii_alphanumeric() && !"+/_".contains(c)).any(is_random);
        let is_abridged = back == offset && text[bytes.end..].starts_with('…');
        (has_random_word || is_abridged).then_some(Found { bytes, secret: matched })
    }
}
