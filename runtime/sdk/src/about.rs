//! What a policy says about itself, as strings that live as long as its handle.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null;

use rldb_policy::Policy;

use crate::arguments::{self, check_array};
use crate::error::{Failure, guarded};
use crate::policy::PolicyHandle;

/// `rldb_tensor_info`.
#[repr(C)]
pub struct TensorInfo {
    name: *const c_char,
    shape: *const usize,
    rank: usize,
    data_type: i32,
}

pub struct About {
    observation_size: usize,
    action_size: usize,
    mask_size: usize,
    is_discrete: bool,
    inputs: Vec<(CString, rldb_policy::TensorInfo)>,
    backend: CString,
    metadata: Vec<(CString, CString)>,
    joint_names: Vec<CString>,
    /// Each one's code and message.
    warnings: Vec<(CString, CString)>,
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

impl About {
    pub fn of(policy: &Policy) -> About {
        let warning = |warning: &rldb_policy::Warning| {
            let code = serde_json::to_value(warning.code).unwrap_or_default();
            (c_string(code.as_str().unwrap_or_default()), c_string(&warning.message))
        };
        About {
            observation_size: policy.observation_size(),
            action_size: policy.action_size(),
            mask_size: policy.mask_size(),
            is_discrete: policy.is_discrete(),
            inputs: policy.inputs().iter().map(|it| (c_string(&it.name), it.clone())).collect(),
            backend: c_string(policy.backend()),
            metadata: policy
                .metadata()
                .iter()
                .map(|(key, value)| (c_string(key), c_string(value)))
                .collect(),
            joint_names: policy.joint_names().iter().map(|name| c_string(name)).collect(),
            warnings: policy.warnings().iter().map(warning).collect(),
        }
    }
}

/// Exports functions of a policy's handle that cannot fail. Each has a value for when the handle is
/// NULL, or its body gives none.
macro_rules! questions {
    ($(fn $name:ident($about:ident $(, $argument:ident: $type:ty)?) -> $answer:ty, or $none:expr => $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(policy: *const PolicyHandle $(, $argument: $type)?) -> $answer {
            // SAFETY: the handle is NULL or live.
            let about = unsafe { policy.as_ref() }.map(|handle| &handle.about);
            about.and_then(|$about| $body).unwrap_or($none)
        }
    )*};
}

type Text = *const c_char;

questions! {
    fn rldb_policy_observation_size(about) -> usize, or 0 => Some(about.observation_size);
    fn rldb_policy_action_size(about) -> usize, or 0 => Some(about.action_size);
    fn rldb_policy_mask_size(about) -> usize, or 0 => Some(about.mask_size);
    fn rldb_policy_action_kind(about) -> i32, or 0 => Some(if about.is_discrete { 2 } else { 1 });
    fn rldb_policy_input_count(about) -> usize, or 0 => Some(about.inputs.len());
    fn rldb_policy_backend(about) -> Text, or null() => Some(about.backend.as_ptr());
    fn rldb_policy_metadata_key(about, at: usize) -> Text, or null() =>
        about.metadata.get(at).map(|(key, _)| key.as_ptr());
    fn rldb_policy_joint_name(about, at: usize) -> Text, or null() =>
        about.joint_names.get(at).map(|name| name.as_ptr());
    fn rldb_policy_warning(about, at: usize) -> Text, or null() =>
        about.warnings.get(at).map(|(_, message)| message.as_ptr());
    fn rldb_policy_warning_code(about, at: usize) -> Text, or null() =>
        about.warnings.get(at).map(|(code, _)| code.as_ptr());
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rldb_policy_metadata(policy: *const PolicyHandle, key: Text) -> Text {
    // SAFETY: the handle is NULL or live, and the key is NULL or ends in NUL.
    let (policy, key) = unsafe { (policy.as_ref(), (!key.is_null()).then(|| CStr::from_ptr(key))) };
    let mut all = policy.into_iter().flat_map(|handle| &handle.about.metadata);
    all.find(|(own, _)| Some(own.as_c_str()) == key).map_or(null(), |(_, value)| value.as_ptr())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rldb_policy_input_info(
    policy: *const PolicyHandle,
    index: usize,
    info: *mut TensorInfo,
) -> *mut c_char {
    guarded(|| {
        // SAFETY: the handle is NULL or live.
        let inputs =
            &unsafe { policy.as_ref() }.ok_or_else(|| arguments::null("policy"))?.about.inputs;
        let absent =
            || Failure::argument(format_args!("there is no input {index}, of {}", inputs.len()));
        let (name, own) = inputs.get(index).ok_or_else(absent)?;
        check_array(info, 1, "info")?;
        let (name, shape) = (name.as_ptr(), own.shape.as_ptr());
        let (rank, data_type) = (own.shape.len(), own.data_type.code());
        // SAFETY: the caller gave a place for the description.
        unsafe { info.write(TensorInfo { name, shape, rank, data_type }) };
        Ok(())
    })
}
