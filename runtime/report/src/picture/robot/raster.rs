//! Fills triangles into a grid of samples, where the nearest one wins.

use glam::{Vec2, Vec3, Vec4, Vec4Swizzles};

use super::colors::Material;

#[derive(Clone, Copy)]
pub struct Sample {
    /// Larger is nearer.
    pub nearness: f32,
    /// From 0 to 255.
    pub light: u8,
    pub material: Material,
    /// Whether it is of an obstacle with the robot behind it.
    pub hides_robot: bool,
}

pub struct Raster {
    pub width: usize,
    pub samples: Vec<Sample>,
    /// For each row, the columns outside which nothing has been drawn.
    pub drawn: Vec<(usize, usize)>,
    /// Grows by one for each sample that is tested, and by more for each triangle.
    pub work: u64,
}

impl Sample {
    pub fn floor(nearness: f32) -> Sample {
        Sample { nearness, light: 0, material: Material::Floor, hides_robot: false }
    }
}

impl Raster {
    pub fn new(width: usize, height: usize) -> Raster {
        let samples = vec![Sample::floor(f32::MIN); width * height];
        Raster { width, samples, drawn: vec![(width, 0); height], work: 0 }
    }

    pub fn clear(&mut self) {
        for (row, drawn) in self.samples.chunks_mut(self.width).zip(&mut self.drawn) {
            let (from, to) = std::mem::replace(drawn, (self.width, 0));
            row[from.min(to)..to].fill(Sample::floor(f32::MIN));
        }
    }

    /// Each corner is a column, a row, a nearness and a light. With rows that count downwards, a
    /// face that is seen from outside goes anticlockwise, and any other is left out. So is whatever
    /// lies beyond `floor`, which gives a nearness for each row.
    pub fn fill(&mut self, corners: [Vec4; 3], material: Material, floor: impl Fn(usize) -> f32) {
        const TRIANGLE_WORK: u64 = 16;
        self.work += TRIANGLE_WORK;
        let (one, other) = (corners[1] - corners[0], corners[2] - corners[0]);
        let area = one.xy().perp_dot(other.xy());
        if !(f32::MIN..0.0).contains(&area) {
            return;
        }
        let per_column: Vec2 = (one.zw() * other.y - other.zw() * one.y) / area;
        let per_row: Vec2 = (other.zw() * one.x - one.zw() * other.x) / area;
        let mut sorted = corners;
        sorted.sort_unstable_by(|a, b| a.y.total_cmp(&b.y));
        let [top, middle, bottom] = sorted;
        // A sample's centre is at half a step, and two triangles with one edge leave no gap.
        let first = |edge: f32, most: usize| ((edge + 0.5) as usize).min(most);
        for row in first(top.y, self.drawn.len())..first(bottom.y, self.drawn.len()) {
            let y = row as f32 + 0.5;
            let cross = |a: Vec4, b: Vec4| a.x + (b.x - a.x) * (y - a.y) / (b.y - a.y);
            let long = cross(top, bottom);
            let short = if y <= middle.y { cross(top, middle) } else { cross(middle, bottom) };
            let [from, to] = [long.min(short), long.max(short)].map(|x| first(x, self.width));
            self.work += 1 + to.saturating_sub(from) as u64;
            if from >= to {
                continue;
            }
            self.drawn[row] = (self.drawn[row].0.min(from), self.drawn[row].1.max(to));
            let floor = floor(row);
            let mut value =
                top.zw() + per_row * (y - top.y) + per_column * (from as f32 + 0.5 - top.x);
            for sample in &mut self.samples[row * self.width..][from..to] {
                let Vec2 { x: nearness, y: light } = value;
                if nearness > sample.nearness && nearness > floor {
                    let was_robot =
                        !matches!(sample.material, Material::Floor | Material::Obstacle);
                    let hides_robot =
                        matches!(material, Material::Obstacle) && (was_robot || sample.hides_robot);
                    *sample = Sample { nearness, light: light as u8, material, hides_robot };
                }
                value += per_column;
            }
        }
    }
}

/// What is left of a triangle at a depth of `near` or more, as a fan. A corner is a point in the
/// camera's frame, and a light.
pub fn clipped(corners: [Vec4; 3], near: f32) -> Vec<Vec4> {
    let mut kept = Vec::new();
    for (from, to) in corners.into_iter().zip([corners[1], corners[2], corners[0]]) {
        kept.extend((from.z >= near).then_some(from));
        if (from.z >= near) != (to.z >= near) {
            kept.push(from.lerp(to, (near - from.z) / (to.z - from.z)).with_z(near));
        }
    }
    kept
}

/// The robot as the sun sees it.
pub struct Shadow {
    pub raster: Raster,
    /// Towards the sun.
    sun: Vec3,
    origin: Vec3,
    samples_per_metre: f32,
}

impl Shadow {
    const SIDE: usize = 256;

    pub fn new(sun: Vec3) -> Shadow {
        let raster = Raster::new(Shadow::SIDE, Shadow::SIDE);
        Shadow { raster, sun, origin: Vec3::ZERO, samples_per_metre: 1.0 }
    }

    /// Empties it, to take what lies within `radius` of `centre`.
    pub fn begin(&mut self, centre: Vec3, radius: f32) {
        self.raster.clear();
        (self.origin, self.samples_per_metre) = (centre, Shadow::SIDE as f32 / (2.0 * radius));
    }

    /// A column, a row, and the height, which grows towards the sun.
    pub fn place(&self, point: Vec3) -> Vec3 {
        let offset = point - self.origin;
        let level = (offset - self.sun * (offset.z / self.sun.z)) * self.samples_per_metre;
        let middle = Shadow::SIDE as f32 / 2.0;
        Vec3::new(middle + level.x, middle - level.y, point.z)
    }

    /// From 0 in the sun to 1 in full shadow.
    pub fn at(&self, point: Vec3) -> f32 {
        let place = self.place(point) - Vec3::new(0.5, 0.5, 0.0);
        let inside = 0.0..Shadow::SIDE as f32 - 1.0;
        if !inside.contains(&place.x) || !inside.contains(&place.y) {
            return 0.0;
        }
        let (column, row) = (place.x as usize, place.y as usize);
        let (right, down) = (place.x - column as f32, place.y - row as f32);
        let along = |row: usize| {
            let pair = &self.raster.samples[row * Shadow::SIDE + column..][..2];
            let [left_dark, right_dark] = [0, 1].map(|at| f32::from(pair[at].nearness > place.z));
            left_dark + (right_dark - left_dark) * right
        };
        along(row) * (1.0 - down) + along(row + 1) * down
    }
}
