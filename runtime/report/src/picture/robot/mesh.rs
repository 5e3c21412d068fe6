//! A shape as triangles. Every shape is convex, so each is the hull of some points on its surface.

use std::f32::consts::{FRAC_PI_2, TAU};

use glam::{DVec3, Vec3};

/// The corners around a round shape.
const SIDES: u8 = 16;
/// A hull keeps its furthest point in each of so many directions.
const DIRECTIONS: u16 = 160;
/// Two faces that meet at less than about 40° are shaded as one curved surface.
const SMOOTH_COSINE: f32 = 0.76;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Sphere,
    Capsule,
    Ellipsoid,
    Cylinder,
    Box,
    Hull,
}

impl Form {
    pub const NAMED: [(&str, Form); 6] = [
        ("sphere", Form::Sphere),
        ("capsule", Form::Capsule),
        ("ellipsoid", Form::Ellipsoid),
        ("cylinder", Form::Cylinder),
        ("box", Form::Box),
        ("hull", Form::Hull),
    ];

    pub fn named(name: &str) -> Option<Form> {
        Form::NAMED.into_iter().find(|(own, _)| *own == name).map(|(_, form)| form)
    }
}

pub struct Mesh {
    pub points: Vec<Vec3>,
    pub faces: Vec<Face>,
}

pub struct Face {
    /// Anticlockwise, seen from outside.
    pub corners: [usize; 3],
    pub normals: [Vec3; 3],
}

impl Mesh {
    /// `size` and `cloud` are a record's `size` and `points`.
    pub fn new(form: Form, size: Vec3, cloud: &[[f32; 3]]) -> Mesh {
        let (radius, half_length) = (size.x, size.y);
        let ends = |point: Vec3| [point + half_length * Vec3::Z, point - half_length * Vec3::Z];
        let points: Vec<Vec3> = match form {
            Form::Sphere => globe().map(|point| point * radius).collect(),
            Form::Ellipsoid => globe().map(|point| point * size).collect(),
            Form::Capsule => globe().flat_map(|point| ends(point * radius)).collect(),
            Form::Cylinder => ring(0.0).flat_map(|point| ends(point * radius)).collect(),
            Form::Box => corners(-size, size).to_vec(),
            Form::Hull => outermost(cloud),
        };
        let triangles = hull(&points);
        Mesh { faces: smoothed(&points, &triangles), points }
    }

    /// Those of the box around it.
    pub fn corners(&self) -> [Vec3; 8] {
        let (low, high) = bounds(self.points.iter().copied());
        corners(low, high)
    }

    pub fn volume(&self) -> f32 {
        let of_face = |face: &Face| {
            let [a, b, c] = face.corners.map(|at| self.points[at] - self.points[0]);
            a.dot(b.cross(c)) / 6.0
        };
        self.faces.iter().map(of_face).sum()
    }
}

pub fn bounds(points: impl Iterator<Item = Vec3>) -> (Vec3, Vec3) {
    points.fold((Vec3::MAX, Vec3::MIN), |(low, high), point| (low.min(point), high.max(point)))
}

fn corners(low: Vec3, high: Vec3) -> [Vec3; 8] {
    let pick = |at: usize, axis: usize| if at >> axis & 1 == 0 { low[axis] } else { high[axis] };
    std::array::from_fn(|at| Vec3::new(pick(at, 0), pick(at, 1), pick(at, 2)))
}

fn direction(longitude: f32, latitude: f32) -> Vec3 {
    (glam::Vec2::from_angle(longitude) * latitude.cos()).extend(latitude.sin())
}

fn ring(latitude: f32) -> impl Iterator<Item = Vec3> {
    (0..SIDES).map(move |at| direction(TAU * f32::from(at) / f32::from(SIDES), latitude))
}

fn globe() -> impl Iterator<Item = Vec3> {
    let rings = (-3..=3i8).flat_map(|at| ring(FRAC_PI_2 * f32::from(at) / 4.0));
    rings.chain([Vec3::Z, Vec3::NEG_Z])
}

/// A mesh may have thousands of points, and a picture needs few of them.
fn outermost(cloud: &[[f32; 3]]) -> Vec<Vec3> {
    const GOLDEN_ANGLE: f32 = 2.399_963;
    let points = || cloud.iter().copied().map(Vec3::from);
    // The directions are spread over the shape's own proportions, so that a thin one keeps its rim.
    let (low, high) = bounds(points());
    let extent = (high - low).max(Vec3::splat(1e-6));
    let mut kept = Vec::new();
    for at in (0..DIRECTIONS).map(f32::from) {
        let height = 2.0 * (at + 0.5) / f32::from(DIRECTIONS) - 1.0;
        let towards = direction(at * GOLDEN_ANGLE, height.asin()) / extent;
        let reaches = points().map(|point| (point.dot(towards), point));
        let furthest = reaches.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, point)| point);
        kept.extend(furthest.filter(|point| !kept.contains(point)));
    }
    kept
}

