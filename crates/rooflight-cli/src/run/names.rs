//! Help for a name that matches nothing.

/// How long a full list may be in a one-line error.
const LISTED_BYTES: usize = 120;
const SUGGESTED: usize = 3;

/// Lists `names` if they are few, and otherwise those most like `wanted`.
pub fn choices(mut names: Vec<&str>, wanted: Option<&str>) -> String {
    let quoted = |names: &[&str]| names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
    names.sort_unstable();
    if names.len() <= SUGGESTED || quoted(&names).len() <= LISTED_BYTES {
        return format!("there are {}", quoted(&names));
    }
    let Some(wanted) = wanted else {
        return format!("there are {}, such as {}", names.len(), quoted(&names[..SUGGESTED]));
    };
    names.sort_by_cached_key(|name| (!name.contains(wanted), strsim::osa_distance(name, wanted)));
    format!("the closest of {} are {}", names.len(), quoted(&names[..SUGGESTED]))
}
