//! Picks joints by patterns, as Isaac Lab's `resolve_matching_names` does.

use anyhow::Result;

use crate::field::{Field, shown};
use crate::{Robot, pattern};

/// Some of a robot's joints, in Isaac Lab's order.
pub struct Joints<'a> {
    pub robot: &'a Robot,
    /// As the training's robot spelt them.
    pub names: Vec<String>,
}

impl<'a> Joints<'a> {
    /// Unitree's URDFs call a wheel's joint a foot's, so the file's own words decide between the two.
    pub fn new(robot: &'a Robot, joints: &[usize], groups: &[Field<'_>]) -> Joints<'a> {
        let patterns =
            groups.iter().filter_map(|it| it.get("joint_names_expr")).flat_map(Field::items);
        let words: String = patterns.filter_map(|it| it.node.as_text()).collect();
        let has_feet = words.contains("foot") && !words.contains("wheel");
        let name = |&joint: &usize| match &robot.joints[joint].name {
            name if has_feet => name.replace("wheel", "foot"),
            name => name.clone(),
        };
        Joints { robot, names: joints.iter().map(name).collect() }
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.names.len()).collect()
    }

    /// A pattern that fits nothing is an error there too. Here it means another robot's MJCF.
    fn fitting(&self, field: Field<'_>, pattern: &str, among: &[usize]) -> Result<Vec<usize>> {
        // Isaac Lab's H1 has `left_knee` where Unitree's has `left_knee_joint`.
        for ending in [None, Some(""), Some("_joint")] {
            let mut places = Vec::new();
            for (place, &joint) in among.iter().enumerate() {
                let own = &self.names[joint];
                let name =
                    ending.map_or(own.clone(), |it| own.trim_end_matches("_joint").to_owned() + it);
                let Some(fits) = pattern::matches(pattern, &name) else {
                    let pattern = shown(pattern);
                    return Err(field.error(&format_args!(
                        "has the pattern '{pattern}', which rldb cannot read; list the joints by name"
                    )));
                };
                places.extend(fits.then_some(place));
            }
            if !places.is_empty() {
                return Ok(places);
            }
        }
        Err(self.robot.lacks(field, pattern))
    }

    /// The joints that a list of patterns picks: in the robot's order, or else in the list's.
    pub fn picked(&self, listed: Field<'_>, keeps_order: bool) -> Result<Vec<usize>> {
        let (all, mut picked) = (self.all(), Vec::new());
        for item in listed.items() {
            for joint in self.fitting(item, item.text()?, &all)? {
                item.require(!picked.contains(&joint), "picks a joint twice; mend its patterns")?;
                picked.push(joint);
            }
        }
        Ok(if keeps_order {
            picked
        } else {
            all.into_iter().filter(|it| picked.contains(it)).collect()
        })
    }

    /// The value of each of `joints`, from one for all or from a mapping of patterns.
    pub fn values<'f>(
        &self,
        given: Option<Field<'f>>,
        joints: &[usize],
    ) -> Result<Vec<Option<Field<'f>>>> {
        let Some(given) = given.filter(|it| it.is_map()) else {
            return Ok(vec![given; joints.len()]);
        };
        let mut values = vec![None; joints.len()];
        for entry in given.entries() {
            for place in self.fitting(Field { key: given.key, ..entry }, entry.key, joints)? {
                let is_new = values[place].replace(entry).is_none();
                entry
                    .require(is_new, "picks a joint that has a value already; mend the patterns")?;
            }
        }
        Ok(values)
    }

    pub fn numbers(
        &self,
        given: Option<Field<'_>>,
        joints: &[usize],
        usual: f64,
    ) -> Result<Vec<f64>> {
        self.values(given, joints)?
            .into_iter()
            .map(|it| it.map_or(Ok(usual), Field::limit))
            .collect()
    }
}
