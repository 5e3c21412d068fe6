//! What there is to draw: the collision shapes, and a pale figure that fills the gaps between them.

use glam::{Affine3A, Quat, Vec3};
use rldb_record::{Scene, Shape};

use super::colors::{Material, Side};
use super::mesh::{Form, Mesh, bounds};

/// A body's mass is drawn unless its collision shapes have these shares of its volume and length.
const COVERED_VOLUME: f32 = 0.2;
const COVERED_LENGTH: f32 = 0.6;
/// Motors sit at the ends of a limb, so the ellipsoid with its inertia is larger than the limb.
const MASS_SCALE: f32 = 0.75;
/// A rod's radius, as a share of the robot's size.
const ROD_RADIUS: f32 = 0.011;

struct Solid {
    mesh: Mesh,
    /// `None` for one that is fixed in the world.
    body: Option<usize>,
    pose: Affine3A,
    /// In its body's frame.
    corners: [Vec3; 8],
    is_stand_in: bool,
}

/// A mesh where it is at one step.
pub struct Placed<'a> {
    pub mesh: &'a Mesh,
    pub pose: Affine3A,
    pub material: Material,
}

pub struct Solids {
    solids: Vec<Solid>,
    /// For each body. `None` if it is no part of the robot.
    sides: Vec<Option<Side>>,
    /// Each goes from one body's origin to a point in the frame of another, or of the same one.
    rods: Vec<(usize, usize, Vec3)>,
    rod: Mesh,
    joint: Mesh,
    /// The diagonal of the box around the robot at the first step.
    pub size: f32,
}

pub fn affine(&[x, y, z, w, i, j, k]: &[f32; 7]) -> Affine3A {
    Affine3A::from_rotation_translation(Quat::from_xyzw(i, j, k, w).normalize(), Vec3::new(x, y, z))
}

fn diagonal(points: impl Iterator<Item = Vec3>) -> f32 {
    let (low, high) = bounds(points);
    (high - low).max(Vec3::ZERO).length()
}

impl Solid {
    fn new(shape: &Shape, is_stand_in: bool) -> Solid {
        let size = Vec3::from(shape.size) * if is_stand_in { MASS_SCALE } else { 1.0 };
        let mesh = Mesh::new(Form::named(&shape.form).unwrap_or(Form::Hull), size, &shape.points);
        let pose = affine(&shape.pose);
        let corners = mesh.corners().map(|corner| pose.transform_point3(corner));
        Solid { mesh, body: shape.body, pose, corners, is_stand_in }
    }

    /// Whether the box around it holds a point of its body's frame.
    fn holds(&self, point: Vec3) -> bool {
        let (low, high) = bounds(self.corners.into_iter());
        point.clamp(low, high) == point
    }

    fn centre(&self) -> Vec3 {
        self.corners[0].midpoint(self.corners[7])
    }
}

impl Solids {
    pub fn new(scene: &Scene) -> Solids {
        let first: Vec<Affine3A> = scene.poses[0].iter().map(affine).collect();
        let mut sides = vec![scene.links.is_empty().then_some(Side::Middle); first.len()];
        sides[0] = Some(Side::Middle);
        let mut rods = Vec::new();
        for &[parent, child] in &scene.links {
            if sides[parent].is_some() {
                sides[child] = Some(Side::Middle);
                rods.push((parent, child, Vec3::ZERO));
            }
        }
        let mut solids: Vec<Solid> = scene.shapes.iter().map(|it| Solid::new(it, false)).collect();
        for mass in scene.masses.iter().map(|mass| Solid::new(mass, true)) {
            let Some(body) = mass.body.filter(|&body| sides[body].is_some()) else { continue };
            let own = || solids.iter().filter(|solid| solid.body == mass.body);
            let volume: f32 = own().map(|solid| solid.mesh.volume()).sum();
            if volume < COVERED_VOLUME * mass.mesh.volume()
                || diagonal(own().flat_map(|solid| solid.corners))
                    < COVERED_LENGTH * mass.corners[0].distance(mass.corners[7])
            {
                rods.extend(own().chain([&mass]).map(|solid| (body, body, solid.centre())));
                solids.push(mass);
            }
        }
        // A rod that runs through a collision shape would only stick out of it here and there.
        rods.retain(|&(from, to, point)| {
            let middle = (first[from].inverse() * first[to]).transform_point3(point) / 2.0;
            !solids.iter().any(|it| it.body == Some(from) && !it.is_stand_in && it.holds(middle))
        });
        let empty = || Mesh { points: Vec::new(), faces: Vec::new() };
        let mut all = Solids { solids, sides, rods, rod: empty(), joint: empty(), size: 0.0 };
        all.size = diagonal(all.outline(&first)).max(0.01);
        let radius = ROD_RADIUS * all.size;
        all.rod = Mesh::new(Form::Cylinder, Vec3::new(radius, 0.5, 0.0), &[]);
        all.joint = Mesh::new(Form::Sphere, Vec3::splat(1.3 * radius), &[]);
        all.tell_sides(&first);
        all
    }

    /// Left and right limbs get a colour each, so that the gait can be followed.
    fn tell_sides(&mut self, bodies: &[Affine3A]) {
        let to_base = bodies[0].inverse();
        for (side, body) in self.sides.iter_mut().zip(bodies) {
            let leftwards = to_base.transform_point3(body.translation.into()).y / self.size;
            *side = side.map(|_| match leftwards {
                0.02.. => Side::Left,
                ..-0.02 => Side::Right,
                _ => Side::Middle,
            });
        }
    }

    /// Points in the world whose hull holds the robot.
    pub fn outline(&self, bodies: &[Affine3A]) -> impl Iterator<Item = Vec3> {
        let of_solids = self.solids.iter().filter_map(|solid| {
            let body = solid.body.filter(|&body| self.sides[body].is_some())?;
            Some(solid.corners.map(|corner| bodies[body].transform_point3(corner)))
        });
        let own = bodies.iter().zip(&self.sides).filter(|(_, side)| side.is_some());
        own.map(|(body, _)| body.translation.into()).chain(of_solids.flatten())
    }

    pub fn placed(&self, bodies: &[Affine3A], has_fallen: bool) -> Vec<Placed<'_>> {
        let material = |body: Option<usize>, is_pale| match body.and_then(|at| self.sides[at]) {
            None => Material::Obstacle,
            Some(Side::Middle) if has_fallen => Material::Fallen,
            Some(side) if is_pale => Material::StandIn(side),
            Some(side) => Material::Robot(side),
        };
        let mut all = Vec::from_iter(self.solids.iter().map(|solid| Placed {
            mesh: &solid.mesh,
            pose: solid.body.map_or(solid.pose, |body| bodies[body] * solid.pose),
            material: material(solid.body, solid.is_stand_in),
        }));
        for &(from, to, point) in &self.rods {
            let start = Vec3::from(bodies[from].translation);
            let end = bodies[to].transform_point3(point);
            let Some(along) = (end - start).try_normalize() else { continue };
            let pose = Affine3A::from_scale_rotation_translation(
                Vec3::new(1.0, 1.0, start.distance(end)),
                Quat::from_rotation_arc(Vec3::Z, along),
                start.midpoint(end),
            );
            let material = material(Some(from), true);
            all.push(Placed { mesh: &self.rod, pose, material });
            if from != to {
                let pose = Affine3A::from_translation(end);
                all.push(Placed { mesh: &self.joint, pose, material });
            }
        }
        all
    }
}
