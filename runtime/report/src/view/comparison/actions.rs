//! How two policies' actions differ: over all, and in each dimension.

use rldb_record::ActionError;

use super::{DIMENSION_ROWS, charts};
use crate::document::{Document, TableOf};
use crate::units::{count, figure, share};

/// `condition` ends the sentence that introduces the tables.
pub fn add_action_errors(document: &mut Document, errors: &ActionError, condition: &str) {
    if errors.num_samples.is_none() && errors.action_mse.or(errors.action_agreement).is_none() {
        return;
    }
    document.paragraph(format!(
        "How the {} differ{}{}{condition}:",
        errors.errors_of.as_deref().unwrap_or("actions"),
        errors.num_samples.map_or(String::new(), |n| format!(" on {} observations", count(n))),
        errors.observations.as_ref().map_or(String::new(), |source| format!(" ({source})"))
    ));
    document.table(
        TableOf::new(std::slice::from_ref(errors))
            .number("same action", |all| all.action_agreement.map(share))
            .number("worst / deviation", |all| all.worst_dimension_error.map(figure))
            .number("MSE", |all| all.action_mse.map(figure))
            .number("MAE", |all| all.action_mae.map(figure))
            .number("largest", |all| all.action_max_error.map(figure))
            .number("cosine", |all| {
                all.action_cosine_similarity.map(|cosine| format!("{cosine:.6}"))
            })
            .number("MSE / variance", |all| all.action_relative_error.map(figure))
            .number("not finite", |all| all.non_finite_samples.filter(|&n| n > 0).map(count)),
    );
    add_dimensions(document, errors);
}

fn add_dimensions(document: &mut Document, errors: &ActionError) {
    let ranked_by =
        errors.per_dimension_error.as_ref().or(errors.per_dimension_range_error.as_ref());
    let Some(ranked_by) = ranked_by else { return };
    let kind = charts::dimension_kind(errors);
    if let Some(steps) = &errors.per_step_error {
        document.paragraph(format!(
            "By joint, over chunks of {} steps. The error against the deviation is the worst step's.",
            count(steps.len() as u64)
        ));
    }
    let mut shown: Vec<usize> = (0..ranked_by.len()).collect();
    if shown.len() > DIMENSION_ROWS {
        document.paragraph(format!("The worst {DIMENSION_ROWS} of {} {kind}s:", shown.len()));
        shown.sort_by(|&a, &b| ranked_by[b].total_cmp(&ranked_by[a]));
        shown.truncate(DIMENSION_ROWS);
    }
    let nth = |values: &Option<Vec<f64>>, at: &usize| values.as_ref()?.get(*at).copied();
    document.table(
        TableOf::new(&shown)
            .number(kind, |at| at.to_string())
            .text("joint", |at| errors.joint_names.as_ref()?.get(*at).cloned())
            .number(charts::DEVIATION_TITLE, |at| nth(&errors.per_dimension_error, at).map(figure))
            .number("largest", |at| nth(&errors.per_dimension_max_error, at).map(figure))
            .number("MSE", |at| nth(&errors.per_dimension_mse, at).map(figure))
            .number(charts::range_title(errors), |at| {
                nth(&errors.per_dimension_range_error, at).map(share)
            }),
    );
}
