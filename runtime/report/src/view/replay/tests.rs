use rldb_record::{
    Body, Diagnosis, DiagnosisCode, JointActions, Record, Replay, TermRange, Verification, fill,
};

use crate::chart::Chart;
use crate::document::Block;
use crate::render::{Format, csv};

/// Rows 0 to 99 and 5,000 to 5,099. Each joint is wrong in the one place that is given for it.
fn replay(faults: &[(&str, Option<usize>)]) -> Replay {
    let joint = |&(name, wrong): &(&str, Option<usize>)| {
        fill!(JointActions {
            name: name.to_owned(),
            mismatches: u64::from(wrong.is_some()),
            max_abs_diff: Some(if wrong.is_some() { 1.0 } else { 0.0 }),
            logged: (0..200).map(|at| Some(f32::from(Some(at) == wrong))).collect(),
            replayed: vec![Some(0.0); 200],
        })
    };
    fill!(Replay {
        passed: true,
        log: "logs/run.csv".to_owned(),
        rows: 6000,
        shown_rows: (0..100).chain(5000..5100).collect(),
        joints: faults.iter().map(joint).collect(),
    })
}

fn record(replay: Replay) -> Record {
    Record::new(Body::Replay(replay.into()))
}

fn report(replay: Replay, format: Format) -> String {
    format.render(&crate::view::document(None, &[record(replay)], &[]))
}

#[test]
fn a_report_opens_with_the_fault_and_gives_it_for_each_joint() {
    let mut replay = replay(&[("hip", Some(3)), ("<b>knee", Some(3))]);
    replay.add_fault(fill!(Diagnosis {
        code: DiagnosisCode::Order,
        summary: "Swapped.".to_owned(),
        joints: vec!["hip".to_owned(), "<b>knee".to_owned()],
        holds: vec!["<b>knee".to_owned(), "hip".to_owned()],
    }));
    let summary = "In degrees.".to_owned();
    replay.add_fault(fill!(Diagnosis { code: DiagnosisCode::Term, summary }));
    let text = report(replay.clone(), Format::Terminal);
    assert!(text.starts_with("The logged actions are in another order: hip, <b>knee\n"), "{text}");
    let parts = ["Swapped.", "- Also: In degrees.", "has the value of", "hip      <b>knee"];
    assert!(parts.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
    assert!(report(replay.clone(), Format::Markdown).contains(r"| hip       | \<b\>knee"));
    assert!(!report(replay.clone(), Format::Html).contains("<b>knee"));
    let table = csv::render(vec![record(replay)]).unwrap();
    assert!(table.contains(r#""logs/run.csv",6000,0,"order",,"hip | <b>knee""#), "{table}");
}

#[test]
fn a_term_in_another_order_is_not_said_to_have_the_right_values() {
    let mut replay = replay(&[("hip", None)]);
    replay.add_fault(fill!(Diagnosis {
        code: DiagnosisCode::Term,
        term: Some("gravity".to_owned()),
        joints: vec!["x".to_owned(), "y".to_owned()],
        holds: vec!["y".to_owned(), "x".to_owned()],
        scale: vec![1.0, -1.0],
    }));
    let page = report(replay, Format::Html);
    assert!(page.contains("the log has another") && !page.contains("the right value"));
}

#[test]
fn a_log_that_matches_is_doubted_where_a_term_is_far_outside() {
    let mut replay = replay(&[("hip", None)]);
    assert!(report(replay.clone(), Format::Terminal).starts_with("The log matches the policy\n"));
    let (term, element) = ("base_ang_vel".to_owned(), "z".to_owned());
    replay.terms.push(fill!(TermRange { term, element, far_outside: true }));
    let text = report(replay.clone(), Format::Terminal);
    assert!(text.contains("but not the simulation") && text.contains(": base_ang_vel (z)."));
    replay.passed = false;
    assert!(report(replay, Format::Terminal).starts_with("The log does not pass\n"));
}

#[test]
fn each_small_chart_shows_rows_in_which_its_joint_differs() {
    let mut replay = replay(&[("sound", None), ("early", Some(30)), ("later", Some(195))]);
    replay.add_fault(fill!(Diagnosis { first_row: Some(30) }));
    let document = crate::view::document(None, &[record(replay)], &[]);
    let multiples = document.blocks.iter().find_map(|block| match block {
        Block::Multiples(charts) => Some(charts),
        _ => None,
    });
    let rows = |chart: &Chart| {
        let points = &chart.series[0].points;
        format!("{} {} {}", chart.title, points[0].0, points[points.len() - 1].0)
    };
    let shown = Vec::from_iter(multiples.unwrap().iter().map(rows));
    assert_eq!(shown, ["early 20 59", "later 5060 5099", "sound 20 59"]);
}

#[test]
fn a_verification_shows_its_diagnosis_in_the_same_way_and_once() {
    let fault = fill!(Diagnosis {
        code: DiagnosisCode::Scale,
        joints: vec!["hip".to_owned()],
        scale: vec![0.25],
    });
    let failed =
        Record::new(Body::Verification(fill!(Verification { diagnosis: Some(fault) }).into()));
    let document = crate::view::document(None, &[failed.clone(), failed], &[]);
    let text = Format::Terminal.render(&document);
    assert!(
        text.starts_with("Verification failed. The logged actions are scaled or offset: hip\n")
    );
    assert_eq!(text.matches("hip     0.25").count(), 1, "{text}");
}
