//! What PyTorch's exporter records of the program behind a node.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use tensorproof_ir::graph::Origin;

use crate::proto::KeyValue;

/// `metadata` holds the node's `metadata_props`.
pub fn read(metadata: &[Bytes]) -> Option<Arc<Origin>> {
    let entries: Vec<_> = metadata.iter().filter_map(|entry| KeyValue::decode(entry.clone()).ok()).collect();
    let value = |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
    let (module, line) = (value("namespace").and_then(module), value("pkg.torch.onnx.stack_trace").and_then(line));
    (module.is_some() || line.is_some()).then(|| Arc::new(Origin { module, line }))
}

/// A namespace is a path of `name: class`, from the whole model down to the operation itself.
fn module(namespace: &str) -> Option<String> {
    let (name, class) = namespace.rsplit('/').nth(1)?.split_once(": ")?;
    (!name.is_empty()).then(|| format!("{name} ({})", class.rsplit('.').next().unwrap_or(class)))
}

/// The innermost frame of a Python traceback that lies outside PyTorch, which is the one that its reader can change.
fn line(traceback: &str) -> Option<String> {
    let frames = traceback.rsplit("File \"").filter_map(|frame| {
        let (file, rest) = frame.split_once("\", line ")?;
        Some((file, rest.split(',').next()?, rest.lines().nth(1).unwrap_or_default().trim()))
    });
    // A name such as `<eval_with_key>.216` stands for code that PyTorch generated.
    let frames = frames.filter(|(file, ..)| !file.starts_with("<eval"));
    let (file, number, code) =
        frames.min_by_key(|(file, ..)| Path::new(file).iter().any(|folder| folder == "torch"))?;
    Some(if code.is_empty() { format!("{file}:{number}") } else { format!("{file}:{number}: {code}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_module_and_the_users_own_line_are_kept() {
        let namespace =
            ": app.Net/blocks.0: app.Block/blocks.0.up: torch.nn.modules.linear.Linear/linear: aten.linear.default";
        let traceback = "File \"app.py\", line 9, in forward\n    x = block(x)\n  \
                         File \"app.py\", line 4, in forward\n    return self.up(x)\n  \
                         File \"lib/torch/nn/modules/linear.py\", line 134, in forward\n    return F.linear(input)\n  \
                         File \"<eval_with_key>.2\", line 5, in forward\n    linear = aten.linear(x)";
        let entry = |key: &str, value: &str| KeyValue { key: key.into(), value: value.into() }.encode_to_vec().into();
        let origin = read(&[entry("namespace", namespace), entry("pkg.torch.onnx.stack_trace", traceback)]).unwrap();
        assert_eq!(origin.module.as_deref(), Some("blocks.0.up (Linear)"));
        assert_eq!(origin.line.as_deref(), Some("app.py:4: return self.up(x)"));
        assert_eq!(read(&[entry("namespace", ": app.Net/add: aten.add.Tensor"), Bytes::from_static(&[255])]), None);
    }
}
