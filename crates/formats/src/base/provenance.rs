//! Where a value came from. A value that came from nowhere is an [`Unknown`].
//!
//! [`Unknown`]: super::unknown::Unknown

/// The most trusted comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    /// It was read from the node, or from a record of the node.
    Measured,
    /// The user stated it.
    Given,
    /// It is a default or a guess, and must be shown as one.
    Assumed,
}

/// A value that knows where it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sourced<T> {
    pub value: T,
    pub provenance: Provenance,
}

impl<T> Sourced<T> {
    pub fn measured(value: T) -> Self {
        Self {
            value,
            provenance: Provenance::Measured,
        }
    }

    pub fn given(value: T) -> Self {
        Self {
            value,
            provenance: Provenance::Given,
        }
    }

    pub fn assumed(value: T) -> Self {
        Self {
            value,
            provenance: Provenance::Assumed,
        }
    }

    pub fn is_assumed(&self) -> bool {
        self.provenance == Provenance::Assumed
    }

    /// The value, unless it is only assumed.
    pub fn fact(&self) -> Option<&T> {
        if self.is_assumed() {
            None
        } else {
            Some(&self.value)
        }
    }

    /// What is worked out from a value is as certain as that value.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Sourced<U> {
        Sourced {
            value: convert(self.value),
            provenance: self.provenance,
        }
    }
}
