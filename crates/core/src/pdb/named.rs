//! Enums whose variants have fixed names in the API, in flags and in output.

/// A value that is none of the names allowed.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{found:?} is not one of {}", allowed.join(", "))]
pub struct UnknownName {
    pub(super) found: String,
    pub(super) allowed: &'static [&'static str],
}

/// Declares an enum with `NAMES`, `as_str`, `Display`, `FromStr` and `Serialize`. A name defaults to its variant's.
macro_rules! named {
    ($(#[$meta:meta])* pub enum $enum:ident { $($(#[$doc:meta])* $variant:ident $(= $name:literal)?,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum $enum { $($(#[$doc])* $variant,)+ }

        impl $enum {
            /// Every name, in the order of the variants.
            pub const NAMES: &[&str] = &[$(Self::$variant.as_str()),+];

            /// Its name, as users read and write it.
            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => [$($name,)? stringify!($variant)][0],)+ }
            }
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $enum {
            type Err = super::UnknownName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let found = [$(Self::$variant),+].into_iter().find(|variant| variant.as_str() == text);
                found.ok_or_else(|| super::UnknownName { found: text.to_owned(), allowed: Self::NAMES })
            }
        }

        impl serde::Serialize for $enum {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }
    };
}
pub(super) use named;
