//! Draws one step of a scene: first what is nearest at each sample, and then each pixel's colour.

use anyhow::{Result, ensure};
use glam::{Affine3A, Vec2, Vec3, Vec4};

use super::Replay;
use super::camera::HALF_HEIGHT;
use super::colors::{DARKEST, FLOOR, Material, Side, bytes};
use super::ground::{Arrows, dark_share, tile_size};
use super::raster::{Raster, Sample, Shadow, clipped};
use super::solids::{Placed, affine};

/// A pixel is the mean of so many samples each way.
const FINENESS: usize = 2;
/// The most that one frame may cost, in `Raster::work`. A robot takes about a hundredth of it.
const MOST_WORK: u64 = 50_000_000;
/// The same for all the frames of a GIF.
const MOST_WORK_IN_ALL: u64 = 200 * MOST_WORK;
/// The shares of the light that a dark tile and a shadow take away.
const TILE_DARKNESS: f32 = 0.09;
const SHADOW_DARKNESS: f32 = 0.3;

pub struct Painter<'a> {
    replay: &'a Replay<'a>,
    raster: Raster,
    shadow: Shadow,
    sun: Vec3,
    /// The samples to a unit of slope from the camera's axis.
    focal: f32,
    middle: Vec2,
    eye: Vec3,
    tile: f32,
    work_left: u64,
}

