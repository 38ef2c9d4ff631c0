/// Says that `name` is no known `kind`, suggests the nearest of `known` and lists them all.
pub(crate) fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    // Longer text is no misspelling, and comparing it would be slow.
    let name: String = name.chars().take(64).collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match nearest.filter(|nearest| likeness(nearest) > 0.7) {
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None => ".".into(),
    };
    format!(
        "unknown {kind} `{}`{hint} The valid ones are: {}",
        name.escape_debug(),
        known.join(", ")
    )
}
