//! What things are coloured, and the palette that holds all their shades.

use glam::Vec3;

use crate::picture::shapes::Ink;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Middle,
    Left,
    Right,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Material {
    Floor,
    Obstacle,
    /// A collision shape.
    Robot(Side),
    /// What is drawn in place of a missing one.
    StandIn(Side),
    /// The trunk, once the robot has fallen.
    Fallen,
}

pub const FLOOR: Vec3 = Vec3::new(236.0, 240.0, 246.0);
pub const SPEED_ARROW: Vec3 = Vec3::new(214.0, 64.0, 84.0);
pub const TURN_ARROW: Vec3 = Vec3::new(132.0, 88.0, 200.0);
/// The share of its colour that a face keeps when no light falls on it.
pub const DARKEST: f32 = 0.42;

impl Material {
    /// In full light, from 0 to 255.
    pub fn color(self) -> Vec3 {
        match self {
            Material::Floor => FLOOR,
            Material::Obstacle => Vec3::new(222.0, 204.0, 176.0),
            Material::Robot(Side::Middle) => Vec3::new(70.0, 138.0, 236.0),
            Material::Robot(Side::Left) => Vec3::new(255.0, 170.0, 40.0),
            Material::Robot(Side::Right) => Vec3::new(30.0, 186.0, 160.0),
            Material::StandIn(side) => Material::Robot(side).color().lerp(FLOOR, 0.42),
            Material::Fallen => Vec3::new(244.0, 72.0, 60.0),
        }
    }
}

pub fn bytes(color: Vec3) -> [u8; 3] {
    color.to_array().map(|channel| (channel + 0.5) as u8)
}

pub fn palette() -> Vec<[u8; 3]> {
    let ramp = |from: Vec3, to: Vec3, steps: u8| {
        (0..steps).map(move |at| from.lerp(to, f32::from(at) / f32::from(steps - 1)))
    };
    let [paper, text] = [Ink::Paper, Ink::Line].map(|ink| Vec3::from(ink.rgb().map(f32::from)));
    let mut colors = vec![paper];
    // Greys between the paper and the text would be warmer than the floor's, and tint it in bands.
    colors.extend(ramp(FLOOR, 0.55 * FLOOR, 16).chain(ramp(0.5 * FLOOR, text, 4)));
    for arrow in [SPEED_ARROW, TURN_ARROW] {
        colors
            .extend(ramp(arrow, 0.9 * FLOOR, 5).take(4).chain(ramp(arrow, 0.7 * arrow, 3).skip(1)));
    }
    let sides = [Side::Middle, Side::Left, Side::Right];
    let others = [Material::Obstacle, Material::Fallen];
    for material in
        [&sides.map(Material::Robot)[..], &sides.map(Material::StandIn), &others].concat()
    {
        let color = material.color();
        colors.extend(ramp(color, DARKEST * color, 18));
        // At an edge, the colour mixes with the floor's.
        for shade in [0.55, 0.75, 0.95] {
            colors.extend(ramp(shade * color, 0.92 * FLOOR, 5).skip(1).take(3));
        }
    }
    colors.into_iter().map(bytes).collect()
}
