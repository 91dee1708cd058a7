//! Hands the parts of lists, maps and enums to serde, and blames each error on the part that caused it.

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::error::Error;
use super::value::{Decoder, Entry};
use crate::yaml::Node;

pub struct Items<'a>(std::vec::IntoIter<Decoder<'a>>);

impl<'a> Items<'a> {
    pub fn new(items: Vec<Decoder<'a>>) -> Self {
        Self(items.into_iter())
    }
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.find(|item| item.is_sound()).map(|item| item.feed(seed)).transpose()
    }
}

/// Line, column, then the value: what [`super::At`] is made of.
pub struct Located<'a> {
    place: std::array::IntoIter<usize, 2>,
    value: Decoder<'a>,
}

impl<'a> Located<'a> {
    pub fn new(value: Decoder<'a>) -> Self {
        Self { place: [value.node.at.line, value.node.at.column].into_iter(), value }
    }
}

impl<'de> SeqAccess<'de> for Located<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        match self.place.next() {
            Some(number) => seed.deserialize(number.into_deserializer()).map(Some),
            None => seed.deserialize(self.value).map(Some),
        }
    }
}

pub struct Entries<'a> {
    entries: std::vec::IntoIter<Entry<'a>>,
    /// A field that has no key in the file.
    implied: Option<(&'static str, Decoder<'a>)>,
    value: Option<Decoder<'a>>,
}

impl<'a> Entries<'a> {
    pub fn new(entries: Vec<Entry<'a>>) -> Self {
        Self { entries: entries.into_iter(), implied: None, value: None }
    }

    pub fn with_implied(self, field: &'static str, value: Decoder<'a>) -> Self {
        Self { implied: Some((field, value)), ..self }
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if let Some((key, value)) = self.entries.next() {
            self.value = Some(value);
            return seed.deserialize(value.child(key)).map(Some).map_err(|error| error.blame(value.node, key.at));
        }
        let Some((field, value)) = self.implied.take() else { return Ok(None) };
        self.value = Some(value);
        seed.deserialize(field.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value.take().ok_or_else(Error::knock_on)?.feed(seed)
    }
}

/// `name`, or `name: options`.
pub struct Variant<'a> {
    pub name: Decoder<'a>,
    pub options: Option<Decoder<'a>>,
}

impl Variant<'_> {
    fn with_options<T>(self, decode: impl FnOnce(Decoder) -> Result<T, Error>) -> Result<T, Error> {
        match self.options {
            Some(options) => decode(options).map_err(|error| options.blame(error)),
            None => decode(self.name.child(&Node::plain(self.name.node.at, ""))),
        }
    }
}

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(self.name)?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        match self.options {
            Some(options) if !options.node.is_null() => {
                let name = self.name.node.text().unwrap_or_default();
                Err(Error::new(format!("`{name}` takes no options"), format!("write just `{name}`")))
            }
            _ => Ok(()),
        }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.with_options(|options| seed.deserialize(options))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.with_options(|options| options.deserialize_seq(visitor))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.with_options(|options| options.deserialize_map(visitor))
    }
}
