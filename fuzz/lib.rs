//! What the fuzz targets share.

use std::fs;
use std::path::{Path, PathBuf};

use mqseal_property::{Property, Value};

/// Puts valid inputs in this target's corpus. Call it from `init`, which runs before the
/// corpus is read.
pub fn seed<T: AsRef<[u8]>>(target: &str, inputs: impl IntoIterator<Item = T>) {
    let corpus = folder("corpus", target);
    for (number, input) in inputs.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), input).unwrap();
    }
}

/// A folder that lasts from run to run, for a target whose parser reads files.
pub fn scratch(target: &str) -> PathBuf {
    folder("target/scratch", target)
}

/// One property of each type.
pub fn properties() -> Vec<Property> {
    let values = [
        Value::I32(1),
        Value::Text("E'<U>é".into()),
        Value::F64(1.5),
        Value::Bool(true),
        Value::I64(i64::MIN),
        Value::F32(16_777_216.0),
        Value::Bytes(vec![0xab]),
        Value::I8(-1),
        Value::I16(0),
        Value::Null,
    ];
    ('a'..).zip(values).map(|(name, value)| Property::new(name, value)).collect()
}

fn folder(parent: &str, target: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(parent).join(target);
    fs::create_dir_all(&folder).unwrap();
    folder
}
