//! Makes text from a policy file, or a file's name, harmless in C.

use std::collections::HashSet;

/// The most characters of a text that go into a comment or a name.
const LONGEST: usize = 200;

/// The keywords of C and C++, and the lower-case macros of common compilers and headers.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch \
    char class co_await co_return co_yield compl complex concept const const_cast consteval \
    constexpr constinit continue decltype default delete do double dynamic_cast else enum errno \
    explicit export extern false far float for friend goto i386 if imaginary inline int interface \
    linux long math_errhandling mips mutable namespace near new noexcept noreturn not not_eq \
    nullptr operator or or_eq private protected public register reinterpret_cast requires \
    restrict return short signed sizeof small static static_assert static_cast stderr stdin \
    stdout struct sun switch template this thread_local throw true try typedef typeid typename \
    typeof typeof_unqual union unix unsigned using virtual void volatile while xor xor_eq";

/// One line of ASCII that cannot end a comment, form a trigraph or join the next line. It also has
/// no `$`, which stands for the prefix.
pub fn comment(text: &str) -> String {
    let escape = |c: char| match c {
        ' '..='~' if !"*?\\$".contains(c) => c.to_string(),
        _ => format!("<U+{:04X}>", u32::from(c)),
    };
    let rest = if text.chars().nth(LONGEST).is_some() { "..." } else { "" };
    text.chars().take(LONGEST).map(escape).collect::<String>() + rest
}

/// What every name in a header begins with. It may be a keyword, since it never stands alone.
pub fn prefix(name: &str) -> String {
    identifier(name, "policy")
}

/// A distinct name for the member of each path. A path that can be a name as it is keeps it.
pub fn members(paths: &[&str]) -> Vec<String> {
    let mut taken: HashSet<_> = paths.iter().map(|&path| path.to_owned()).collect();
    let mut seen = HashSet::new();
    let name = |&path: &&str| {
        let own = member(path);
        if own == path && seen.insert(own.clone()) {
            return own;
        }
        let numbered = (2u64..).map(|n| format!("{}_{n}", own.trim_end_matches('_')));
        let mut candidates = std::iter::once(own.clone()).chain(numbered);
        candidates.find(|name| taken.insert(name.clone())).expect("numbers never run out")
    };
    paths.iter().map(name).collect()
}

/// It is in lower case, since any name in capitals may be some header's macro.
fn member(path: &str) -> String {
    let name = identifier(&path.to_ascii_lowercase(), "field");
    let is_reserved = name.ends_with("_t") || RESERVED.split(' ').any(|word| word == name);
    if is_reserved { name + "_" } else { name }
}

/// The runs of ASCII letters and digits, joined by `_`, and after `lead` unless a letter is first.
fn identifier(text: &str, lead: &str) -> String {
    let text: String = text.chars().take(LONGEST).collect();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if !words.first().is_some_and(|word| word.starts_with(char::is_alphabetic)) {
        words.insert(0, lead);
    }
    words.join("_")
}