/// Adds one point at a time, in place of the faces that it can see.
fn hull(points: &[Vec3]) -> Vec<[usize; 3]> {
    let (low, high) = bounds(points.iter().copied());
    // Each point is moved by far less than a pixel, so that no four lie in one plane.
    let nudge = 1e-5 * f64::from((high - low).length());
    let moved = |(point, at): (&Vec3, u16)| {
        let noise = [12.9898, 78.233, 37.719].map(|rate| (rate * f64::from(at)).sin() * 43_758.5);
        point.as_dvec3() + nudge * DVec3::from(noise).fract()
    };
    let points: Vec<DVec3> = points.iter().zip(1..).map(moved).collect();
    let mut faces = if points.len() < 3 { Vec::new() } else { vec![[0, 1, 2], [2, 1, 0]] };
    for (new, &point) in points.iter().enumerate().skip(3) {
        let sees = |face: &mut [usize; 3]| {
            let [a, b, c] = face.map(|at| points[at]);
            (b - a).cross(c - a).dot(point - a) > 0.0
        };
        let edges = faces.extract_if(.., sees).flat_map(|[a, b, c]| [(a, b), (b, c), (c, a)]);
        let edges: Vec<_> = edges.collect();
        let horizon = edges.iter().filter(|&&(from, to)| !edges.contains(&(to, from)));
        faces.extend(horizon.map(|&(from, to)| [from, to, new]));
        // A hull has fewer faces than this, unless rounding has torn it.
        faces.truncate(2 * points.len());
    }
    faces
}

fn smoothed(points: &[Vec3], triangles: &[[usize; 3]]) -> Vec<Face> {
    let normal = |corners: &[usize; 3]| {
        let [a, b, c] = corners.map(|at| points[at]);
        (b - a).cross(c - a).normalize_or_zero()
    };
    // A face counts by its angle at the corner, so that it does not matter how a side was cut up.
    let mut around = vec![Vec::new(); points.len()];
    for triangle @ &[a, b, c] in triangles {
        for [at, next, last] in [[a, b, c], [b, c, a], [c, a, b]] {
            let [one, other] = [next, last].map(|to| (points[to] - points[at]).normalize_or_zero());
            around[at].push((normal(triangle), one.dot(other).clamp(-1.0, 1.0).acos()));
        }
    }
    let face = |&corners: &[usize; 3]| {
        let own = normal(&corners);
        let at_corner = |at: usize| {
            let alike = around[at].iter().filter(|(other, _)| other.dot(own) > SMOOTH_COSINE);
            alike.map(|&(other, angle)| other * angle).sum::<Vec3>().normalize_or(own)
        };
        Face { corners, normals: corners.map(at_corner) }
    };
    triangles.iter().map(face).collect()
}

#[cfg(test)]
mod tests {
    use std::f32::consts::PI;

    use super::*;

    #[test]
    fn each_form_is_closed_and_has_its_volume() {
        let size = Vec3::new(0.1, 0.2, 0.3);
        let ball = 4.0 / 3.0 * PI;
        // A box's corners, among points that lie inside it and on its faces.
        let grid = (0..125u8).map(|at| [at % 5, at / 5 % 5, at / 25].map(|it| f32::from(it) / 4.0));
        let cloud: Vec<[f32; 3]> = grid.collect();
        for (form, expected) in [
            (Form::Sphere, ball * 0.001),
            (Form::Ellipsoid, ball * 0.006),
            (Form::Cylinder, PI * 0.01 * 0.4),
            (Form::Capsule, PI * 0.01 * 0.4 + ball * 0.001),
            (Form::Box, 0.048),
            (Form::Hull, 1.0),
        ] {
            let mesh = Mesh::new(form, size, &cloud);
            assert!((0.93..1.001).contains(&(mesh.volume() / expected)), "{form:?}");
            let triangles = mesh.faces.iter().map(|face| face.corners);
            let edges = Vec::from_iter(triangles.flat_map(|[a, b, c]| [(a, b), (b, c), (c, a)]));
            assert!(edges.iter().all(|&(from, to)| edges.contains(&(to, from))), "{form:?}");
        }
    }

    #[test]
    fn a_box_keeps_its_edges_and_a_ball_is_smooth() {
        let cube = Mesh::new(Form::Box, Vec3::ONE, &[]);
        assert!(
            cube.faces.iter().flat_map(|it| it.normals).all(|it| it.abs().max_element() > 0.999)
        );
        let ball = Mesh::new(Form::Sphere, Vec3::ONE, &[]);
        for Face { corners, normals } in &ball.faces {
            assert!(corners.iter().zip(normals).all(|(&at, it)| ball.points[at].dot(*it) > 0.99));
        }
    }
}