impl<'a> Painter<'a> {
    /// The size is in pixels, and neither is zero.
    pub fn new(replay: &'a Replay<'a>, width: usize, height: usize) -> Painter<'a> {
        let axes = replay.camera.axes;
        // It stands high, behind the viewer's left shoulder.
        let sun = (Vec3::Z - 0.45 * axes.x_axis - 0.3 * axes.z_axis.with_z(0.0)).normalize();
        let middle = Vec2::new(width as f32, height as f32) * FINENESS as f32 / 2.0;
        Painter {
            replay,
            raster: Raster::new(FINENESS * width, FINENESS * height),
            shadow: Shadow::new(sun),
            sun,
            focal: middle.y / HALF_HEIGHT,
            middle,
            eye: Vec3::ZERO,
            tile: tile_size(replay.camera.distance),
            work_left: MOST_WORK_IN_ALL,
        }
    }

    /// Fills `pixels`, row by row, with red, green, blue and an alpha.
    pub fn paint(&mut self, step: usize, pixels: &mut [[u8; 4]]) -> Result<()> {
        let Replay { scene, solids, camera, poses, fastest, .. } = self.replay;
        let posed = step.min(poses.len() - 1);
        let bodies: Vec<Affine3A> = poses[posed].iter().map(affine).collect();
        self.eye = camera.eye(posed);
        self.raster.clear();
        self.shadow.begin(bodies[0].translation.into(), solids.size);
        (self.raster.work, self.shadow.raster.work) = (0, 0);
        let mut placed = solids.placed(&bodies, self.replay.has_fallen(step));
        // The robot comes first, so that an obstacle can tell that it hides it.
        placed.sort_by_key(|it| it.material == Material::Obstacle);
        for solid in &placed {
            self.add(solid);
            ensure!(
                self.raster.work + self.shadow.raster.work <= self.work_left.min(MOST_WORK),
                "too many of its shapes lie over each other; simplify the robot's MJCF"
            );
        }
        self.work_left -= self.raster.work + self.shadow.raster.work;
        let arrows = Arrows::new(&bodies[0], scene.commands[step], *fastest, camera.ring);
        let width = self.raster.width / FINENESS;
        for (row, pixels) in
            pixels.chunks_mut(width).take(self.raster.drawn.len() / FINENESS).enumerate()
        {
            self.paint_row(row, pixels, &arrows);
        }
        Ok(())
    }

    /// From the eye through a place among the samples, with a depth of 1.
    fn ray(&self, column: f32, row: f32) -> Vec3 {
        let slope = (Vec2::new(column, row) - self.middle) / self.focal;
        self.replay.camera.axes * Vec3::new(slope.x, -slope.y, 1.0)
    }

    fn add(&mut self, &Placed { mesh, pose, material }: &Placed<'_>) {
        let axes = self.replay.camera.axes;
        let near = 0.05 * self.replay.camera.distance;
        let world = || mesh.points.iter().map(|&point| pose.transform_point3(point));
        if material != Material::Obstacle {
            let places: Vec<Vec4> = world().map(|it| self.shadow.place(it).extend(0.0)).collect();
            for face in &mesh.faces {
                self.shadow.raster.fill(face.corners.map(|at| places[at]), material, |_| f32::MIN);
            }
        }
        let to_camera = axes.transpose();
        let seen: Vec<Vec3> = world().map(|point| to_camera * (point - self.eye)).collect();
        let (middle, focal) = (self.middle, self.focal);
        let edge = middle / focal;
        let is_beyond = |side: Vec3| seen.iter().all(|point| point.dot(side) > 0.0);
        let sides =
            [(1.0, 0.0, edge.x), (-1.0, 0.0, edge.x), (0.0, 1.0, edge.y), (0.0, -1.0, edge.y)];
        if sides.into_iter().any(|(x, y, slope)| is_beyond(Vec3::new(x, y, -slope))) {
            return;
        }
        let project = |it: Vec4| {
            let place = middle + Vec2::new(it.x, -it.y) * (focal / it.z);
            Vec4::new(place.x, place.y, it.z.recip(), it.w)
        };
        // The camera never rolls, so the floor is equally far all along a row.
        let at_top = -self.ray(0.0, 0.5).z / self.eye.z;
        let per_row = axes.y_axis.z / (focal * self.eye.z);
        let floor = |row: usize| at_top + per_row * row as f32;
        let sun = self.sun;
        let light = |normal: Vec3| {
            let normal = pose.transform_vector3(normal).normalize_or_zero();
            255.0
                * (0.12
                    + 0.62 * normal.dot(sun).max(0.0)
                    + 0.4 * (-normal.dot(axes.z_axis)).max(0.0))
                .min(1.0)
        };
        for face in &mesh.faces {
            let [a, b, c] = face.corners.map(|at| seen[at]);
            // The camera's frame is left-handed, so this is a face that looks away.
            if (b - a).cross(c - a).dot(a) <= 0.0 {
                continue;
            }
            let corners = [0, 1, 2].map(|at| [a, b, c][at].extend(light(face.normals[at])));
            if corners.iter().all(|corner| corner.z >= near) {
                self.raster.fill(corners.map(project), material, floor);
            } else if let [first, rest @ ..] = &clipped(corners, near)[..] {
                for pair in rest.windows(2) {
                    self.raster.fill([*first, pair[0], pair[1]].map(project), material, floor);
                }
            }
        }
    }

    fn paint_row(&self, row: usize, pixels: &mut [[u8; 4]], arrows: &Arrows) {
        let fineness = FINENESS as f32;
        let y = (row as f32 + 0.5) * fineness;
        let on_floor = |column: f32, row: f32| {
            let ray = self.ray(column, row);
            self.eye - ray * (self.eye.z / ray.z)
        };
        let start = on_floor(0.5 * fineness, y);
        let across = on_floor(1.5 * fineness, y) - start;
        let down = on_floor(self.middle.x, y + fineness) - on_floor(self.middle.x, y);
        let patch = (across.abs() + down.abs()).truncate() * 0.5 / self.tile;
        let blur = (across.length() + down.length()) / 2.0;
        // Far tiles fade away, which gives depth and keeps the file small.
        let depth = self.eye.z / -self.ray(0.0, y).z / self.replay.camera.distance;
        let contrast = TILE_DARKNESS * (1.0 - (depth - 1.0) / 1.3).clamp(0.0, 1.0);
        let drawn = &self.raster.drawn[FINENESS * row..][..FINENESS];
        let (from, to) =
            drawn.iter().fold((usize::MAX, 0), |all, it| (all.0.min(it.0), all.1.max(it.1)));
        for (column, pixel) in pixels.iter_mut().enumerate() {
            let point = start + across * column as f32;
            let mut color = FLOOR * (1.0 - TILE_DARKNESS / 2.0);
            if contrast > 0.0 {
                color += FLOOR * contrast * (0.5 - dark_share(point.truncate() / self.tile, patch));
            }
            color = self.marked(point, blur, color, arrows);
            if (from / FINENESS..to.div_ceil(FINENESS)).contains(&column) {
                color = self.covered(column, row, color, arrows);
            }
            let [red, green, blue] = bytes(color);
            *pixel = [red, green, blue, u8::MAX];
        }
    }

    /// A colour of the ground, with the arrows and the robot's shadow on it.
    fn marked(&self, point: Vec3, blur: f32, color: Vec3, arrows: &Arrows) -> Vec3 {
        arrows.paint(point.truncate(), blur, color)
            * (1.0 - SHADOW_DARKNESS * self.shadow.at(point))
    }

    /// The mean colour of a pixel's samples.
    fn covered(&self, column: usize, row: usize, floor: Vec3, arrows: &Arrows) -> Vec3 {
        let mut sum = Vec3::ZERO;
        for at in 0..FINENESS * FINENESS {
            let (column, row) = (FINENESS * column + at % FINENESS, FINENESS * row + at / FINENESS);
            let Sample { nearness, light, material, hides_robot } =
                self.raster.samples[row * self.raster.width + column];
            let shade = DARKEST + (1.0 - DARKEST) * f32::from(light) / 255.0;
            sum += match material {
                Material::Floor => floor,
                // The robot shows through as a flat outline.
                _ if hides_robot => Material::StandIn(Side::Middle).color() * 0.8,
                Material::Obstacle => {
                    let point =
                        self.eye + self.ray(column as f32 + 0.5, row as f32 + 0.5) / nearness;
                    let blur = 2.0 / (nearness * self.focal);
                    // The offset keeps the side of an obstacle at a round number off a tile's edge.
                    let dark = dark_share(
                        point.truncate() / self.tile + 0.137,
                        Vec2::splat(blur / self.tile),
                    );
                    let color = material.color() * shade * (1.0 - TILE_DARKNESS * dark);
                    self.marked(point, blur, color, arrows)
                }
                _ => material.color() * shade,
            };
        }
        sum / (FINENESS * FINENESS) as f32
    }
}
