//! Decodes one node. The wanted type decides how a scalar is read, so `1.30` stays `1.30` and `"3"` can be 3.

use serde::de::value::SeqDeserializer;
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::access::{Entries, Items, Located, Variant};
use super::error::Error;
use super::located::LOCATED_NEWTYPE;
use super::{BUILD_NEWTYPE, Context, KIND_FIELD, PATH_NEWTYPE, PATH_OR_NEWTYPE, REST_FIELD, SHORT_STRUCT};
use crate::text::{brief, suggestion};
use crate::yaml::{Node, Value, octal};

#[derive(Clone, Copy)]
pub struct Decoder<'a> {
    pub node: &'a Node,
    context: &'a Context<'a>,
    /// Keys that enclosing structs have taken for themselves.
    taken: [&'static [&'static str]; 4],
}

pub type Entry<'a> = (&'a Node, Decoder<'a>);

impl<'a> Decoder<'a> {
    pub fn new(node: &'a Node, context: &'a Context<'a>) -> Self {
        Self { node, context, taken: [&[]; 4] }
    }

    pub fn child(self, node: &'a Node) -> Self {
        Self::new(node, self.context)
    }

    pub fn blame(self, error: Error) -> Error {
        error.blame(self.node, self.node.at)
    }

    pub fn feed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| self.blame(error))
    }

    pub fn is_sound(self) -> bool {
        self.context.is_sound(self.node)
    }

    /// Every entry that is this decoder's to read, sound or not.
    fn untaken_entries(self) -> impl Iterator<Item = Entry<'a>> {
        let is_untaken =
            move |key: &Node| key.text().is_some_and(|key| !self.taken.iter().any(|fields| fields.contains(&key)));
        self.node
            .entries()
            .iter()
            .filter(move |(key, _)| is_untaken(key))
            .map(move |(key, value)| (key, self.child(value)))
    }

    fn mismatch(self, wanted: &str) -> Error {
        let found = match &self.node.value {
            _ if self.node.is_null() => "nothing".to_owned(),
            Value::Scalar { text, .. } => format!("`{}`", brief(text, 60)),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) | Value::Invalid => "a map".to_owned(),
        };
        Error::new(format!("expected {wanted}, found {found}"), format!("write {wanted} here"))
    }

    fn scalar(self, wanted: &str) -> Result<&'a str, Error> {
        self.node.text().filter(|_| !self.node.is_null()).ok_or_else(|| self.mismatch(wanted))
    }

    fn visit_entries<'de, V: Visitor<'de>>(self, entries: Vec<Entry<'a>>, visitor: V) -> Result<V::Value, Error> {
        let (sound, unsound): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(_, value)| value.is_sound());
        visitor.visit_map(Entries::new(sound)).map_err(|error| {
            if error.misses_one_of(unsound.iter().filter_map(|(key, _)| key.text())) {
                Error::knock_on()
            } else {
                error.also_suggesting(&self.taken.concat())
            }
        })
    }

    /// See [`KIND_FIELD`] and [`REST_FIELD`], which is what `implied` is.
    fn visit_shared<'de, V: Visitor<'de>>(
        mut self,
        implied: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let is_field = |(key, _): &Entry| key.text().is_some_and(|key| fields.contains(&key));
        let (mut entries, others): (Vec<_>, Vec<_>) = self.untaken_entries().partition(is_field);
        let kind = others.iter().take(usize::from(implied == KIND_FIELD));
        entries.extend(
            kind.flat_map(|(_, options)| Self { taken: self.taken, ..*options }.untaken_entries()).filter(is_field),
        );
        let (sound, unsound): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(_, value)| value.is_sound());
        self.taken.rotate_right(1);
        self.taken[0] = fields;
        visitor.visit_map(Entries::new(sound).with_implied(implied, self)).map_err(|error| {
            if error.misses_one_of(
                unsound
                    .iter()
                    .chain(others.iter().filter(|(_, value)| !value.is_sound()))
                    .filter_map(|(key, _)| key.text()),
            ) {
                Error::knock_on()
            } else {
                error
            }
        })
    }

    fn variant(self, variants: &'static [&'static str]) -> Result<Variant<'a>, Error> {
        if self.node.text().is_some() && !self.node.is_null() {
            return Ok(Variant { name: self, options: None });
        }
        let entries: Vec<_> = self.untaken_entries().collect();
        let chosen = entries.iter().position(|(key, _)| key.text().is_some_and(|key| variants.contains(&key)));
        let Some(&(name, options)) = entries.get(chosen.unwrap_or(0)) else {
            return Err(Error::new(self.mismatch("a name").to_string(), suggestion("", variants)));
        };
        let stray = entries.iter().find(|(key, value)| !std::ptr::eq(*key, name) && value.is_sound());
        if let (Some((key, value)), Some(_)) = (stray, chosen) {
            let (stray, name) = (key.text().unwrap_or_default(), name.text().unwrap_or_default());
            let help = format!("indent it under `{name}`, or start a new item with `- `");
            return Err(Error::new(format!("`{stray}` cannot stand beside `{name}`"), help).blame(value.node, key.at));
        }
        if !options.is_sound() {
            return Err(Error::knock_on());
        }
        Ok(Variant { name: self.child(name), options: Some(Self { taken: self.taken, ..options }) })
    }

    fn absolute(self, text: &str) -> String {
        let home = text.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        let path = home.unwrap_or_else(|| self.context.folder.join(text));
        std::path::absolute(&path).unwrap_or(path).to_string_lossy().into_owned()
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let text = self.scalar("a whole number")?.trim();
            let number = text.strip_suffix(".0").unwrap_or(text).parse();
            visitor.visit_i64(number.map_err(|_| self.mismatch("a whole number"))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    integers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    integers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    serde::forward_to_deserialize_any!(f32 char bytes byte_buf unit unit_struct tuple_struct);

    /// Free-form values, such as manifests, get YAML's own types.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            _ if self.node.is_null() => visitor.visit_unit(),
            Value::Scalar { text, plain: true } if let Some(number) = octal(text) => visitor.visit_i64(number),
            Value::Scalar { text, plain: true } => match serde_yaml::from_str(text) {
                Ok(serde_yaml::Value::Bool(value)) => visitor.visit_bool(value),
                Ok(serde_yaml::Value::Number(number)) => match (number.as_i64(), number.as_f64()) {
                    (Some(whole), _) => visitor.visit_i64(whole),
                    // `1.30` is more likely a version than a number; as a number it would lose its zero.
                    (_, Some(real)) if real.to_string() == *text => visitor.visit_f64(real),
                    _ => visitor.visit_str(text),
                },
                _ => visitor.visit_str(text),
            },
            Value::Scalar { text, .. } => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            Value::Invalid => Err(Error::knock_on()),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &*self.scalar("true or false")?.trim().to_lowercase() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            _ => Err(self.mismatch("true or false")),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number = self.scalar("a number")?.trim().parse::<f64>().ok().filter(|number| number.is_finite());
        visitor.visit_f64(number.ok_or_else(|| self.mismatch("a number"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.scalar("a single value")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        match (name, self.node.text()) {
            (LOCATED_NEWTYPE, _) => visitor.visit_seq(Located::new(self)),
            (BUILD_NEWTYPE, Some(text))
                if let Some(patch) = self.context.patches.iter().find(|it| text.parse().ok() == Some(it.minor())) =>
            {
                visitor.visit_newtype_struct(patch.to_string().into_deserializer())
            }
            (PATH_NEWTYPE | BUILD_NEWTYPE, Some(text)) if text.contains('/') => {
                visitor.visit_newtype_struct(self.absolute(text).into_deserializer())
            }
            (PATH_OR_NEWTYPE, Some(_)) => visitor.visit_some(self),
            (PATH_OR_NEWTYPE, None) if self.node.get("path").is_some() && self.node.get("kind").is_none() => {
                visitor.visit_some(self)
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    /// A lone value counts as a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            _ if self.node.is_null() => visitor.visit_seq(SeqDeserializer::new(std::iter::empty::<()>())),
            Value::List(items) => visitor.visit_seq(Items::new(items.iter().map(|item| self.child(item)).collect())),
            _ => visitor.visit_seq(Items::new(vec![self])),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !matches!(self.node.value, Value::Map(_)) && !self.node.is_null() {
            return Err(self.mismatch("a map of `field: value`"));
        }
        self.visit_entries(self.untaken_entries().collect(), visitor)
    }

    fn deserialize_struct<V>(self, name: &str, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        let is_short = name == SHORT_STRUCT && !matches!(self.node.value, Value::Map(_)) && !self.node.is_null();
        match ([KIND_FIELD, REST_FIELD].into_iter().find(|implied| fields.contains(implied)), fields.first()) {
            (Some(implied), _) => self.visit_shared(implied, fields, visitor),
            (_, Some(first)) if is_short => visitor.visit_map(Entries::new(Vec::new()).with_implied(first, self)),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V>(self, _: &str, variants: &'static [&'static str], visitor: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        visitor.visit_enum(self.variant(variants)?)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }
}
