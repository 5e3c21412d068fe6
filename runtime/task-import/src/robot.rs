//! What an MJCF says of a robot, and how each ecosystem's indices and names map to its joints.

use anyhow::Result;

use crate::field::{Field, shown};

#[derive(Debug, Clone, Default)]
pub struct Robot {
    /// The MJCF, for messages.
    pub file: String,
    /// In the MJCF's order, so a parent comes before its children. The free joint is not one.
    pub joints: Vec<Joint>,
    /// The joint that each actuator drives, in the actuators' order.
    pub actuated: Vec<usize>,
    pub has_floor: bool,
    /// Shapes beside the robot and the floor that the robot can run into.
    pub obstacles: usize,
    /// In the base's frame: the base's centre of mass, and the site of its IMU.
    pub base_centre: [f64; 3],
    pub imu: Option<[f64; 3]>,
}

#[derive(Debug, Clone)]
pub struct Joint {
    pub name: String,
    /// The next joint on the way to the base.
    pub parent: Option<usize>,
    /// The joint's own limit or its actuator's. It is infinite where neither has one.
    pub torque_limit: f64,
    pub armature: f64,
    pub damping: f64,
}

impl Robot {
    /// The order of the motors in the maker's SDK, with the words for where it was taken from.
    pub(crate) fn sdk_order(&self) -> (Vec<usize>, &'static str) {
        match self.actuated.is_empty() {
            true => ((0..self.joints.len()).collect(), "joints"),
            false => (self.actuated.clone(), "actuators"),
        }
    }

    /// The joints that a list of the SDK's motor numbers means.
    ///
    /// A smaller model of a robot keeps the larger one's numbers, as the G1 of 23 joints does. Its
    /// MJCF may lack the unused motors, and then only the order of the numbers counts.
    pub(crate) fn motors(&self, listed: Field<'_>, numbers: &[usize]) -> Result<Vec<usize>> {
        let (order, kind) = self.sdk_order();
        let rank = |number: usize| numbers.iter().filter(|&&other| other < number).count();
        let place = |number| if numbers.len() == order.len() { rank(number) } else { number };
        let joints: Option<_> = numbers.iter().map(|&it| order.get(place(it)).copied()).collect();
        joints.ok_or_else(|| {
            listed.error(&format_args!(
                "names {} motors, numbered up to {}, but {} has {} {kind}; give the MJCF of the \
                 robot that the policy is for",
                numbers.len(),
                numbers.iter().max().unwrap_or(&0),
                self.file,
                order.len()
            ))
        })
    }

    /// The joint with this name, or else the only one that is spelt nearly so.
    pub(crate) fn find(&self, named: Field<'_>) -> Result<usize> {
        let name = named.text()?;
        if let Some(joint) = self.joints.iter().position(|joint| joint.name == name) {
            return Ok(joint);
        }
        let wanted = gist(name);
        let mut alike = (0..self.joints.len()).filter(|&at| gist(&self.joints[at].name) == wanted);
        match (alike.next(), alike.next()) {
            (Some(joint), None) => Ok(joint),
            _ => Err(self.lacks(named, name)),
        }
    }

    pub(crate) fn find_all(&self, listed: &[Field<'_>]) -> Result<Vec<usize>> {
        let mut joints = Vec::new();
        for &named in listed {
            let joint = self.find(named)?;
            if joints.contains(&joint) {
                let name = shown(&self.joints[joint].name);
                return Err(named.error(&format_args!("has '{name}' twice; mend one")));
            }
            joints.push(joint);
        }
        Ok(joints)
    }

    pub(crate) fn lacks(&self, field: Field<'_>, name: &str) -> anyhow::Error {
        let all: Vec<usize> = (0..self.joints.len()).collect();
        field.error(&format_args!(
            "has '{}', which fits no joint of {} ({}); give the MJCF of the robot that the policy \
             is for",
            shown(name),
            self.file,
            self.names(&all)
        ))
    }

    pub(crate) fn names(&self, joints: &[usize]) -> String {
        joints.iter().map(|&at| shown(&self.joints[at].name)).collect::<Vec<_>>().join(", ")
    }

    /// PhysX's order: all hips and then all thighs, with a link's children in the order of their
    /// names.
    pub(crate) fn breadth_first(&self) -> Vec<usize> {
        let mut order: Vec<usize> = Vec::new();
        let mut parent = None;
        for next in 0.. {
            let first_child = order.len();
            for (at, joint) in self.joints.iter().enumerate().filter(|it| it.1.parent == parent) {
                let siblings = order[first_child..].iter();
                let before = siblings.filter(|&&it| self.joints[it].name < joint.name).count();
                order.insert(first_child + before, at);
            }
            let Some(&joint) = order.get(next) else { break };
            parent = Some(joint);
        }
        order
    }

    /// Whether the list goes down its first limb, as MuJoCo's order does and PhysX's does not.
    pub(crate) fn is_depth_first(&self, joints: &[usize]) -> bool {
        matches!(joints, [first, second, ..] if self.joints[*second].parent == Some(*first))
    }
}

/// A name less what differs between a robot's URDF, its MJCF and a scene that it is attached to.
/// Unitree's URDFs call a wheel's joint a foot's.
fn gist(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    name.trim_end_matches("_joint").trim_end_matches("_controller").replace("wheel", "foot")
}
