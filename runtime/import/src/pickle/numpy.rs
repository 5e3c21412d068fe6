//! NumPy's arrays, scalars and types, as it pickles them, and JAX's arrays.

use rldb_tensor::{DataType, Tensor};

use super::Object;

impl Object<'_> {
    pub(super) fn scalar(self) -> Option<Tensor> {
        let is_scalar = self.maker()?.1 == "scalar" && self.argument(1)?.bytes()?.len() <= 8;
        is_scalar.then(|| self.array())?
    }

    pub fn array(self) -> Option<Tensor> {
        let (module, name) = self.maker()?;
        let (bytes, dtype, shape, is_fortran) = match (module.split('.').next()?, name) {
            ("numpy", "scalar") => (self.argument(1)?, self.argument(0)?, Vec::new(), false),
            ("numpy", "_frombuffer") => {
                let is_fortran = match self.argument(3)?.text()? {
                    "C" => false,
                    "F" => true,
                    _ => return None,
                };
                (self.argument(0)?, self.argument(1)?, self.argument(2)?.counts()?, is_fortran)
            }
            ("numpy", "_reconstruct")
            | ("jax", "_reconstruct_array" | "reconstruct_device_array") => {
                // JAX passes on the state of a NumPy array as its third argument.
                let whole = if name == "_reconstruct" { self.state() } else { self.argument(2) };
                let state = |index| whole?.element(index);
                (state(4)?, state(2)?, state(1)?.counts()?, state(3)?.number()? != 0.0)
            }
            _ => return None,
        };
        let (data_type, mut bytes) = (dtype.data_type()?, bytes.bytes()?.to_vec());
        if dtype.state()?.element(1)?.text()? == ">" {
            bytes.chunks_exact_mut(data_type.size_bytes()).for_each(<[u8]>::reverse);
        }
        Tensor::from_ordered_bytes(data_type, shape, bytes, is_fortran).ok()
    }

    pub fn data_type(self) -> Option<DataType> {
        let code = self
            .maker()
            .filter(|maker| *maker == ("numpy", "dtype"))
            .and(self.argument(0))?
            .text()?;
        DataType::from_numpy_code(code)
    }
}
