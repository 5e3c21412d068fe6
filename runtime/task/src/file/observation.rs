//! The `observation` of a task file: one input, or a list of named ones.

use anyhow::Result;

use super::fields::{ANY, Field, Fields, NOT_NEGATIVE, quoted};
use super::some_joints;
use crate::{Action, History, Input, Named, Quantity, Term};

const MAX_INPUTS: usize = 32;
const MAX_TERMS: usize = 256;
const MAX_PHASES: usize = 256;
const MAX_HISTORY: u32 = 1000;
/// Of all inputs together.
const MAX_VALUES: usize = 100_000;

const TERMS: &[&str] = &[
    "base_lin_vel",
    "base_ang_vel",
    "gravity",
    "command",
    "joint_pos",
    "joint_vel",
    "last_action",
    "clock",
];

pub fn inputs(observation: Field<'_>, joints: &[Named], action: &Action) -> Result<Vec<Input>> {
    let listed =
        if observation.is_list() { observation.items(MAX_INPUTS)? } else { vec![observation] };
    let mut inputs: Vec<Input> = Vec::new();
    for field in &listed {
        let input = input(*field, listed.len() > 1, joints, action)?;
        if let Some(name) =
            input.name.as_ref().filter(|_| inputs.iter().any(|it| it.name == input.name))
        {
            return Err(field.error(format!("has the input {} twice; mend one", quoted(name))));
        }
        inputs.push(input);
        if inputs.iter().map(Input::width).sum::<usize>() > MAX_VALUES {
            return Err(field
                .error(format!("is over the limit of {MAX_VALUES} values; shorten its history")));
        }
    }
    Ok(inputs)
}

fn input(field: Field<'_>, needs_name: bool, joints: &[Named], action: &Action) -> Result<Input> {
    let fields = field.fields(&["input", "terms", "clip", "history"])?;
    let name = if needs_name { Some(fields.required("input")?) } else { fields.optional("input") };
    let (mut shared, mut is_by_step) = (History::NONE, false);
    if let Some(listed) = fields.optional("history") {
        let listed = listed.fields(&["length", "layout", "order", "fill"])?;
        shared = history(listed)?;
        is_by_step = listed.required("layout")?.choice(&["by_term", "by_step"])? == "by_step";
    }
    let read = |item: Field<'_>| match item.peek("history").filter(|_| is_by_step) {
        Some(own) => Err(own.error("of one term cannot go with the layout by_step; use by_term")),
        None => term(item, shared, joints, action),
    };
    Ok(Input {
        name: name.map(Field::name).transpose()?.map(|named| named.name),
        line: field.line(),
        terms: fields
            .required("terms")?
            .items(MAX_TERMS)?
            .into_iter()
            .map(read)
            .collect::<Result<_>>()?,
        is_by_step,
        clip: fields.clip("clip", (1, "input"))?[0],
    })
}

fn history(fields: Fields<'_>) -> Result<History> {
    let order = ["oldest_first", "newest_first"];
    Ok(History {
        length: fields.required("length")?.whole_number(MAX_HISTORY)? as usize,
        is_newest_first: fields.required("order")?.choice(&order)? == "newest_first",
        fills_with_first: fields.required("fill")?.choice(&["first", "zeros"])? == "first",
    })
}

fn term(field: Field<'_>, shared: History, joints: &[Named], action: &Action) -> Result<Term> {
    let name = field.peek("name").map(|name| name.choice(TERMS)).transpose()?;
    let own_keys: &[&str] = match name {
        Some("joint_pos" | "joint_vel") => &["joints"],
        Some("clock") => &["hz", "phases", "standing", "standing_below"],
        _ => &[],
    };
    let fields = field
        .called(name.unwrap_or("a term"))
        .fields(&[&["name", "scale", "clip", "history"], own_keys].concat())?;
    let quantity = match fields.required("name")?.choice(TERMS)? {
        "base_lin_vel" => Quantity::BaseLinVel,
        "base_ang_vel" => Quantity::BaseAngVel,
        "gravity" => Quantity::Gravity,
        "command" => Quantity::Command,
        "joint_pos" => Quantity::JointPos(some_joints(fields, joints)?),
        "joint_vel" => Quantity::JointVel(some_joints(fields, joints)?),
        "last_action" => Quantity::LastAction,
        _ => clock(fields)?,
    };
    let count = match &quantity {
        Quantity::JointPos(joints) | Quantity::JointVel(joints) => (joints.len(), "joint"),
        Quantity::LastAction => (action.joints.len(), "action"),
        Quantity::Clock { phases, .. } => (phases.len(), "phase"),
        _ => (3, "axis"),
    };
    let own_history = |own: Field<'_>| history(own.fields(&["length", "order", "fill"])?);
    Ok(Term {
        scale: fields
            .optional("scale")
            .map_or(Ok(vec![1.0; count.0]), |it| it.numbers(count, ANY))?,
        clip: fields.clip("clip", count)?,
        history: fields.optional("history").map_or(Ok(shared), own_history)?,
        quantity,
    })
}

fn clock(fields: Fields<'_>) -> Result<Quantity> {
    let phases = fields.required("phases")?;
    let count = (phases.items(MAX_PHASES)?.len(), "phase");
    Ok(Quantity::Clock {
        hz: fields.required("hz")?.number(ANY)?,
        phases: phases.numbers(count, ANY)?,
        standing: fields.optional("standing").map(|it| it.numbers(count, ANY)).transpose()?,
        standing_below: fields.number_or("standing_below", 0.01, NOT_NEGATIVE)?,
    })
}
