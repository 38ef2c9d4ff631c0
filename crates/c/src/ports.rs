//! The arguments that stand for an observation and an action.

use tolman_spaces::{Layout, Leaf, Plane, Space};

use crate::code::{Code, Span};
use crate::tables::Type;
use crate::text::{comment, members};

/// One array of an observation or an action.
pub struct Port<'a> {
    pub leaf: &'a Leaf,
    /// Its place among the layout's leaves.
    pub number: usize,
    pub element: Type,
    pub span: Span,
    /// Its name in the struct, if there is one.
    member: Option<String>,
}

/// An argument of `$_act`: a struct for a Dict or a Tuple, and otherwise an array.
pub struct Argument<'a> {
    name: &'static str,
    pub ports: Vec<Port<'a>>,
}

impl<'a> Argument<'a> {
    /// An observation, with only the leaves of some numbers.
    pub fn observation(layout: &'a Layout, is_kept: impl Fn(usize) -> bool) -> Self {
        let mut kept: Vec<_> = (0..layout.leaves().len()).filter(|&leaf| is_kept(leaf)).collect();
        // C has no empty structs.
        if kept.is_empty() {
            kept.push(0);
        }
        Self::new("observation", layout, &kept, Type::Byte)
    }

    pub fn action(layout: &'a Layout) -> Self {
        Self::new("action", layout, &Vec::from_iter(0..layout.leaves().len()), Type::Int32)
    }

    fn new(name: &'static str, layout: &'a Layout, kept: &[usize], for_bytes: Type) -> Self {
        let is_struct = matches!(layout.space(), Space::Dict(_) | Space::Tuple(_));
        let paths: Vec<_> = kept.iter().map(|&number| &*layout.leaves()[number].path).collect();
        let port = |(&number, member): (&usize, String)| {
            let leaf = &layout.leaves()[number];
            let element = match leaf.plane {
                Plane::Floats => Type::Float,
                Plane::Bytes => for_bytes,
                Plane::Ints if fits_32_bits(leaf) => Type::Int32,
                Plane::Ints => Type::Int64,
            };
            let array = match (is_struct, leaf.shape.is_empty()) {
                (false, _) => name.into(),
                (true, false) => format!("{name}->{member}"),
                (true, true) => format!("(&{name}->{member})"),
            };
            let span = Span::of(array, leaf.range.len());
            Port { leaf, number, element, span, member: is_struct.then_some(member) }
        };
        Self { name, ports: kept.iter().zip(members(&paths)).map(port).collect() }
    }

    /// The array, if it is no struct.
    fn array(&self) -> Option<&Port<'a>> {
        self.ports.first().filter(|port| port.member.is_none())
    }

    /// The struct's type, or a macro with the array's length.
    pub fn definition(&self) -> String {
        let name = self.name;
        if let Some(Port { span, .. }) = self.array() {
            return format!("#define $$_{}_SIZE {}\n", name.to_uppercase(), span.len);
        }
        let member = |Port { leaf, element, span, member, .. }: &Port<'_>| {
            let len = if leaf.shape.is_empty() { String::new() } else { format!("[{}]", span.len) };
            let about = comment(&format!("{}: {}", leaf.path, leaf.space));
            Some(format!("    {element} {}{len}; /* {about} */\n", member.as_ref()?))
        };
        let members: String = self.ports.iter().filter_map(member).collect();
        format!("typedef struct {{\n{members}}} $_{name};\n")
    }

    /// It as a function's parameter.
    pub fn parameter(&self) -> String {
        format!("{} *{}", self.pointee(), self.name)
    }

    /// It as a variable. A struct is an array of one, so that it reads like the parameter.
    pub fn variable(&self) -> String {
        let len = self.array().map_or(1, |port| port.span.len);
        format!("{} {}[{len}];", self.pointee(), self.name)
    }

    fn pointee(&self) -> String {
        self.array().map_or(format!("$_{}", self.name), |port| port.element.to_string())
    }
}

impl Port<'_> {
    /// Whether its elements are choices.
    pub fn has_choices(&self) -> bool {
        self.leaf.choices(0).is_some()
    }

    /// Tables of its elements' lower and upper bounds.
    pub fn bounds(&self, code: &mut Code, of: Type) -> [Span; 2] {
        let all = || (0..self.span.len).map(|index| self.leaf.bounds(index));
        [
            code.tables.add(of, all().map(|(low, _)| low)),
            code.tables.add(of, all().map(|(_, high)| high)),
        ]
    }

    /// A table of each element's first choice.
    pub fn first_choices(&self, code: &mut Code) -> Span {
        code.tables.add(self.element, (0..self.span.len).map(|index| self.leaf.bounds(index).0))
    }

    /// Runs a statement for each element `i`, whose choices begin at `at` among all of theirs. The
    /// statement is made from the number of those choices.
    pub fn for_each_choice(&self, code: &mut Code, statement: impl Fn(&str) -> String) {
        let len = self.span.len;
        let counts = (0..len).filter_map(|index| Some(self.leaf.choices(index)?.1));
        let count = code.tables.sizes(&Vec::from_iter(counts)).at("i");
        code.line(format!("for (int32_t i = 0, at = 0; i < {len}; at += {count}, i++)"));
        code.line(format!("    {}", statement(&count)));
    }
}

fn fits_32_bits(leaf: &Leaf) -> bool {
    let mut bounds = (0..leaf.range.len()).map(|index| leaf.bounds(index));
    bounds.all(|(low, high)| low >= i32::MIN.into() && high <= i32::MAX.into())
}
