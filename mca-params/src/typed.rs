//! Parameters as the fields of a struct.

use crate::{Bytes, Kind, Value};
use std::path::PathBuf;
use std::time::Duration;

/// A Rust type that a parameter can have.
pub trait Typed: Sized {
    /// The parameter's type, with the widest limits that `Self` can hold.
    fn kind() -> Kind;
    /// Converts a value of that type; the argument is `None` when the parameter is unset.
    fn from_value(value: Option<&Value>) -> Option<Self>;
}

macro_rules! typed {
    ($($type:ty: $kind:expr, $pattern:pat => $value:expr;)*) => {$(
        impl Typed for $type {
            fn kind() -> Kind {
                $kind
            }
            fn from_value(value: Option<&Value>) -> Option<Self> {
                if let $pattern = value? { Some($value) } else { None }
            }
        }
    )*};
}

typed! {
    i64: Kind::Integer { min: i64::MIN, max: i64::MAX }, Value::Integer(n) => *n;
    u32: Kind::Integer { min: 0, max: u32::MAX.into() }, Value::Integer(n) => (*n).try_into().ok()?;
    u16: Kind::Integer { min: 0, max: u16::MAX.into() }, Value::Integer(n) => (*n).try_into().ok()?;
    Bytes: Kind::Size { min: 0, max: 1 << 50 }, Value::Size(n) => *n;
    Duration: Kind::Duration { bare: Duration::from_secs(1) }, Value::Duration(d) => *d;
    bool: Kind::Boolean, Value::Boolean(b) => *b;
    String: Kind::String, Value::Text(text) => text.clone();
    PathBuf: Kind::Path, Value::Text(text) => text.into();
    Vec<String>: Kind::List { check: |_| Ok(()) }, Value::List(items) => items.clone();
    crate::ComponentList: Kind::Components { known: Vec::new() }, Value::Components(list) => list.clone();
}

impl<T: Typed> Typed for Option<T> {
    fn kind() -> Kind {
        T::kind()
    }
    fn from_value(value: Option<&Value>) -> Option<Self> {
        value.map_or(Some(None), |_| T::from_value(value).map(Some))
    }
}

/// Declares parameters as a struct with `declare` and `read` functions.
///
/// Each field is the parameter `OWNER_FIELD`. Its doc comment is the help, and its default is written as a
/// user would write it.
///
/// ```
/// use weftline_mca_params::{Bytes, Registry, params};
///
/// params! {
///     struct Params: "btl_demo" {
///         /// Largest message sent without waiting for its receive.
///         eager_limit: Bytes = "32k", in 1024..=1 << 20;
///     }
/// }
///
/// let mut registry = Registry::default();
/// Params::declare(&mut registry)?;
/// assert_eq!(Params::read(&registry)?.eager_limit, Bytes(32768));
/// # Ok::<(), weftline_mca_params::Error>(())
/// ```
#[macro_export]
macro_rules! params {
    ($(#[$meta:meta])* $vis:vis struct $name:ident: $owner:literal {
        $($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:literal $(, in $range:expr)?;)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $vis struct $name {
            $($(#[doc = $help])+ pub $field: $type,)*
        }

        impl $name {
            /// Declares these parameters.
            $vis fn declare(registry: &mut $crate::Registry) -> Result<(), $crate::Error> {
                $(registry.declare($crate::Declaration::new(
                    $owner,
                    concat!($owner, "_", stringify!($field)),
                    <$type as $crate::Typed>::kind()$(.within($range))?,
                    $default,
                    concat!($($help),+),
                ))?;)*
                Ok(())
            }

            /// Reads their values.
            $vis fn read(registry: &$crate::Registry) -> Result<Self, $crate::Error> {
                Ok(Self { $($field: registry.get(concat!($owner, "_", stringify!($field)))?,)* })
            }
        }
    };
}

/// Declares an enum that a parameter can have as its type. Each variant lists its spellings, canonical first.
#[macro_export]
macro_rules! choices {
    ($(#[$meta:meta])* $vis:vis enum $name:ident {
        $($(#[$doc:meta])* $variant:ident = $word:literal $(| $other:literal)*,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name {
            $($(#[$doc])* $variant,)+
        }

        impl $crate::Typed for $name {
            fn kind() -> $crate::Kind {
                $crate::Kind::Enumeration(&[$(&[$word $(, $other)*]),+])
            }
            fn from_value(value: Option<&$crate::Value>) -> Option<Self> {
                match value? {
                    $($crate::Value::Text(word) if word == $word => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}
