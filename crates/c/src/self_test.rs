//! The functions that repeat a recording.

use crate::code::{Code, Span};
use crate::ports::{Argument, Port};
use crate::recording::{Record, period};
use crate::tables::Type;

/// Writes `$_self_test` and `$_self_test_in`.
pub fn functions(
    code: &mut Code,
    records: &[Record],
    observation: &Argument<'_>,
    action: &Argument<'_>,
) -> String {
    for &Port { leaf, element, ref span, .. } in &observation.ports {
        let period = period(leaf);
        let values = records.iter().flat_map(|record| {
            (0..period).map(|index| record.observation.row(0).element(leaf, index))
        });
        let table = code.tables.add(element, values);
        code.fill(span, table.at(&format!("step * {period} + i % {period}")));
    }
    code.line("if ($_act(state, observation, action)) return (int)step + 1;");

    let width = records[0].outputs.len();
    let outputs = records.iter().flat_map(|record| &record.outputs).map(|&x| x.into());
    let expected = of_step(&code.tables.add(Type::Float, outputs), width);
    let tolerances = code.tables.add(Type::Float, records.iter().map(|own| own.tolerance.into()));
    let tolerance = tolerances.at("step");
    expect(code, width, &format!("fabsf($_outputs(state)[i] - {expected}) <= {tolerance}"));

    let mut first = 0;
    for Port { element, span, .. } in &action.ports {
        let ranges = || records.iter().flat_map(|record| &record.action[first..first + span.len]);
        let least = of_step(&code.tables.add(*element, ranges().map(|range| range.0)), span.len);
        let most = of_step(&code.tables.add(*element, ranges().map(|range| range.1)), span.len);
        let value = span.at("i");
        expect(code, span.len, &format!("{least} <= {value} && {value} <= {most}"));
        first += span.len;
    }

    let (steps, checks) = (records.len(), code.finish(2));
    let (observation, action) = (observation.variable(), action.variable());
    format!(
        "\
static inline int $_self_test_in($_state *state) {{
    {observation}
    {action}
    $_reset(state);
    for (int32_t step = 0; step < {steps}; step++) {{
{checks}    }}
    $_reset(state);
    return 0;
}}

static inline int $_self_test(void) {{
    $_state state;
    return $_self_test_in(&state);
}}
"
    )
}

/// The present step's element `i`, in a table with `width` for each step.
fn of_step(table: &Span, width: usize) -> String {
    table.at(&format!("step * {width} + i"))
}

fn expect(code: &mut Code, count: usize, condition: &str) {
    code.repeat(count, format_args!("if (!({condition})) return (int)step + 1;"));
}
