//! The shapes by which a robot is drawn.

use std::f64::consts::PI;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::mujoco::{Model, Simulation};

/// By their values in `mjtGeom`. A plane and a height field are not drawn.
const FORMS: [&str; 8] = ["", "", "sphere", "capsule", "ellipsoid", "cylinder", "box", "hull"];
const HULL_POINTS: usize = 96;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    /// The model's bodies that move, the base first.
    pub bodies: Vec<usize>,
    pub shapes: Vec<Shape>,
    /// For each body with mass: the solid ellipsoid that has its inertia.
    pub masses: Vec<Shape>,
    /// A parent and its child, as places in `bodies`.
    pub links: Vec<[usize; 2]>,
}

/// As in a record's scene.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub form: String,
    /// A place in [`Figure::bodies`], unless it is fixed in the world.
    pub body: Option<usize>,
    pub pose: [f64; 7],
    pub size: [f64; 3],
    pub points: Vec<[f64; 3]>,
}

/// A body is drawn by its collision shapes. Many models let only the feet collide, so a body with
/// none is drawn by its other shapes, and one with no shape at all by its mass and its links.
pub fn figure(model: &Model, base: usize) -> Result<Figure> {
    let (owners, kinds) = (model.integers(c"geom_bodyid")?, model.integers(c"geom_type")?);
    let (welds, parents) = (model.integers(c"body_weldid")?, model.integers(c"body_parentid")?);
    let (places, turns) = (model.reals(c"geom_pos")?, model.reals(c"geom_quat")?);
    let (sizes, masses) = (model.reals(c"geom_size")?, model.reals(c"body_mass")?);
    let (centres, axes) = (model.reals(c"body_ipos")?, model.reals(c"body_iquat")?);
    let inertias = model.reals(c"body_inertia")?;
    let collides = model.colliding_geoms()?;
    let form = |geom: usize| FORMS.get(kinds[geom] as usize).copied().unwrap_or_default();

    let mut simulation = Simulation::new(model)?;
    for field in [c"geom_xpos", c"geom_xmat", c"xpos", c"xquat"] {
        simulation.output(field)?;
    }
    simulation.place_bodies()?;
    let mut figure = Figure { bodies: vec![base], ..Figure::default() };
    for (body, &weld) in welds.iter().enumerate() {
        let is_fixed = weld == 0;
        let mut geoms: Vec<usize> = (0..owners.len()).collect();
        geoms.retain(|&geom| owners[geom] as usize == body && !form(geom).is_empty());
        if is_fixed || geoms.iter().any(|&geom| collides[geom]) {
            geoms.retain(|&geom| collides[geom]);
        }
        let mut shapes = Vec::new();
        for geom in geoms {
            let (mut place, mut turn) = (row(&places, geom), row(&turns, geom));
            if is_fixed {
                place = row(simulation.output(c"geom_xpos")?, geom);
                turn = product(row(simulation.output(c"xquat")?, body), turn);
            }
            let points = if form(geom) == "hull" {
                surface(&mut simulation, model, geom)?
            } else {
                Vec::new()
            };
            let (form, size) = (form(geom).to_owned(), row(&sizes, geom));
            shapes.push(Shape { form, body: None, pose: pose(place, turn), size, points });
        }
        // Too few rays meet a mesh that is a thin shell or a ring.
        shapes.retain(|shape| shape.form != "hull" || shape.points.len() >= 4);
        if !is_fixed && body != base {
            figure.bodies.push(body);
        }
        let [parent, place] = [parents[body] as usize, body]
            .map(|wanted| figure.bodies.iter().position(|&drawn| drawn == wanted));
        figure.links.extend(parent.zip(place).map(<[usize; 2]>::from));
        if !is_fixed && masses[body] > 0.0 {
            let pose = pose(row(&centres, body), row(&axes, body));
            let (form, size) = ("ellipsoid".to_owned(), radii(row(&inertias, body), masses[body]));
            figure.masses.push(Shape { form, body: place, pose, size, points: Vec::new() });
        }
        figure.shapes.extend(shapes.into_iter().map(|shape| Shape { body: place, ..shape }));
    }
    Ok(figure)
}

pub fn row<const WIDTH: usize>(rows: &[f64], index: usize) -> [f64; WIDTH] {
    std::array::from_fn(|at| rows[index * WIDTH + at])
}

fn pose([x, y, z]: [f64; 3], [w, i, j, k]: [f64; 4]) -> [f64; 7] {
    [x, y, z, w, i, j, k]
}

/// Of two quaternions: the second turn, within the first one's frame.
fn product([a, b, c, d]: [f64; 4], [w, x, y, z]: [f64; 4]) -> [f64; 4] {
    [
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    ]
}

/// Of the solid ellipsoid with these moments of inertia, each of which is m (b² + c²) / 5.
fn radii(inertia: [f64; 3], mass: f64) -> [f64; 3] {
    let sum: f64 = inertia.iter().sum();
    inertia.map(|moment| (2.5 * (sum - 2.0 * moment) / mass).max(0.0).sqrt())
}

/// MuJoCo gives no mesh's vertices by name, so rays are cast at it from all around its box. The
/// points that they meet are in the geom's frame.
fn surface(simulation: &mut Simulation, model: &Model, geom: usize) -> Result<Vec<[f64; 3]>> {
    let origin: [f64; 3] = row(simulation.output(c"geom_xpos")?, geom);
    let matrix: [f64; 9] = row(simulation.output(c"geom_xmat")?, geom);
    let [x, y, z, half_sides @ ..]: [f64; 6] = row(&model.reals(c"geom_aabb")?, geom);
    let turned = |vector: [f64; 3]| -> [f64; 3] {
        std::array::from_fn(|at| (0..3).map(|axis| matrix[3 * at + axis] * vector[axis]).sum())
    };
    let along = |start: [f64; 3], direction: [f64; 3], distance: f64| -> [f64; 3] {
        std::array::from_fn(|at| start[at] + distance * direction[at])
    };
    // A Fibonacci lattice spreads the directions evenly over the sphere.
    let ray = |index: usize| {
        let up = 1.0 - (2 * index + 1) as f64 / HULL_POINTS as f64;
        let (sin, cos) = (index as f64 * PI * (3.0 - 5.0_f64.sqrt())).sin_cos();
        let across = (1.0 - up * up).sqrt();
        let outwards =
            [across * cos * half_sides[0], across * sin * half_sides[1], up * half_sides[2]];
        [along([x, y, z], outwards, 2.0), outwards.map(|value| -value)]
    };
    let rays: Vec<[[f64; 3]; 2]> = (0..HULL_POINTS).map(ray).collect();
    let in_world = |&[start, direction]: &[[f64; 3]; 2]| {
        [along(origin, turned(start), 1.0), turned(direction)]
    };
    let distances = simulation.cast_rays(geom, &rays.iter().map(in_world).collect::<Vec<_>>())?;
    let met = rays.iter().zip(distances).filter(|(_, distance)| *distance >= 0.0);
    Ok(met.map(|(&[start, direction], distance)| along(start, direction, distance)).collect())
}
