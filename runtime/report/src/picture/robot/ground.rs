//! What is painted on the floor and on obstacles: tiles, and the command as arrows.

use glam::{Affine3A, Vec2, Vec3};

use super::camera::{ARROW_REACH, heading};
use super::colors::{SPEED_ARROW, TURN_ARROW};

/// The longest that the arrow for turning gets, in radians around the ring.
const WIDEST_TURN: f32 = 1.6;

/// The side of a tile: 1, 2 or 5 times a power of ten, so that some ten lie across the picture.
pub fn tile_size(distance: f32) -> f32 {
    let wanted = 0.13 * distance;
    let power = 10f32.powf(wanted.log10().floor());
    [5.0, 2.0].into_iter().map(|it| it * power).find(|&it| it <= wanted).unwrap_or(power)
}

/// How much of a patch is dark tiles, from 0 to 1. Both its centre and its size are in tiles.
/// Averaging keeps far tiles from flickering.
pub fn dark_share(centre: Vec2, patch: Vec2) -> f32 {
    // This is the integral of a wave that is 1 and -1 in turn. A cast is faster than `floor`.
    let integral = |at: f32| {
        let half = 0.5 * at.abs();
        (2.0 * (half - half as i32 as f32 - 0.5)).abs()
    };
    let mean =
        |at: f32, width: f32| (integral(at + 0.5 * width) - integral(at - 0.5 * width)) / width;
    0.5 - 0.5 * mean(centre.x, patch.x) * mean(centre.y, patch.y)
}

/// A straight arrow for the velocity, and a bent one for the rate of turning.
pub struct Arrows {
    centre: Vec2,
    facing: Vec2,
    ring: f32,
    /// In the world's frame. At a length of 1, the arrow is as long as it gets.
    velocity: Vec2,
    /// From -1 to 1, and positive to the left.
    turn: f32,
}

impl Arrows {
    /// `fastest` is the episode's highest speed and its highest rate of turning.
    pub fn new(base: &Affine3A, [vx, vy, yaw]: [f32; 3], fastest: Vec2, ring: f32) -> Arrows {
        let facing = Vec2::from_angle(heading(base));
        let velocity = facing.rotate(Vec2::new(vx, vy) / fastest.x);
        Arrows {
            centre: base.translation.truncate(),
            facing,
            ring,
            velocity,
            turn: yaw / fastest.y,
        }
    }

    /// The colour of a patch of ground, `blur` metres wide, that would be `under` without them.
    pub fn paint(&self, point: Vec2, blur: f32, under: Vec3) -> Vec3 {
        let offset = (point - self.centre) / self.ring;
        if offset.length_squared() > ARROW_REACH * ARROW_REACH {
            return under;
        }
        let cover = |inside: f32| (0.5 + inside * self.ring / blur).clamp(0.0, 1.0);
        let mut color = under;
        let across = offset.length() - 1.0;
        if self.turn.abs() > 0.02 && across.abs() < 0.2 {
            let along = self.facing.angle_to(offset) * self.turn.signum();
            let inside = arrow(along, across, 0.25 + (WIDEST_TURN - 0.25) * self.turn.abs());
            color = color.lerp(TURN_ARROW, cover(inside));
        }
        let speed = self.velocity.length();
        if speed > 0.02 {
            let [along, across] =
                [self.velocity, self.velocity.perp()].map(|it| it.dot(offset) / speed);
            color = color.lerp(
                SPEED_ARROW,
                cover(arrow(along, across, 0.25 + (ARROW_REACH - 0.25) * speed)),
            );
        }
        color
    }
}

/// About how far a point lies inside an arrow that begins at the origin. It is negative outside.
fn arrow(along: f32, across: f32, length: f32) -> f32 {
    const HEAD: f32 = 0.3;
    let neck = length - HEAD;
    let shaft = (0.05 - across.abs()).min(along).min(neck + HEAD / 2.0 - along);
    let head = (0.9 * (0.5 * (length - along) - across.abs())).min(along - neck);
    shaft.max(head)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_is_in_the_frame_of_the_base() {
        // The robot faces +y, and is told to go to its left and to turn to its right.
        let base = Affine3A::from_rotation_z(std::f32::consts::FRAC_PI_2);
        let arrows = Arrows::new(&base, [0.0, 1.0, -1.0], Vec2::ONE, 1.0);
        let at = |x, y| arrows.paint(Vec2::new(x, y), 0.001, Vec3::ZERO);
        assert_eq!([at(-1.3, 0.0), at(0.7, 0.7)], [SPEED_ARROW, TURN_ARROW]);
        assert_eq!([at(1.3, 0.0), at(0.0, 1.3), at(-0.7, 0.7)], [Vec3::ZERO; 3]);
    }

    #[test]
    fn tiles_alternate_on_both_sides_of_the_origin_and_blur_to_grey() {
        let at = |x, patch| dark_share(Vec2::new(x, 0.5), Vec2::splat(patch));
        let shares = [at(-1.5, 0.25), at(-0.5, 0.25), at(0.5, 0.25), at(1.5, 0.25), at(0.3, 2.0)];
        assert_eq!(shares, [0.0, 1.0, 0.0, 1.0, 0.5]);
    }
}
